"""Pods, disruption budgets and VMs for a drain to meet."""

OWNER = {"apiVersion": "apps/v1", "name": "owner", "uid": "1", "controller": True}
PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def add_pod(fleet, name, node, owner="ReplicaSet"):
    metadata = {"name": name, "labels": {"app": name}, "ownerReferences": [OWNER | {"kind": owner}] if owner else []}
    fleet.plane.create(
        PODS, {"metadata": metadata, "spec": {"nodeName": node, "containers": [{"name": "c", "image": "c"}]}}
    )
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    fleet.plane.patch(f"{PODS}/{name}/status", {"status": status})
    return f"{PODS}/{name}"


def set_budget(fleet, app, allowed):
    """The API server enforces the budget; its status is set here, in place of the disruption controller."""
    if not fleet.plane.get(f"{BUDGETS}/{app}"):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
        fleet.plane.create(BUDGETS, {"metadata": {"name": app}, "spec": spec})
    status = {
        "observedGeneration": 1,
        "disruptionsAllowed": allowed,
        "currentHealthy": 1 + allowed,
        "desiredHealthy": 1,
    }
    fleet.plane.patch(f"{BUDGETS}/{app}/status", {"status": status})


def add_running_vm(fleet, name, node, *, strategy=None, migratable=False, gpu=None):
    """Without a node, it is pending."""
    if not fleet.plane.get("/apis/kubevirt.io/v1/virtualmachineinstances"):
        fleet.add_crd("kubevirt.io", "VirtualMachineInstance")
    status = {
        "phase": "Running",
        "nodeName": node,
        "conditions": [{"type": "LiveMigratable", "status": str(migratable)}],
    }
    vm = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": name}}
    path = "/apis/kubevirt.io/v1/namespaces/default/virtualmachineinstances"
    spec = {
        "evictionStrategy": strategy,
        "domain": {"devices": {"gpus": [{"name": "gpu", "deviceName": gpu}] * bool(gpu)}},
    }
    fleet.plane.create(path, vm | {"spec": spec, "status": status if node else {"phase": "Pending"}})
    return f"{path}/{name}"


def add_crashing_pod(fleet, daemon_set, node, reason="CrashLoopBackOff", namespace="gpu-operator"):
    collection, spec = (
        f"/apis/apps/v1/namespaces/{namespace}/daemonsets",
        {"containers": [{"name": "main", "image": "c"}]},
    )
    if not fleet.plane.get(f"{collection}/{daemon_set}"):
        template = {"metadata": {"labels": {"app": daemon_set}}, "spec": spec}
        body = {"selector": {"matchLabels": {"app": daemon_set}}, "template": template}
        fleet.plane.create(collection, {"metadata": {"name": daemon_set}, "spec": body})
    metadata = {"name": f"{daemon_set}-{node}", "ownerReferences": [OWNER | {"kind": "DaemonSet", "name": daemon_set}]}
    container = {"name": "main", "image": "c", "imageID": "", "ready": False, "restartCount": 3}
    status = {"phase": "Running", "containerStatuses": [container | {"state": {"waiting": {"reason": reason}}}]}
    with fleet.controllers.lock:
        fleet.plane.create(
            f"/api/v1/namespaces/{namespace}/pods", {"metadata": metadata, "spec": spec | {"nodeName": node}}
        )
        fleet.plane.patch(f"/api/v1/namespaces/{namespace}/pods/{metadata['name']}/status", {"status": status})
