"""Reads the cluster afresh and judges every chain, until nothing is awaited. Then it writes the report."""

from __future__ import annotations

import time
from typing import cast

from ansible.utils.display import Display

from ..module_utils._cluster.model import Snapshot
from ..module_utils._findings import Finding, Refusal, errors
from ..module_utils._nested import Json
from ..plugin_utils._action import PLAN, Action
from ..plugin_utils._inputs.coerce import plain
from ..plugin_utils._plan.context import require
from ..plugin_utils._plan.fleet import FleetPlan
from ..plugin_utils._plan.scope import KUBEVIRT, scope_for
from ..plugin_utils._reports.document import document
from ..plugin_utils._reports.publish import publish
from ..plugin_utils._tables.vendors import PLUGINS
from ..plugin_utils._verify.chains import Verdict, Verifier
from ..plugin_utils._verify.workloads import workloads_for
from ..plugin_utils._words import listed

LONGEST_PAUSE_SECONDS = 15
LATER = ("not_bound", "not_permitted", "vendors_wrong")


class ActionModule(Action):
    def act(self, args: Json) -> Json:
        """It may return `follow_up` instead of a report; once that is done, it is called again with it."""
        self._fleet = cast("FleetPlan", self.fleet)
        self._fleet["cluster_findings"] = [*self._fleet["cluster_findings"], *args.get("problems", [])]
        self._hosts, self._variables = self.registered_hosts(self._fleet["host_findings"]), self.cluster_variables()[0]
        self._scope = scope_for(self._hosts[0]["scope"], use_cluster=self._variables.use_cluster)
        waits, earlier = bool(self._scope.applies) and not self._task.check_mode, args.get("follow_up")
        deadline = earlier["deadline"] if earlier else time.time() + self._variables.wait_timeout * waits
        verdict, snapshot = self._wait(deadline)
        if args.get("moving"):
            return {"problems": self._unmoved(verdict)}
        # The operator's bindings show only on the hosts, and a new card's name only on its Node.
        permit = verdict.newly_named and KUBEVIRT in self._scope.applies
        if waits and not earlier and (verdict.bound_by_operator or permit):
            return {"follow_up": {"deadline": deadline, "read_again": verdict.bound_by_operator, "permit": permit}}
        if snapshot and not self._task.check_mode:
            verdict.cluster_findings += self._run_workloads(verdict, snapshot)
        report = document(verdict, self._hosts[0]["scope"], check_mode=self._task.check_mode)
        return publish(verdict, report, self._variables.report_dir, self.task_vars[PLAN]["shown"])

    def _judge(self) -> tuple[Verdict, Snapshot | None]:
        verifier = Verifier(self._fleet, self._variables, self._scope, check_mode=self._task.check_mode)
        hosts = [host["plan"] for host in self._hosts]
        if not self._scope.cluster or errors(self._fleet["cluster_findings"]):
            return verifier.judge(hosts, None), None
        gpus = [gpu for host in hosts for gpu in host["gpus"]]
        wanted = {
            "cluster_policies": self._fleet["operator"],
            "kubevirts": any(gpu["workload"] != "container" for gpu in gpus),
            "dra_devices": self._fleet["dra"],
            "daemon_sets": any(gpu["workload"] == "container" and gpu["vendor"] in PLUGINS for gpu in gpus),
        }
        sections = [section for section, is_wanted in wanted.items() if is_wanted]
        try:
            snapshot = self.cluster.snapshot(sections)
            require(snapshot, *sections)
        except Refusal as refusal:
            verdict = verifier.judge(hosts, None)
            verdict.cluster_findings.append(refusal.finding)
            verdict.awaited.append("the cluster")
            return verdict, None
        return verifier.judge(hosts, snapshot), snapshot

    def _wait(self, deadline: float) -> tuple[Verdict, Snapshot | None]:
        """After a change, one good reading may be the old pods' or a flap, so it takes two in a row."""
        pause, shown, was_good = 1, None, not self._fleet["work"]
        while True:
            verdict, snapshot = self._judge()
            if (not verdict.awaited and (was_good or not snapshot)) or time.time() >= deadline:
                return verdict, snapshot
            was_good = not verdict.awaited
            if verdict.awaited and verdict.awaited != shown and pause > 1:
                shown = verdict.awaited
                Display().display(f"Waiting for {listed(shown)}, up to gpuready_wait_timeout.")
            time.sleep(min(pause, max(deadline - time.time(), 0)))
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _run_workloads(self, verdict: Verdict, snapshot: Snapshot) -> list[Finding]:
        resources = workloads_for(verdict, snapshot, self._variables)
        try:
            outcomes = self.cluster.run_workloads(plain(resources), self._variables.wait_timeout) if resources else {}
        except Refusal as refusal:
            return [refusal.finding]
        verdict.workloads = {name: finding is None for name, finding in outcomes.items()}
        return list(filter(None, outcomes.values()))

    def _unmoved(self, verdict: Verdict) -> dict[str, Finding]:
        """What keeps each Node cordoned. Its binding and its rows are judged at the end of the run."""
        failed = errors(verdict.cluster_findings)
        shared = [each for each in failed if each["code"] != "operator_not_ready"]
        return {
            result.plan["name"]: found[0]
            for result in verdict.hosts
            if (found := shared + [each for each in errors(result.findings) if each["code"] not in LATER])
        }
