"""Joins the hosts' plans and the cluster's into one, with every finding, before anything is written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TypedDict

from ...module_utils._cluster.model import HelmInfo, Node, Snapshot
from ...module_utils._findings import Finding, Refusal, errors
from ...module_utils._nested import Json
from .._dra import modes
from .._inputs.variables import ClusterVariables
from . import dra, moves, permissions, reboots
from .cluster import CHARTS, USER_VALUES, member_findings, owner_findings, plan_cluster, variable_findings
from .context import Cluster, Context, Part, require
from .host import HostPlan
from .nodes import Member, match_nodes
from .releases import is_fixed
from .scope import AMD, DRA, INTEL, OPERATOR, Scope
from .teardown import plan_teardown


class FleetPlan(TypedDict):
    host_findings: dict[str, list[Finding]]
    cluster_findings: list[Finding]
    # Hosts with something to stage or a turn in the rolling play, and whether it is the latter.
    busy: dict[str, bool]
    batches: list[list[str]]
    batch_size: int
    # Hosts whose Nodes are drained for the reboot, and those whose Nodes an interrupted run has left cordoned.
    draining: list[str]
    uncordoning: list[str]
    # Hosts whose work waits for their turn; those of them that change their workload; and those of these from
    # whose Nodes the operator is kept meanwhile.
    deferred: list[str]
    moving: list[str]
    holding: list[str]
    left: list[str]
    nodes: dict[str, str]
    operator: bool
    dra: bool
    # By role, the fields of its Part in which there is something to write.
    work: dict[str, Json]


class FleetPlanner:
    def __init__(
        self, hosts: list[HostPlan], variables: ClusterVariables, scope: Scope, connect: Callable[[], Cluster]
    ) -> None:
        self._hosts, self._variables, self._scope, self._connect = hosts, variables, scope, connect
        self._plan: FleetPlan = {
            "host_findings": {host["name"]: list(host["findings"]) for host in hosts},
            "cluster_findings": [],
            "busy": {},
            "batches": [],
            "batch_size": 1,
            "draining": [],
            "uncordoning": [],
            "deferred": [],
            "moving": [],
            "holding": [],
            "left": [],
            "nodes": {},
            "operator": False,
            "dra": False,
            "work": {},
        }
        self._with_dra = scope.uses_dra(variables.allocation)
        self._rebooting: set[str] = set()
        self._changes_hosts = False
        self._helm = cache(self._read_helm)

    @property
    def _cluster(self) -> Cluster:
        return self._connect()

    def plan(self, input_findings: list[Finding], standing: list[Finding] | None = None) -> FleetPlan:
        """With their `standing` errors, the hosts have had their turn, and only the cluster is planned."""
        plan, findings = self._plan, list(input_findings)
        self._add(standing or [])
        changes_hosts = self._changes_hosts = self._scope.changes_hosts and standing is None
        candidates = [host for host in self._hosts if changes_hosts and reboots.asks_for_reboot(host)]
        if not (errors(findings) or self._scope.removes):
            findings += variable_findings(self._variables, dra_used=self._with_dra)
        try:
            snapshot = self._read(draining=bool(candidates)) if self._scope.cluster else None
            nodes = self._match(self._hosts, snapshot) if snapshot else {}
            if snapshot and self._scope.applies:
                candidates += self._plan_moves(snapshot, nodes, candidates)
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

    def _plan_moves(self, snapshot: Snapshot, nodes: dict[str, Node], rebooting: list[HostPlan]) -> list[HostPlan]:
        """Gives the hosts that need a turn although they need no reboot."""
        others, names = [], {host["name"] for host in rebooting}
        for host, node in ((host, nodes[host["name"]]) for host in self._hosts if host["name"] in nodes):
            name, moving = host["name"], moves.is_moving(host, node, self._variables.vfio_owner)
            self._add(list(moves.holder_findings(host, node, snapshot, moving=moving)))
            if moving and self._changes_hosts and (name in names or moves.needs_drain(host, node, snapshot)):
                self._plan["moving"].append(name)
                self._plan["holding"] += [name] if snapshot["cluster_policies"] and not host["live"] else []
                others += [] if name in names else [host]
        if others and not rebooting:
            more = self._cluster.snapshot(["occupants"])
            snapshot["occupants"] = more["occupants"]
            snapshot["unread"] |= more["unread"]
        return others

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
        # New libraries fail beside the loaded driver, so an upgrade begins only once the host is out of service.
        upgrading = {host["name"] for host in self._hosts if "driver" in host["work"] and host["host_nvidia_driver"]}
        waiting = {*plan["moving"], *upgrading} if self._scope.asked_for is None else set()
        plan["deferred"] = [name for name in rebooting if name in waiting]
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
            **dict.fromkeys(("kubevirts", "vm_devices", "gpu_vms", "namespaces"), bool(applies)),
            **dict.fromkeys(("component_gates", "dra_devices"), for_dra),
            "claim_templates": for_dra or self._scope.removes,
            "daemon_sets": bool(applies & {OPERATOR, INTEL, AMD}),
            "pull_secrets": bool(applies and variables.pull_secrets) or self._scope.removes,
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
        fixed = [] if self._scope.removes else fixed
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
        if self._scope.removes:
            return self._take(plan_teardown(self._context(self._sound_hosts(), snapshot, nodes)), snapshot)
        # A refused host takes no part in the work, but what it will need of the cluster is checked now.
        everyone = self._context([host for host in self._hosts if host["gpus"]], snapshot, nodes)
        for member in everyone.members:
            self._add(list(member_findings(everyone, member)))
        context = self._context(self._sound_hosts(), snapshot, nodes)
        parts = plan_cluster(context)
        findings = list(owner_findings(everyone))
        if len(self._sound_hosts()) < len(self._hosts):
            findings += errors(finding for part in plan_cluster(everyone).values() for finding in part.findings)
        self._plan["operator"], self._plan["dra"] = everyone.operator, dra.hands_out_gpus(context)
        return self._take(parts, snapshot) + findings

    def _take(self, parts: dict[str, Part], snapshot: Snapshot) -> list[Finding]:
        for role, part in parts.items():
            self._plan["left"] += part.left
            if work := {key: value for key, value in vars(part).items() if value and key not in ("findings", "left")}:
                self._plan["work"][role] = work
        return [*(finding for part in parts.values() for finding in part.findings), *self._try_out(parts, snapshot)]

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
