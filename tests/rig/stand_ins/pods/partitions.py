"""The managers that divide GPUs: mig-parted v0.15.0 and vgpu-device-manager v0.5.0.

Each acts when it starts and when its label changes, and restarts the plugins through their gpu.deploy labels.
"""

import re

import yaml

from tests.rig.stand_ins.cluster.played_pod import READY
from tests.rig.stand_ins.cluster.view import labels_of
from tests.rig.stand_ins.pods.clients import DEPLOY, deploy_labels, gpu_workloads, wait_for_pods_that_select

MIG_CONFIG, VGPU_CONFIG = "nvidia.com/mig.config", "nvidia.com/vgpu.config"
MIG_CLIENTS = deploy_labels("device-plugin gpu-feature-discovery dcgm-exporter dcgm nvsm")
VGPU_CLIENTS = deploy_labels("sandbox-device-plugin sandbox-validator")
# What an 80 GB card holds of each profile.
INSTANCES = {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "4g.40gb": 1, "7g.80gb": 1}
BUILT_IN_MIG = {f"all-{name}": {"mig-enabled": True, "mig-devices": {name: each}} for name, each in INSTANCES.items()}
BUILT_IN_MIG["all-balanced"] = {"mig-enabled": True, "mig-devices": {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}}
BUILT_IN_MIG["all-disabled"] = {"mig-enabled": False}
T4, T4_MEMORY_GB = "1eb8", 16


def follow_label(pod, label, apply, default=None):
    """`apply` gives whether it has succeeded. A failure is not tried again."""
    applied = None
    while True:
        wanted = pod.node_labels.get(label, default)
        if wanted and wanted != applied:
            has_succeeded = yield from apply(pod, wanted)
            pod.label_node({f"{label}.state": "success" if has_succeeded else "failed"})
        applied = wanted
        yield READY


def pause_clients(pod, labels, value):
    """Gives the labels that bring them back. One that the Node did not have comes back as true."""
    enabled = [name for name in labels if pod.node_labels.get(name) != "false"]
    pod.label_node(dict.fromkeys(enabled, value))
    yield from wait_for_pods_that_select(pod, enabled, READY)
    return dict.fromkeys(enabled, "true")


def mig_manager(pod):
    return follow_label(pod, MIG_CONFIG, apply_mig)


def mig_layouts(pod):
    if "CONFIG_FILE" not in pod.environment:
        return BUILT_IN_MIG
    custom = yaml.safe_load(pod.config_map("mig-parted-config")["config.yaml"])
    return {name: entries[0] for name, entries in custom["mig-configs"].items()}


def apply_mig(pod, name):
    machine, layout = pod.machine, mig_layouts(pod).get(name)
    if layout is None:
        return False
    wanted = layout["mig-enabled"], layout.get("mig-devices") or {}
    if wanted == (machine.mig_mode, machine.mig_devices):
        return True
    pod.label_node({f"{MIG_CONFIG}.state": "pending"})
    others = [f"{DEPLOY}client"] if pod.node_labels.get(f"{DEPLOY}client") else []
    resume = yield from pause_clients(pod, MIG_CLIENTS + others, "paused-for-mig-change")
    is_possible = machine.is_mig_capable() and not gpu_workloads(pod.view, pod.kubelet.name)
    if is_possible:
        machine.mig_mode, machine.mig_devices = wanted
        pod.kubelet.record(f"MIG layout {name} applied")
        for each in pod.view.pods_on(pod.kubelet.name):
            if labels_of(each).get("app") == "nvidia-operator-validator":
                pod.view.delete("pods", each)
    pod.label_node(resume)
    return is_possible


def vgpu_device_manager(pod):
    return follow_label(pod, VGPU_CONFIG, apply_vgpu, default="default")


def apply_vgpu(pod, name):
    """It knows mediated devices only, and here only the T4's."""
    machine = pod.machine
    profile = re.fullmatch(r"T4-(\d+)[A-Z]", "T4-4Q" if name == "default" else name)
    parents = [gpu for gpu in machine.gpus("nvidia") if gpu.device == T4 and gpu.iommu_group]
    if not profile or not parents or any(each.vgpu_type is not None for each in machine.functions()):
        return False
    wanted = {f"GRID {profile[0]}": T4_MEMORY_GB // int(profile[1]) * len(parents)}
    if wanted != machine.mdevs:
        pod.label_node({f"{VGPU_CONFIG}.state": "pending"})
        resume = yield from pause_clients(
            pod, list(filter(pod.node_labels.get, VGPU_CLIENTS)), "paused-for-vgpu-change"
        )
        machine.mdevs = wanted
        pod.kubelet.record(f"vGPU layout {name} applied")
        pod.label_node(resume)
    return True
