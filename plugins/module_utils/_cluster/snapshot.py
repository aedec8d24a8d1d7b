"""Reads a cluster: paged lists, and no request per node."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from .._nested import Json, dig
from . import records
from .api import Api, ApiError
from .component_gates import read_component_gates
from .dra_slices import read_dra_devices
from .drain import condition, read_occupants
from .kubevirt_api import read_kubevirts, read_vm_devices
from .model import LABELS, ClusterPolicy, DaemonSet, DraPlugin, Metadata, Node, Snapshot, Stored
from .pods import read_ailing_pods, read_gpu_vms, read_waiting

LISTS = ("cluster_policies", "kubevirts", "daemon_sets", "claim_templates", "pull_secrets", "waiting")
PULL_SECRETS = "type=kubernetes.io/dockerconfigjson"
DRIVERS = "/apis/nvidia.com/v1alpha1/nvidiadrivers"
# Quantities are returned in canonical form, in which 1000 time-sliced GPUs are "1k".
THOUSANDS = str.maketrans({"k": "000", "M": "000000"})


def read(api: Api, sections: list[str], kubelets: bool) -> Snapshot:
    nodes = [_node(each) for each in api.items("/api/v1/nodes")]
    daemon_sets = cache(lambda: list(api.all_of("apps", "daemonsets")))
    readers: dict[str, Callable[[], Any]] = {
        "cluster_policies": lambda: _policies(api),
        "kubevirts": lambda: read_kubevirts(api),
        "namespaces": lambda: {each["metadata"]["name"]: _metadata(each) for each in api.items("/api/v1/namespaces")},
        "daemon_sets": lambda: list(map(_daemon_set, daemon_sets())),
        "claim_templates": lambda: list(map(_stored, api.all_of("resource.k8s.io", "resourceclaimtemplates"))),
        "pull_secrets": lambda: list(map(_secret, api.items("/api/v1/secrets", fieldSelector=PULL_SECRETS))),
        "vm_devices": lambda: read_vm_devices(api),
        "dra_devices": lambda: read_dra_devices(api),
        "gpu_vms": lambda: read_gpu_vms(api),
        "ailing_pods": lambda: read_ailing_pods(api, daemon_sets()),
        "waiting": lambda: read_waiting(api),
        "occupants": lambda: read_occupants(api),
        "component_gates": lambda: read_component_gates(api, nodes if kubelets else []),
    }
    snapshot: Json = {
        **{name: [] if name in LISTS else {} for name in readers},
        "version": api.get("/version")["gitVersion"],
        "api_versions": [path.removeprefix("/apis/") for path in api.groups.values()],
        "nodes": nodes,
        "unread": {},
    }
    for name in sections:
        try:
            snapshot[name] = readers[name]()
        except ApiError as problem:
            snapshot["unread"][name] = problem.finding
    return cast("Snapshot", snapshot)


def _metadata(resource: Json) -> Metadata:
    def relevant(field: str, prefixes: tuple[str, ...]) -> dict[str, str]:
        return {key: value for key, value in dig(resource, field, {}).items() if key.startswith(prefixes)}

    return {
        "labels": relevant("metadata.labels", LABELS),
        "annotations": relevant("metadata.annotations", ("gpuready.fleet/",)),
    }


def _node(node: Json) -> Node:
    amounts = {name: str(amount).translate(THOUSANDS) for name, amount in dig(node, "status.allocatable", {}).items()}
    return {
        **_metadata(node),
        "name": node["metadata"]["name"],
        "addresses": [each["address"] for each in dig(node, "status.addresses", [])],
        "cordoned": dig(node, "spec.unschedulable", False),
        "ready": condition(node, "Ready").get("status") == "True",
        "allocatable": {name: int(amount) for name, amount in amounts.items() if "/" in name and amount.isdigit()},
        "kubelet_version": dig(node, "status.nodeInfo.kubeletVersion", ""),
        "runtime": dig(node, "status.nodeInfo.containerRuntimeVersion", ""),
    }


def _policies(api: Api) -> list[ClusterPolicy]:
    paths = {"ClusterPolicy": "v1/clusterpolicies", "GPUCluster": "v1alpha1/gpuclusters"}
    return [
        {
            "kind": kind,
            "state": dig(policy, "status.state"),
            "reason": condition(policy, "Ready").get("reason"),
            "sandbox": dig(policy, "spec.sandboxWorkloads.enabled", False),
            "device_plugin": dig(policy, "spec.devicePlugin.enabled", kind == "ClusterPolicy"),
            "plugin_version": dig(policy, "spec.sandboxDevicePlugin.version"),
            "driver": dig(policy, "spec.driver.enabled", kind == "ClusterPolicy" or any(api.items(DRIVERS))),
            "vfio_manager": dig(policy, "spec.vfioManager.enabled", kind == "ClusterPolicy"),
            "toolkit_socket": _environment(dig(policy, "spec.toolkit", {})).get("CONTAINERD_SOCKET", "")
            if dig(policy, "spec.toolkit.enabled") and not dig(policy, "spec.cdi.nriPluginEnabled")
            else None,
        }
        for kind, path in (paths.items() if "nvidia.com" in api.groups else ())
        for policy in api.items(f"/apis/nvidia.com/{path}")
    ]


def _stored(resource: Json) -> Stored:
    name, namespace = resource["metadata"]["name"], resource["metadata"]["namespace"]
    record = records.load(dig(resource, "metadata.annotations", {}), f"{namespace}/{name}")
    return {"name": name, "namespace": namespace, "digest": record.get("digest")}


def _secret(resource: Json) -> Stored:
    """Its content is compared by digest, and goes no further."""
    stored = _stored(resource)
    return stored if stored["digest"] is None else stored | {"digest": records.digest(resource["data"])}


def _daemon_set(resource: Json) -> DaemonSet:
    containers, status = dig(resource, "spec.template.spec.containers", []), resource["status"]
    words = [word for each in containers for word in (each.get("image", ""), *each.get("command", [])[:1])]
    done = min(status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0))
    is_seen = status.get("observedGeneration", 0) >= resource["metadata"]["generation"]
    return {
        **_stored(resource),
        "release": dig(resource, "metadata.annotations", {}).get("meta.helm.sh/release-name"),
        "programs": ["/".join(re.sub(r"(:[^/@]*)?(@.*)?$", "", word).split("/")[-2:]) for word in words],
        "lagging": status["desiredNumberScheduled"] - done if is_seen else None,
        "selector": dig(resource, "spec.template.spec.nodeSelector", {}),
        "dra": next((_dra_plugin(each) for each in containers if each["name"] == "gpus"), None),
    }


def _dra_plugin(container: Json) -> DraPlugin:
    environment = _environment(container)
    gates = re.findall(r"(\w+)=(\w+)", environment.get("FEATURE_GATES", ""))
    return {
        "version": container["image"].rpartition(":")[2],
        "gates": {name: value.lower() == "true" for name, value in gates},
        "driver_root": environment.get("NVIDIA_DRIVER_ROOT"),
    }


def _environment(holder: Json) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in dig(holder, "env", [])}
