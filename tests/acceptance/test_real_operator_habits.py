"""The operator's habits that the product must reckon with, shown without the product.

They run against the stand-in, and against the real controller where the environment names it, and end alike.
"""

import json

from tests.integration.helpers import OPERANDS, WORKLOAD, advertised
from tests.rig import layouts
from tests.rig.processes import wait_until
from tests.rig.stand_ins.controllers import GPU_CLUSTER, POLICY, SLICES
from tests.rig.workloads import add_pod

PODS = "/api/v1/namespaces/gpu-operator/pods"
DEPLOY = "nvidia.com/gpu.deploy."
ON_VFIO = layouts.TWO_T4.replace("nouveau", "vfio-pci")
SANDBOX = {"sandboxWorkloads.enabled": True, "vfioManager.enabled": False}


def install(fleet, values=None):
    options = [f"--set-json={name}={json.dumps(value)}" for name, value in (values or {}).items()]
    chart = fleet.variables["gpuready_operator_chart"]
    fleet.helm("upgrade", "--install", "gpu-operator", chart, "-n", "gpu-operator", "--create-namespace", *options)


def label(fleet, node, labels):
    fleet.plane.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})


def labels_of(fleet, node):
    return fleet.node(node)["metadata"]["labels"]


def deployed(fleet, node):
    labels = labels_of(fleet, node)
    return {name.removeprefix(DEPLOY) for name in labels if name.startswith(DEPLOY) and labels[name] == "true"}


def loaded(fleet, node):
    return fleet.controllers.kubelets[node].machine.loaded_driver()


def conditions(fleet, path=POLICY):
    return {each["type"]: each["reason"] for each in fleet.plane.get(path).get("status", {}).get("conditions", [])}


def delete_pods(fleet, app):
    fleet.plane.request("DELETE", f"{PODS}?labelSelector=app={app}")


def eventually(fleet, condition):
    def holds():
        if fleet.controllers.failure:
            raise fleet.controllers.failure
        return condition()

    wait_until(holds, f"the condition in line {condition.__code__.co_firstlineno}")


def test_under_sandboxing_the_driver_pod_takes_unlabelled_gpus_and_is_never_replaced(start):
    fleet = start()
    fleet.add_host("labelled", ON_VFIO, cpu="amd")
    fleet.add_host("bare", ON_VFIO, cpu="amd")
    label(fleet, "labelled", {WORKLOAD: "vm-passthrough"})
    fleet.plane.patch("/api/v1/nodes/bare", {"spec": {"unschedulable": True}})
    install(fleet, SANDBOX)
    eventually(fleet, lambda: advertised(fleet, "bare") == {"nvidia.com/gpu": 2})
    eventually(fleet, lambda: advertised(fleet, "labelled") == {"nvidia.com/TU104GL_TESLA_T4": 2})
    assert fleet.controllers.events == [
        ("bare", "0000:17:00.0 taken off vfio-pci by nvidia-driver-ctr"),
        ("bare", "0000:65:00.0 taken off vfio-pci by nvidia-driver-ctr"),
        ("bare", "driver manager uncordoned the Node"),
        ("bare", "driver 595.91.07 loaded"),
    ]
    eventually(fleet, lambda: conditions(fleet) == {"Ready": "Reconciled", "Error": "Ready"})

    install(fleet, SANDBOX | {"driver.version": "600.1.0"})
    eventually(fleet, lambda: conditions(fleet) == {"Ready": "Error", "Error": "OperandNotReady"})
    fleet.reboot("bare")
    assert (loaded(fleet, "bare"), fleet.hosts["bare"].on_vfio()) == ("595.91.07", [])
    delete_pods(fleet, "nvidia-driver-daemonset")
    eventually(fleet, lambda: loaded(fleet, "bare") == "600.1.0" and conditions(fleet)["Ready"] == "Reconciled")


def test_without_its_pod_the_operator_ignores_a_hold(start):
    fleet = start(control_node=False)
    fleet.add_host("only", layouts.TWO_T4)
    install(fleet)
    eventually(fleet, lambda: advertised(fleet, "only"))
    fleet.plane.patch("/api/v1/nodes/only", {"spec": {"unschedulable": True}})
    delete_pods(fleet, "gpu-operator")
    fleet.controllers.settle()
    label(fleet, "only", {OPERANDS: "false"})
    fleet.controllers.settle()
    assert ("driver" in deployed(fleet, "only"), loaded(fleet, "only")) == (True, "595.91.07")

    fleet.plane.patch("/api/v1/nodes/only", {"spec": {"unschedulable": None}})
    eventually(fleet, lambda: not loaded(fleet, "only") and not advertised(fleet, "only"))
    assert deployed(fleet, "only") == set()


def test_mig_outlasts_the_operands_and_a_bare_pod_fails_a_driver_upgrade(start):
    fleet = start()
    fleet.add_host("a100", layouts.TWO_A100)
    label(fleet, "a100", {"nvidia.com/mig.config": "all-3g.40gb"})
    install(fleet)
    eventually(fleet, lambda: advertised(fleet, "a100") == {"nvidia.com/gpu": 4})

    add_pod(fleet, "notebook", "a100", owner=None, gpus=1)
    install(fleet, {"driver.version": "600.1.0"})
    eventually(fleet, lambda: labels_of(fleet, "a100").get("nvidia.com/gpu-driver-upgrade-state") == "upgrade-failed")
    assert (fleet.node("a100")["spec"], loaded(fleet, "a100")) == ({"unschedulable": True}, "595.91.07")

    fleet.helm("uninstall", "gpu-operator", "-n", "gpu-operator")
    eventually(fleet, lambda: not fleet.plane.items(PODS))
    assert fleet.controllers.kubelets["a100"].machine.mig_mode


def test_a_gpu_cluster_ignores_the_hold_but_honours_each_label(start):
    fleet = start()
    fleet.add_host("pods", layouts.TWO_L40S)
    label(fleet, "pods", {OPERANDS: "false"})
    values = {"clusterPolicy.deployCR": False, "gpuCluster.deployCR": True, "driver.nvidiaDriverCRD.enabled": True}
    install(fleet, values)
    eventually(fleet, lambda: [len(each["spec"]["devices"]) for each in fleet.plane.items(SLICES)] == [2])
    eventually(fleet, lambda: conditions(fleet, GPU_CLUSTER).get("Ready") == "Reconciled")
    assert deployed(fleet, "pods") == {"driver", "dra-driver", "dra-validator", "dcgm-dra", "dcgm-exporter-dra"}

    add_pod(fleet, "training", "pods", claim=True)
    label(fleet, "pods", {DEPLOY + name: "false" for name in deployed(fleet, "pods")})
    eventually(fleet, lambda: not fleet.plane.items(f"{PODS}?labelSelector=app.kubernetes.io/component=nvidia-driver"))
    assert loaded(fleet, "pods") == "595.91.07", "a module that is in use stays"
    fleet.helm("uninstall", "gpu-operator", "-n", "gpu-operator")
    assert fleet.plane.get(GPU_CLUSTER) is None
