"""The holds on one set of packages: ours, and others' that have to give way for a moment."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .._host.machine import HostError
from .dnf import LOCK_LIST, Dnf
from .ledger import Ledger
from .manager import Manager, Source


class Holds:
    def __init__(self, manager: Manager, ledger: Ledger, save: Callable[[], None]) -> None:
        """`save` writes the ledger, which always comes before the change that it records."""
        self._manager = manager
        self._ledger = ledger
        self._save = save

    def in_the_way(self, changing: set[str]) -> set[str]:
        return set(self._manager.held()) & (changing | self._ledger.held)

    @contextmanager
    def lifted(self, names: set[str]) -> Iterator[None]:
        """After a failure they are put back at once, and otherwise by `keep_only`."""
        machine = self._manager.machine
        locks = machine.file(LOCK_LIST)
        try:
            if names:
                self._ledger.lifted |= names - self._ledger.held
                self._save()
                self._manager.set_hold(sorted(names), held=False)
            yield
        except HostError:
            with suppress(HostError):
                # Only the file tells a lock on a branch from one on a version.
                machine.write({LOCK_LIST: locks} if locks else {})
                self.keep_only(self._ledger.held & self._manager.installed().keys())
            raise

    def secure(self, names: set[str], source: Source, *, hold: bool) -> None:
        """Against updates. Where apt has a pin, dnf without streams has only its locks."""
        if source.pin and isinstance(self._manager, Dnf):
            # Ours may be of the other kind.
            self.keep_only(set())
            self.keep_only(names, within=None if hold else source.pin)
        else:
            self.keep_only(names if hold else set())

    def keep_only(self, wanted: set[str], within: str | None = None) -> None:
        """Makes these our holds, and gives others theirs back. `within` a version, updates may go on."""
        manager = self._manager
        ledger = self._ledger
        held = set(manager.held())
        returning = ledger.lifted & manager.installed().keys()
        surplus = (held & ledger.held) - wanted
        missing = (wanted | returning) - held
        ledger.held |= missing - returning
        self._save()
        if surplus:
            manager.set_hold(sorted(surplus), held=False)
        loose = missing - returning if within else set()
        if loose and within and isinstance(manager, Dnf):
            manager.hold_within(sorted(loose), within)
        if missing - loose:
            manager.set_hold(sorted(missing - loose), held=True)
        expected = (held | missing) - surplus
        if wrong := sorted(set(manager.held()) ^ expected):
            raise HostError(f"The package manager succeeded, but the holds of {', '.join(wrong)} are not as wanted.")
        ledger.held &= wanted
        ledger.lifted -= returning
        self._save()
