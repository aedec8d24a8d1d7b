"""The operator's loop. It runs only as its own pod, and acts late: until then its status is the one from before."""

from tests.rig.stand_ins.cluster.played_pod import READY
from tests.rig.stand_ins.cluster.view import is_going, labels_of, name_of, owned_by, owner_of
from tests.rig.stand_ins.operator import labels, operands
from tests.rig.stand_ins.operator.upgrades import Upgrades
from tests.rig.stand_ins.pods.discovery import FEATURE
from tests.rig.stand_ins.pods.driver_manager import AUTO_UPGRADE

KINDS = {
    "clusterpolicies": ("nvidia.com/v1", "ClusterPolicy"),
    "gpuclusters": ("nvidia.com/v1alpha1", "GPUCluster"),
    "nvidiadrivers": ("nvidia.com/v1alpha1", "NVIDIADriver"),
}
HASH = "nvidia.com/last-applied-hash"
FINALIZER = "gpucluster.nvidia.com/dra-resourceclaim"
ADMIN_ACCESS = "resource.kubernetes.io/admin-access"


def stand_in_operator(pod):
    operator, handled = Operator(pod.view, pod.kubelet.clock, pod.namespace), None
    while True:
        if operator.watched() != handled:
            yield from pod.take(pod.kubelet.controllers.operator_lag, READY)
        # Its own labels wake it too, and it answers those at once.
        while (seen := operator.watched()) != handled:
            handled = seen
            operator.label_nodes()
        operator.reconcile()
        yield READY


def is_rolled_out(daemon_set):
    """One that its controller has not yet seen wants no pods, and so counts as ready."""
    status = daemon_set["status"]
    desired = status["desiredNumberScheduled"]
    is_seen = status.get("observedGeneration") == daemon_set["metadata"]["generation"]
    return not desired or (is_seen and status.get("updatedNumberScheduled") == status.get("numberAvailable") == desired)


def status_of(namespace, reason, message):
    """The cause of a failure is in the condition Error. No part of it says which generation it is about."""
    if reason == "OperandNotReady":
        state, conditions = "notReady", [("Ready", "False", "Error", ""), ("Error", "True", reason, message)]
    else:
        state, conditions = "ready", [("Ready", "True", reason, message), ("Error", "False", "Ready", "")]
    fields, time = ("type", "status", "reason", "message"), {"lastTransitionTime": "2026-01-01T00:00:00Z"}
    listed = [dict(zip(fields, each, strict=True)) | time for each in conditions]
    return {"state": state, "namespace": namespace, "conditions": listed}


class Operator:
    def __init__(self, view, clock, namespace):
        self.view, self.namespace, self.upgrades = view, namespace, Upgrades(view, clock)

    def watched(self):
        resources = [each["metadata"] for kind in KINDS for each in self.view.all(kind)]
        nodes = {name_of(node): labels.watched(labels_of(node)) for node in self.view.all("nodes")}
        return [(each["uid"], each["generation"]) for each in resources], nodes

    def label_nodes(self):
        policy = self._policy_spec()
        if not policy and not self.view.all("gpuclusters"):
            return
        driver = next(iter(self.view.all("nvidiadrivers")), None)
        upgrades = "true" if self._upgrade_policy() else None
        for node in self.view.all("nodes"):
            changes = labels.changes(labels_of(node), policy)
            if changes.get(labels.PRESENT) == "true":
                changes[labels.DRIVER_OWNER] = driver and name_of(driver)
                self.view.mark(node, "annotations", {AUTO_UPGRADE: upgrades})
            self.view.mark(node, "labels", changes)

    def reconcile(self):
        system = self._operating_system()
        for policy in self.view.all("clusterpolicies"):
            self._reconcile_policy(policy, system)
        for cluster in self.view.all("gpuclusters"):
            self._reconcile_gpu_cluster(cluster)
        for driver in self.view.all("nvidiadrivers"):
            states = {"state-driver": operands.of_nvidia_driver(driver, system)} if system else {}
            self._report("nvidiadrivers", driver, self._apply("nvidiadrivers", driver, states))
        if upgrade_policy := self._upgrade_policy():
            for each in self.view.all("daemonsets"):
                if labels_of(each).get(operands.COMPONENT) == "nvidia-driver":
                    self.upgrades.step(each, upgrade_policy)
        elif self._policy_spec():
            self.upgrades.forget()

    def _policy_spec(self):
        return next((each["spec"] for each in self.view.all("clusterpolicies")), None)

    def _upgrade_policy(self):
        """None where the upgrade controller is off, as it is under sandboxing."""
        policy = self._policy_spec()
        if policy and (policy["sandboxWorkloads"]["enabled"] or not policy["driver"]["enabled"]):
            return None
        drivers = [each["spec"] for each in self.view.all("nvidiadrivers")] + ([policy["driver"]] if policy else [])
        found = drivers[0].get("upgradePolicy", {}) if drivers else {}
        return found if found.get("autoUpgrade") else None

    def _operating_system(self):
        """That of the first Node with GPUs, or None where there is none."""
        for each in map(labels_of, self.view.all("nodes")):
            if each.get(labels.PRESENT) == "true":
                return "".join(each.get(f"{FEATURE}system-os_release.{part}", "") for part in ("ID", "VERSION_ID"))
        return None

    def _reconcile_policy(self, policy, system):
        waiting = self._apply("clusterpolicies", policy, operands.of_policy(policy["spec"], system)) if system else []
        if waiting:
            outcome = "OperandNotReady", f"ClusterPolicy is not ready; states not ready: [{' '.join(waiting)}]"
        elif not any(name.startswith(FEATURE) for node in self.view.all("nodes") for name in labels_of(node)):
            outcome = "NFDLabelsMissing", "No NFD labels found"
        elif not system:
            outcome = "NoGPUNodes", "No GPU node found, watching for new nodes to join the cluster."
        else:
            outcome = "Reconciled", "ClusterPolicy is ready as all resources have been successfully reconciled"
        self.view.set_status("clusterpolicies", policy, status_of(self.namespace, *outcome))

    def _reconcile_gpu_cluster(self, cluster):
        if is_going(cluster):
            self._release(cluster)
            return
        if FINALIZER not in cluster["metadata"].get("finalizers", []):
            self.view.patch("gpuclusters", cluster, {"metadata": {"finalizers": [FINALIZER]}})
            namespace = {"metadata": {"name": self.namespace}}
            self.view.patch("namespaces", namespace, {"metadata": {"labels": {ADMIN_ACCESS: "true"}}})
        for kind, body in operands.dra_objects(self.namespace):
            if not self.view.find(kind, name_of(body), body["metadata"].get("namespace")):
                body["metadata"]["ownerReferences"] = owned_by(cluster, *KINDS["gpuclusters"])
                self.view.create(kind, body)
        waiting = self._apply("gpuclusters", cluster, operands.of_gpu_cluster(cluster["spec"]))
        self._report("gpuclusters", cluster, waiting)

    def _release(self, cluster):
        """The pods that hold claims go before the plugin does."""
        for each in self._daemon_sets_of(cluster).values():
            if each["spec"]["template"]["spec"].get("resourceClaims"):
                self.view.delete("daemonsets", each)
        pods = [pod for pod in self.view.all("pods") if pod["metadata"]["namespace"] == self.namespace]
        if not any(pod["spec"].get("resourceClaims") for pod in pods):
            self.view.patch("gpuclusters", cluster, {"metadata": {"finalizers": None}})

    def _report(self, kind, resource, waiting):
        if waiting:
            outcome = "OperandNotReady", "Waiting for operand pods to be ready"
        else:
            outcome = "Reconciled", "All resources have been successfully reconciled"
        self.view.set_status(kind, resource, status_of(self.namespace, *outcome))

    def _daemon_sets_of(self, owner):
        owned = [each for each in self.view.all("daemonsets") if owner_of(each).get("uid") == owner["metadata"]["uid"]]
        return {name_of(each): each for each in owned}

    def _apply(self, kind, owner, states):
        """Makes the owner's DaemonSets those of `states`. Gives the states that are not ready."""
        found, waiting = self._daemon_sets_of(owner), []
        for state, wanted in states.items():
            annotations = {HASH: operands.digest_of(wanted)}
            wanted["metadata"] |= {"namespace": self.namespace, "annotations": annotations}
            wanted["metadata"]["ownerReferences"] = owned_by(owner, *KINDS[kind])
            current = found.pop(name_of(wanted), None)
            if not current:
                self.view.create("daemonsets", wanted)
            elif current["metadata"]["annotations"].get(HASH) != annotations[HASH]:
                wanted["metadata"]["annotations"] = current["metadata"]["annotations"] | annotations
                self.view.replace("daemonsets", wanted)
                waiting.append(state)
            elif not is_rolled_out(current):
                waiting.append(state)
        for disabled in found.values():
            self.view.delete("daemonsets", disabled)
        return waiting
