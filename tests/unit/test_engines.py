import json
import os
import pwd
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._host.machine import HostError, Machine
from plugins.module_utils._software.engines import Daemon, read_engines
from plugins.plugin_utils._engines.changes import plan_engines, side_effects
from plugins.plugin_utils._engines.config_file import ConfigFile
from plugins.plugin_utils._inputs.variables import HostVariables
from tests.rig.real_programs import CONTAINERDS
from tests.rig.software import Software
from tests.unit.helpers import codes, text, variables

DAEMON, CONFIG = "etc/docker/daemon.json", "etc/containerd/config.toml"
RUNTIME = "/usr/bin/nvidia-container-runtime"
CRI, CRI_3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"


def planned(host, *, wanted=True, kubelet=None, **values):
    software = {"engines": read_engines(Machine(str(host.root)), []), "kubelet_runtime": kubelet}
    (plan,) = plan_engines("host", software, variables(HostVariables, **values), wanted=wanted)
    return plan


def converge(host, **options):
    plan = planned(host, **options)
    assert codes(plan.findings) == []
    if plan.changes:
        Daemon(Machine(str(host.root)), plan.engine["kind"], None).apply(plan.changes, restart=True)
    assert planned(host, **options).changes == []
    return plan


@pytest.fixture
def engine(make_host):
    def make(files, **versions):
        host = make_host()
        host.software = Software(host, **versions)
        for name, content in files.items():
            host.write(name, content)
        return host

    return make


@pytest.fixture
def shape(engine, reference_data):
    def make(name, version):
        source, is_docker = reference_data / "configs" / name, name.startswith("docker")
        folder, main = os.path.split(DAEMON if is_docker else CONFIG)
        paths = {path.relative_to(source): path for path in source.rglob("*.*")} if source.is_dir() else {main: source}
        files = {f"{folder}/{key}": path.read_text() for key, path in paths.items() if path.is_file()}
        return engine(files, **{"dockerd" if is_docker else "containerd": version})

    return make


@pytest.mark.parametrize("name", ["empty", "existing-runtimes", "features"])
def test_docker_gets_two_keys_and_its_bytes_back(shape, name):
    host = shape(f"docker/{name}.json", "26.1.5")
    original = host.configuration()
    before = json.loads(host.read(DAEMON) or "{}")
    converge(host, nvidia_runtime="available")
    assert json.loads(host.read(DAEMON)) == before | {
        "features": before.get("features", {}) | {"cdi": True},
        "runtimes": before.get("runtimes", {}) | {"nvidia": {"path": RUNTIME}},
    }
    converge(host, wanted=False)
    assert (host.configuration(), host.commands()) == (original, ["restart:docker.service"] * 2)


@pytest.mark.parametrize("own", [None, ["/srv/cdi"]])
def test_rootless_docker_gets_links_to_the_hosts_specs(engine, own):
    user = pwd.getpwuid(os.getuid())
    folder, name = f"{user.pw_dir}/.config/docker", user.pw_name
    host = engine({f"{folder[1:]}/daemon.json": json.dumps({"cdi-spec-dirs": own} if own else {})}, dockerd="28.2.2")
    machine, files = Machine(str(host.root)), host.root / folder[1:]
    original = (files / "daemon.json").read_text()

    def apply(*, wanted):
        software = {"engines": read_engines(machine, [name])[1:], "kubelet_runtime": None}
        (plan,) = plan_engines("host", software, variables(HostVariables, rootless_users=name), wanted=wanted)
        Daemon(machine, "docker", name).apply(plan.changes, restart=True)
        return bool(plan.changes), plan.engine["restart_owed"]

    assert [apply(wanted=True), apply(wanted=True)] == [(True, False), (False, False)]
    theirs = own or [f"{user.pw_dir}/.config/cdi", f"/run/user/{user.pw_uid}/cdi"]
    assert json.loads((files / "daemon.json").read_text()) == {
        "cdi-spec-dirs": [f"{folder}/gpuready-etc/cdi", f"{folder}/gpuready-run/cdi", *theirs]
    }
    (files / "gpuready-run").unlink()
    assert (apply(wanted=True), str((files / "gpuready-run").readlink())) == ((False, True), "/run/user/..")
    apply(wanted=False)
    assert {path.name: path.read_text() for path in files.iterdir()} == {"daemon.json": original}


def test_docker_that_has_it_all_is_left_alone(shape):
    assert planned(shape("docker/already-nvidia.json", "28.2.2"), nvidia_runtime="available").changes == []


def test_docker_flags_stand_in_for_keys(shape):
    host = shape("docker/flag-conflict", "28.2.2")
    host.software.change(
        arguments={"docker.service": host.read("etc/docker/override.conf").split("dockerd")[1].strip()}
    )
    plan = planned(host, nvidia_runtime="default")
    assert (plan.changes, plan.findings) == ([], [])
    host.software.change(arguments={"docker.service": "--add-runtime=crun=/usr/bin/crun"})
    assert codes(planned(host, nvidia_runtime="available").findings) == ["engine_flag_conflict"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{\n  "data-root": "/srv",\n}', "line 3 column 1|line 2 column"),
        ('{"features": {}, "features": {}}', "features is there twice"),
        ("[]", "not a JSON object"),
        ('{"features": ["cdi"]}', "Set them yourself: features.cdi = true"),
    ],
)
def test_a_bad_daemon_json_is_named_and_not_written(engine, content, said):
    plan = planned(engine({DAEMON: content}, dockerd="26.1.5"))
    assert (plan.changes, codes(plan.findings)) == ([], ["engine_config_invalid"])
    assert "/etc/docker/daemon.json" in text(plan.findings)
    assert any(each in text(plan.findings) for each in said.split("|"))


def test_a_windows_file_stays_one_and_secrets_stay_out_of_the_summary(engine):
    host = engine({DAEMON: '\ufeff{\r\n\t"proxies": "hunter2",\r\n\t"features": null\r\n}\r\n'}, dockerd="25.0.1")
    assert converge(host).summary == ["/etc/docker/daemon.json: features.cdi = true"]
    assert (
        host.read(DAEMON) == '\ufeff{\r\n\t"proxies": "hunter2",\r\n\t"features": {\r\n\t\t"cdi": true\r\n\t}\r\n}\r\n'
    )


def test_removal_keeps_what_someone_has_added_since(engine):
    host = engine({DAEMON: '{"default-runtime": "crun"}'}, dockerd="26.1.5")
    converge(host, nvidia_runtime="default")
    data = json.loads(host.read(DAEMON))
    host.write(DAEMON, json.dumps(data | {"debug": True, "features": {"cdi": True, "buildkit": True}}))
    assert planned(host, nvidia_runtime="default").changes == []
    converge(host, wanted=False)
    assert json.loads(host.read(DAEMON)) == {"default-runtime": "crun", "debug": True, "features": {"buildkit": True}}


def test_a_failed_restart_rolls_back(engine):
    host = engine({DAEMON: '{"debug": true}'}, dockerd="26.1.5")
    host.software.change(fails_with="cdi")
    original = host.configuration()
    with pytest.raises(HostError, match="It runs again with its earlier configuration"):
        converge(host)
    assert (host.configuration(), host.software.state["units"]["docker.service"][1]) == (original, "active")


def test_an_engine_without_cdi_gets_the_runtime(engine):
    host = engine({}, dockerd="20.10.24")
    assert codes(converge(host).findings, "warning") == ["engine_without_cdi"]
    assert json.loads(host.read(DAEMON)) == {"runtimes": {"nvidia": {"path": RUNTIME}}}


@pytest.mark.parametrize(
    ("name", "version", "plugin"),
    [
        ("v1-no-version", "1.7.24", "cri"),
        ("v2-crun-default", "1.7.24", CRI),
        ("v2-crun-default", "2.1.4", CRI),
        ("v3", "2.3.0", CRI_3),
    ],
)
def test_containerd_gets_a_handler_like_its_own(shape, name, version, plugin):
    host = shape(f"containerd/{name}.toml", version)
    original, lines, expected = host.configuration(), host.read(CONFIG).splitlines(), tomllib.loads(host.read(CONFIG))
    converge(host)
    handler = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True, "BinaryName": RUNTIME}}
    expected["plugins"][plugin]["containerd"]["runtimes"]["nvidia"] = handler
    expected["plugins"][plugin] |= {"enable_cdi": True} if version < "2" else {}
    assert tomllib.loads(host.read(CONFIG)) == expected
    assert set(lines) <= set(host.read(CONFIG).splitlines())
    converge(host, nvidia_runtime="default")
    converge(host, wanted=False)
    assert host.configuration() == original


@pytest.mark.parametrize(
    ("name", "version", "kubelet", "code", "said"),
    [
        ("v3.toml", "1.6.20", None, "containerd_config_version", "has version 3"),
        ("v1-no-version.toml", "2.1.4", None, "containerd_config_version", "config migrate"),
        ("disabled-cri.toml", "1.7.24", "containerd", "containerd_cri_disabled", "disabled_plugins"),
        ("imports", "1.7.24", None, "containerd_import_replaces", "sandbox_image, cni.bin_dir, registry.config_path"),
        ("imports-newer-dropin", "1.6.20", None, "containerd_config_version", "99-nvidia.toml has version 4"),
        ("imports-newer-dropin", "2.3.0", None, "containerd_config_version", "99-nvidia.toml has version 4"),
        ("k3s-config.toml.tmpl", "1.7.24", None, "engine_config_invalid", "config.toml is invalid"),
    ],
)
def test_containerd_shapes_that_are_refused(shape, name, version, kubelet, code, said):
    plan = planned(shape(f"containerd/{name}", version), kubelet=kubelet)
    assert (plan.changes, codes(plan.findings)) == ([], [code])
    assert said in text(plan.findings)


@pytest.mark.parametrize(("name", "version"), [("disabled-cri.toml", "1.7.24"), ("imports", "2.1.4")])
def test_containerd_shapes_that_are_left_alone(shape, name, version):
    plan = planned(shape(f"containerd/{name}", version))
    assert (plan.changes, plan.findings) == ([], [])


@pytest.mark.parametrize("content", [None, "", "# Nothing yet.\ndisabled_plugins = []\n"])
@pytest.mark.parametrize(
    ("version", "config_version", "runtimes"), [("1.7.24", 2, ["runc", "nvidia"]), ("2.3.1", 3, ["nvidia"])]
)
def test_containerd_without_settings(engine, content, version, config_version, runtimes):
    host = engine({} if content is None else {CONFIG: content}, containerd=version)
    original = host.configuration()
    converge(host)
    data = tomllib.loads(host.read(CONFIG))
    (plugin,) = data["plugins"].values()
    assert (data["version"], list(plugin["containerd"]["runtimes"])) == (config_version, runtimes)
    converge(host, wanted=False)
    assert host.configuration() == original


@pytest.mark.parametrize("number", [2, 3, 4])
@pytest.mark.parametrize("with_nvidias_drop_in", [False, True])
def test_containerds_own_default_files(engine, reference_data, number, with_nvidias_drop_in):
    folder, version = reference_data / "host/containerd", {2: "1.7.34", 3: "2.2.7", 4: "2.3.4"}[number]
    default = (folder / f"default-v{number}.toml").read_text().replace("imports = []", 'imports = ["conf.d/*.toml"]')
    drop_in = {"etc/containerd/conf.d/99-nvidia.toml": (folder / f"99-nvidia-v{number}.toml").read_text()}
    host = engine({CONFIG: default} | (drop_in if with_nvidias_drop_in else {}), containerd=version)
    assert bool(converge(host).changes) != with_nvidias_drop_in
    assert set(default.replace("enable_cdi = false", "").split()) <= set(host.read(CONFIG).split())


@pytest.mark.skipif(not CONTAINERDS, reason="no real containerd: set GPUREADY_CONTAINERDS")
@pytest.mark.parametrize("program", CONTAINERDS)
@pytest.mark.parametrize("name", ["v1-no-version.toml", "v2-crun-default.toml", "v3.toml", "imports", "debian", "none"])
def test_real_containerd_dumps_differ_only_by_our_keys(shape, engine, program, name):
    debian = {CONFIG: f'version = 2\n[plugins."{CRI}".cni]\nbin_dir = "/usr/lib/cni"\n'}
    own = {"debian": debian, "none": {}}
    host = engine(own[name], containerd="0") if name in own else shape(f"containerd/{name}", "0")
    host.write("usr/sbin/containerd", f'#!/bin/sh\nexec {program} "$@"\n', 0o755)
    plan, is_new = planned(host, nvidia_runtime="default"), " 1." not in subprocess.getoutput(f"{program} --version")
    assert bool(codes(plan.findings)) == (name in (["v1-no-version.toml"] if is_new else ["v3.toml", "imports"]))
    if plan.changes:
        before, after = Daemon(Machine(str(host.root)), "containerd", None).try_out(plan.changes)
        assert (side_effects(plan, before, after), RUNTIME in after) == ([], True)


def test_a_dump_that_loses_a_setting_or_ignores_ours_is_caught(engine):
    plan = planned(engine({CONFIG: "version = 2"}, containerd="1.7.24"), nvidia_runtime="none")
    assert side_effects(plan, 'a.sandbox_image = "x"', "a.enable_cdi = true") == ["a.sandbox_image"]
    assert side_effects(plan, "a.b = 1", "a.b = 1") == [f"plugins.{CRI}.enable_cdi"]


def test_crio_and_podman_get_drop_ins(make_host):
    crio, podman = make_host(name="crio"), make_host(name="podman")
    Software(crio, crio="1.33.0"), Software(podman, podman="5.4.2")
    crio.write(
        "etc/crio/crio.conf.d/10-crio.conf", '[crio.runtime.runtimes.crun]\nmonitor_path = "/usr/libexec/conmon"\n'
    )
    converge(crio)
    handler = {"runtime_path": RUNTIME, "runtime_type": "oci", "monitor_path": "/usr/libexec/conmon"}
    assert tomllib.loads(crio.read("etc/crio/crio.conf.d/99-gpuready.conf")) == {
        "crio": {"runtime": {"runtimes": {"nvidia": handler}}}
    }
    assert converge(podman).changes == []
    converge(podman, nvidia_runtime="default")
    settings = tomllib.loads(podman.read("etc/containers/containers.conf.d/99-gpuready.conf"))
    assert (settings, podman.commands()) == ({"engine": {"runtime": "nvidia", "runtimes": {"nvidia": [RUNTIME]}}}, [])


FRAGMENTS = st.permutations(
    [
        "[p.cri.containerd.runtimes.runc]\ntype = 'x' # one\n",
        "[other]\n# two\nkey = 1\n",
        "[p.cri.cni]\n  bin = '/opt'\n",
        "[p.cri]\nsandbox = 'y'\n",
        "[p.cri.containerd.runtimes.runc.options]\nsystemd = true",
        "[p.gc]\npause = 0.02\n",
    ]
)


@given(FRAGMENTS, st.integers(0, 6))
def test_toml_tables_in_any_order(fragments, count):
    original = "\n".join(fragments[:count])
    settings = {("p", "cri", "cdi"): True, ("p", "cri", "containerd", "runtimes", "nvidia"): {"options": {"a": 1}}}
    change = ConfigFile("f", original, None).change(settings | {("version",): 2})
    assert set(original.splitlines()) <= set(change["text"].splitlines())
    edit = json.loads(json.dumps({"before": original, "after": change["text"], "note": change["note"]}))
    undone = ConfigFile("f", change["text"] + "\n[theirs]\nx = 1\n", edit).change({})["text"]
    assert "nvidia" not in undone
    assert set(original.splitlines()) | {"[theirs]"} <= set(undone.splitlines())
