"""Whether the nvidia runtime can work under CRI-O and containerd, also after nvidia-ctk has configured them."""

import os
import subprocess
import tomllib

import pytest

from plugins.module_utils._host.machine import Machine
from plugins.module_utils._software.engines import Daemon, read_engines
from plugins.plugin_utils._engines.changes import plan_engines, side_effects
from plugins.plugin_utils._inputs.variables import HostVariables
from tests.rig import real_programs
from tests.rig.software import Software
from tests.unit.helpers import codes, text, variables
from tests.unit.software_host import CONFIG, QuickMachine

RUNTIME = "/usr/bin/nvidia-container-runtime"
CRI, CRI_3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
DROP_IN = "etc/containerd/conf.d/99-nvidia.toml"
DEBIANS = f'version = 2\n[plugins."{CRI}".cni]\nbin_dir = "/usr/lib/cni"\n'
SANDBOX = f'[plugins."{CRI}"]\nsandbox_image = "example.com/pause:3.9"\n'
IMPORTS = 'imports = ["/etc/containerd/conf.d/*.toml"]\n'
OUR_CRIO, TOOLKITS = "etc/crio/crio.conf.d/99-gpuready.conf", "etc/nvidia-container-runtime/config.toml"
TOOLKIT_DEFAULTS = '[nvidia-container-runtime]\n#debug = "/var/log/x"\nruntimes = ["runc", "crun"]\n'
PACKAGED_CRIO = """
[crio.runtime]
default_runtime = "crun"
[crio.runtime.runtimes.crun]
runtime_path = "/usr/libexec/crio/crun"
runtime_root = "/run/crun"
monitor_path = "/usr/libexec/crio/conmon"
allowed_annotations = ["io.containers.trace-syscall"]
"""
needs_nvidia = pytest.mark.skipif(
    not (real_programs.NVIDIA_FOLDER and os.geteuid() == 0),
    reason="no real nvidia-ctk: set GPUREADY_NVIDIA_PROGRAMS, and be root",
)


def planned(host, *, wanted=True, kubelet=None, **values):
    software = {"engines": read_engines(host.machine, []), "kubelet_runtime": kubelet}
    (plan,) = plan_engines("host", software, variables(HostVariables, **values), wanted=wanted)
    return plan


def converge(host, **options):
    plan = planned(host, **options)
    assert codes(plan.findings) == []
    daemon = Daemon(host.machine, plan.name, None)
    assert side_effects(plan, *daemon.try_out(plan.changes)) == []
    daemon.apply(plan.changes, restart=True)
    assert planned(host, **options).changes == []


@pytest.fixture
def engine(make_host):
    def make(files, **versions):
        host = make_host()
        host.software = Software(host, **versions)
        host.machine = QuickMachine(str(host.root))
        for name, content in files.items():
            host.write(name, content)
        return host

    return make


@pytest.fixture
def crio(engine):
    return engine({"etc/crio/crio.conf.d/10-crio.conf": PACKAGED_CRIO, TOOLKITS: TOOLKIT_DEFAULTS}, crio="1.33.0")


def crios_handler(host):
    return tomllib.loads(host.read(OUR_CRIO))["crio"]["runtime"]["runtimes"]["nvidia"]


def candidates(host):
    return tomllib.loads(host.read(TOOLKITS))["nvidia-container-runtime"]["runtimes"]


def test_the_runtime_gets_crios_own_crun_and_keeps_it(crio):
    original = crio.configuration()
    converge(crio)
    assert candidates(crio) == ["/usr/libexec/crio/crun", "runc", "crun"]
    model = tomllib.loads(PACKAGED_CRIO)["crio"]["runtime"]["runtimes"]["crun"]
    assert crios_handler(crio) == model | {"runtime_path": RUNTIME, "runtime_type": "oci"}
    crio.write("usr/sbin/runc", "", 0o755)
    assert planned(crio).changes == []
    (crio.root / "usr/sbin/runc").unlink()
    converge(crio, wanted=False)
    assert crio.configuration() == original


@pytest.mark.parametrize(
    ("name", "content"), [("usr/sbin/runc", ""), (TOOLKITS, TOOLKIT_DEFAULTS.replace("runc", "/opt/runc"))]
)
def test_a_runtime_that_finds_a_program_keeps_its_settings(crio, name, content):
    crio.write(name, content, 0o755)
    assert [change["path"] for change in planned(crio).changes] == [f"/{OUR_CRIO}"]


def test_a_handler_in_use_keeps_its_root_and_a_useless_one_is_mended(crio):
    crio.write("usr/sbin/runc", "", 0o755)
    crio.write("etc/crio/crio.conf.d/10-crio.conf", PACKAGED_CRIO.replace("runtime_root", "#").replace("allowed", "#"))
    converge(crio)
    crio.write("etc/crio/crio.conf.d/10-crio.conf", PACKAGED_CRIO)
    assert planned(crio).changes == []
    (crio.root / "usr/sbin/runc").unlink()
    converge(crio)
    assert (crios_handler(crio)["runtime_root"], candidates(crio)[0]) == ("/run/crun", "/usr/libexec/crio/crun")


def test_somebodys_default_nvidia_runtime_keeps_its_program_at_a_removal(crio):
    theirs = f'[crio.runtime]\ndefault_runtime = "nvidia"\nruntimes.nvidia.runtime_path = "{RUNTIME}"\n'
    crio.write("etc/crio/crio.conf.d/99-nvidia.conf", theirs)
    converge(crio)
    removal = planned(crio, wanted=False)
    assert (removal.changes, codes(removal.findings, "warning")) == ([], ["removal_incomplete"])
    assert candidates(crio)[0] == "/usr/libexec/crio/crun"


@needs_nvidia
def test_the_real_runtime_reaches_crios_crun(crio):
    real_programs.install_nvidia(crio, gpus=2)
    crio.write(TOOLKITS, Machine(str(crio.root)).run("nvidia-ctk", "--quiet", "config"))
    crio.write("usr/libexec/crio/crun", "#!/bin/sh\necho A stand-in for crun\n", 0o755)
    command = [crio.root / "usr/sbin/nvidia-container-runtime", "list"]
    assert "no runtime binary found" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    converge(crio)
    assert subprocess.check_output(command, text=True) == "A stand-in for crun\n"


def nvidias_drop_in(version):
    """What the real nvidia-ctk writes beside Debian's file, without the keys that are empty."""
    plugin = f'plugins."{CRI if version == 2 else CRI_3}"'
    folder = 'bin_dir = "/usr/lib/cni"' if version == 2 else 'bin_dirs = ["/usr/lib/cni"]'
    runtime = f'runtime_type = "io.containerd.runc.v2"\noptions.BinaryName = "{RUNTIME}"\n'
    return f"version = {version}\n[{plugin}.cni]\n{folder}\n[{plugin}.containerd.runtimes.nvidia]\n{runtime}"


@pytest.fixture(params=["stand-in", pytest.param("real", marks=needs_nvidia)])
def configured_by_nvidia(request, engine):
    def make(version, main, drop_in_version):
        host = engine({CONFIG: main}, containerd=version)
        if request.param == "stand-in":
            host.write(CONFIG, IMPORTS + main)
            host.write(DROP_IN, nvidias_drop_in(drop_in_version))
            return host
        release = version.rpartition(".")[0]
        programs = [each for each in real_programs.CONTAINERDS if f" {release}." in real_programs.version_of(each)]
        if not programs:
            pytest.skip(f"no real containerd {release}: set GPUREADY_CONTAINERDS")
        real_programs.install_nvidia(host, gpus=2)
        real_programs.install(host, programs[0])
        host.machine = Machine(str(host.root))
        source = "file" if drop_in_version == 2 else "command"
        host.machine.run("nvidia-ctk", "runtime", "configure", "--runtime=containerd", f"--config-source={source}")
        assert tomllib.loads(host.read(DROP_IN))["version"] == drop_in_version
        return host

    return make


def runtimes_in_force(host):
    plugins = tomllib.loads(planned(host).engine["dump"])["plugins"]
    return (plugins.get(CRI_3) or plugins[CRI])["containerd"]


def test_a_newer_import_that_is_in_force_is_believed_and_edited(configured_by_nvidia):
    host = configured_by_nvidia("2.1.9", DEBIANS, 3)
    plan = planned(host)
    assert (plan.changes, plan.findings) == ([], [])
    main = host.read(CONFIG)
    converge(host, nvidia_runtime="default")
    assert (runtimes_in_force(host)["default_runtime_name"], host.read(CONFIG)) == ("nvidia", main)


def test_what_a_newer_import_makes_containerd_ignore_is_named(configured_by_nvidia):
    findings = planned(configured_by_nvidia("2.1.9", DEBIANS + SANDBOX, 3)).findings
    assert (codes(findings), codes(findings, "warning")) == ([], ["containerd_import_replaces"])
    assert "of the latter: sandbox_image." in text(findings)


@pytest.mark.parametrize(
    ("version", "main", "drop_in", "refused"),
    [("2.3.4", 2, 3, True), ("2.1.9", 3, 2, True), ("1.7.24", 2, 3, True), ("2.3.4", 3, 2, False)],
)
def test_an_import_of_another_version_is_judged_by_the_dump(engine, version, main, drop_in, refused):
    host = engine({CONFIG: f"{IMPORTS}version = {main}\n", DROP_IN: nvidias_drop_in(drop_in)}, containerd=version)
    plan = planned(host)
    assert (plan.changes, codes(plan.findings)) == ([], ["containerd_config_version"] if refused else [])


def test_containerd_1_without_its_default_runtime_is_reported_and_the_fix_works(configured_by_nvidia):
    host = configured_by_nvidia("1.7.24", DEBIANS, 2)
    assert list(runtimes_in_force(host)["runtimes"]) == ["nvidia"]
    assert codes(planned(host).findings, "warning") == ["engine_config_invalid"]
    assert planned(host, kubelet="containerd", nvidia_runtime="default").findings == []
    plan = planned(host, kubelet="containerd")
    assert (plan.changes, codes(plan.findings)) == ([], ["engine_config_invalid"])
    header, _, rest = plan.findings[0]["fix"].removeprefix("Add ").partition(" with ")
    line, _, name = rest.removesuffix(".").partition(" to /")
    host.write(name, f"{host.read(name)}{header}\n{line}\n")
    converge(host, kubelet="containerd")
    assert (sorted(runtimes_in_force(host)["runtimes"]), planned(host).findings) == (["nvidia", "runc"], [])
