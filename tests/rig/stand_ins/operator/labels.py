"""The labels that the operator puts on Nodes, after state_manager.go and nodelabeling_controller.go."""

from tests.rig.stand_ins.pods.clients import DEPLOY, deploy_labels

PRESENT, OPERANDS, WORKLOAD = "nvidia.com/gpu.present", f"{DEPLOY}operands", "nvidia.com/gpu.workload.config"
MIG_MANAGER, MIG_CONFIG = f"{DEPLOY}mig-manager", "nvidia.com/mig.config"
DRIVER_OWNER = "nvidia.com/gpu-operator.driver.owner"
NFD_LABELS = [f"feature.node.kubernetes.io/pci-{each}.present" for each in ("10de", "0302_10de", "0300_10de")]
BY_WORKLOAD = {
    "container": deploy_labels(
        """driver gpu-feature-discovery container-toolkit device-plugin dcgm dcgm-exporter node-status-exporter
        operator-validator client"""
    ),
    "vm-passthrough": deploy_labels(
        "sandbox-device-plugin sandbox-validator vfio-manager kata-manager cc-manager client"
    ),
    "vm-vgpu": deploy_labels(
        "sandbox-device-plugin vgpu-manager vgpu-device-manager sandbox-validator cc-manager client"
    ),
}
OF_GPU_CLUSTER = deploy_labels("driver dra-driver dra-validator dcgm-dra dcgm-exporter-dra")
OF_POLICY = {MIG_MANAGER, *(name for names in BY_WORKLOAD.values() for name in names)}
ALL = OF_POLICY | set(OF_GPU_CLUSTER)


def has_gpu(labels):
    return any(labels.get(name) == "true" for name in NFD_LABELS)


def is_mig_capable(labels):
    return labels.get("nvidia.com/mig.capable") == "true"


def watched(labels):
    """Only a change in this makes it label again. A gpu.deploy label that somebody removes stays away until then."""
    workload = labels.get(WORKLOAD) if labels.get(WORKLOAD) in BY_WORKLOAD else "container"
    is_held = labels.get(OPERANDS) == "false"
    return has_gpu(labels), labels.get(PRESENT), is_held, workload, is_mig_capable(labels), labels.get(DRIVER_OWNER)


def changes(labels, policy):
    """`policy` is the ClusterPolicy's spec, or None under a GPUCluster. None as a value removes the label."""
    if not has_gpu(labels):
        return dict.fromkeys(ALL) | ({PRESENT: "false"} if labels.get(PRESENT) == "true" else {})
    return {PRESENT: "true"} | (for_policy(labels, policy) if policy else for_gpu_cluster(labels))


def switched_on(labels, names):
    """A value that is there is honoured, unless it is empty."""
    return {name: labels.get(name) or "true" for name in names}


def for_gpu_cluster(labels):
    """It does not look at gpu.deploy.operands."""
    return dict.fromkeys(OF_POLICY - {f"{DEPLOY}vgpu-manager"}) | switched_on(labels, OF_GPU_CLUSTER)


def for_policy(labels, policy):
    wanted, sandbox, mig = dict.fromkeys(ALL), policy["sandboxWorkloads"], policy["migManager"]
    if labels.get(OPERANDS) != "false":
        workload = labels.get(WORKLOAD) if labels.get(WORKLOAD) in BY_WORKLOAD else sandbox["defaultWorkload"]
        workload = workload if sandbox["enabled"] else "container"
        wanted |= switched_on(labels, BY_WORKLOAD[workload])
        if workload == "container":
            wanted[MIG_MANAGER] = labels.get(MIG_MANAGER, "true" if is_mig_capable(labels) else None)
    has_default = mig["enabled"] and mig.get("config", {}).get("default") == "all-disabled"
    if has_default and is_mig_capable(labels) and not labels.get(MIG_CONFIG):
        wanted[MIG_CONFIG] = "all-disabled"
    return wanted
