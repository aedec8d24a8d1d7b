"""Node Feature Discovery's worker and master in one, and GPU Feature Discovery, whose labels they publish."""

import re

from tests.rig.stand_ins.cluster.played_pod import READY
from tests.rig.stand_ins.pods.plugins import sharing_of

FEATURE = "feature.node.kubernetes.io/"
# NFD lists here the labels that are its own, those under its own prefix without it.
OWN_LABELS = "nfd.node.kubernetes.io/feature-labels"
# The worker looks this often, so the labels of a pod that has gone stay for a while.
SCAN_SECONDS = 60


def published_by_nfd(node):
    names = node["metadata"].get("annotations", {}).get(OWN_LABELS, "").split(",")
    return [name if "/" in name else FEATURE + name for name in names if name]


def publish(view, node, labels):
    view.mark(node, "labels", dict.fromkeys(published_by_nfd(node)) | labels)
    names = ",".join(sorted(name.removeprefix(FEATURE) for name in labels))
    view.mark(node, "annotations", {OWN_LABELS: names or None})


def host_features(machine):
    """With the operator's settings: the vendors of network and display devices."""
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', machine.read("etc/os-release"), re.MULTILINE))
    features = {
        "kernel-version.full": machine.read("proc/sys/kernel/osrelease").replace("+", "_") or "6.8.0",
        "system-os_release.ID": release.get("ID", "ubuntu"),
        "system-os_release.VERSION_ID": release.get("VERSION_ID", "24.04"),
    }
    for each in machine.functions():
        if each.pci_class.startswith(("02", "0300", "0302")):
            features[f"pci-{each.vendor}.present"] = "true"
    return {FEATURE + name: value for name, value in features.items()}


def nfd_worker(pod):
    kubelet, of_host = pod.kubelet, host_features(pod.machine)
    of_pods, expires = {}, 0
    while True:
        offered = next((each.features for each in kubelet.played.values() if each.features), None)
        if offered:
            of_pods, expires = offered, kubelet.clock.now() + SCAN_SECONDS
        elif of_pods and kubelet.clock.has_reached(expires):
            of_pods = {}
        publish(pod.view, kubelet.node, of_host | of_pods)
        yield READY


def gpu_feature_discovery(pod):
    machine = pod.machine
    found = {
        "nvidia.com/gpu.count": str(len(machine.gpus("nvidia"))),
        "nvidia.com/mig.capable": str(machine.is_mig_capable()).lower(),
        "nvidia.com/cuda.driver-version.full": machine.loaded_driver(),
    }
    while True:
        pod.features = found | {"nvidia.com/mps.capable": str("mps" in (sharing_of(pod) or {})).lower()}
        yield READY
