"""What the cluster's controllers say of their own work."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._cluster.model import Snapshot
from ...module_utils._findings import Finding, error, warning
from .._plan.context import running
from .._tables.vendors import PLUGINS


def operator_findings(snapshot: Snapshot, *, touched: bool) -> Iterator[Finding]:
    """A ClusterPolicy also calls itself ready when it has found no GPU at all."""
    policy = next(iter(snapshot["cluster_policies"]), None)
    if policy and (policy["state"], policy["reason"]) == ("ready", "Reconciled"):
        return
    message = "There is no ClusterPolicy."
    if policy:
        message = f"Its {policy['kind']} is {policy['state']} ({policy['reason']}), not ready (Reconciled)."
    # After a run that left the operator alone, the cause may be a node outside this run.
    yield (error if touched else warning)("operator_not_ready", "GPU Operator", message, "Look at its pods.")


def plugin_findings(snapshot: Snapshot, roles: set[str]) -> Iterator[Finding]:
    """Until a rollout ends, what a Node advertises may be the old pod's. It may also lag on a Node outside this run."""
    for plugin in PLUGINS.values():
        for each in running(snapshot, plugin.image) if plugin.role in roles else ():
            if each["lagging"] != 0:
                message = f"The rollout of {each['name']} has not ended."
                yield warning("rollout_unfinished", plugin.title, message, f"Look at the pods in {each['namespace']}.")
