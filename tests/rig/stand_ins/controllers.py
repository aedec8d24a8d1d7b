"""Stand-ins for the kubelets and for the controllers of the GPU Operator, KubeVirt and HCO."""

import json
import re
import threading
import time
import urllib.error
from contextlib import contextmanager, suppress

from tests.rig.stand_ins import node_agents

POLICY = "/apis/nvidia.com/v1/clusterpolicies/cluster-policy"
GPU_CLUSTER = "/apis/nvidia.com/v1alpha1/gpuclusters/gpu-cluster"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
KUBELET_LABELS = {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}


def path_of(prefix, plural, resource):
    return f"{prefix}/namespaces/{resource['metadata']['namespace']}/{plural}/{resource['metadata']['name']}"


class Controllers:
    def __init__(self, plane, hosts_folder):
        self.plane, self.hosts_folder = plane, hosts_folder
        # Held while a host boots or a test wants the cluster to stand still.
        self.lock = threading.RLock()
        # The paths of a HyperConverged resource and of its KubeVirt.
        self.hyperconverged = None
        # While the cluster does not change, the hosts are looked at this often.
        self.idle_seconds = 2
        # Each test workload that has been started.
        self.started = []

    def reconcile(self):
        with self.lock:
            self._follow_hyperconverged()
            self._policy, self._gpu_cluster = self.plane.get(POLICY), self.plane.get(GPU_CLUSTER)
            self._kubevirts = self.plane.items("/apis/kubevirt.io/v1/kubevirts")
            self._daemon_sets = self.plane.items("/apis/apps/v1/daemonsets")
            maps = self.plane.items("/api/v1/configmaps") if self._policy else []
            self._config_maps = {each["metadata"]["name"]: each.get("data", {}) for each in maps}
            nodes, pods = self.plane.items("/api/v1/nodes"), self.plane.items("/api/v1/pods")
            self._stalled = {each["spec"].get("nodeName") for each in pods if "BackOff" in json.dumps(each["status"])}
            gpus = [self._run_node(node) for node in nodes if (self.hosts_folder / node["metadata"]["name"]).exists()]
            self._run_pods(pods)
            self._run_vms(nodes)
            self._finish_rollouts()
            ready = {"type": "Ready", "status": "True", "reason": "Reconciled" if any(gpus) else "NoGPUNodes"}
            ready |= {"message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
            status = {"state": "ready", "conditions": [ready]}
            for path, resource in ((POLICY, self._policy), (GPU_CLUSTER, self._gpu_cluster)):
                if resource and resource.get("status") != status:
                    self.plane.patch(f"{path}/status", {"status": status})

    def _run_node(self, node):
        """Gives its NVIDIA GPUs."""
        name, labels = node["metadata"]["name"], KUBELET_LABELS | node["metadata"].get("labels", {})
        devices = node_agents.functions(self.hosts_folder / name)
        pods = [each["spec"]["template"]["spec"] for each in self._daemon_sets]
        containers = [
            each for pod in pods if pod.get("nodeSelector", {}).items() <= labels.items() for each in pod["containers"]
        ]
        resources, states = node_agents.operator(devices, labels, self._policy, self._config_maps)
        for container in containers:
            resources |= node_agents.vendor_plugin(devices, container)
        # Each of a node's pods waits for the ones before it.
        resources = {} if name in self._stalled else resources
        self._advertise(node, {**resources, **node_agents.virt_handler(devices, self._kubevirts)})
        gates = self._dra_gates(containers, labels)
        if gates is not None:
            spec = self._policy and self._policy["spec"]
            layout = spec and node_agents.mig_manager(devices, labels, spec, self._config_maps)
            self._publish(name, (name not in self._stalled and node_agents.dra_plugin(devices, gates, layout)) or [])
        if not states.items() <= labels.items():
            version = node["metadata"]["resourceVersion"]
            self.plane.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": states, "resourceVersion": version}})
        return node_agents.nvidia_gpus(devices)

    def _dra_gates(self, containers, labels):
        """None where the plugin does not run. Its chart wants a label that the operator would set."""
        if self._gpu_cluster:
            return {gate for gate, on in self._gpu_cluster["spec"]["draDriver"].get("featureGates", {}).items() if on}
        plugin = next((each for each in containers if each["name"] == "gpus"), None)
        if plugin and (self._policy or labels.get("nvidia.com/gpu.present")):
            return set(re.findall(r"(\w+)=true", json.dumps(plugin["env"])))
        return None

    def _run_pods(self, pods):
        for pod in pods:
            path, metadata, spec = path_of("/api/v1", "pods", pod), pod["metadata"], pod["spec"]
            if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
                self.plane.request("DELETE", f"{path}?gracePeriodSeconds=0")
            elif spec.get("nodeName") and pod["status"]["phase"] == "Pending":
                owners = {each["kind"] for each in metadata.get("ownerReferences", [])}
                if "DaemonSet" in owners:
                    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                    self.plane.patch(f"{path}/status", {"status": status})
                elif spec["restartPolicy"] != "Always":
                    self.started.append(pod)
                    phase = "Failed" if "broken" in spec["containers"][0]["image"] else "Succeeded"
                    self.plane.patch(f"{path}/status", {"status": {"phase": phase}})

    def _run_vms(self, nodes):
        """A VM starts if its device is permitted and advertised, or its claim has a template."""
        for vm in self.plane.items("/apis/kubevirt.io/v1/virtualmachineinstances"):
            if "status" in vm:
                continue
            name = vm["spec"]["domain"]["devices"]["gpus"][0].get("deviceName")
            if name:
                offered = any(int(node["status"]["allocatable"].get(name, 0)) for node in nodes)
                starts = offered and f'"{name}"' in json.dumps(self._kubevirts[0]["spec"])
            else:
                template = vm["spec"]["resourceClaims"][0]["resourceClaimTemplateName"]
                templates = f"/apis/resource.k8s.io/v1/namespaces/{vm['metadata']['namespace']}/resourceclaimtemplates"
                starts = "vfio.gpu.nvidia.com" in json.dumps(self.plane.get(f"{templates}/{template}"))
            self.started.append(vm)
            path = path_of("/apis/kubevirt.io/v1", "virtualmachineinstances", vm)
            self.plane.patch(path, {"status": {"phase": "Running" if starts else "Failed"}})

    def _finish_rollouts(self):
        for each in () if "kube-controller-manager" in self.plane.processes else self._daemon_sets:
            if each["status"].get("observedGeneration") != each["metadata"]["generation"]:
                status = {"observedGeneration": each["metadata"]["generation"]}
                self.plane.patch(f"{path_of('/apis/apps/v1', 'daemonsets', each)}/status", {"status": status})

    def _follow_hyperconverged(self):
        if not self.hyperconverged:
            return
        spec = self.plane.get(self.hyperconverged[0])["spec"]
        permitted = spec.get("virtualization", spec).get("permittedHostDevices")
        permitted = json.loads(json.dumps(permitted).replace("pciDeviceSelector", "pciVendorSelector"))
        wanted = {"developerConfiguration": {"featureGates": ["HostDevices"]}, "permittedHostDevices": permitted}
        self.plane.patch(self.hyperconverged[1], {"spec": {"configuration": wanted}})

    def _advertise(self, node, resources):
        current = {name: count for name, count in node["status"]["allocatable"].items() if "/" in name}
        # A kubelet keeps a resource that has gone, with a count of zero.
        wanted = dict.fromkeys(current, "0") | {name: str(count) for name, count in resources.items()}
        if wanted != current:
            path = f"/api/v1/nodes/{node['metadata']['name']}/status"
            self.plane.patch(path, {"status": {"capacity": wanted, "allocatable": wanted}})

    def _publish(self, node, attributes):
        devices = [{"name": f"gpu-{index}", "attributes": each} for index, each in enumerate(attributes)]
        current = self.plane.get(f"{SLICES}/{node}")
        if not current:
            pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices}
            self.plane.create(SLICES, {"metadata": {"name": node}, "spec": spec})
        elif (current["spec"].get("devices") or []) != devices:
            self.plane.patch(f"{SLICES}/{node}", {"spec": {"devices": devices}})

    @contextmanager
    def running(self):
        stop = threading.Event()

        def loop():
            seen, since = None, 0
            while not stop.wait(0.2):
                # An object may change or go between a read and a write. The next round sees that.
                with suppress(urllib.error.URLError):
                    revision = self.plane.get("/api/v1/namespaces?limit=1")["metadata"]["resourceVersion"]
                    if revision != seen or time.monotonic() - since > self.idle_seconds:
                        self.reconcile()
                        seen, since = revision, time.monotonic()

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()
