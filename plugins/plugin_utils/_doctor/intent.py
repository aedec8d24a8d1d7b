"""What a fleet is evidently used for, where no variable says so. A variable that is set always wins."""

from __future__ import annotations

from collections import Counter

from ...module_utils._cluster.model import Snapshot
from ...module_utils._host.facts import Facts
from ...module_utils._host.gpus import listed_functions
from ...module_utils._host.pci import is_vfio
from ...module_utils._nested import Json
from .._plan.nodes import SRIOV, recorded_uses
from .._tables.operator import WORKLOAD_LABEL, WORKLOAD_VALUES

BY_LABEL = {label: workload for workload, label in WORKLOAD_VALUES.items()}


def of_cluster(snapshot: Snapshot) -> Json:
    """The cluster's variables, and by Node name or address, its workload or else an empty text."""
    policy, by_dra = next(iter(snapshot["cluster_policies"]), None), snapshot["dra_devices"].values()
    variables: Json = {"gpuready_operator": bool(policy)}
    if policy:
        variables["gpuready_driver_owner"] = "operator" if policy["driver"] else "host"
        variables |= {"gpuready_vfio_owner": "operator"} if policy["sandbox"] and policy["vfio_manager"] else {}
    runs_dra = by_dra or any(each["dra"] for each in snapshot["daemon_sets"])
    if runs_dra and not (policy and policy["device_plugin"]):
        variables["gpuready_allocation"] = "dra"
        passes_through = any(
            each["dra"] and each["dra"]["gates"].get("PassthroughSupport") for each in snapshot["daemon_sets"]
        )
        variables |= {"gpuready_vfio_owner": "dra"} if passes_through else {}
    workloads: dict[str, str] = {}
    addresses = Counter(address for node in snapshot["nodes"] for address in node["addresses"])
    for node in snapshot["nodes"]:
        uses = {use for use, _ in recorded_uses(node)} or {BY_LABEL.get(node["labels"].get(WORKLOAD_LABEL, ""), "")}
        use = next((each for each in ("passthrough", "vgpu", SRIOV, "container") if each in uses), "")
        own = [each for each in node["addresses"] if addresses[each] == 1]
        for name in (node["name"], node["name"].partition(".")[0], *own):
            workloads[name] = use or workloads.get(name, "")
    return {"variables": variables, "workloads": workloads}


def has_node(names: list[str], cluster: Json | None) -> bool:
    return cluster is not None and any(each.lower() in cluster["workloads"] for each in names)


def of_host(facts: Facts, names: list[str], cluster: Json | None, given: Json) -> Json:
    """`cluster` is what of_cluster gave, and `given` are the user's variables."""
    workloads, known = (cluster["workloads"], cluster["variables"] | given) if cluster else ({}, given)
    in_cluster = next(filter(None, (workloads.get(each.lower()) for each in names)), None)
    record, by_dra = facts["state"].get("initramfs"), known.get("gpuready_vfio_owner") == "dra"
    taken = {each["address"] for each in record["bindings"]} if record else set()
    taken |= {address for address, each in listed_functions(facts).items() if is_vfio(each["driver"]) and not by_dra}
    displays = [each for each in facts["gpus"] + facts["other_displays"] if each["address"] in taken]
    workload = "vgpu" if in_cluster == SRIOV else in_cluster or ("passthrough" if displays else "container")
    own_driver = facts["host_nvidia_driver"] or "driver" in facts["state"]
    found: Json = {
        "gpuready_workload": workload,
        "gpuready_vgpu_mode": "sriov" if in_cluster == SRIOV else "mdev",
        "gpuready_driver_owner": "host" if own_driver or not facts["kubelet"] else "operator",
    }
    if workload == "passthrough" and "gpuready_workload" not in given:
        # The operator wants every NVIDIA GPU of such a Node.
        wanted = [
            gpu for gpu in facts["gpus"] if gpu["vendor"] == "nvidia" and in_cluster and known.get("gpuready_operator")
        ]
        chosen = {each["address"]: each for each in displays + wanted}.values()
        given_up = [each for gpu in chosen for each in gpu["passthrough"]["blocked_by"]]
        given_up += [gpu["address"] for gpu in chosen if gpu["boot_display"]]
        found |= {
            "gpuready_devices": sorted(gpu["address"] for gpu in chosen) or None,
            "gpuready_take_from_host": sorted(taken.intersection(given_up)),
            "gpuready_nvswitches": all(each["address"] in taken for each in facts["nvswitches"]),
        }
    if facts["iommu"]["active"] and "iommu=pt" not in (facts["boot"]["live_args"] or []):
        found["gpuready_iommu_pt"] = False
    return found | (cluster["variables"] if cluster else {})
