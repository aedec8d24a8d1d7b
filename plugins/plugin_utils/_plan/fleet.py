"""Joins the hosts' plans and the cluster's into one, with every finding, before anything is written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TypedDict

from ...module_utils._cluster.model import HelmInfo, Node, Snapshot
from ...module_utils._findings import Finding, Refusal, errors
from ...module_utils._nested import Json
from .._dra import modes
from .._inputs.variables import ClusterVariables
from . import permissions, reboots
from .cluster import CHARTS, USER_VALUES, member_findings, owner_findings, plan_cluster, variable_findings
from .context import Cluster, Context, Part, require
from .host import HostPlan
from .nodes import Member, match_nodes
from .releases import is_fixed
from .scope import AMD, DRA, INTEL, OPERATOR, Scope


class FleetPlan(TypedDict):
    host_findings: dict[str, list[Finding]]
    cluster_findings: list[Finding]
    # Hosts with something to stage or a reboot to make, and whether it is the latter.
    busy: dict[str, bool]
    batches: list[list[str]]
    batch_size: int
    # Hosts whose Nodes are drained for the reboot, and those whose Nodes an interrupted run has left cordoned.
    draining: list[str]
    uncordoning: list[str]
    nodes: dict[str, str]
    operator: bool
    dra: bool
    # By role, the fields of its Part in which there is something to write.
    work: dict[str, Json]


class FleetPlanner:
    def __init__(self, hosts: list[HostPlan], variables: ClusterVariables, scope: Scope, cluster: Cluster) -> None:
        self._hosts, self._variables, self._scope, self._cluster = hosts, variables, scope, cluster
        self._plan: FleetPlan = {
            "host_findings": {host["name"]: list(host["findings"]) for host in hosts},
            "cluster_findings": [],
            "busy": {},
            "batches": [],
            "batch_size": 1,
            "draining": [],
            "uncordoning": [],
            "nodes": {},
            "operator": False,
            "dra": False,
            "work": {},
        }
        self._with_dra = scope.uses_dra(variables.allocation)
        self._rebooting: set[str] = set()
        self._changes_hosts = False
        self._helm = cache(self._read_helm)

    def plan(self, input_findings: list[Finding], earlier: FleetPlan | None = None) -> FleetPlan:
        """With an `earlier` plan the hosts have had their turn: only the cluster is planned, and refusals stand."""
        plan, findings = self._plan, list(input_findings)
        for found in earlier["host_findings"].values() if earlier else ():
            self._add(errors(found))
        changes_hosts = self._changes_hosts = self._scope.changes_hosts and not earlier
        candidates = [host for host in self._hosts if changes_hosts and reboots.asks_for_reboot(host)]
        findings += () if errors(findings) else variable_findings(self._variables, dra_used=self._with_dra)
        try:
            snapshot = self._read(draining=bool(candidates)) if self._scope.cluster else None
            nodes = self._match(self._hosts, snapshot) if snapshot else {}
            if changes_hosts:
                self._plan_reboots(candidates, snapshot, nodes)
            # Defaults that stand in for refused variables would only add false findings.
            if snapshot and not errors(findings):
                findings += self._plan_cluster(snapshot, nodes)
        except Refusal as refusal:
            findings.append(refusal.finding)

        plan["cluster_findings"] = list({repr(finding): finding for finding in findings}.values())
        if errors(findings):
            plan["work"], plan["uncordoning"] = {}, []
        elif changes_hosts:
            self._schedule()
        return plan

    def _plan_reboots(self, candidates: list[HostPlan], snapshot: Snapshot | None, nodes: dict[str, Node]) -> None:
        """Where the scope has no cluster work, trouble with the cluster concerns only the hosts that need a drain."""
        members, unread = list(filter(reboots.may_be_drained, self._hosts)), None
        try:
            if snapshot is None and members and self._variables.use_cluster:
                snapshot = self._cluster.snapshot(["occupants"] if candidates else [])
                nodes = self._match(members, snapshot)
            self._plan["draining"] = [host["name"] for host in candidates if host["drain"] and host["name"] in nodes]
            if snapshot and self._plan["draining"]:
                require(snapshot, "occupants")
                self._cluster.require(reboots.DRAIN_PERMISSIONS)
        except Refusal as refusal:
            unread = refusal.finding
        for host in candidates:
            self._add(reboots.drain_findings(host, nodes.get(host["name"]), snapshot, unread))
        self._rebooting = {host["name"] for host in candidates}
        for host in self._hosts:
            name = host["name"]
            if name in nodes and name not in self._plan["draining"] and reboots.cordoned_by_us(nodes[name]):
                if host["live"] and not host["reboot_owed"] and not errors(self._plan["host_findings"][name]):
                    self._plan["uncordoning"].append(name)
                else:
                    self._add([reboots.left_cordoned(host)])

    def _schedule(self) -> None:
        plan, chosen = self._plan, {*self._rebooting, *self._plan["uncordoning"]}
        busy = [host["name"] for host in self._sound_hosts() if host["work"] or host["name"] in chosen]
        plan["busy"] = {name: name in self._rebooting for name in busy}
        rebooting = [name for name in busy if name in self._rebooting]
        plan["batch_size"] = reboots.batch_size(self._variables.reboot_batch, len(rebooting))
        plan["batches"] = reboots.batches(rebooting, plan["batch_size"])

    def _add(self, findings: list[Finding]) -> None:
        for finding in findings:
            known = self._plan["host_findings"][finding["subject"]]
            known += [] if finding in known else [finding]

    def _sound_hosts(self) -> list[HostPlan]:
        return [host for host in self._hosts if not errors(self._plan["host_findings"][host["name"]])]

    def _read(self, *, draining: bool) -> Snapshot:
        variables, applies = self._variables, self._scope.applies
        for_dra = self._with_dra and bool(applies & {DRA, OPERATOR} if variables.gpu_cluster else DRA in applies)
        wanted = {
            "cluster_policies": True,
            **dict.fromkeys(("kubevirts", "vm_devices", "namespaces"), bool(applies)),
            **dict.fromkeys(("component_gates", "claim_templates", "dra_devices"), for_dra),
            "daemon_sets": bool(applies & {OPERATOR, INTEL, AMD}),
            "pull_secrets": bool(applies and variables.pull_secrets),
            "occupants": draining,
        }
        sections = [section for section, is_wanted in wanted.items() if is_wanted]
        return self._cluster.snapshot(sections, kubelets=modes.needs_kubelet_gates(variables))

    def _match(self, hosts: list[HostPlan], snapshot: Snapshot) -> dict[str, Node]:
        nodes, findings = match_nodes(hosts, snapshot["nodes"])
        self._add(findings)
        self._plan["nodes"] = {name: node["name"] for name, node in nodes.items()}
        return nodes

    def _read_helm(self) -> HelmInfo:
        variables = self._variables
        locations = {
            OPERATOR: variables.operator_chart if variables.operator is not False else None,
            DRA: variables.dra_chart if self._with_dra and not variables.gpu_cluster else None,
            AMD: variables.amd_chart if variables.amd_plugin is not False else None,
        }
        fixed = [each for role, each in locations.items() if each and is_fixed(each) and role in self._scope.applies]
        return self._cluster.helm([name for chart in CHARTS.values() for name in chart.names], fixed)

    def _comes_live(self, host: HostPlan) -> bool:
        return host["name"] in self._rebooting or (self._changes_hosts and host["comes_live"])

    def _context(self, hosts: list[HostPlan], snapshot: Snapshot, nodes: dict[str, Node]) -> Context:
        members = [
            Member(host, nodes[host["name"]], live=host["live"] or self._comes_live(host))
            for host in hosts
            if host["name"] in nodes
        ]
        refused = {host["name"] for host in self._hosts if host["workload"] != "container"}
        refused -= {host["name"] for host in hosts}
        held = [nodes[name] for name in nodes if name in refused]
        return Context(self._variables, self._scope, snapshot, members, held, self._cluster, self._helm)

    def _plan_cluster(self, snapshot: Snapshot, nodes: dict[str, Node]) -> list[Finding]:
        # A refused host takes no part in the work, but what it will need of the cluster is checked now.
        everyone = self._context([host for host in self._hosts if host["gpus"]], snapshot, nodes)
        for member in everyone.members:
            self._add(list(member_findings(everyone, member)))
        context = self._context(self._sound_hosts(), snapshot, nodes)
        parts = plan_cluster(context)
        findings = [*owner_findings(everyone), *(finding for part in parts.values() for finding in part.findings)]
        if len(self._sound_hosts()) < len(self._hosts):
            findings += errors(finding for part in plan_cluster(everyone).values() for finding in part.findings)
        self._plan["operator"], self._plan["dra"] = (
            everyone.operator,
            context.dra and modes.hands_out_gpus(self._variables),
        )
        for role, part in parts.items():
            if work := {key: value for key, value in vars(part).items() if value and key != "findings"}:
                self._plan["work"][role] = work
        return [*findings, *self._try_out(parts, snapshot)]

    def _try_out(self, parts: dict[str, Part], snapshot: Snapshot) -> Iterator[Finding]:
        """Asks the charts and the API server whether the writes would be accepted."""
        for role, part in parts.items():
            try:
                if part.release and not errors(part.findings):
                    yield from self._cluster.try_out(part.release, USER_VALUES[role](self._variables))
            except Refusal as refusal:
                yield refusal.finding
        needed = {repr(each): each for part in parts.values() for each in permissions.needed_by(part, snapshot)}
        try:
            if needed:
                self._cluster.require(list(needed.values()))
        except Refusal as refusal:
            yield refusal.finding
