"""A cluster's answers, given as data, and the fleet's plan and verdict for them."""

from plugins.module_utils._cluster.values import layered
from plugins.plugin_utils._inputs.variables import ClusterVariables
from plugins.plugin_utils._plan.fleet import FleetPlanner
from plugins.plugin_utils._plan.scope import SCOPES
from plugins.plugin_utils._verify.chains import Verifier
from tests.unit.helpers import plan, variables
from tests.unit.test_kubevirt_merge import T4, kubevirt

RECORD, WORKLOAD, OPERANDS = "gpuready.fleet/record", "nvidia.com/gpu.workload.config", "nvidia.com/gpu.deploy.operands"
POLICY = {"kind": "ClusterPolicy", "state": "ready", "reason": "Reconciled"}
POLICY |= {"sandbox": True, "device_plugin": True, "plugin_version": "v1.6.0"}


def node(name="host", **fields):
    empty = {"labels": {}, "annotations": {}, "addresses": [], "allocatable": {}}
    software = {"kubelet_version": "v1.34.3", "runtime": "containerd://2.1.0"}
    return {"name": name, "cordoned": False, "ready": True, **empty, **software} | fields


def release(chart="gpu-operator-v26.7.0", **fields):
    where = {"name": "gpu-operator", "namespace": "gpu-operator", "chart": chart}
    return (
        where
        | {"status": "deployed", "revision": 1, "age_seconds": 0, "values": {}, "drift": [], "leased": False}
        | fields
    )


def daemon_set(program, **fields):
    where = {"name": "theirs", "namespace": "kube-system"}
    return where | {"digest": None, "release": None, "programs": [program], "lagging": 0} | fields


def published(**fields):
    return {"host": {"gpus": 2, "vfio": 0, "mig_profiles": [], "partition_sizes": []} | fields}


class Answers:
    def __init__(self, releases=(), **fields):
        self.releases = list(releases)
        self.data = {
            key: {} for key in ("vm_devices", "gpu_vms", "dra_devices", "occupants", "component_gates", "unread")
        }
        self.data |= {key: [] for key in ("cluster_policies", "daemon_sets", "claim_templates", "pull_secrets")}
        self.data |= {"version": "v1.34.3", "api_versions": ["resource.k8s.io/v1"]}
        self.data |= {"namespaces": {"default": {"labels": {}, "annotations": {}}}}
        self.data |= {"nodes": [node()], "kubevirts": [kubevirt()]} | fields

    def snapshot(self, *_, **__):
        return self.data

    def helm(self, *_):
        return {"version": "v3.19.0", "releases": self.releases, "chart_versions": {}}

    def images(self, _):
        return {"repositories": [(["driver", "repository"], "nvcr.io/nvidia")], "pull_secrets": []}

    def try_out(self, *_):
        return []

    def kustomize(self, target):
        self.target = target
        pod = {"containers": [{"image": "intel/intel-gpu-plugin:0.36.0", "args": ["-shared-dev-num=30", "-v=2"]}]}
        pod["nodeSelector"] = {"intel.feature.node.kubernetes.io/gpu": "true"}
        metadata = {"name": "intel-gpu-plugin"}
        return [
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": pod}}}
        ]

    def require(self, *_):
        pass


def healthy(count=2, name=T4["resourceName"], **fields):
    node_fields = {"allocatable": {name: count}, "labels": {WORKLOAD: "vm-passthrough"}} | fields.pop("node", {})
    kubevirts = [kubevirt([T4], ["HostDevices"])]
    return Answers(**{"nodes": [node(**node_fields)], "kubevirts": kubevirts, "cluster_policies": [POLICY]} | fields)


def fleet(host, answers, scope="site", **values):
    planner = FleetPlanner(
        [plan(host, scope, **values)], variables(ClusterVariables, **values), SCOPES[scope], lambda: answers
    )
    return planner.plan([])


def all_findings(planned):
    return planned["cluster_findings"] + planned["host_findings"]["host"]


def derived(planned, role="gpu_operator"):
    return planned["work"][role]["release"]["derived"]


def installed(planned, *more_values, **fields):
    """The operator's release, once the plan is applied."""
    return release(values=layered(derived(planned), *more_values), **fields)


def judged(host, answers, **values):
    planned = fleet(host, answers, "verify", **values)
    verifier = Verifier(planned, variables(ClusterVariables, **values), SCOPES["verify"], check_mode=False)
    return verifier.judge([plan(host, "verify", **values)], answers.data)


def verdict(host, answers, **values):
    result = judged(host, answers, **values)
    return result.cluster_findings + result.hosts[0].findings
