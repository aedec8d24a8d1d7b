"""Every way of the device plugins in one cluster, ending in real workloads' specs that the scheduler places."""

import pytest
import yaml

from tests.integration.helpers import T4, add_bound_host, advertised, play, refused, rows, succeeded
from tests.rig import layouts
from tests.rig.fleet import stand_in_crd
from tests.rig.proxy import proxied
from tests.rig.stand_ins.controllers import POLICY

VERIFY = play(roles=["gpuready.fleet.verify"])


def test_nvidia_intel_and_amd(start):
    fleet = start(scheduling=True)
    fleet.add_host("mig", layouts.TWO_A100, {"gpuready_mig_profile": "inference"})
    fleet.add_host("sliced", layouts.TWO_L40S, {"gpuready_time_slicing": 4})
    fleet.add_host("mps", layouts.TWO_L40S, {"gpuready_mps": "2"})
    vgpu = {"gpuready_workload": "vgpu", "gpuready_vgpu_profile": "T4-2Q"}
    fleet.add_host("vgpu", layouts.TWO_T4, vgpu, cpu="amd", args="iommu=pt")
    add_bound_host(fleet, "future", layouts.TWO_T4.replace("1eb8", "7e57"))
    fleet.add_host("intel", layouts.INTEL_FLEX_AND_ARC)
    fleet.add_host("amd", layouts.TWO_MI210)
    for name in fleet.hosts:
        fleet.plane.patch(f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": {"kubeletVersion": "v1.34.3+k3s1"}}})
    fleet.add_kubevirt(version="v1.9.0")
    fleet.add_crd("kubevirt.io", "VirtualMachineInstance")
    fleet.variables |= {
        "gpuready_mig_strategy": "mixed",
        "gpuready_mig_layouts": {"inference": {"1g.10gb": 2, "3g.40gb": 1}},
        "gpuready_operator_values": {"vgpuManager": {"repository": "registry.example.com", "version": "580.1.0"}},
        "gpuready_intel_shares": 3,
        "gpuready_kubevirt_strict": True,
    }
    succeeded(fleet.run("site", "--check", "--diff"))
    assert fleet.writes() == []

    run = succeeded(fleet.run("site"))
    assert (set(run.statuses.values()), run.report["findings"]) == ({"ok"}, [])
    assert {name: advertised(fleet, name) for name in fleet.hosts} == {
        "mig": {"nvidia.com/mig-1g.10gb": 4, "nvidia.com/mig-3g.40gb": 2},
        "sliced": {"nvidia.com/gpu": 8},
        "mps": {"nvidia.com/gpu": 4},
        "vgpu": {"nvidia.com/GRID_T4-2Q": 16},
        "future": {"nvidia.com/XY100_FUTURE_1": 2},
        "intel": {"gpu.intel.com/i915": 3, "gpu.intel.com/xe": 3},
        "amd": {"amd.com/gpu": 2},
    }
    assert [row["resourceName"] for row in rows(fleet)] == ["nvidia.com/XY100_FUTURE_1"]
    assert fleet.kubevirt()["mediatedDevicesConfiguration"] == {"enabled": False}
    assert "/run/k3s/containerd/containerd.sock" in str(fleet.plane.get(POLICY)["spec"]["toolkit"]["env"])

    written = fleet.writes()
    assert (succeeded(fleet.run("site", "--limit", "sliced,intel")).changed, fleet.writes()) == (0, written)

    fleet.variables |= {"gpuready_test_workloads": True, "gpuready_test_images": {"cuda": "example.com/broken"}}
    tested = refused(fleet.run(VERIFY))
    assert tested.report["workloads"] == {
        "Pod gpuready-test-pod": False,
        "VirtualMachineInstance gpuready-test-vm": True,
    }
    assert tested.codes("error") == [("Pod gpuready-test-pod", "workload_failed")]
    assert fleet.plane.items("/api/v1/namespaces/default/pods") == []
    assert fleet.plane.items("/apis/kubevirt.io/v1/virtualmachineinstances") == []


def test_the_wait_outlasts_a_rollout_that_flaps(start):
    fleet = start()
    fleet.add_host("intel", layouts.INTEL_FLEX_AND_ARC)
    readings = []

    def before(method, path):
        if path == "/api/v1/nodes" and fleet.plane.items("/apis/apps/v1/daemonsets"):
            readings.append(path)
            # The resources vanish once they have been seen, and stay away for two readings.
            if len(readings) in (2, 3):
                fleet.controllers.crash("intel-gpu-plugin", "intel")
            else:
                fleet.controllers.repair("intel")
            fleet.controllers.settle()

    with proxied(fleet, before):
        run = succeeded(fleet.run(play(roles=["gpuready.fleet.intel_gpu_plugin"])))
    assert (run.statuses, len(readings)) == ({"intel": "ok"}, 5)


@pytest.mark.parametrize(
    ("version", "upstream"),
    [
        ("v1beta1", None),
        pytest.param("v1beta1", "v1.18.1", marks=pytest.mark.slow),
        pytest.param("v1", "v1.18.1", marks=pytest.mark.slow),
        ("v1", "main"),
    ],
)
def test_hyperconverged_is_patched_instead_of_its_kubevirt(request, start, version, upstream):
    crd = stand_in_crd("hco.kubevirt.io", "HyperConverged", version)
    if upstream:
        folder = request.getfixturevalue("reference_data")
        crd = yaml.load((folder / f"cluster/crd-hyperconverged-{upstream}.yaml").read_text(), yaml.CSafeLoader)
        # Converting between its versions takes HCO's webhook.
        crd["spec"]["versions"] = [
            each | {"storage": True} for each in crd["spec"]["versions"] if each["name"] == version
        ]
        crd["spec"].pop("conversion", None)
    fleet = start()
    add_bound_host(fleet, "vms")
    fleet.add_host("vgpu", layouts.TWO_T4, {"gpuready_workload": "vgpu"}, cpu="amd", args="iommu=pt")
    fleet.add_hyperconverged(crd)
    role = {"ansible.builtin.include_role": {"name": "gpuready.fleet.kubevirt"}}
    assert succeeded(fleet.run(play(role, role))).changed == 1
    spec = fleet.plane.get(fleet.controllers.hyperconverged[0])["spec"]
    permitted = (spec["virtualization"] if version == "v1" else spec)["permittedHostDevices"]
    assert "10DE:1EB8" in [row["pciDeviceSelector"] for row in permitted["pciHostDevices"]]
    gates = spec["featureGates"]
    assert (
        {"name": "disableMDevConfiguration", "state": "Enabled"} in gates
        if version == "v1"
        else gates["disableMDevConfiguration"]
    )
    assert T4 in rows(fleet)
    assert [path for _, path in fleet.writes() if "/kubevirts/" in path] == []
