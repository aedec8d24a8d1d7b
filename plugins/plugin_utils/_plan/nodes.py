"""Matches hosts to Nodes, and plans each Node's labels and record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...module_utils._cluster import records
from ...module_utils._cluster.model import Metadata, Node
from ...module_utils._findings import Finding, error, warning
from ...module_utils._nested import Json
from .._names import is_nvidia
from .._tables.operator import OPERANDS_LABEL, WORKLOAD_LABEL
from .host import HostPlan

# What GPUs are used for: pairs of workload and vendor:device id. vGPU by SR-IOV counts as a workload of its own.
Uses = set[tuple[str, str]]
SRIOV = "vgpu_sriov"


@dataclass
class Member:
    """A host of this run that has a Node."""

    host: HostPlan
    node: Node
    # False while a reboot is owed: until then the Node goes on as it was.
    live: bool

    @property
    def uses(self) -> Uses:
        renamed = {"vgpu": SRIOV} if self.host["division"]["sriov"] else {}
        wanted = {(renamed.get(gpu["workload"], gpu["workload"]), gpu["id"]) for gpu in self.host["gpus"]}
        return wanted if self.live else wanted | recorded_uses(self.node)

    @property
    def nvidia_workload(self) -> str | None:
        return next((gpu["workload"] for gpu in self.host["gpus"] if is_nvidia(gpu["id"])), None)


def match_nodes(hosts: list[HostPlan], nodes: list[Node]) -> tuple[dict[str, Node], list[Finding]]:
    by_name = {node["name"]: [node] for node in nodes}
    by_address, by_short_name = defaultdict(list), defaultdict(list)
    for node in nodes:
        by_short_name[node["name"].partition(".")[0]].append(node)
        for address in {address.lower() for address in node["addresses"]} - {"127.0.0.1", "::1", "localhost"}:
            by_address[address].append(node)

    matched: dict[str, Node] = {}
    findings = []
    fix = "Set gpuready_node_name."
    for host in hosts:
        names = [
            name.lower() for name in ([host["node_name"]] if host["node_name"] else [host["name"], *host["aliases"]])
        ]
        guesses = [by_name.get(name) for name in names]
        if not host["node_name"]:
            # A short name matches a qualified one, but gpu1.east never matches gpu1.west.
            guesses += [by_address.get(name) for name in names]
            guesses += [by_short_name.get(name) or by_name.get(name.partition(".")[0]) for name in names]
        found = next(filter(None, guesses), [])
        if len(found) == 1:
            matched[host["name"]] = found[0]
        elif found:
            message = f"Several Nodes match it: {', '.join(node['name'] for node in found)}."
            findings.append(error("node_ambiguous", host["name"], message, fix))
        elif host["gpus"]:
            message = f"No Node is called {' or '.join(dict.fromkeys(names))}, so only the host is prepared."
            findings.append(
                warning("node_missing", host["name"], message, "Join it to the cluster, or set gpuready_node_name.")
            )

    claimants = defaultdict(list)
    for name, node in matched.items():
        claimants[node["name"]].append(name)
    for node_name, names in claimants.items():
        message = f"{' and '.join(names)} all match the Node {node_name}."
        findings += [error("node_ambiguous", name, message, fix) for name in names if len(names) > 1]
    return matched, findings


def recorded_uses(node: Node) -> Uses:
    gpus = records.load(node["annotations"], f"Node {node['name']}").get("gpus", {})
    return {(workload, pci_id) for workload, ids in gpus.items() for pci_id in ids}


def uses_by_node(members: list[Member], nodes: Iterable[Node]) -> dict[str, Uses]:
    """This run's hosts speak for their Nodes, and every other Node's record speaks for it."""
    present = {member.node["name"]: member for member in members}
    return {
        node["name"]: present[node["name"]].uses if node["name"] in present else recorded_uses(node) for node in nodes
    }


def node_change(member: Member, labels: Mapping[str, str | None], *, operator: bool) -> Json | None:
    if not member.live:
        # The operator would put its driver on a new Node's GPUs. One that is at work is left alone.
        at_work = WORKLOAD_LABEL in member.node["labels"] or any(
            count for name, count in member.node["allocatable"].items() if name.startswith("nvidia.com/")
        )
        labels = {OPERANDS_LABEL: "false"} if operator and member.nvidia_workload and not at_work else {}
    elif operator:
        labels = {**labels, OPERANDS_LABEL: None}
    gpus = defaultdict(list)
    for workload, pci_id in sorted(member.uses):
        gpus[workload].append(pci_id)
    return metadata_change("nodes", member.node["name"], member.node, labels, {"gpus": dict(gpus)})


def metadata_change(
    plural: str, name: str, current: Metadata | None, labels: Mapping[str, str | None], fields: Json
) -> Json | None:
    """Sets labels and records what they replaced. A label given as None gets its earlier value back, if we set it."""
    before: Metadata = current or {"labels": {}, "annotations": {}}
    earlier = records.load(before["annotations"], f"{plural}/{name}")
    replaced = dict(earlier.get("replaced_labels", {}))
    changed = {}
    for key, value in labels.items():
        if value is None and key in replaced:
            changed[key] = replaced.pop(key)
        elif value is not None and before["labels"].get(key) != value:
            replaced.setdefault(key, before["labels"].get(key))
            changed[key] = value
    record = {key: value for key, value in {**earlier, **fields, "replaced_labels": replaced}.items() if value}
    record = record if set(record) - {"version"} else {}
    if not changed and record == earlier:
        return None
    return {
        "plural": plural,
        "name": name,
        "create": current is None,
        "before": {"labels": {key: before["labels"].get(key) for key in changed}, "annotations": before["annotations"]},
        "after": {"labels": changed, "annotations": {records.ANNOTATION: records.dump(record) if record else None}},
    }
