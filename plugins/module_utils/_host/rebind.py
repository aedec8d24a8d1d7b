"""Moves PCI functions to or from VFIO on the running system."""

from __future__ import annotations

import subprocess
import time
from typing import TypedDict

from .holders import read_holders
from .machine import HostError, Machine
from .pci import DEVICES, is_vfio


class Move(TypedDict):
    address: str
    id: str
    # None gives the function back to whichever driver wants it.
    driver: str | None


def rebind(machine: Machine, moves: list[Move], seconds: int) -> None:
    """Checks every function before it touches any."""
    for move in moves:
        found = ":".join(
            (machine.value(f"{DEVICES}/{move['address']}/{name}") or "")[2:] for name in ("vendor", "device")
        )
        if found != move["id"]:
            raise HostError(f"{move['address']} is no longer {move['id']}. Nothing was unbound.")
    for driver in sorted({move["driver"] for move in moves if move["driver"]}):
        machine.run("modprobe", driver)
    for address, holders in read_holders(machine, [move["address"] for move in moves]).items():
        raise HostError(f"{address} is in use by {', '.join(holders)}. Nothing was unbound.")
    deadline = time.monotonic() + seconds
    for move in moves:
        _move(machine, move, deadline)


def _move(machine: Machine, move: Move, deadline: float) -> None:
    address = move["address"]
    folder = f"{DEVICES}/{move['address']}"
    writes = {f"{folder}/driver_override": move["driver"] or ""}
    if machine.link(f"{folder}/driver"):
        writes |= {f"{folder}/driver/unbind": address}
    for name, text in (writes | {"/sys/bus/pci/drivers_probe": address}).items():
        # Such a write can sleep in the kernel for ever, past any signal. So a process that can be abandoned makes it.
        writer = subprocess.Popen(
            ["/bin/sh", "-c", 'echo "$1" >"$2"', "sh", text, str(machine.path(name))],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        try:
            writer.wait(max(deadline - time.monotonic(), 0.1))
        except subprocess.TimeoutExpired:
            writer.kill()
            raise HostError(f"The write to {name} hangs. Only a reboot will finish moving {address}.") from None
    # The probe succeeds even where the driver refuses the device.
    driver = machine.link_name(f"{folder}/driver")
    if is_vfio(driver) != bool(move["driver"]):
        raise HostError(
            f"{address} ended up on {driver or 'no driver'}, not on {move['driver'] or 'its own'}. See dmesg."
        )
