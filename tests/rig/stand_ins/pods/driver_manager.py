"""The init container of the driver, the vGPU manager and the VFIO manager: k8s-driver-manager v0.12.0."""

from tests.rig.stand_ins.cluster.played_pod import FAILING, WAITING
from tests.rig.stand_ins.cluster.view import owner_of
from tests.rig.stand_ins.pods import driver
from tests.rig.stand_ins.pods.clients import DEPLOY, deploy_labels, evict, gpu_workloads, wait_for_pods_that_select

PAUSED = "paused-for-driver-upgrade"
# It writes these back even where the Node had none, with an empty value.
ALWAYS = deploy_labels(
    """operator-validator container-toolkit device-plugin gpu-feature-discovery dcgm-exporter dcgm nvsm
    sandbox-validator sandbox-device-plugin vgpu-device-manager dra-validator dcgm-dra dcgm-exporter-dra"""
)
WHERE_SET = deploy_labels("mig-manager client")
DRA_PLUGIN = f"{DEPLOY}dra-driver"
AUTO_UPGRADE = "nvidia.com/gpu-driver-upgrade-enabled"


def paused(value):
    if value in ("", "false") or PAUSED in value:
        return value
    return PAUSED if value == "true" else f"{value}_{PAUSED}"


def resumed(value):
    return "true" if value == PAUSED else value.replace(PAUSED, "").strip("_")


def uninstall_driver(pod):
    if pod.machine.has_own_driver():
        pod.label_node({f"{DEPLOY}driver": "pre-installed"})
        yield from pod.until(lambda: not pod.machine.has_own_driver(), FAILING)
    while not (yield from DriverManager(pod).run()):
        yield from pod.until(lambda: not gpu_workloads(pod.view, pod.kubelet.name), FAILING)


class DriverManager:
    def __init__(self, pod):
        self.pod, self.node = pod, pod.kubelet.name
        labels, environment = pod.node_labels, pod.environment
        self.custom = environment.get("NODE_LABEL_FOR_GPU_POD_EVICTION")
        # The labels are read once, and written back from this copy whatever has become of them.
        self.labels = {name: labels.get(name, "") for name in (*ALWAYS, DRA_PLUGIN)}
        self.labels |= {name: labels[name] for name in (*WHERE_SET, self.custom) if labels.get(name)}
        has_upgrade_policy = pod.kubelet.node["metadata"].get("annotations", {}).get(AUTO_UPGRADE) == "true"
        switches = [environment.get(name, "true") for name in ("ENABLE_GPU_POD_EVICTION", "ENABLE_AUTO_DRAIN")]
        self.evicts = "true" in switches and not has_upgrade_policy

    def run(self):
        """Gives whether it has succeeded."""
        pod = self.pod
        if pod.machine.loaded_driver():
            yield from self._pause([name for name in self.labels if name != DRA_PLUGIN])
            digest = pod.environment.get("DRIVER_CONFIG_DIGEST")
            if digest and digest == pod.kubelet.run_files.get(driver.DIGEST):
                yield from self._pause_dra_plugin()
                self._resume()
                return True
            if self.evicts:
                yield from self._drain()
            if gpu_workloads(pod.view, self.node):
                self._finish()
                return False
        yield from self._pause_dra_plugin()
        driver.unload(pod)
        driver.unbind_all(pod)
        self._finish()
        return True

    def _pause(self, names):
        self.pod.label_node({name: paused(self.labels[name]) for name in names})
        awaited = [name for name in names if name != self.custom]
        yield from wait_for_pods_that_select(self.pod, awaited, WAITING)

    def _pause_dra_plugin(self):
        if self.labels[DRA_PLUGIN]:
            yield from self._pause([DRA_PLUGIN])

    def _drain(self):
        view = self.pod.view
        view.patch("nodes", self.pod.kubelet.node, {"spec": {"unschedulable": True}})
        self.pod.kubelet.record("driver manager cordoned the Node")
        is_forced = self.pod.environment.get("DRAIN_USE_FORCE") == "true"
        if is_forced or all(map(owner_of, gpu_workloads(view, self.node))):
            while holders := gpu_workloads(view, self.node):
                evict(view, holders)
                yield WAITING

    def _finish(self):
        """It uncordons the Node no matter who has cordoned it."""
        node = self.pod.kubelet.node
        if self.evicts and node["spec"].get("unschedulable"):
            self.pod.view.patch("nodes", node, {"spec": {"unschedulable": None}})
            self.pod.kubelet.record("driver manager uncordoned the Node")
        self._resume()

    def _resume(self):
        self.pod.label_node({name: resumed(value) for name, value in self.labels.items()})
