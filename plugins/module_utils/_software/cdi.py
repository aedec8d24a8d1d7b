"""CDI specs on a host. They are YAML, which only the controller can parse."""

from __future__ import annotations

import json
import os
import re
import stat
from typing import TypedDict

from .._host.edits import Edits
from .._host.machine import File, Files, HostError, Machine
from . import cdi_refresh, device_nodes, traces
from .settings import edited, read_settings
from .transport import for_transport, from_transport
from .units import Unit

SUBJECT = traces.CDI
# A later folder's devices outrank an earlier one's.
FOLDERS = ("/etc/cdi", "/var/run/cdi")
REFRESH_SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
OUTPUT = "NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"
FEATURE_FLAGS = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"
# With the flag enable-coherent-annotations, nvidia-ctk makes further specs, whose kinds and files have these endings.
SUBKINDS = (".coherent", ".noncoherent")


class SpecFiles(TypedDict):
    texts: dict[str, str]
    # Each path in those texts that exists, with its major and minor number if it is a device.
    existing: dict[str, list[int] | None]


class CdiFacts(SpecFiles):
    # Whether nvidia-cdi-refresh writes a spec at each boot, and with which settings.
    refreshed: bool
    # Whether it is enabled, and yet skips this host.
    refresh_skipped: bool
    settings: dict[str, str]
    # What a spec should have a device for. None where the driver does not say.
    uuids: list[str] | None
    has_uvm: bool
    edited: list[str]


def read_specs(machine: Machine, folders: tuple[str, ...] = FOLDERS) -> SpecFiles:
    return for_transport(_spec_files(machine, folders))


def _spec_files(machine: Machine, folders: tuple[str, ...]) -> SpecFiles:
    paths = [path for folder in folders for path in machine.matching(folder) if path.endswith((".json", ".yaml"))]
    texts = {path: machine.read(path) or "" for path in paths if machine.path(path).is_file() and machine.file(path)}
    mentioned = {
        path for text in texts.values() for path in re.findall(r"""[pP]ath["']?\s*:\s*["']?(/[^"',}\r\n\0]*)""", text)
    }
    stats = {path: machine.path(path).stat() for path in map(str.strip, mentioned) if machine.exists(path)}
    existing = {
        path: [os.major(each.st_rdev), os.minor(each.st_rdev)] if stat.S_ISCHR(each.st_mode) else None
        for path, each in stats.items()
    }
    return {"texts": texts, "existing": existing}


def read_cdi(machine: Machine) -> CdiFacts:
    modules = _modules(machine)
    enabled = Unit(machine, cdi_refresh.UNIT).enablement() == "enabled"
    refreshed = enabled and cdi_refresh.conditions_hold(machine, modules)
    return {
        **_spec_files(machine, FOLDERS),
        "refreshed": refreshed,
        "refresh_skipped": enabled and not refreshed,
        "settings": read_settings(machine, REFRESH_SETTINGS),
        "uuids": _uuids(machine) if machine.exists("/sys/module/nvidia") else None,
        "has_uvm": device_nodes.driver_has_uvm(machine, modules),
        "edited": Edits(machine, SUBJECT).paths(),
    }


def _modules(machine: Machine) -> str:
    kernel = machine.value("/proc/sys/kernel/osrelease")
    return machine.read(f"/lib/modules/{kernel}/modules.dep") or ""


def _uuids(machine: Machine) -> list[str] | None:
    """A GPU in MIG mode has no device of its own, only those of its instances."""
    modes = machine.ask("nvidia-smi", "--query-gpu=uuid,mig.mode.current", "--format=csv,noheader")
    gpus = dict(re.findall(r"^(GPU-[\w-]+), *(.*)", modes, re.MULTILINE))
    instances = re.findall(r"UUID: (MIG-[^)]+)", machine.ask("nvidia-smi", "-L")) if "Enabled" in gpus.values() else []
    return sorted([uuid for uuid, mode in gpus.items() if mode != "Enabled"] + instances) if gpus else None


def with_subkinds(path: str) -> list[str]:
    """A spec's file, and those that nvidia-ctk would write beside it."""
    return [_file_of(path, ending) for ending in ("", *SUBKINDS)]


def _file_of(path: str, ending: str) -> str:
    stem, extension = os.path.splitext(path)
    return stem + ending + extension


def generate(
    machine: Machine, path: str, flags: str | None, newest: list[int], *, refreshed: bool, shadow: str | None = None
) -> Files:
    """Generates as nvidia-cdi-refresh would, and has that service use the same flags from now on.

    `shadow` is a spec in that service's place, which outranks the one at `path` until the next boot.
    """
    path = from_transport(path)
    settings = {FEATURE_FLAGS: flags} if flags else {}
    _ensure_nodes(machine)
    ours: dict[str, dict[str, str] | str] = {}
    if device_nodes.BOOT_RULE in Edits(machine, SUBJECT).paths():
        ours[device_nodes.BOOT_RULE] = device_nodes.boot_rule(machine)
    # What is in the service's place is the service's, and so has no record.
    in_its_place = {}
    if refreshed:
        in_its_place = _generated(machine, path, settings, newest)
        if settings:
            ours[REFRESH_SETTINGS] = settings
    else:
        ours.update(_generated(machine, path, settings, newest))
    if shadow:
        in_its_place = _generated(machine, from_transport(shadow), settings, newest)
    return {**edited(machine, SUBJECT, ours), **{name: File(text) for name, text in in_its_place.items()}}


def _ensure_nodes(machine: Machine) -> None:
    if machine.exists(device_nodes.UVM) or not device_nodes.driver_has_uvm(machine, _modules(machine)):
        return
    # The rule comes first: once the nodes exist, nothing shows that this host does not make them at boot.
    rule = {device_nodes.BOOT_RULE: device_nodes.boot_rule(machine)}
    with machine.writing(_added(machine, rule)):
        device_nodes.create(machine)


def _added(machine: Machine, texts: dict[str, str]) -> Files:
    """Unlike `edited` alone, this leaves our other files as they are."""
    edits = Edits(machine, SUBJECT)
    names = {name for path in texts for name in (path, *edits.forget(path))}
    return {name: file for name, file in edited(machine, SUBJECT, texts).items() if name in names}


def _generated(machine: Machine, path: str, settings: dict[str, str], newest: list[int]) -> dict[str, str]:
    """The specs' texts by their files. An engine reads one spec from a file."""
    variables = {key: value for key, value in read_settings(machine, REFRESH_SETTINGS).items() if key != OUTPUT}
    form = "json" if path.endswith(".json") else "yaml"
    text = machine.run("nvidia-ctk", "cdi", "generate", f"--format={form}", variables=variables | settings, seconds=300)
    main, *others = _documents(text, form) or [""]
    version = _version(main)
    if not version:
        raise HostError("nvidia-ctk generated no spec. No spec was written.")
    if version > newest:
        seen = f"version {version[0]}.{version[1]}, which an engine here cannot parse"
        raise HostError(f"nvidia-ctk generated {seen}. No spec was written.")
    specs = {path: main}
    for other in others:
        ending = re.search(r"""kind["']?\s*:\s*["']?[\w.-]+/[\w.-]+(\.\w+)""", other)
        # These can have a later version than the main one.
        if ending and ending[1] in SUBKINDS and _version(other) <= newest:
            specs[_file_of(path, ending[1])] = other
    return specs


def _documents(text: str, form: str) -> list[str]:
    if form == "yaml":
        return [each for each in re.split(r"(?m)^(?=---$)", text) if each.strip()]
    documents = []
    while text := text.lstrip():
        try:
            end = json.JSONDecoder().raw_decode(text)[1]
        except ValueError as problem:
            raise HostError(f"nvidia-ctk generated invalid JSON: {problem}. No spec was written.") from None
        documents.append(text[:end])
        text = text[end:]
    return documents


def _version(spec: str) -> list[int]:
    version = re.search(r"""cdiVersion["']?\s*:\s*["']?(\d+)\.(\d+)""", spec)
    return list(map(int, version.groups())) if version else []


def restored(machine: Machine, orphan: str | None) -> Files:
    """`orphan` is a spec whose generator is about to be removed."""
    return {**edited(machine, SUBJECT, {}), **dict.fromkeys(with_subkinds(orphan) if orphan else [])}
