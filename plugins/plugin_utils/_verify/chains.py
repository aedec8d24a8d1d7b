"""Follows each GPU along its chain, and names the first link that is broken."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ...module_utils._cluster.model import Node, Snapshot
from ...module_utils._findings import Finding, error, errors, warning
from ...module_utils._nested import Json
from .._dra import modes
from .._inputs.variables import ClusterVariables
from .._plan import claims
from .._plan.fleet import FleetPlan
from .._plan.host import Gpu, HostPlan
from .._plan.scope import DRA, KUBEVIRT, OPERATOR, VFIO, Scope
from .._plan.step import BY_HAND
from . import rollouts
from .advertised import Advertised
from .bound import bound
from .link import Link

LINKS = ("bound", "advertised", "permitted")
Chain = dict[str, Link]


@dataclass
class HostResult:
    plan: HostPlan
    node: str | None
    findings: list[Finding]
    # False where a cluster error stopped the run before it began.
    checked: bool
    chains: list[tuple[Gpu, Chain]] = field(default_factory=list)
    survey: Json = field(default_factory=dict)

    @property
    def status(self) -> str:
        states = {link.state for _, chain in self.chains for link in chain.values()}
        if errors(self.findings):
            return "failed"
        if not self.checked:
            return "not checked"
        return (
            "planned"
            if "planned" in states
            else "reboot owed"
            if self.plan["reboot_owed"] or "reboot owed" in states
            else "ok"
        )


@dataclass
class Verdict:
    hosts: list[HostResult]
    cluster_findings: list[Finding]
    # What the cluster's controllers may still bring about.
    awaited: list[str]
    # The test workloads, and whether each has passed.
    workloads: dict[str, bool] = field(default_factory=dict)
    # What a teardown has left on purpose.
    left: list[str] = field(default_factory=list)

    @property
    def newly_named(self) -> bool:
        """Whether a Node advertises a name that the allow-list lacks."""
        states = (
            (chain["advertised"].state, chain["permitted"].state) for each in self.hosts for _, chain in each.chains
        )
        return ("ok", "broken") in states

    @property
    def bound_by_operator(self) -> list[str]:
        """Hosts that were read before the operator had bound or released their GPUs."""
        return [each.plan["name"] for each in self.hosts if any(chain["bound"].may_heal for _, chain in each.chains)]


class Verifier:
    def __init__(self, plan: FleetPlan, variables: ClusterVariables, scope: Scope, *, check_mode: bool) -> None:
        self._plan, self._variables, self._scope, self._check_mode = plan, variables, scope, check_mode

    def judge(self, hosts: list[HostPlan], snapshot: Snapshot | None) -> Verdict:
        plan = self._plan
        cluster = snapshot and Advertised(snapshot, self._variables, operator=plan["operator"], dra=plan["dra"])
        nodes = {node["name"]: node for node in snapshot["nodes"]} if snapshot else {}
        verdict = Verdict([], list(plan["cluster_findings"]), [], left=plan["left"])
        for host in hosts:
            planned = plan["host_findings"][host["name"]]
            findings = planned + [each for each in errors(host["findings"]) if each not in planned]
            result = HostResult(host, plan["nodes"].get(host["name"]), findings, not errors(plan["cluster_findings"]))
            verdict.hosts.append(result)
            if result.checked and errors(findings) and all(each["code"] in BY_HAND for each in errors(findings)):
                result.chains = [(gpu, self._follow(host, gpu, None, None)) for gpu in host["gpus"]]
            elif result.checked and not errors(findings):
                node = nodes.get(result.node or "")
                result.chains = [(gpu, self._follow(host, gpu, node, cluster)) for gpu in host["gpus"]]
                result.findings += self._host_findings(result)
                # The cluster does not show a binding, so there the wait is for what the Node advertises.
                broken = [_first_broken({key: chain[key] for key in LINKS[1:]}) for _, chain in result.chains]
                verdict.awaited += [host["name"]] if any(each and each[1].may_heal for each in broken) else []
        if snapshot and not (self._check_mode and plan["work"]):
            self._judge_cluster(snapshot, verdict)
        return verdict

    def _follow(self, host: HostPlan, gpu: Gpu, node: Node | None, cluster: Advertised | None) -> Chain:
        chain = dict.fromkeys(LINKS, Link("not checked")) | {"bound": bound(host, gpu, self._variables)}
        goes_live = self._plan["busy"].get(host["name"]) or host["comes_live"]
        if self._check_mode and chain["bound"].state != "ok" and goes_live:
            chain["bound"].state = "planned"
        if node and cluster and host["live"] and (chain["bound"].state == "ok" or chain["bound"].may_heal):
            chain |= cluster.links(host, gpu, node)
        if host["minikube"]:
            chain["advertised"] = Link("ok", host["minikube"])
        for name, link in chain.items():
            if link.state != "broken":
                continue
            if link.role not in self._scope.checks or (name == "bound" and link.may_heal and not node):
                chain[name] = Link("not checked", link.seen)
            elif self._check_mode and self._plan["work"] and (link.role != VFIO or link.may_heal):
                link.state = "planned"
        return chain

    def _host_findings(self, result: HostResult) -> list[Finding]:
        host, name = result.plan, result.plan["name"]
        faults: dict[tuple[str, str, str, bool], list[str]] = defaultdict(list)
        for gpu, chain in result.chains:
            unchecked = [(key, link) for key, link in chain.items() if link.state == "not checked" and link.problem]
            for key, link in filter(None, [_first_broken(chain), *unchecked]):
                faults[key, link.problem, link.fix, link.state == "broken"].append(gpu["address"])
        findings = [
            (error if broken else warning)(f"not_{key}", name, f"{', '.join(addresses)}: not {key}: {problem}.", fix)
            for (key, problem, fix, broken), addresses in faults.items()
        ]
        if host["reboot_owed"] and not (self._check_mode and self._plan["busy"].get(name)):
            fix = (
                "Reboot it, then run again."
                if host["may_reboot"]
                else "Reboot it, or set gpuready_reboot: true; then run again."
            )
            findings.append(
                warning("reboot_owed", name, "Its new boot configuration takes effect at the next boot.", fix)
            )
        if (
            host["live"]
            and not host["absent"]
            and not host["staged"]
            and not host["work"]
            and VFIO in self._scope.checks
        ):
            message = "It works now, but its next boot is not configured by this collection."
            findings.append(warning("not_staged", name, message, "Run gpuready.fleet.hosts."))
        if host["wrong_vendors"]:
            findings.append(error("vendors_wrong", name, host["wrong_vendors"], "Correct or remove gpuready_vendors."))
        return findings

    def _judge_cluster(self, snapshot: Snapshot, verdict: Verdict) -> None:
        plan, variables = self._plan, self._variables
        unfinished = list(rollouts.plugin_findings(snapshot, set(plan["work"])))
        relying = any(
            gpu["vendor"] == "nvidia" and result.node and result.plan["live"] and chain["bound"].state == "ok"
            for result in verdict.hosts
            for gpu, chain in result.chains
        )
        if relying and plan["operator"] and OPERATOR in self._scope.checks:
            findings = list(rollouts.operator_findings(snapshot, touched=OPERATOR in plan["work"]))
            verdict.cluster_findings += [each for each in findings if not errors([each])]
            unfinished += errors(findings)
        if relying and plan["dra"] and DRA in self._scope.checks:
            verdict.cluster_findings += claims.unmet(variables.claim_templates, snapshot, modes.gates(variables))
        verdict.cluster_findings += unfinished
        verdict.awaited += [f"the {each['subject']}" for each in unfinished]


def _first_broken(chain: Chain) -> tuple[str, Link] | None:
    return next(iter(broken_links(chain).items()), None)


def broken_links(chain: Chain) -> Chain:
    broken = {name: link for name, link in chain.items() if link.state == "broken"}
    # KubeVirt advertises a device only once it is permitted, so there the missing row is the cause.
    if "permitted" in broken and chain["advertised"].role == KUBEVIRT:
        broken.pop("advertised", None)
    return broken
