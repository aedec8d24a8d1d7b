"""CDI specs on a host. They are YAML, which only the controller can parse."""

from __future__ import annotations

import os
import re
import stat
from typing import TypedDict

from .._host.edits import Edits
from .._host.machine import File, Files, HostError, Machine
from . import traces
from .settings import edited, read_settings
from .transport import for_transport, from_transport
from .units import Unit

SUBJECT = traces.CDI
# A later folder's devices outrank an earlier one's.
FOLDERS = ("/etc/cdi", "/var/run/cdi")
REFRESH_SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
OUTPUT, FEATURE_FLAGS = "NVIDIA_CTK_CDI_OUTPUT_FILE_PATH", "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"


class SpecFiles(TypedDict):
    texts: dict[str, str]
    # Each path in those texts that exists, with its major and minor number if it is a device.
    existing: dict[str, list[int] | None]


class CdiFacts(SpecFiles):
    # Whether nvidia-cdi-refresh writes a spec at each boot, and with which settings.
    refreshed: bool
    settings: dict[str, str]
    # What a spec should have a device for. None where the driver does not say.
    uuids: list[str] | None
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
    return {
        **_spec_files(machine, FOLDERS),
        "refreshed": Unit(machine, "nvidia-cdi-refresh.service").enablement() == "enabled",
        "settings": read_settings(machine, REFRESH_SETTINGS),
        "uuids": _uuids(machine) if machine.exists("/sys/module/nvidia") else None,
        "edited": Edits(machine, SUBJECT).paths(),
    }


def _uuids(machine: Machine) -> list[str] | None:
    """A GPU in MIG mode has no device of its own, only those of its instances."""
    modes = machine.ask("nvidia-smi", "--query-gpu=uuid,mig.mode.current", "--format=csv,noheader")
    gpus = dict(re.findall(r"^(GPU-[\w-]+), *(.*)", modes, re.MULTILINE))
    instances = re.findall(r"UUID: (MIG-[^)]+)", machine.ask("nvidia-smi", "-L")) if "Enabled" in gpus.values() else []
    return sorted([uuid for uuid, mode in gpus.items() if mode != "Enabled"] + instances) if gpus else None


def generate(machine: Machine, path: str, flags: str | None, newest: list[int], *, refreshed: bool) -> Files:
    """Generates as nvidia-cdi-refresh would, and has that service use the same flags from now on."""
    path = from_transport(path)
    settings = {FEATURE_FLAGS: flags} if flags else {}
    variables = {key: value for key, value in read_settings(machine, REFRESH_SETTINGS).items() if key != OUTPUT}
    form = "json" if path.endswith(".json") else "yaml"
    text = machine.run("nvidia-ctk", "cdi", "generate", f"--format={form}", variables=variables | settings, seconds=300)
    version = re.search(r"""cdiVersion["']?\s*:\s*["']?(\d+)\.(\d+)""", text)
    if not version or list(map(int, version.groups())) > newest:
        seen = f"version {version[1]}.{version[2]}, which an engine here cannot parse" if version else "no spec"
        raise HostError(f"nvidia-ctk generated {seen}. Nothing was written.")
    if not refreshed:
        return edited(machine, SUBJECT, {path: text})
    return {**edited(machine, SUBJECT, {REFRESH_SETTINGS: settings} if settings else {}), path: File(text)}


def restored(machine: Machine, orphan: str | None) -> Files:
    """`orphan` is a spec whose generator is about to be removed."""
    return {**edited(machine, SUBJECT, {}), **({orphan: None} if orphan else {})}
