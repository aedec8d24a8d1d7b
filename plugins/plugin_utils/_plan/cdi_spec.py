"""Plans NVIDIA's CDI spec: where it is, and when it has to be made anew."""

from __future__ import annotations

import os

from ...module_utils._findings import error, errors, warning
from ...module_utils._host.facts import Facts
from ...module_utils._software.cdi import FEATURE_FLAGS, OUTPUT, REFRESH_SETTINGS
from ...module_utils._software.facts import Software
from .. import _versions
from .._cdi import Spec, read_registry
from .._engines.changes import EnginePlan
from .._tables import software as table
from .step import Step

KIND = "nvidia.com/gpu"
REFRESHED_SPEC, STATIC_SPEC = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
RUN_THE_ROLE = "Run the role container_toolkit."


def plan_spec(host: str, software: Software, engines: list[EnginePlan], driver: Step) -> Step:
    step, cdi, specs = Step(), software["cdi"], nvidia_specs(software)
    path = (
        cdi["settings"].get(OUTPUT, REFRESHED_SPEC) if cdi["refreshed"] else specs[-1]["path"] if specs else STATIC_SPEC
    )
    others = [spec["path"] for spec in specs if spec["path"] != path and spec["path"] not in cdi["edited"]]
    for other in others:
        vanish = os.path.dirname(other) == os.path.dirname(path)
        effect = "so the GPUs vanish from every engine" if vanish else "and only one of them is kept current"
        message = f"{other} and {path} both define {KIND}, {effect}."
        step.findings.append((error if vanish else warning)("cdi_duplicate", host, message, f"Remove {other}."))
    if driver.reboot_owed or not (driver.live or driver.work):
        if not (driver.reboot_owed or software["driver"]["loaded"] or errors(driver.findings + driver.blockers)):
            message = "No NVIDIA driver is loaded, so no CDI spec can be made yet."
            step.findings.append(
                warning("cdi_needs_driver", host, message, "Run the role nvidia_driver, then this again.")
            )
        return step
    newest = min((plan.newest_spec for plan in engines if plan.newest_spec), default=(99, 0))
    toolkit, flags = _versions.found_in(software["toolkit"]), cdi["settings"].get(FEATURE_FLAGS, "").split(",")
    needs_flag = newest < (0, 7) and (toolkit or table.GIDS_SINCE) >= table.GIDS_SINCE
    reason = _staleness(next((spec for spec in specs if spec["path"] == path), None), software, newest)
    if reason:
        step.drift = error("cdi_stale", host, f"The CDI spec {path} {reason}.", RUN_THE_ROLE)
    elif cdi["refreshed"] and needs_flag and table.NO_GIDS_FLAG not in flags:
        reason = "could be too new for an engine after the next boot"
    elif earlier := sorted(set(cdi["edited"]) - {path, REFRESH_SETTINGS}):
        reason = "replaces an earlier one of ours"
        if os.path.dirname(earlier[0]) == os.path.dirname(path):
            message = f"{earlier[0]} and {path} both define {KIND}, so the GPUs vanish from every engine."
            step.drift = error("cdi_duplicate", host, message, RUN_THE_ROLE)
    if reason and (toolkit or software["manager"]):
        wanted = ",".join(dict.fromkeys(filter(None, [*flags, table.NO_GIDS_FLAG]))) if needs_flag else None
        generate = {"path": path, "flags": wanted, "newest": list(newest), "refreshed": cdi["refreshed"]}
        step.work = {"generate": generate, "reason": f"{path} {reason}, and is generated."}
    elif step.drift:
        step.findings.append(step.drift | {"fix": "Restart the service that generates it."})
    return step


def plan_spec_removal(facts: Facts, software: Software, *, with_packages: bool) -> Step:
    """What nvidia-cdi-refresh wrote would outlive a toolkit that we brought."""
    record, cdi = facts["state"].get("toolkit"), software["cdi"]
    path = cdi["settings"].get(OUTPUT, REFRESHED_SPEC)
    orphan = path if with_packages and record and not record["before"] and path in cdi["texts"] else None
    return Step(work={"orphan": orphan, "reason": "The CDI spec is taken back."} if orphan or cdi["edited"] else None)


def nvidia_specs(software: Software) -> list[Spec]:
    return [spec for spec in read_registry(software["cdi"])["specs"] if spec["kind"] == KIND]


def _staleness(spec: Spec | None, software: Software, newest: tuple[int, int]) -> str | None:
    if spec is None:
        return "is missing or invalid"
    loaded, uuids = software["driver"]["loaded"], software["cdi"]["uuids"]
    named = sorted(name for name in spec["devices"] if name.startswith(("GPU-", "MIG-")))
    # A spec that names no device by UUID can only be counted.
    same_gpus = uuids is None or (named == uuids if named else len(set(spec["devices"]) - {"all"}) == len(uuids))
    reasons = {
        f"is for driver {spec['driver_version']}, not {loaded}": spec["driver_version"] not in (loaded, None),
        f"names {', '.join(spec['stale_paths'][:3])}, gone or renumbered": bool(spec["stale_paths"]),
        "has other GPUs or MIG devices than the host": not same_gpus,
        f"has version {spec['version']}, which an engine here cannot parse": _versions.parse(spec["version"])[:2]
        > newest,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
