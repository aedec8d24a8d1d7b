"""What a change of the operator's release would do to those who use the GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._findings import Finding, error, warning
from ...module_utils._nested import Json, dig
from .._tables.operator import WORKLOAD_LABEL, WORKLOAD_VALUES
from .._words import listed
from .context import Context, Part
from .releases import ReleasePlanner

SUBJECT = "GPU Operator"
# The values from which each DaemonSet is made, beside the chart's own version.
OF_EVERY_POD = ("daemonsets", "hostPaths")
NOT_IN_THE_POD = ("enabled", "upgradePolicy")
OF_DRIVER = ("gds", "gdrcopy")


def findings(context: Context, planner: ReleasePlanner, part: Part) -> Iterator[Finding]:
    if part.release:
        yield from _vfio_manager(context, planner)
        yield from _driver(context, planner)
    yield from _managers(context, part)


def _restarts(planner: ReleasePlanner, component: str, more: tuple[str, ...] = ()) -> bool:
    def settings(values: Json) -> list[Json]:
        # A takeover writes down switches that were the chart's defaults, which changes no pod.
        own = {key: value for key, value in dig(values, component, {}).items() if key not in NOT_IN_THE_POD}
        return [own, *(dig(values, path, {}) for path in (*OF_EVERY_POD, *more))]

    is_new_chart = (planner.installed or "").lstrip("v") != planner.wanted.lstrip("v")
    return is_new_chart or settings(planner.earlier) != settings(planner.values)


def _vfio_manager(context: Context, planner: ReleasePlanner) -> Iterator[Finding]:
    """Its pod unbinds every GPU when it stops, and again when it starts."""
    policy = context.policy
    runs = bool(policy and policy["sandbox"] and policy["vfio_manager"])
    will_run = bool(dig(planner.values, "sandboxWorkloads.enabled") and dig(planner.values, "vfioManager.enabled"))
    if runs == will_run and not (runs and _restarts(planner, "vfioManager")):
        return
    nodes = [
        node["name"]
        for node in context.snapshot["nodes"]
        if node["labels"].get(WORKLOAD_LABEL) == WORKLOAD_VALUES["passthrough"]
    ]
    nodes += [each.node["name"] for each in context.members if each.nvidia_workload == "passthrough"]
    vms = sorted({vm for name in nodes for vm in context.snapshot["gpu_vms"].get(name, [])})
    if vms:
        message = f"This change restarts its vfio-manager, which would take the GPUs of {listed(vms)}."
        yield error("gpu_in_use", SUBJECT, message, "Stop those VMs, then run again.")


def _driver(context: Context, planner: ReleasePlanner) -> Iterator[Finding]:
    policy, values = context.policy, planner.values
    if not (policy and policy["driver"] and dig(values, "driver.enabled") and _restarts(planner, "driver", OF_DRIVER)):
        return
    if dig(values, "driver.upgradePolicy.autoUpgrade") is False:
        return
    if dig(values, "sandboxWorkloads.enabled") and not dig(values, "driver.nvidiaDriverCRD.enabled"):
        message = "This may change its driver. This run then drains each Node for pods: a canary, then batches."
        fix = "None. With gpuready_drain: false, the Nodes keep their driver until you delete its pods."
    else:
        message = "This may change its driver. The operator then cordons each Node in turn, and deletes its GPU pods."
        fix = "None. driver.upgradePolicy in gpuready_operator_values sets the pace."
    yield warning("driver_upgrade_planned", SUBJECT, message, fix)


def _managers(context: Context, part: Part) -> Iterator[Finding]:
    """An edited MIG layout is applied on every Node that has it, also outside this run."""
    undrained = {member.node["name"] for member in context.members if member.host["drain"] is None}
    for node in (each["node"] for each in part.reapply if each["edited"] and each["node"] not in undrained):
        if pods := context.snapshot["gpu_pods"].get(node):
            names = listed(sorted({*pods["by_resource"], *pods["by_claim"]}))
            message = f"The MIG layout of {node} is edited, but its GPUs are held by {names}."
            yield error("gpu_in_use", SUBJECT, message, "Stop those pods, or give the new layout a new name.")
