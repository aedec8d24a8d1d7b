"""Empties a Node for its reboot, and gives it its earlier cordon state back.

kubernetes.core's k8s_drain gives up at the first refusal of a disruption budget, and only warns when its time is up.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator

from .._findings import Refusal
from .._nested import Json, dig
from . import records
from .api import TRANSIENT, Api, ApiError
from .kubevirt_api import GROUP
from .model import OPERANDS_LABEL, Occupants
from .occupants import refuse_losses

PAUSE_SECONDS = 2
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# The pod has gone or been replaced, or a budget, KubeVirt or the API server says "not yet".
RETRIED = (404, 409, *TRANSIENT)


def full_name(resource: Json) -> str:
    return f"{resource['metadata']['namespace']}/{resource['metadata']['name']}"


def condition(resource: Json, kind: str) -> Json:
    return next((each for each in dig(resource, "status.conditions", []) if each.get("type") == kind), {})


def read_occupants(api: Api, pods: list[Json] | None = None) -> dict[str, Occupants]:
    """By Node, what a drain would end for good."""
    found: dict[str, Occupants] = defaultdict(lambda: {"vms": [], "bare_pods": []})
    for pod in _evictable(api) if pods is None else pods:
        if not (dig(pod, "metadata.ownerReferences") or dig(pod, "metadata.deletionTimestamp")):
            found[dig(pod, "spec.nodeName", "")]["bare_pods"].append(full_name(pod))
    default = next((dig(each, "spec.configuration.evictionStrategy") for each in api.all_of(GROUP, "kubevirts")), None)
    for vm in api.all_of(GROUP, "virtualmachineinstances"):
        strategy = dig(vm, "spec.evictionStrategy", default) or ""
        migrates = strategy.startswith("LiveMigrate") and condition(vm, "LiveMigratable").get("status") == "True"
        if not (migrates or strategy == "External" or dig(vm, "status.phase") in ("Succeeded", "Failed")):
            found[dig(vm, "status.nodeName", "")]["vms"].append(full_name(vm))
    return dict(found)


def drain(api: Api, node: str, seconds: int, *, force: bool) -> None:
    """A drain that fails leaves the Node as schedulable as it was."""
    deadline = time.monotonic() + seconds
    _set_cordon(api, node, cordoned=True)
    try:
        while True:
            pods = list(_evictable(api, f",spec.nodeName={node}"))
            refuse_losses(f"Node {node}", read_occupants(api, pods).get(node), force=force)
            reasons = [f"{full_name(pod)} ({_evict(api, pod)})" for pod in pods]
            if not reasons:
                return
            if time.monotonic() >= deadline:
                message = f"After {seconds} s it still runs {', '.join(reasons[:5])}."
                raise Refusal(
                    "drain_blocked", f"Node {node}", message, "Make room elsewhere, or raise gpuready_drain_timeout."
                )
            time.sleep(PAUSE_SECONDS)
    except Refusal:
        _set_cordon(api, node, cordoned=False)
        raise


def hold(api: Api, node: str) -> None:
    """Keeps the GPU Operator off the Node: at boot its driver pod would take the GPUs back from VFIO."""
    path = f"/api/v1/nodes/{node}"
    metadata = api.get(path)["metadata"]
    record = records.load(dig(metadata, "annotations", {}), f"Node {node}")
    record.setdefault("replaced_labels", {}).setdefault(OPERANDS_LABEL, dig(metadata, "labels", {}).get(OPERANDS_LABEL))
    api.patch(
        path,
        {"metadata": {"labels": {OPERANDS_LABEL: "false"}, "annotations": {records.ANNOTATION: records.dump(record)}}},
    )


def restore(api: Api, node: str, seconds: int, boot_id: str | None) -> None:
    """Waits for the kubelet of this very boot: a Node's status outlives a quick reboot."""
    deadline = time.monotonic() + seconds
    while True:
        current = _patiently(api, node, deadline)
        same_boot = boot_id is None or (dig(current, "status.nodeInfo.bootID") or boot_id) == boot_id
        if same_boot and condition(current, "Ready").get("status") == "True":
            _set_cordon(api, node, cordoned=False)
            return
        if time.monotonic() >= deadline:
            message = f"It is not Ready {seconds} s after its reboot, and stays cordoned."
            raise Refusal("node_not_ready", f"Node {node}", message, "Check its kubelet, then run again.")
        time.sleep(PAUSE_SECONDS)


def _patiently(api: Api, node: str, deadline: float) -> Json:
    """The API server may run on the host that is coming back."""
    try:
        return api.get(f"/api/v1/nodes/{node}")
    except ApiError:
        if time.monotonic() >= deadline:
            raise
        return {}


def _set_cordon(api: Api, node: str, *, cordoned: bool) -> None:
    """Only a cordon of ours is lifted. The record is part of the same write, so an interrupted run loses nothing."""
    path = f"/api/v1/nodes/{node}"
    current = api.get(path)
    record = records.load(dig(current, "metadata.annotations", {}), f"Node {node}")
    ours = record.pop("cordoned", False)
    if dig(current, "spec.unschedulable") if cordoned else not ours:
        return
    record |= {"cordoned": True} if cordoned else {}
    annotation = records.dump(record) if set(record) - {"version"} else None
    api.patch(
        path,
        {"metadata": {"annotations": {records.ANNOTATION: annotation}}, "spec": {"unschedulable": cordoned or None}},
    )


def _evictable(api: Api, more_fields: str = "") -> Iterator[Json]:
    for pod in api.items("/api/v1/pods", fieldSelector=UNFINISHED + more_fields):
        owners = {owner["kind"] for owner in dig(pod, "metadata.ownerReferences", [])}
        if owners.isdisjoint({"DaemonSet", "Node"}):
            yield pod


def _evict(api: Api, pod: Json) -> str:
    """Says why the pod is still there."""
    metadata = pod["metadata"]
    if not metadata.get("deletionTimestamp"):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata["name"]}}
        body["deleteOptions"] = {"preconditions": {"uid": metadata["uid"]}}
        try:
            api.create(f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/eviction", body, retried=())
        except ApiError as problem:
            if problem.status not in RETRIED:
                raise
            return problem.reason
    return "terminating"
