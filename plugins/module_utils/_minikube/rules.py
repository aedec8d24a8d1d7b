"""What minikube has to be told, and what it would get wrong without saying so. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TypedDict

from .._findings import Finding, error, errors, warning
from .._nested import Json
from . import kvm
from .profile import Observed

# The first release that takes each value of --gpus.
GPUS_SINCE = {"all": (1, 32), "nvidia": (1, 32), "amd": (1, 35), "nvidia.com": (1, 37)}
PLUGINS = {"nvidia": "nvidia-device-plugin", "amd": "amd-gpu-device-plugin"}
PROFILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]+")
OUR_FLAGS = re.compile(r"-[dgp](=|$)|--(profile|(vm-)?driver|gpus|container-runtime|kvm-gpu|kvm-hidden)(=|$)")


class Wish(TypedDict):
    profile: str
    state: str
    driver: str
    gpus: str
    kvm_hidden: bool
    recreate: bool
    start_args: list[str]


@dataclass
class Decision:
    commands: list[list[str]] = field(default_factory=list)
    # What the node must then advertise.
    resource: str | None = None
    gpus: str | None = None
    functions: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def decide(subject: str, wish: Wish, seen: Observed) -> Decision:
    decision = Decision(findings=_bad_wishes(subject, wish, seen))
    if decision.findings or wish["state"] != "started":
        # Both commands also report success where there is nothing to do.
        needed = seen["config"] is not None if wish["state"] == "absent" else seen["status"] != "stopped"
        decision.commands = [["delete" if wish["state"] == "absent" else "stop"]] * (needed and not decision.findings)
        return decision
    settings = (
        _docker(subject, wish, seen, decision) if wish["driver"] == "docker" else _kvm(subject, wish, seen, decision)
    )
    if errors(decision.findings):
        return decision
    vendor = _vendor(decision.gpus)
    addons = ["nvidia-driver-installer"] * (wish["driver"] == "kvm2") + [PLUGINS[vendor]]
    config = seen["config"]
    decision.resource = f"{vendor}.com/gpu"
    differences = [] if config is None else _differences(config, settings)
    if differences and not wish["recreate"]:
        message = (
            f"The profile {wish['profile']} exists, but {'; '.join(differences)}. minikube would ignore the change."
        )
        fix = "Use another profile, or have it recreated, which deletes all that is in it (gpuready_minikube_recreate)."
        decision.findings.append(error("minikube_profile_differs", subject, message, fix))
        return decision
    fresh = config is None or bool(differences)
    decision.commands += [["delete"]] * bool(differences)
    if fresh or seen["status"] != "running":
        decision.commands.append(["start", *_flags(settings), "--interactive=false", *wish["start_args"]])
    decision.commands += [["addons", "enable", name] for name in addons if fresh or name not in seen["addons"]]
    return decision


def _bad_wishes(subject: str, wish: Wish, seen: Observed) -> list[Finding]:
    problems = {
        ("minikube_missing", "There is no minikube.", "Install it on the PATH, or in ~/.local/bin."): not seen[
            "version"
        ],
        ("minikube_as_root", "minikube refuses to start as root.", "Name a user: gpuready_minikube_user."): (
            seen["user"] == "root" and wish["state"] == "started" and "--force" not in wish["start_args"]
        ),
        ("variable_invalid", f"{wish['profile']!r} is not a profile's name.", "Use letters, digits and dashes."): (
            not PROFILE_NAME.fullmatch(wish["profile"])
        ),
        ("variable_invalid", "The start arguments set the profile, driver, runtime or GPUs.", "Take those out."): any(
            map(OUR_FLAGS.match, wish["start_args"])
        ),
    }
    return [error(code, subject, message, fix) for (code, message, fix), applies in problems.items() if applies]


def _vendor(gpus: str | None) -> str:
    return "amd" if gpus == "amd" else "nvidia"


def _docker(subject: str, wish: Wish, seen: Observed, decision: Decision) -> Json:
    gpus = wish["gpus"]
    existing = (seen["config"] or {}).get("GPUs")
    if gpus == "auto":
        own = "amd" if seen["vendors"] == ["amd"] else "nvidia" if seen["docker_gpus_flag"] else "nvidia.com"
        works = (
            existing and _vendor(existing) in seen["vendors"] and (seen["docker_gpus_flag"] or existing in ("amd", own))
        )
        gpus = str(existing) if works else own
    decision.gpus = gpus
    version = tuple(map(int, re.findall(r"\d+", seen["version"] or "")[:2]))

    def refuse(code: str, message: str, fix: str) -> None:
        decision.findings.append(error(code, subject, message, fix))

    if _vendor(gpus) not in seen["vendors"]:
        refuse(
            "minikube_no_gpu", f"--gpus {gpus} needs a GPU on the host's own driver.", "Install and load that driver."
        )
    elif gpus in ("nvidia", "all") and not seen["docker_gpus_flag"]:
        refuse("minikube_no_gpu", "Docker here reaches GPUs only through CDI.", "Use nvidia.com, or auto.")
    if version < GPUS_SINCE[gpus]:
        since = ".".join(map(str, GPUS_SINCE[gpus]))
        refuse(
            "minikube_too_old", f"minikube {seen['version']} does not take --gpus {gpus}.", f"Install {since} or later."
        )
    if seen["bpf_jit_harden"] and gpus != "amd":
        message = "net.core.bpf_jit_harden is not 0, which keeps NVIDIA's runtime from working in minikube."
        decision.findings.append(warning("minikube_bpf_jit_harden", subject, message, "Set it to 0 with sysctl."))
    # Only this runtime takes --gpus, and it will not stay the default.
    return {"Driver": "docker", "ContainerRuntime": "docker", "GPUs": gpus}


def _kvm(subject: str, wish: Wish, seen: Observed, decision: Decision) -> Json:
    decision.functions, decision.findings = kvm.predict(subject, seen["members"])
    if wish["gpus"] != "auto":
        message = "minikube takes --gpus only with the docker driver."
        decision.findings.append(error("variable_invalid", subject, message, "Leave the GPU setting at auto for kvm2."))
    return {"Driver": "kvm2", "ContainerRuntime": "docker", "KVMGPU": True, "KVMHidden": wish["kvm_hidden"]}


FLAGS = {
    "Driver": "driver",
    "ContainerRuntime": "container-runtime",
    "GPUs": "gpus",
    "KVMGPU": "kvm-gpu",
    "KVMHidden": "kvm-hidden",
}


def _flags(settings: Json) -> list[str]:
    return [f"--{FLAGS[key]}={str(value).lower()}" for key, value in settings.items()]


def _differences(config: Json, settings: Json) -> list[str]:
    if not config:
        return ["minikube cannot read it"]

    def same(value: object) -> object:
        return "nvidia" if value == "all" else value or False

    return [
        f"--{FLAGS[key]} is {str(config[key] or 'off').lower()}, not {str(value).lower()}"
        for key, value in settings.items()
        if same(config[key]) != same(value)
    ]
