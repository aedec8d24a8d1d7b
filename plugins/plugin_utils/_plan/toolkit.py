"""Plans the container toolkit: its packages, the CDI spec and the engines."""

from __future__ import annotations

import os

from ...module_utils._findings import error, errors, warning
from ...module_utils._host.facts import Facts
from ...module_utils._software.cdi import FEATURE_FLAGS, OUTPUT, REFRESH_SETTINGS
from ...module_utils._software.engines import DOCKER, PODMAN
from ...module_utils._software.facts import Software
from ...module_utils._software.packages import Request, has_version
from .. import _versions
from .._cdi import Spec, read_registry
from .._engines.changes import EnginePlan
from .._inputs.variables import HostVariables
from .._tables import software as table
from .step import Step

KIND = "nvidia.com/gpu"
REFRESHED_SPEC, STATIC_SPEC = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
RUN_THE_ROLE = "Run the role container_toolkit."


def plan_packages(host: str, facts: Facts, software: Software, variables: HostVariables) -> Step:
    """Unasked, the installed version stays."""
    step, record, manager = Step(), facts["state"].get("toolkit"), software["manager"]
    found = _versions.found_in(software["toolkit"])
    installed = found and _versions.show(found)
    is_ours = record or "toolkit" in software["leftovers"]
    if installed and not is_ours and variables.toolkit_version in (None, installed):
        return step
    if manager is None:
        message = "It lacks the wanted container toolkit, and has no apt, dnf or zypper to install it with."
        fix = "Install it yourself. On NixOS: hardware.nvidia-container-toolkit.enable = true;"
        # NixOS keeps nvidia-ctk off the PATH.
        step.blockers += (
            [] if _specs(software) and not installed else [error("toolkit_unsupported", host, message, fix)]
        )
        return step
    base, architecture = variables.toolkit_repository or table.TOOLKIT_REPOSITORY, software["architecture"]
    folder = (
        f"deb/{architecture}" if manager == "apt-get" else f"rpm/{'aarch64' if architecture == 'arm64' else 'x86_64'}"
    )
    version = variables.toolkit_version or installed or table.TOOLKIT_VERSION
    request: Request = {
        "repository": {
            "url": f"{base}/stable/{folder}",
            "key_url": variables.toolkit_repository_key or f"{base}/gpgkey",
            "signed_packages": False,
        },
        "prerequisites": [],
        "stream": None,
        "packages": dict.fromkeys(table.TOOLKIT_PACKAGES, version),
        "matching": [],
        "hold": True,
    }
    present = all(has_version(software["packages"].get(name), version) for name in table.TOOLKIT_PACKAGES)
    if not (
        record and record["request"] == request and present and set(table.TOOLKIT_PACKAGES) <= set(software["held"])
    ):
        step.work = {"name": "toolkit", "request": request}
    if not present:
        step.drift = error("toolkit_missing", host, f"The container toolkit {version} is not installed.", RUN_THE_ROLE)
    return step


def plan_spec(host: str, software: Software, engines: list[EnginePlan], driver: Step) -> Step:
    step, cdi, specs = Step(), software["cdi"], _specs(software)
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


def _specs(software: Software) -> list[Spec]:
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


def plan_engine_changes(
    host: str, software: Software, variables: HostVariables, engines: list[EnginePlan], *, wanted: bool
) -> Step:
    step = Step(findings=[finding for plan in engines for finding in plan.findings])
    changing = [plan for plan in engines if plan.changes]
    outdated = [plan for plan in engines if plan.alters_files or plan.engine["restart_owed"]]
    waiting = [plan.name for plan in outdated if plan.engine["active"]]
    if wanted and (distribution := software["kubelet_runtime"]) in table.OWN_CONTAINERD:
        message = f"{distribution} generates its containerd's configuration, so that is left alone."
        step.findings.append(warning("containerd_of_distribution", host, message, table.OWN_CONTAINERD[distribution]))
    missing = {*(variables.engines or ()), *([DOCKER] if variables.rootless_users else [])} - {
        plan.engine["kind"] for plan in engines
    }
    if wanted and missing:
        message = f"It is to have {', '.join(sorted(missing))} configured, which is not installed."
        step.findings.append(error("engine_missing", host, message, "Install it, or take it out of the variables."))
    if changing and software["os_release"].get("ID") == "nixos":
        message = f"On NixOS, set this in configuration.nix: {'; '.join(changing[0].summary)}."
        step.findings.append(warning("engine_not_configured", host, message, "Then rebuild the system."))
        return step
    if waiting and not variables.restart_engines:
        message = f"The change to {', '.join(waiting)} takes effect at the next restart."
        step.findings.append(
            warning("engine_restart_owed", host, message, "Restart it, or set gpuready_restart_engines: true.")
        )
    restarting = waiting if variables.restart_engines else []
    if changing or restarting:
        step.work = {"changing": [plan.name for plan in changing], "restarting": restarting, "wanted": wanted}
    if lines := "; ".join(line for plan in changing if plan.alters_files for line in plan.summary):
        step.drift = error("engine_not_configured", host, f"An engine needs a change. {lines}.", RUN_THE_ROLE)
    return step


def plan_smoke_test(host: str, variables: HostVariables, engines: list[EnginePlan], driver: Step) -> Step:
    able = [plan.engine for plan in engines if plan.newest_spec and plan.engine["kind"] in (DOCKER, PODMAN)]
    if not able:
        message = "The smoke test needs Docker or Podman with CDI, and is left out."
        return Step(findings=[warning("smoke_test_skipped", host, message, "For pods, use the role verify.")])
    tests = [{"kind": each["kind"], "user": each["user"], "image": variables.smoke_test_image} for each in able]
    return Step(work=None if driver.reboot_owed else {"tests": tests})
