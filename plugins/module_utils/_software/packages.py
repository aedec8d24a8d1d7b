"""Installs and removes the two sets of NVIDIA's packages: the driver's and the container toolkit's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import NamedTuple, TypedDict, cast

from .._host import state
from .._host.machine import File, Files, HostError, Machine
from . import ledger, managers
from .dependencies import Dependencies
from .driver import installed_version
from .ledger import ENTRY_POINTS, FAMILIES, Ledger, SetName, Transaction, holdable, is_kernel, parts_of
from .managers import Dnf, Repository
from .units import restart_marker

PIN = "nvidia-driver-pinning"


class Request(TypedDict):
    repository: Repository
    # Installed first, one list after the other: a pin takes effect only in the next transaction.
    prerequisites: list[list[str]]
    stream: str | None
    packages: dict[str, str]
    # Installed last, at exactly the version that the driver then has.
    matching: list[str]
    hold: bool


class Leftovers(TypedDict):
    """Of a set that has been removed."""

    # Each of NVIDIA's packages that had to stay, and why.
    staying: dict[str, str]
    # Whether another removal would get further.
    removable: bool


class Parting(NamedTuple):
    going: list[str]
    staying: dict[str, str]


def has_version(installed: str | None, wanted: str) -> bool:
    return installed is not None and any(fnmatchcase(installed, each) for each in (wanted or "*", f"{wanted}-*"))


def names_in(request: Request) -> list[str]:
    return [*(name for names in request["prerequisites"] for name in names), *request["packages"], *request["matching"]]


def read_leftovers(machine: Machine) -> dict[str, Leftovers]:
    names: list[SetName] = ["driver", "toolkit"]
    with_ledger = [name for name in names if machine.exists(ledger.path_of(name))]
    try:
        recorded = state.load(machine) if with_ledger else {}
    except HostError:
        # The host's facts report that.
        return {}
    return {name: PackageSet(machine, name).leftovers() for name in with_ledger if name not in recorded}


class PackageSet:
    def __init__(self, machine: Machine, name: SetName) -> None:
        self._machine = machine
        self._name = name
        self._state = state.load(machine)
        self._manager = managers.MANAGERS[managers.detect(machine) or "apt-get"](machine)
        self._ledger = Ledger()

    def install(self, request: Request, headers: list[str]) -> None:
        manager = self._manager
        self._load(installing=True)
        self._resume()
        had = {name: version for name, version in manager.installed().items() if self._is_family(name)}
        record = self._state[self._name] = self._state.get(self._name) or {
            "request": None,
            "before": {name: version for name, version in had.items() if name not in self._ledger.added},
            "held_before": sorted(filter(self._is_family, manager.held())),
        }
        record["request"] = None
        records = {**self._ledger.as_file(self._name), **state.as_file(self._state)}
        # A repository that cannot be read would break the host's package manager for everyone.
        with self._machine.writing({**records, **manager.source_files(self._name, request["repository"])}):
            manager.refresh()
            if headers:
                self._install_headers(headers)
        if request["stream"] and isinstance(manager, Dnf):
            manager.enable_stream(request["stream"])
        if self._name == "toolkit" and not had:
            # Docker looks for the toolkit, which --gpus needs, only when it starts.
            self._machine.write({restart_marker("docker"): File("")})
        with self._keeping_holds():
            for names in request["prerequisites"]:
                self._transact(dict.fromkeys(names, ""))
            self._transact(request["packages"])
            self._transact(dict.fromkeys(request["matching"], installed_version(self._machine) or ""))
        now = manager.dependencies()
        self._forget_absent(now)
        self._hold(holdable(self._name, now, names_in(request)) if request["hold"] else set())
        record["request"] = dict(request)
        self._machine.write(state.as_file(self._state))

    def remove(self) -> None:
        self._load(installing=False)
        self._resume()
        self._save()
        restoring = self._to_restore()
        if self._name == "driver":
            # The module stays loaded, and only this tells a later run why.
            changing = [*self._parting().going, *restoring]
            self._machine.write(state.undone_file(self._machine, driver=changing))
        with self._keeping_holds():
            self._transact({name: version for name, version in restoring.items() if name.startswith(PIN)})
            self._transact(restoring)
        self._hold(set())
        going, staying = self._parting()
        if going:
            self._manager.remove(going)
        self._forget_absent(self._manager.dependencies())
        self._state.pop(self._name, None)
        self._machine.write({**self._manager.source_files(self._name, None), **state.as_file(self._state)})
        rest: Files = Ledger(self._ledger.added, self._ledger.chosen).as_file(self._name)
        self._machine.write(rest if staying else dict.fromkeys(rest))

    def describe_removal(self) -> str:
        self._load(installing=False)
        going, staying = self._parting()
        restoring = [f"{name} {version}".strip() for name, version in self._to_restore().items()]
        lines = [f"Of the {self._name}'s packages, these are removed: {', '.join(going) or 'none'}."]
        if restoring:
            lines.append(f"These are put back: {', '.join(restoring)}.")
        lines += [f"{name} stays, because {reason}." for name, reason in staying.items()]
        return "\n".join(lines)

    def leftovers(self) -> Leftovers:
        self._load(installing=False)
        going, staying = self._parting()
        unfinished = self._ledger != Ledger(self._ledger.added, self._ledger.chosen)
        return {"staying": staying, "removable": bool(going or unfinished or not staying)}

    def _load(self, *, installing: bool) -> None:
        stored = ledger.load(self._machine, self._name)
        record = self._state.get(self._name)
        if stored or not record:
            self._ledger = stored or Ledger()
            return
        now = self._manager.dependencies()
        if record["request"]:
            asked = names_in(cast("Request", record["request"]))
        elif installing:
            asked = self._entry_points(now)
        else:
            # That installation failed, and somebody may have installed the same by hand since.
            asked = []
        self._ledger = ledger.inferred(self._name, record, asked, now, set(self._manager.held()))

    def _save(self) -> None:
        self._machine.write(self._ledger.as_file(self._name))

    def _resume(self) -> None:
        if self._ledger.pending:
            self._manager.finish_interrupted()
            self._enter(self._ledger.pending, watched=False)

    def _enter(self, transaction: Transaction, *, watched: bool) -> None:
        now = self._manager.dependencies()
        self._ledger.enter(self._name, transaction, now, self._manager.chosen(), watched=watched)
        self._save()

    def _transact(self, packages: dict[str, str]) -> None:
        if not packages or not self._unmet(packages):
            return
        now = self._manager.dependencies()
        replaceable = self._ledger.added | now.brought_by(self._entry_points(now))
        self._lift_holds(replaceable & parts_of(self._name, now.versions))
        forecast = self._manager.foresee(packages)
        if lost := sorted(name for name in forecast.removed if name not in replaceable or is_kernel(name)):
            raise HostError(
                f"Installing {', '.join(packages)} would remove {', '.join(lost)}, which this collection did not "
                "install. Remove that yourself, or ask for a version that goes with it."
            )
        foreseen = sorted(forecast.installed | forecast.removed)
        transaction = Transaction(asked=list(packages), foreseen=foreseen, versions=now.versions)
        self._ledger.pending = transaction
        self._save()
        try:
            self._manager.install(packages)
        except HostError:
            self._enter(transaction, watched=True)
            raise
        self._enter(transaction, watched=True)
        for name, version in self._unmet(packages).items():
            raise HostError(f"The installation succeeded, but {name} is {version}, not {packages[name]}.")

    def _unmet(self, packages: dict[str, str]) -> dict[str, str]:
        installed = self._manager.installed()
        unmet = [name for name, version in packages.items() if not has_version(installed.get(name), version)]
        return {name: installed.get(name, "missing") for name in unmet}

    def _to_restore(self) -> dict[str, str]:
        """What its owner has removed since stays away."""
        installed = self._manager.installed()
        return {
            name: version
            for name, version in sorted(self._ledger.earlier.items())
            if (name in installed or name in self._ledger.displaced) and not has_version(installed.get(name), version)
        }

    def _parting(self) -> Parting:
        now = self._manager.dependencies()
        ours = {name for name in self._ledger.added & now.versions.keys() if not is_kernel(name)}
        reasons = dict.fromkeys(ours & (self._manager.chosen() - self._ledger.chosen), "somebody has asked for it")
        reasons |= dict.fromkeys(ours & (set(self._manager.held()) - self._ledger.held), "somebody holds it")
        for name, needer in now.still_needed(ours - reasons.keys()).items():
            reasons[name] = f"{needer} needs it"
        # A compiler or a common library that has found another use is nothing to report.
        parts = parts_of(self._name, now.versions)
        return Parting(sorted(ours - reasons.keys()), {name: reasons[name] for name in sorted(parts & reasons.keys())})

    def _forget_absent(self, now: Dependencies) -> None:
        if absent := self._ledger.added - now.versions.keys():
            self._manager.purge_remains(sorted(absent))
            self._ledger.added -= absent
            self._ledger.chosen -= absent
            self._save()

    def _entry_points(self, now: Dependencies) -> list[str]:
        return [name for name in now.versions if ENTRY_POINTS[self._name].fullmatch(name)]

    def _is_family(self, name: str) -> bool:
        return bool(FAMILIES[self._name].fullmatch(name)) and not is_kernel(name)

    def _install_headers(self, names: list[str]) -> None:
        try:
            self._manager.install(dict.fromkeys(names, ""))
        except HostError as problem:
            raise HostError(
                f"The running kernel's headers cannot be installed; update the kernel and reboot. {problem}"
            ) from problem

    @contextmanager
    def _keeping_holds(self) -> Iterator[None]:
        try:
            yield
        except HostError:
            with suppress(HostError):
                self._hold(self._ledger.held & self._manager.installed().keys())
            raise

    def _lift_holds(self, changing: set[str]) -> None:
        """Somebody else's hold on a package whose version the user asks to change is put back afterwards."""
        if names := set(self._manager.held()) & (changing | self._ledger.held):
            self._ledger.lifted |= names - self._ledger.held
            self._save()
            self._manager.set_hold(sorted(names), held=False)

    def _hold(self, wanted: set[str]) -> None:
        held = set(self._manager.held())
        returning = self._ledger.lifted & self._manager.installed().keys()
        surplus = (held & self._ledger.held) - wanted
        missing = (wanted | returning) - held
        self._ledger.held |= missing - returning
        self._save()
        if surplus:
            self._manager.set_hold(sorted(surplus), held=False)
        if missing:
            self._manager.set_hold(sorted(missing), held=True)
        expected = (held | missing) - surplus
        if wrong := sorted(set(self._manager.held()) ^ expected):
            raise HostError(f"The package manager succeeded, but the holds of {', '.join(wrong)} are not as wanted.")
        self._ledger.held &= wanted
        self._ledger.lifted -= returning
        self._save()
