"""Pods, disruption budgets and VMs for a drain to meet."""

# A garbage collector leaves a pod alone while it does not know the API of its owner.
OWNER = {"apiVersion": "stand-ins.example/v1", "name": "owner", "uid": "1", "controller": True}
PODS = "/api/v1/namespaces/default/pods"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def add_pod(fleet, name, node, owner="ReplicaSet", gpus=0, claim=False):
    """A running pod. With `claim`, it holds the first device of the Node's DRA plugin."""
    metadata = {"name": name, "labels": {"app": name}, "ownerReferences": [OWNER | {"kind": owner}] if owner else []}
    container = {"name": "c", "image": "c", "resources": {"limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    claims = [{"name": "gpu", "resourceClaimName": name}] if claim else []
    spec = {"nodeName": node, "containers": [container], "resourceClaims": claims}
    with fleet.controllers.lock:
        pod = fleet.plane.create(PODS, {"metadata": metadata, "spec": spec})
        if claim:
            allocate_claim(fleet, pod)
        fleet.plane.patch(f"{PODS}/{name}/status", {"status": status})
    return f"{PODS}/{name}"


def allocate_claim(fleet, pod):
    """In place of the scheduler. The claim has the pod's name."""
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    fleet.plane.create(CLAIMS, {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}})
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": node, "device": "gpu-0"}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    status = {
        "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [on_node]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": pod["metadata"]["uid"]}],
    }
    fleet.plane.patch(f"{CLAIMS}/{name}/status", {"status": status})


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
