"""An admin edits an engine's file after our run. Only our keys go, and the engine still starts."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._host.machine import MAX_FILE_BYTES, HostError
from plugins.module_utils._software.cdi import read_specs
from plugins.module_utils._software.engines import Daemon
from plugins.module_utils._software.transport import for_transport, from_transport
from plugins.plugin_utils._engines import toml_text
from plugins.plugin_utils._engines.config_file import ConfigError, ConfigFile
from plugins.plugin_utils._engines.trees import flattened, with_settings
from tests.unit.helpers import codes, text
from tests.unit.software_host import CONFIG, DAEMON, SoftwareHost, across_the_wire

CRI = "io.containerd.grpc.v1.cri"
TABLE = f'plugins."{CRI}".containerd'
RUNC = f"""version = 2
[{TABLE}]
  snapshotter = "overlayfs"
[{TABLE}.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  [{TABLE}.runtimes.runc.options]
    SystemdCgroup = false
"""


@pytest.fixture
def configured(make_host):
    def make(files, values=None, **engines):
        host = SoftwareHost(make_host(), "dnf", **engines)
        for name, content in files.items():
            host.write(name, content)
        host.run(**values or {})
        return host

    return make


def containerd_of(host):
    return tomllib.loads(host.read(CONFIG))["plugins"][CRI]["containerd"]


def records(host):
    return [name for name in host.files() if name.startswith("var/lib/gpuready")]


def test_a_runtime_added_to_a_minimal_file_keeps_runc_beside_it(configured):
    host = configured({CONFIG: ""}, containerd="1.7.24")
    edited = host.read(CONFIG) + f'\n[{TABLE}.runtimes.kata]\nruntime_type = "io.containerd.kata.v2"\n'
    host.write(CONFIG, edited)
    host.run()
    assert host.read(CONFIG) == edited
    host.run(state="absent")
    runtimes = {"runc": {"runtime_type": "io.containerd.runc.v2"}, "kata": {"runtime_type": "io.containerd.kata.v2"}}
    assert tomllib.loads(host.read(CONFIG)) == {"version": 2, "plugins": {CRI: {"containerd": {"runtimes": runtimes}}}}


def test_a_default_runtime_that_somebody_chose_keeps_its_handler_and_its_toolkit(configured):
    host = configured({DAEMON: "{}"}, {"nvidia_runtime": "available"}, dockerd="26.1.5")
    chosen = {"runtimes": json.loads(host.read(DAEMON))["runtimes"], "default-runtime": "nvidia"}
    host.write(DAEMON, json.dumps(chosen | {"features": {"cdi": True}}))
    assert host.run(nvidia_runtime="none") == []
    findings = host.run(state="absent")
    assert json.loads(host.read(DAEMON)) == chosen
    assert codes(findings, "warning") == ["removal_incomplete"] * 2
    assert "/etc/docker/daemon.json makes nvidia the default runtime" in text(findings)
    assert "nvidia-container-toolkit-base" in host.software.state["packages"]

    host.write(DAEMON, json.dumps({"runtimes": chosen["runtimes"]}))
    assert host.run(state="absent") == []
    assert (json.loads(host.read(DAEMON)), host.software.state["packages"], records(host)) == ({}, {}, [])


def test_a_default_runtime_in_somebodys_drop_in_keeps_ours(configured):
    host = configured({}, crio="1.33.0")
    ours = host.read("etc/crio/crio.conf.d/99-gpuready.conf")
    host.write("etc/crio/crio.conf.d/50-own.conf", '[crio.runtime]\ndefault_runtime = "nvidia"\n')
    assert "50-own.conf" in text(host.run(state="absent"))
    assert host.read("etc/crio/crio.conf.d/99-gpuready.conf") == ours


def test_a_default_is_not_given_back_to_a_runtime_that_has_gone(configured):
    own = {"default-runtime": "crun", "runtimes": {"crun": {"path": "crun"}}}
    host = configured({DAEMON: json.dumps(own)}, {"nvidia_runtime": "default"}, dockerd="28.2.2")
    data = json.loads(host.read(DAEMON))
    del data["runtimes"]["crun"]
    host.write(DAEMON, json.dumps(data))
    host.run(state="absent")
    assert json.loads(host.read(DAEMON)) == {"runtimes": {}}


def test_our_handler_goes_although_every_cgroup_driver_was_changed(configured):
    host = configured({CONFIG: RUNC}, containerd="1.7.24")
    host.write(CONFIG, host.read(CONFIG).replace("SystemdCgroup = false", "SystemdCgroup = true"))
    host.run(state="absent")
    assert host.read(CONFIG) == RUNC.replace("false", "true")


def test_what_was_tuned_in_our_handler_lasts_as_long_as_the_handler(configured):
    host = configured({CONFIG: RUNC}, containerd="1.7.24")
    host.write(CONFIG, host.read(CONFIG).replace("BinaryName", "NoPivotRoot = true\nBinaryName"))
    host.run(nvidia_runtime="default")
    host.run()
    assert containerd_of(host)["runtimes"]["nvidia"]["options"]["NoPivotRoot"] is True
    host.run(state="absent")
    assert host.read(CONFIG) == RUNC


def test_a_handler_that_was_pointed_at_another_program_is_theirs(configured):
    host = configured({CONFIG: RUNC}, containerd="1.7.24")
    host.write(CONFIG, host.read(CONFIG).replace("/usr/bin/nvidia-", "/opt/nvidia-"))
    host.run(state="absent")
    assert containerd_of(host)["runtimes"]["nvidia"]["options"]["BinaryName"] == "/opt/nvidia-container-runtime"


@pytest.mark.parametrize("original", [RUNC, "", "version = 2\n"])
def test_comments_stay_wherever_they_are(configured, original):
    host = configured({CONFIG: original}, containerd="1.7.24")
    host.write(CONFIG, host.read(CONFIG).replace("enable_cdi = true", "enable_cdi = true # Why?") + "# Ticket 7.\n")
    host.run(state="absent")
    assert host.read(CONFIG) == original + "# Why?\n# Ticket 7.\n"


def test_a_record_goes_without_a_restart_when_our_keys_are_gone_already(configured):
    host = configured({DAEMON: "{}"}, dockerd="26.1.5")
    host.write(DAEMON, '{"debug": true}')
    host.write("commands.log", "")
    host.run(state="absent", restart_engines=False)
    assert (host.read(DAEMON), records(host)) == ('{"debug": true}', [])


def test_a_folder_added_beside_our_links_stays_and_the_links_go():
    ours = ["/home/a/.config/docker/gpuready-etc/cdi", "/home/a/.config/cdi"]
    change = ConfigFile("f", "{}", None, is_json=True).change({("cdi-spec-dirs",): ours})
    edit = {"before": "{}", "after": change["text"], "note": change["note"]}
    undone = ConfigFile("f", json.dumps({"cdi-spec-dirs": [*ours, "/srv"]}), edit, is_json=True).change({})
    assert json.loads(undone["text"]) == {"cdi-spec-dirs": ["/home/a/.config/cdi", "/srv"]}


def test_a_setting_that_somebody_has_changed_since_is_not_put_back(make_host):
    host = SoftwareHost(make_host(), "dnf")
    host.write("etc/nvidia-imex/config.cfg", "IMEX_CMD_ENABLED=0\n")
    host.software.change(units={"nvidia-imex.service": ["enabled", "active"]})
    host.run(imex_peers="10.0.0.1")
    host.write("etc/nvidia-imex/config.cfg", "IMEX_CMD_ENABLED=1\nIMEX_CMD_UNIX_DOMAIN_PATH=/run/own.sock\n")
    host.run(state="absent")
    assert host.read("etc/nvidia-imex/config.cfg") == "IMEX_CMD_ENABLED=0\nIMEX_CMD_UNIX_DOMAIN_PATH=/run/own.sock\n"


def test_a_file_named_like_our_repositorys_stays(configured):
    copy = "etc/yum.repos.d/gpuready-driver.repo.bak"
    host = configured({copy: "# Kept.\n"})
    host.run(state="absent")
    assert [name for name in host.files() if "gpuready" in name] == [copy]


def test_bytes_that_are_not_utf_8_are_kept(make_host):
    host = SoftwareHost(make_host(), "dnf", containerd="1.7.24", dockerd="26.1.5", podman="5.4.2")
    contents = {
        CONFIG: b"# Gr\xfc\xdfe\n" + RUNC.encode(),
        DAEMON: b'{"labels": ["Z\xfcrich"]}',
        "etc/containers/containers.conf.d/\udcfc.conf": b"# \xe9\n",
        "etc/cdi/\udcfc.yaml": b"# \xe9\n",
        "etc/nvidia-container-toolkit/nvidia-cdi-refresh.env": b"# \xe9\n",
    }
    for name, content in contents.items():
        host.write(name, "")
        (host.root / name).write_bytes(content)
    host.run()
    assert across_the_wire(read_specs(host.machine))
    assert all(each in host.files()[CONFIG][0] for each in (b"Gr\xfc\xdfe", b"enable_cdi"))
    assert all(each in host.files()[DAEMON][0] for each in (b"Z\xfcrich", b"cdi"))
    host.run(state="absent")
    assert {name: host.files()[name][0] for name in contents} == contents


@given(st.lists(st.binary(max_size=4) | st.sampled_from(["é".encode(), "\U0010fe80".encode(), b"\xf4\x8f"])))
def test_any_bytes_travel_whole(pieces):
    original = b"".join(pieces).decode(errors="surrogateescape")
    assert from_transport(across_the_wire(for_transport({original: [original]}))) == {original: [original]}


def test_a_file_at_the_limit_is_parsed_once_and_can_be_taken_back(make_host, monkeypatch):
    host = SoftwareHost(make_host(), "dnf", containerd="2.1.4")
    original = RUNC + f"# {'x' * 1000}\n" * 4170
    assert MAX_FILE_BYTES - 20_000 < len(original) < MAX_FILE_BYTES
    lengths = []
    parse = tomllib.loads
    with monkeypatch.context() as patch:
        patch.setattr(tomllib, "loads", lambda text: lengths.append(len(text)) or parse(text))
        change = ConfigFile("f", original, None).change({("plugins", CRI, "enable_cdi"): True})
    assert [length for length in lengths if length > 1000] == [len(original)]

    host.write(CONFIG, original)
    daemon = Daemon(host.machine, "containerd", None)
    daemon.apply([change | {"path": f"/{CONFIG}"}], restart=False)
    engine = daemon.read()
    undoing = ConfigFile(f"/{CONFIG}", engine["files"][f"/{CONFIG}"], engine["edits"][f"/{CONFIG}"]).change({})
    daemon.apply([undoing], restart=False)
    assert (host.read(CONFIG) == original, records(host)) == (True, [])


def test_a_file_that_is_or_would_be_past_the_limit_is_refused(make_host):
    full = "#" * (MAX_FILE_BYTES - 1) + "\n"
    with pytest.raises(ConfigError, match="With our settings, f would be larger than 4 MiB"):
        ConfigFile("f", full, None).change({("version",): 2})
    host = SoftwareHost(make_host(), "dnf", containerd="2.1.4")
    host.write(CONFIG, full + "\n")
    with pytest.raises(HostError, match=r"/etc/containerd/config\.toml is larger than 4 MiB"):
        host.run()


# Each way to spell the table a.b, and bystanders that look like statements.
SPELLINGS = ["", "[a.b]\nx = 1", "[a]\nb.x = 1", "[a]\nb = {x = 1}", "[ 'a' . \"\\u0062\" ] # c\n  x = 1", "[a.b.c]"]
BYSTANDERS = [
    '[s1]\nv = """\n[a.b]\nx = \\"""\n""""',
    "[s2]\nv = '''\n# [a]\n''''' # it's",
    '[s3]\nv = [ # ]\n  ["a.b"],\n  {x = "}"},\n]',
    "[[s4]]\nwhen = 1979-05-27 07:32:00Z\n[[s4]]",
    "[\"a.b\"]\nx = ''\n'' = \"\"",
    "# [a.b]\n\n",
]
VALUES = st.sampled_from([None, True, 'a "b"', ["x", {"y": 1}], {"k": {"l": 1}, "m": [1]}])


@given(
    st.sampled_from(SPELLINGS).flatmap(lambda spelling: st.permutations([spelling, *BYSTANDERS])),
    st.dictionaries(st.sampled_from([("a", "b", "y"), ("a", "b", "z", "d.e"), ("a", "n"), ("top",)]), VALUES),
    st.sampled_from([None, 2]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_only_the_named_keys_change_in_any_toml(fragments, settings, x, newline):
    original = "\n".join(fragments).replace("\n", newline)
    settings = settings | {("a", "b", "x"): x}
    changed = toml_text.rewritten(original, settings, original)
    expected = with_settings(tomllib.loads(original), settings)
    assert dict(flattened(tomllib.loads(changed))) == dict(flattened(expected))
    assert all(each.strip().replace("\n", newline) in changed for each in BYSTANDERS)
