"""The pods that use a Node's GPUs, and how NVIDIA's managers get them out of the way."""

from tests.rig.stand_ins.cluster.view import is_going, owner_of

DEPLOY = "nvidia.com/gpu.deploy."


def deploy_labels(names):
    return [DEPLOY + name for name in names.split()]


def gpu_workloads(view, node):
    """The running pods that hold a GPU. The claims of DaemonSets are the operator's own, with admin access."""

    def holds_gpu(pod):
        limits = [name for each in pod["spec"]["containers"] for name in each["resources"].get("limits", {})]
        has_claim = pod["spec"].get("resourceClaims") and owner_of(pod).get("kind") != "DaemonSet"
        return has_claim or any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in limits)

    return [pod for pod in view.pods_on(node) if pod["status"]["phase"] in ("Pending", "Running") and holds_gpu(pod)]


def evict(view, pods):
    """Asks once for each. A disruption budget may refuse."""
    for pod in pods:
        if not is_going(pod):
            view.evict(pod)


def wait_for_pods_that_select(pod, labels, meanwhile):
    def are_gone():
        selectors = [each["spec"].get("nodeSelector", {}) for each in pod.view.pods_on(pod.kubelet.name)]
        return not any(label in selector for selector in selectors for label in labels)

    yield from pod.until(are_gone, meanwhile)
