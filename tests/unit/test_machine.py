"""How files are written, and how damaged records are reported."""

import copy
import json
import os

import pytest

from plugins.module_utils._host import state
from plugins.module_utils._host.edits import Edits
from plugins.module_utils._host.machine import File, HostError, Machine
from plugins.plugin_utils._inputs.variables import HostVariables
from tests.rig.toolchain import CHECKOUT
from tests.unit.helpers import codes, facts_of, plan, text, variables
from tests.unit.kills import kill_points


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "root").mkdir()
    return Machine(str(tmp_path / "root"))


def test_new_folders_can_be_read_by_all_under_any_umask(machine):
    earlier = os.umask(0o077)
    try:
        machine.write({"/etc/cdi/nvidia.yaml": File("")})
    finally:
        restored = os.umask(earlier)
    modes = [machine.path(name).stat().st_mode & 0o777 for name in ("/etc", "/etc/cdi", "/etc/cdi/nvidia.yaml")]
    assert (modes, restored) == ([0o755, 0o755, 0o644], 0o077)


@pytest.fixture
def labelled(machine):
    machine.write({"/file": File("before")})
    try:
        os.setxattr(machine.path("/file"), "user.label", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    return machine.path("/file")


def test_an_edited_file_keeps_its_extended_attributes(machine, labelled):
    machine.write({"/file": File("after")})
    assert (labelled.read_text(), os.getxattr(labelled, "user.label")) == ("after", b"kept")


def test_a_file_that_is_put_back_keeps_its_extended_attributes(machine, labelled):
    def wreck():
        with machine.guarding(["/file"]):
            labelled.unlink()
            raise HostError("No space")

    with pytest.raises(HostError, match="No space"):
        wreck()
    assert (labelled.read_text(), os.getxattr(labelled, "user.label")) == ("before", b"kept")


def test_a_kill_leaves_each_file_old_or_new_and_in_order(machine):
    machine.write({"/gone": File("old")})
    files = {"/record": File("new"), "/file": File("new"), "/gone": None}
    seen = [tuple(map(machine.read, files)) for _ in kill_points(machine.root, lambda: machine.write(files))]
    assert list(dict.fromkeys(seen)) == [(None, None, "old"), ("new", None, "old"), ("new", "new", "old")]


def places(value, path=()):
    """The path of every value but those inside a package request, which is only ever compared."""
    if path:
        yield path
    if isinstance(value, dict | list) and path[-1:] != ("request",):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("stored", ["vms", "pods"])
def test_every_wrong_type_in_the_state_file_is_named(machine, stored):
    sound = json.loads((CHECKOUT / f"tests/fixtures/format-1/hosts/{stored}/state.json").read_text())
    for *above, key in places({name: section for name, section in sound.items() if name != "version"}):
        for wrong in (7, None) if key not in ("boot_id", "images", "request") else (7,):
            damaged = holder = copy.deepcopy(sound)
            for step in above:
                holder = holder[step]
            holder[key] = wrong
            machine.write({state.PATH: File(json.dumps(damaged))})
            with pytest.raises(HostError, match=rf"is damaged: {[*above, key][0]}\S* is not"):
                state.load(machine)


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        (
            state.PATH,
            '{"version": 1, "initramfs": {"bindings": null, "blacklist": [], "images": {}, "boot_id": null}}',
            "initramfs.bindings is not a list",
        ),
        (state.UNDONE, "{", "undone.json cannot be read"),
        (state.UNDONE, '{"bound": 1}', "bound is not a list"),
    ],
)
def test_a_damaged_record_is_a_finding(make_host, path, content, cause):
    host = make_host()
    host.write(path[1:], content)
    findings = plan(host)["findings"]
    assert codes(findings) == ["state_unreadable"]
    assert cause in text(findings)


def test_a_damaged_edit_record_is_named(machine):
    edits = Edits(machine, "subject")
    machine.write(edits.remember("/file", 7, None, {}))
    with pytest.raises(HostError, match="before is not text"):
        edits.load("/file")


def test_a_system_uuid_that_cannot_be_read_is_unknown(make_host, monkeypatch):
    host = make_host()
    assert facts_of(host)["system_uuid"] == host.system_uuid
    read_bytes = type(host.root).read_bytes

    def as_a_user(path):
        if path.name == "product_uuid":
            raise PermissionError
        return read_bytes(path)

    monkeypatch.setattr(type(host.root), "read_bytes", as_a_user)
    assert facts_of(host)["system_uuid"] is None


@pytest.mark.parametrize(
    ("given", "words"), [("[]", []), ("['a=1,2', b]", ["a=1,2", "b"]), ("a=1,2 b", ["a=1,2", "b"])]
)
def test_kernel_arguments_may_be_a_list_written_as_text(given, words):
    assert variables(HostVariables, kernel_args=given).kernel_args == words
