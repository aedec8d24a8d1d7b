"""The NVIDIA driver on a host, and the services that go with it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypedDict

from .._host import state
from .._host.edits import Edits
from .._host.machine import File, Files, Machine
from . import traces
from .settings import edited, read_settings
from .units import Unit, restart_marker

SUBJECT = traces.DRIVER
LIBRARY_FOLDERS = (
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/run/opengl-driver/lib",
)
FREE_MODULES = ["nouveau", "nova_core"]
FABRIC_MANAGER, IMEX = "nvidia-fabricmanager.service", "nvidia-imex.service"
SETTINGS = {FABRIC_MANAGER: "/usr/share/nvidia/nvswitch/fabricmanager.cfg", IMEX: "/etc/nvidia-imex/config.cfg"}
IMEX_PEERS = "/etc/nvidia-imex/nodes_config.cfg"
SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
SIGNING_KEYS = ("/var/lib/dkms/mok.pub", "/var/lib/shim-signed/mok/MOK.der")


class Service(TypedDict):
    enablement: str
    active: bool
    restart_owed: bool
    settings: dict[str, str]


class DriverFacts(TypedDict):
    installed: str | None
    loaded: str | None
    open_modules: bool | None
    # Whether the running kernel has the module, and what is needed to build it.
    built: bool
    headers: bool
    free_driver_loaded: bool
    # Whether Secure Boot would reject a module that is built here.
    rejects_own_modules: bool
    # The switches of an HGX B200 are not on the PCI bus.
    nvlink5: bool
    services: dict[str, Service]
    imex_peers: list[str]
    edited: list[str]


def installed_version(machine: Machine) -> str | None:
    libraries = " ".join(machine.resolved(f"{folder}/libnvidia-ml.so.1") for folder in LIBRARY_FOLDERS)
    return next(iter(re.findall(r"\.so\.(\d{3}\.[\d.]+)", libraries)), None)


def read_driver(machine: Machine, kernel: str | None) -> DriverFacts:
    banner = machine.read("/proc/driver/nvidia/version") or ""
    modules = machine.read(f"/lib/modules/{kernel}/modules.dep") or ""
    units = {name: Unit(machine, name) for name in SETTINGS}
    return {
        "installed": installed_version(machine),
        "loaded": machine.value("/sys/module/nvidia/version"),
        "open_modules": "Open Kernel Module" in banner if banner else None,
        "built": bool(re.search(r"/nvidia(-current(-open)?)?\.ko", modules)),
        "headers": machine.exists(f"/lib/modules/{kernel}/build/Makefile"),
        "free_driver_loaded": any(machine.exists(f"/sys/module/{name}") for name in FREE_MODULES),
        "rejects_own_modules": _rejects_own_modules(machine),
        "nvlink5": any(
            "SW_MNG" in (machine.read(f"{each}/device/vpd") or "") for each in machine.matching("/sys/class/infiniband")
        ),
        "services": {
            name: {
                "enablement": unit.enablement(),
                "active": unit.active(),
                "restart_owed": machine.exists(restart_marker(name)),
                "settings": read_settings(machine, SETTINGS[name]),
            }
            for name, unit in units.items()
        },
        "imex_peers": re.findall(r"^[^#\s]\S*", machine.read(IMEX_PEERS) or "", re.MULTILINE),
        "edited": Edits(machine, SUBJECT).paths(),
    }


def _rejects_own_modules(machine: Machine) -> bool:
    # The variable's value follows four bytes of attributes.
    if (machine.read(SECURE_BOOT) or "")[4:5] != "\1":
        return False
    enrolled = machine.file("/sys/firmware/efi/mok-variables/MokListRT")
    return not (
        enrolled and any(key and key.text and key.text in enrolled.text for key in map(machine.file, SIGNING_KEYS))
    )


def service_files(machine: Machine, settings: Mapping[str, Mapping[str, str] | str]) -> Files:
    return edited(machine, SUBJECT, settings)


def apply_services(
    machine: Machine, files: Files, load: list[str], enabled: list[str], masked: list[str], *, start: bool
) -> None:
    if load:
        machine.run("modprobe", "--all", *load)
    _mask(machine, masked)
    changed = machine.differing(files)
    reconfigured = [name for name in enabled if SETTINGS[name] in changed or (name == IMEX and IMEX_PEERS in changed)]
    with machine.writing({**{restart_marker(name): File("") for name in reconfigured}, **files}):
        for name in enabled:
            unit = Unit(machine, name)
            unit.do("enable")
            if start and (machine.exists(restart_marker(name)) or not unit.active()):
                unit.restart()
                machine.write({restart_marker(name): None})


def _mask(machine: Machine, masked: list[str]) -> None:
    """A unit that somebody else has masked is not ours to unmask later."""
    record = state.load(machine)
    earlier = record.pop("masked", [])
    for name in set(earlier) - set(masked):
        Unit(machine, name).do("unmask")
    ours = [name for name in masked if name in earlier or Unit(machine, name).enablement() != "masked"]
    if ours:
        record["masked"] = ours
    machine.write(state.as_file(record))
    for name in ours:
        Unit(machine, name).do("stop")
        Unit(machine, name).do("mask")
