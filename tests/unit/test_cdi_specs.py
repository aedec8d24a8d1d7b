"""Generating NVIDIA's CDI spec. A scenario runs against the stand-in nvidia-ctk, and against a real one."""

import json
import os
import shutil

import pytest
import yaml

from plugins.module_utils._host.machine import HostError, Machine
from plugins.module_utils._software import cdi
from tests.rig import real_programs
from tests.rig.platforms import KERNEL
from tests.rig.software import Software
from tests.unit.helpers import codes, plan, text
from tests.unit.software_host import QuickMachine

STATIC, REFRESHED = "etc/cdi/nvidia.yaml", "var/run/cdi/nvidia.yaml"
RULE = "etc/udev/rules.d/71-gpuready-nvidia.rules"
SETTINGS = "etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
UNIT = "nvidia-cdi-refresh.service"
MODULES = f"lib/modules/{KERNEL}/modules.dep"
# The unit's condition in the toolkit's releases.
CONDITIONS = {
    "1.18.0": "/usr/bin/grep -qE '/nvidia.ko' /lib/modules/%v/modules.dep",
    "1.19.0": r"/usr/bin/grep -qE '/(nvidia|nvidia-current)\\.ko' /lib/modules/%v/modules.dep",
    "1.20.0": """/bin/sh -c '/usr/bin/grep -qE "/(nvidia|nvidia-current)[.]ko" /lib/modules/%v/modules.dep"""
    " || [ -e /dev/dxg ]'",
}
on_both = pytest.mark.parametrize("host", ["stand-in", "real"], indirect=True)


@pytest.fixture
def host(request, make_host, monkeypatch):
    is_real = getattr(request, "param", None) == "real"
    if is_real and not (real_programs.NVIDIA_FOLDER and os.geteuid() == 0):
        pytest.skip("no real nvidia-ctk: set GPUREADY_NVIDIA_PROGRAMS, and be root")
    host = make_host()
    host.software = Software(host, podman="5.4.2")
    host.software.change(packages={"nvidia-container-toolkit-base": "1.20.0-1"})
    if is_real:
        real_programs.install_nvidia(host, gpus=2)
        host.machine = Machine(str(host.root))
    else:
        monkeypatch.setattr("tests.unit.helpers.Machine", QuickMachine)
        host.machine = QuickMachine(str(host.root))
        host.software.install_driver()
        host.boot()
    name_modules(host, "nvidia")
    return host


def name_modules(host, name):
    host.write(MODULES, f"updates/dkms/{name}.ko.xz:\nupdates/dkms/{name}-uvm.ko.xz: updates/dkms/{name}.ko.xz\n")


def enable_refresh(host, release="1.20.0"):
    host.write(f"usr/lib/systemd/system/{UNIT}", f"[Service]\nExecCondition={CONDITIONS[release]}\n")
    host.software.change(units={UNIT: ["enabled", "inactive"]})


def planned(host, scope="hosts", **values):
    return plan(host, scope, workload="container", driver_owner="host", **values)


def converge(host):
    """Returns why the spec was generated."""
    work = planned(host)["work"]["cdi"]
    host.machine.write(cdi.generate(host.machine, **work["generate"]))
    after = planned(host)
    assert (after["work"], after["findings"]) == ({}, [])
    return work["reason"]


def remove(host):
    host.machine.write(cdi.restored(host.machine, planned(host, state="absent")["work"]["cdi"]["orphan"]))


def control_nodes(host, name=STATIC):
    return [each["path"] for each in yaml.safe_load(host.read(name))["containerEdits"]["deviceNodes"]]


@on_both
def test_a_first_spec_has_cudas_device_and_the_next_boot_makes_it_too(host):
    converge(host)
    assert "/dev/nvidia-uvm" in control_nodes(host)
    assert 'nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules"' in host.read(RULE)
    (host.root / STATIC).unlink()
    converge(host)
    assert (host.root / RULE).exists()
    remove(host)
    assert [name for name in (STATIC, RULE, "var/lib/gpuready") if (host.root / name).exists()] == []


@on_both
def test_a_spec_without_cudas_device_is_stale(host):
    host.write(STATIC, host.machine.run("nvidia-ctk", "cdi", "generate"))
    findings = planned(host, "verify")["findings"]
    assert (codes(findings), "lacks /dev/nvidia-uvm" in text(findings)) == (["cdi_stale"], True)
    converge(host)
    assert "/dev/nvidia-uvm" in control_nodes(host)


@on_both
def test_a_spec_follows_the_gpus(host):
    converge(host)
    (host.root / "dev/nvidia1").unlink()
    assert "names /dev/nvidia1" in planned(host)["work"]["cdi"]["reason"]


def test_a_host_that_makes_its_own_nodes_gets_no_rule(host):
    host.write("dev/nvidia-uvm", "")
    converge(host)
    assert (host.commands(), (host.root / RULE).exists()) == (["nvidia-ctk:cdi:generate"], False)


def test_cuda_does_without_the_modeset_module_but_not_without_uvm(host):
    host.write("etc/modprobe.d/off.conf", "install nvidia-uvm /bin/false\n")
    before = host.configuration()
    with pytest.raises(HostError, match=r"could not create /dev/nvidia-uvm.*failed to load module nvidia-uvm"):
        converge(host)
    assert host.configuration() == before
    host.write("etc/modprobe.d/off.conf", "install nvidia-modeset /bin/false\n")
    converge(host)
    assert "/dev/nvidia-uvm" in control_nodes(host)


@pytest.mark.parametrize(
    ("release", "module", "place"),
    [
        ("1.18.0", "nvidia-current", STATIC),
        ("1.19.0", "nvidia-current", REFRESHED),
        ("1.20.0", "nvidia", REFRESHED),
        ("1.20.0", "nvidia-current-open", STATIC),
    ],
)
def test_the_refresh_service_is_trusted_only_where_it_runs(host, release, module, place):
    enable_refresh(host, release)
    name_modules(host, module)
    assert planned(host)["work"]["cdi"]["generate"]["path"] == f"/{place}"


def test_the_refresh_services_drop_ins_count(host):
    enable_refresh(host)
    name_modules(host, "nvidia-current-open")
    drop_in = f"etc/systemd/system/{UNIT}.d/own.conf"
    host.write(drop_in, "[Service]\nExecCondition=\n")
    assert planned(host)["work"]["cdi"]["generate"]["path"] == f"/{REFRESHED}"
    host.write(drop_in, "[Service]\nExecCondition=\n[Unit]\nConditionPathExists=|/opt/nvidia-smi\n")
    assert planned(host)["work"]["cdi"]["generate"]["path"] == f"/{STATIC}"


@on_both
def test_a_spec_that_a_boot_would_lose_gets_a_lasting_twin(host):
    enable_refresh(host)
    converge(host)
    name_modules(host, "nvidia-current-open")
    assert "will be gone after a boot" in text(planned(host, "verify")["findings"])
    converge(host)
    host.write(REFRESHED, host.read(REFRESHED).replace("/dev/nvidia1", "/dev/nvidia7"))
    assert converge(host).startswith(f"/{REFRESHED} names /dev/nvidia7")
    shutil.rmtree(host.root / "var/run")
    assert planned(host, "verify")["findings"] == []


@on_both
@pytest.mark.parametrize(("name", "is_refreshed"), [(STATIC, False), ("var/run/cdi/nvidia.json", True)])
def test_each_spec_gets_a_file_of_its_own(host, name, is_refreshed):
    flags = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS=enable-coherent-annotations\n"
    host.write(SETTINGS, f"{flags}NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=/{name}\n")
    if is_refreshed:
        enable_refresh(host)
    converge(host)
    main = host.root / name
    parse = json.loads if main.suffix == ".json" else yaml.safe_load
    assert {path.name: parse(path.read_text())["kind"] for path in main.parent.iterdir()} == {
        main.name: "nvidia.com/gpu",
        f"nvidia.noncoherent{main.suffix}": "nvidia.com/gpu.noncoherent",
    }
    host.machine.write(cdi.restored(host.machine, f"/{name}" if is_refreshed else None))
    assert list(main.parent.iterdir()) == []


@on_both
def test_a_further_spec_that_an_engine_cannot_parse_is_left_out(host):
    host.software.change(engines={"podman": "4.3.1"})
    host.write(SETTINGS, "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS=enable-coherent-annotations\n")
    converge(host)
    assert os.listdir(host.root / "etc/cdi") == ["nvidia.yaml"]
