"""Nodes whose GPUs change from one workload to another."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._cluster.model import Node, Snapshot
from ...module_utils._findings import Finding, error
from .._tables.operator import WORKLOAD_LABEL, WORKLOAD_VALUES
from .._words import listed
from .host import HostPlan
from .nodes import Member, Uses, recorded_uses
from .reboots import cordoned_by_us


def is_moving(host: HostPlan, node: Node, vfio_owner: str) -> bool:
    def told_apart(uses: Uses) -> Uses:
        # With DRA, the same GPUs serve pods and VMs.
        return {("container" if (use, vfio_owner) == ("passthrough", "dra") else use, pci_id) for use, pci_id in uses}

    member = Member(host, node, live=True)
    earlier, wanted = recorded_uses(node), told_apart(member.uses)
    if not earlier and member.nvidia_workload and _serves(node):
        label = node["labels"].get(WORKLOAD_LABEL, "container")
        workloads = [use for use, value in WORKLOAD_VALUES.items() if value == label]
        earlier = {(use, gpu["id"]) for use in workloads for gpu in host["gpus"] if gpu["vendor"] == "nvidia"}
    return not {pci_id for _, pci_id in told_apart(earlier) - wanted}.isdisjoint(pci_id for _, pci_id in wanted)


def needs_drain(host: HostPlan, node: Node, snapshot: Snapshot) -> bool:
    """For a move that takes no reboot. A Node whose GPUs have already gone from it has nothing to lose."""
    in_service = _serves(node) or snapshot["dra_devices"].get(node["name"], {"gpus": 0})["gpus"]
    return bool(host["drain"] and (host["live"] or host["comes_live"]) and (in_service or cordoned_by_us(node)))


def holder_findings(host: HostPlan, node: Node, snapshot: Snapshot, *, moving: bool) -> Iterator[Finding]:
    leaving = moving or (host["absent"] and recorded_uses(node))
    if leaving and (vms := snapshot["gpu_vms"].get(node["name"])):
        message = f"Its GPUs are to leave their workload, but devices of its Node are held by {listed(vms)}."
        yield error("gpu_in_use", host["name"], message, "Stop those VMs, then run again.")


def _serves(node: Node) -> bool:
    vendors = ("nvidia.com/", "amd.com/", "intel.com/", "gpu.intel.com/")
    return any(count for name, count in node["allocatable"].items() if name.startswith(vendors))
