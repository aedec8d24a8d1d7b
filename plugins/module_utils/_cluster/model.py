"""What is read from a cluster, reduced to the fields that plans and checks use."""

from __future__ import annotations

from typing import TypedDict

from .._findings import Finding
from .._nested import Json

# Readiness is awaited apart from Helm, so a run of ours holds a release for no longer than this.
HELM_TIMEOUT_SECONDS = 300
# Only these labels are kept.
LABELS = (
    "nvidia.com/",
    "gpuready.fleet/",
    "pod-security.kubernetes.io/",
    "feature.node.kubernetes.io/pci-",
    "intel.feature.node.kubernetes.io/",
    "microk8s.io/",
    "node.openshift.io/",
)
DRA_DRIVER = "gpu.nvidia.com"
OPERANDS_LABEL = "nvidia.com/gpu.deploy.operands"
# Gates by component. A component that is left out is unknown.
ComponentGates = dict[str, dict[str, bool]]


class Metadata(TypedDict):
    labels: dict[str, str]
    annotations: dict[str, str]


class Node(Metadata):
    name: str
    addresses: list[str]
    cordoned: bool
    ready: bool
    allocatable: dict[str, int]
    kubelet_version: str
    # Such as containerd://1.7.24.
    runtime: str


class ClusterPolicy(TypedDict):
    """Or a GPUCluster, which takes its place where the operator runs the DRA driver."""

    kind: str
    state: str | None
    reason: str | None
    sandbox: bool
    device_plugin: bool
    plugin_version: str | None
    driver: bool
    vfio_manager: bool
    # The containerd socket that its toolkit is given. None where the toolkit configures no runtime.
    toolkit_socket: str | None


class Stored(TypedDict):
    name: str
    namespace: str
    # Of what it was made from. None if it is someone else's.
    digest: str | None


class DraPlugin(TypedDict):
    version: str
    gates: dict[str, bool]
    driver_root: str | None


class DaemonSet(Stored):
    release: str | None
    # Its containers' images without registry or tag, and their commands.
    programs: list[str]
    # Pods that are outdated or unavailable. None until its controller has seen the latest change.
    lagging: int | None
    selector: dict[str, str]
    # Set for the one that publishes NVIDIA's GPUs for DRA.
    dra: DraPlugin | None


class AilingPod(TypedDict):
    namespace: str
    owner: str
    reason: str | None


class Waiter(TypedDict):
    name: str
    # None for a claim.
    resource: str | None


class DraDevices(TypedDict):
    """What one node publishes."""

    gpus: int
    vfio: int
    mig_profiles: list[str]
    partition_sizes: list[int]


class Occupants(TypedDict):
    """What a drain of one Node would end for good."""

    vms: list[str]
    bare_pods: list[str]


class Snapshot(TypedDict):
    version: str
    api_versions: list[str]
    nodes: list[Node]
    namespaces: dict[str, Metadata]
    cluster_policies: list[ClusterPolicy]
    kubevirts: list[Json]
    # The VMs that ask for each resource name.
    vm_devices: dict[str, list[str]]
    dra_devices: dict[str, DraDevices]
    daemon_sets: list[DaemonSet]
    claim_templates: list[Stored]
    pull_secrets: list[Stored]
    gpu_vms: dict[str, list[str]]
    ailing_pods: dict[str, list[AilingPod]]
    waiting: list[Waiter]
    occupants: dict[str, Occupants]
    component_gates: ComponentGates
    # Why a section could not be read; that matters only to a plan that needs it.
    unread: dict[str, Finding]


class Release(TypedDict):
    name: str
    namespace: str
    chart: str
    status: str
    revision: int
    age_seconds: float
    values: Json
    # What has become of its objects since.
    drift: list[str]
    # Whether a run of ours is at work on it, or has died there.
    leased: bool


class Images(TypedDict):
    """Where a chart takes them, as paths among its values."""

    repositories: list[tuple[list[str], str]]
    # With whether the path is a subchart's.
    pull_secrets: list[tuple[list[str], bool]]


class HelmInfo(TypedDict):
    version: str
    releases: list[Release]
    # The version in Chart.yaml, for each chart that is a path or an archive's URL.
    chart_versions: dict[str, str]
