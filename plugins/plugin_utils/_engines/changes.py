"""Works out each engine's new files, and judges what the engine makes of them.

The files may hold secrets, so their texts go to the host and never into a plan.
"""

from __future__ import annotations

import json
import tomllib
from dataclasses import dataclass, field

from ...module_utils._findings import Finding, error, warning
from ...module_utils._software.engines import CONTAINERD, CRIO, DOCKER, PODMAN, Engine, name_of
from ...module_utils._software.facts import Software
from ...module_utils._software.journal import Change
from .. import _versions
from .._inputs.variables import HostVariables
from .._tables.software import NEWEST_CDI_SPEC
from . import containerd, crio, default_runtime, docker, drop_ins
from .config_file import ConfigError, ConfigFile
from .trees import Keys, Settings, flattened
from .undo import HANDLER
from .wish import Wish

PLANNERS = {
    DOCKER: docker.settings,
    CONTAINERD: containerd.settings,
    CRIO: drop_ins.settings,
    PODMAN: drop_ins.settings,
}
# Where a dump differs although containerd does the same: it fills in an empty sandbox mode when it starts.
IMMATERIAL = {"imports", "version", "sandbox_mode", "sandboxer"}
OURS = {"nvidia", "enable_cdi", "default_runtime_name", "default_runtime"}
OF_THE_HANDLER = (HANDLER, crio.CANDIDATES)
CHOOSE_ANOTHER_DEFAULT = "Take that setting out, and run this again."


@dataclass
class EnginePlan:
    engine: Engine
    # The newest CDI spec that it parses, if it is to use CDI.
    newest_spec: tuple[int, int] | None = None
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # The file or flag by which its owner has made nvidia its default runtime.
    nvidia_chosen_by: str | None = None

    @property
    def alters_files(self) -> bool:
        """The other changes only put a record right."""
        return any(change["text"] != change["current"] for change in self.changes)

    @property
    def name(self) -> str:
        return name_of(self.engine["kind"], self.engine["user"])

    @property
    def summary(self) -> list[str]:
        """Our keys, and nothing else of the files. A handler's own keys may be copies of the user's."""
        return [
            f"{change['path']}: {', '.join(map(_shown, change['note']['set'])) or 'our settings are taken out'}"
            for change in self.changes
        ]


def plan_engines(host: str, software: Software, variables: HostVariables, *, wanted: bool) -> list[EnginePlan]:
    """An engine that is not wanted gets its earlier files back."""
    plans = []
    for engine in software["engines"]:
        plan = EnginePlan(engine)
        chosen = (
            engine["user"] in variables.rootless_users
            if engine["user"]
            else engine["kind"] in (variables.engines or PLANNERS)
        )
        configured = wanted and chosen
        is_ours = configured or engine["edits"] or engine["interrupted"]
        try:
            if is_ours or any("nvidia" in (text or "") for text in engine["files"].values()):
                _plan_files(host, plan, software, variables, configured=configured)
        except ConfigError as problem:
            if is_ours:
                plan.findings.append(error(problem.code, host, str(problem), problem.fix))
        except (TypeError, AttributeError):
            message = f"The configuration of {plan.name} has a value of the wrong type among its runtimes or imports."
            if is_ours:
                plan.findings.append(error("engine_config_invalid", host, message, "Repair it."))
        plans.append(plan)
    return plans


def _plan_files(host: str, plan: EnginePlan, software: Software, variables: HostVariables, *, configured: bool) -> None:
    engine = plan.engine
    files = [
        ConfigFile(path, text, engine["edits"].get(path), is_json=engine["kind"] == DOCKER)
        for path, text in engine["files"].items()
    ]
    settings = _settings(host, plan, files, software, variables) if configured else {}
    plan.nvidia_chosen_by = default_runtime.chooser_of_nvidia(engine, files)
    sets_handler = any(keys[-2:] in OF_THE_HANDLER for each in settings.values() for keys in each)
    has_handler = any(keys[-2:] in OF_THE_HANDLER for file in files for keys in file.ours())
    if plan.nvidia_chosen_by and has_handler and not sets_handler:
        for file in files:
            settings[file.path] = default_runtime.runtime_settings(file) | settings.get(file.path, {})
        if not configured:
            message = f"{plan.nvidia_chosen_by} makes nvidia the default runtime of {plan.name}, so that runtime stays."
            plan.findings.append(warning("removal_incomplete", host, message, CHOOSE_ANOTHER_DEFAULT))
    changes = [file.change(settings.get(file.path, {}), always=file.path in engine["interrupted"]) for file in files]
    plan.changes = [change for change in changes if change]


def _settings(
    host: str, plan: EnginePlan, files: list[ConfigFile], software: Software, variables: HostVariables
) -> dict[str, Settings]:
    engine = plan.engine
    kind = plan.engine["kind"]
    version = _versions.found_in(plan.engine["version"])
    for_pods = software["kubelet_runtime"] == kind and not engine["user"]
    if version is None:
        raise ConfigError(
            "engine_unreadable",
            f"{plan.name} does not say its version.",
            "Repair it, or leave it out of gpuready_engines.",
        )
    if kind == CONTAINERD and containerd.cri_is_off(files):
        if for_pods or kind in (variables.engines or ()):
            message = f"{files[0].path} disables containerd's CRI plugin, so no pod can run."
            raise ConfigError("containerd_cri_disabled", message, "Take cri out of disabled_plugins.")
        return {}
    plan.newest_spec = _versions.in_force(NEWEST_CDI_SPEC[kind], version)
    if plan.newest_spec is None:
        message = (
            f"{plan.name} {_versions.show(version)} has no CDI, so it reaches GPUs only through the nvidia runtime."
        )
        fix = f"Upgrade it to {_versions.show(min(NEWEST_CDI_SPEC[kind]))} or later."
        plan.findings.append(warning("engine_without_cdi", host, message, fix))
    runtime = variables.nvidia_runtime
    if engine["user"]:
        # The runtime would need no-cgroups, which breaks it for root's containers.
        runtime = "none"
    elif runtime == "auto":
        runtime = "available" if for_pods or kind in (CONTAINERD, CRIO) or plan.newest_spec is None else "none"
    wish = Wish(engine, version, plan.newest_spec is not None, runtime, for_pods)
    settings = PLANNERS[kind](wish, files)
    plan.findings += [warning(each.code, host, str(each), each.fix) for each in wish.doubts]
    return settings


def side_effects(plan: EnginePlan, before: str | None, after: str | None) -> list[str]:
    """The keys by which the engine's effective configuration would be other than intended."""
    if before is None or after is None:
        return []
    old, new = ({keys: value for keys, value in flattened(tomllib.loads(text)) if value} for text in (before, after))
    # CRI-O prints a default only once a setting beside it has changed.
    compared = old.keys() | new.keys() if plan.engine["kind"] == CONTAINERD else old.keys() & new.keys()
    strays = [keys for keys in compared if old.get(keys) != new.get(keys) and (OURS | IMMATERIAL).isdisjoint(keys)]
    set_keys: list[Keys] = [tuple(each["keys"]) for change in plan.changes for each in change["note"]["set"]]
    ignored = [keys for keys in set_keys if keys[-1] in OURS and not any(keys[-1] in each for each in new)]
    return sorted(".".join(keys) for keys in strays + ignored)


def _shown(setting: dict[str, Keys]) -> str:
    value: object = setting["after"]
    return ".".join(setting["keys"]) + ("" if isinstance(value, dict) else f" = {json.dumps(value)}")
