"""DRA on the real scheduler."""

import os

from tests.integration.helpers import PASSTHROUGH, refused, succeeded
from tests.rig import layouts, platforms, toolchain
from tests.rig.fleet import CRDS
from tests.rig.processes import wait_until
from tests.rig.software import Software
from tests.rig.stand_ins.controllers import GPU_CLUSTER, POLICY, SLICES
from tests.unit.helpers import IOMMU_ON

PODS = "/api/v1/namespaces/default/pods"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


def allocate(fleet, template):
    """The attributes of the devices that a pod gets from the template, and the claim's configuration."""
    spec = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}
    fleet.plane.create(
        PODS, {"metadata": {"name": template}, "spec": spec | {"containers": [{"name": "c", "image": "c"}]}}
    )
    wait_until(lambda: fleet.plane.get(f"{PODS}/{template}")["spec"].get("nodeName"), f"the pod {template}", 40)
    name = fleet.plane.get(f"{PODS}/{template}")["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
    allocation = fleet.plane.get(f"{CLAIMS}/{name}")["status"]["allocation"]["devices"]
    devices = {
        (each["spec"]["nodeName"], device["name"]): device
        for each in fleet.plane.items(SLICES)
        for device in each["spec"]["devices"]
    }
    attributes = [devices[each["pool"], each["device"]]["attributes"] for each in allocation["results"]]
    plain = [{key: next(iter(value.values())) for key, value in each.items()} for each in attributes]
    return plain, [each["opaque"]["parameters"] for each in allocation.get("config", [])]


def test_the_scheduler_allocates_a_claim_from_each_template(start):
    fleet = start(scheduling=True)
    fleet.add_host("hgx", layouts.HGX_H100.replace(" 29\n0000:12", " 28\n0000:12"), PASSTHROUGH, args=IOMMU_ON)
    fleet.add_host("mig", layouts.TWO_A100, {"gpuready_mig_profile": "3g.40gb"}, args=IOMMU_ON)
    fleet.add_kubevirt(version="v1.8.0")
    fleet.add_crd("kubevirt.io", "VirtualMachineInstance")
    gates = dict.fromkeys(("TimeSlicingSettings", "MPSSupport", "FabricManagerPartitioning"), True)
    fleet.variables |= {
        "gpuready_allocation": "dra",
        "gpuready_vfio_owner": "dra",
        "gpuready_dra_values": {"featureGates": gates},
        "gpuready_test_workloads": ["claim", "vm"],
        "gpuready_claim_templates": [
            {"name": "pair", "count": 2},
            {"name": "mig", "profile": "3g.40gb"},
            {"name": "sliced", "interval": "long"},
            {"name": "mps", "thread_percentage": 50, "memory_limit": "10Gi"},
            {"name": "vfio", "type": "vfio"},
        ],
    }
    run = succeeded(fleet.run("site"))
    assert run.report["workloads"] == {"Pod gpuready-test-claim": True, "VirtualMachineInstance gpuready-test-vm": True}
    assert fleet.kubevirt() == {"developerConfiguration": {"featureGates": ["GPUsWithDRA"]}}
    assert (fleet.hosts["hgx"].commands(), fleet.plane.get(POLICY)["spec"]["devicePlugin"]["enabled"]) == ([], False)

    (one, other), _ = allocate(fleet, "pair")
    assert (one["type"], one["partition2"]) == ("gpu", other["partition2"])
    assert allocate(fleet, "mig")[0][0]["profile"] == "3g.40gb"
    assert allocate(fleet, "sliced")[1][0]["sharing"] == {
        "strategy": "TimeSlicing",
        "timeSlicingConfig": {"interval": "Long"},
    }
    limits = {"defaultActiveThreadPercentage": 50, "defaultPinnedDeviceMemoryLimit": "10Gi"}
    assert allocate(fleet, "mps")[1][0]["sharing"] == {"strategy": "MPS", "mpsConfig": limits}
    (device,), (config,) = allocate(fleet, "vfio")
    assert (device["type"], config["iommu"]) == ("vfio", {"backendPolicy": "LegacyOnly", "enableAPIDevice": True})

    # An upgrade of the operator leaves the driver's newer CRD in place.
    def schema():
        return fleet.plane.get(f"{CRDS}/computedomains.resource.nvidia.com")["spec"]["versions"][0]["schema"]

    before = schema()
    assert "older" not in str(before)
    assert "numNodes" not in before["openAPIV3Schema"].get("properties", {}).get("spec", {}).get("required", [])
    fleet.variables |= {"gpuready_mig_strategy": "mixed", "gpuready_test_workloads": False}
    fleet.variables["gpuready_claim_templates"] = [{"name": "pair", "count": 4}]
    succeeded(fleet.run("cluster"))
    (template,) = fleet.plane.items("/apis/resource.k8s.io/v1/resourceclaimtemplates")
    assert (template["spec"]["spec"]["devices"]["requests"][0]["exactly"]["count"], schema()) == (4, before)
    assert succeeded(fleet.run("cluster")).changed == 0


def test_the_operators_gpu_cluster(start):
    fleet = start()
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_dra_mode": "gpu_cluster"}
    fleet.variables["gpuready_dra_values"] = {"featureGates": {"MPSSupport": "true"}}
    assert succeeded(fleet.run("cluster")).statuses == {"pods": "ok"}
    assert fleet.plane.get(GPU_CLUSTER)["spec"]["draDriver"]["featureGates"] == {"MPSSupport": True}
    assert fleet.plane.get(POLICY) is None


def test_the_driver_on_its_own_through_a_mirror(start):
    fleet = start()
    Software(fleet.add_host("pods", layouts.TWO_L40S, platform=platforms.El9)).install_driver()
    fleet.reboot("pods")
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_operator": False}
    fleet.variables |= {"gpuready_registry_mirror": "mirror.example.com", "gpuready_pull_secrets": "mine"}
    assert succeeded(fleet.run("cluster")).statuses == {"pods": "ok"}
    (pod,) = [each["spec"]["template"]["spec"] for each in fleet.plane.items("/apis/apps/v1/daemonsets")]
    assert {each["image"].split("/")[0] for each in pod["containers"]} == {"mirror.example.com"}
    assert pod["imagePullSecrets"] == [{"name": "mine"}]


def test_a_gate_that_is_on_in_the_api_server_and_off_in_the_scheduler(start):
    fleet = start(scheduling=True, gates="DRAPartitionableDevices=true", scheduler_gates="")
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_dra_values": {"featureGates": {"DynamicMIG": True}}}
    assert "on kube-scheduler is unknown" in succeeded(fleet.run("site", "--check")).report["findings"][0]["message"]

    # A kubelet would publish the scheduler's command line like this.
    command = list(map(os.fspath, fleet.plane.processes["kube-scheduler"].args))
    metadata = {"name": "kube-scheduler-a", "labels": {"component": "kube-scheduler"}}
    spec = {"nodeName": "control", "containers": [{"name": "scheduler", "image": "none", "command": command}]}
    fleet.plane.create("/api/v1/namespaces/kube-system/pods", {"metadata": metadata, "spec": spec})
    (finding,) = refused(fleet.run("site")).report["findings"]
    assert (finding["fix"], fleet.writes()) == (
        "Start kube-scheduler with --feature-gates=DRAPartitionableDevices=true.",
        [],
    )


def test_kubernetes_1_33_without_dra(start):
    fleet = start(version=toolchain.KUBERNETES_WITHOUT_DRA)
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.variables["gpuready_allocation"] = "dra"
    run = refused(fleet.run("site"))
    assert [code for _, code in run.codes("error")] == ["dra_api_missing", "dra_component_gate_off"]
    assert (
        "Start kube-apiserver with --feature-gates=DynamicResourceAllocation=true" in run.output,
        fleet.writes(),
    ) == (True, [])
