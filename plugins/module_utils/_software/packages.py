"""Installs and removes the two sets of NVIDIA's packages: the driver's and the container toolkit's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypedDict, cast

from .._host import state
from .._host.machine import File, Files, HostError, Machine
from . import kernels, ledger, managers
from .apt import pin_file
from .dependencies import Dependencies
from .dnf import STREAM_FILE, Dnf
from .driver import installed_version
from .holds import Holds
from .kernels import KernelSupport
from .ledger import (
    ENTRY_POINTS,
    FAMILIES,
    PREBUILT,
    Ledger,
    SetName,
    Transaction,
    holdable,
    is_bootable,
    is_kernel,
    parts_of,
    release_of,
)
from .manager import Forecast, Manager, Order, Repository, Source, Unresolvable
from .transactions import Planned, TransactionPlanner, Wish, described, has_skew, has_version, is_fulfilled, unmet
from .units import restart_marker

# Releases up to 0.2.1 installed NVIDIA's package for a pin, as somebody else may have.
PIN = "nvidia-driver-pinning"


class Request(TypedDict):
    # None for the distribution's own packages.
    repository: Repository | None
    # Needed in any version. The first list is empty: it held the package for a pin.
    prerequisites: list[list[str]]
    stream: str | None
    packages: dict[str, str]
    # Installed at exactly the version that the driver has.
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


def names_in(request: Request) -> list[str]:
    return [*(name for names in request["prerequisites"] for name in names), *request["packages"], *request["matching"]]


def source_of(name: SetName, request: Request) -> Source:
    """A module stream keeps updates to a branch by itself. The toolkit's packages are held."""
    needs_pin = name == "driver" and request["repository"] and not request["stream"]
    pin = next(iter(request["packages"].values())) if needs_pin else None
    return Source(name, request["repository"], pin, request["stream"])


def read_doubled(machine: Machine, manager: Manager) -> list[str]:
    """The sets whose repository the host has since got a copy of."""
    names: list[SetName] = ["driver", "toolkit"]
    try:
        recorded = state.load(machine)
    except HostError:
        return []
    requests = {name: cast("Request | None", recorded[name]["request"]) for name in names if name in recorded}
    return [name for name, request in requests.items() if request and manager.is_doubled(source_of(name, request))]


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

    def rehearse(self, request: Request, support: KernelSupport | None = None) -> list[str]:
        """What `install` would do to the packages. It raises what that would, and writes nothing."""
        self._load()
        if self._ledger.pending:
            return ["finish the transaction that was interrupted, and then install what is missing"]
        wish = self._wish(request, support)
        installed = self._manager.installed()
        if is_fulfilled(wish, installed):
            return []
        with self._manager.rehearsing(source_of(self._name, request), self._holds_in_the_way(wish)):
            return described(self._planner().plan(wish).forecast, installed)

    def install(self, request: Request, support: KernelSupport | None = None) -> list[str]:
        """Returns what it has done to the packages."""
        manager = self._manager
        source = source_of(self._name, request)
        self._load()
        self._resume()
        before = manager.installed()
        had = {name: version for name, version in before.items() if self._is_family(name)}
        with self._claiming_nothing_in_vain(source):
            record = self._state[self._name] = self._state.get(self._name) or {
                "request": None,
                "before": {name: version for name, version in had.items() if name not in self._ledger.added},
                "held_before": sorted(filter(self._is_family, manager.held())),
            }
            record["request"] = None
            self._ledger.source = "nvidia" if source.repository else "distribution"
            self._machine.write({**self._ledger.as_file(self._name), **state.as_file(self._state)})
            self._machine.write(manager.source_files(source))
            wish = self._wish(request, support)
            if not is_fulfilled(wish, before):
                manager.refresh(source)
            self._enable(source.stream)
            if not is_fulfilled(wish, before):
                self._fulfil(wish, is_first=not had)
        now = manager.dependencies()
        self._forget_absent(now)
        self._holds.secure(holdable(self._name, now, names_in(request)), source, hold=request["hold"])
        if support:
            kernels.build_module(self._machine, installed_version(self._machine), support)
        record["request"] = dict(request)
        self._machine.write(state.as_file(self._state))
        after = manager.installed()
        return described(Forecast(dict(after.items() - before.items()), before.keys() - after.keys()), before)

    def remove(self) -> list[str]:
        """Returns what it could not put back."""
        if self._name in read_doubled(self._machine, self._manager):
            self._machine.write(dict.fromkeys(self._manager.our_files(self._name)))
        self._load()
        self._resume()
        self._save()
        restoring = self._to_restore()
        if self._name == "driver":
            # The module stays loaded, and only this tells a later run why.
            changing = [*self._parting().going, *restoring]
            self._machine.write(state.undone_file(self._machine, driver=changing))
        if self._ledger.stream is not None:
            self._machine.write({STREAM_FILE: File(self._ledger.stream) if self._ledger.stream else None})
        self._machine.write({pin_file(self._name): None})
        self._restore({name: version for name, version in restoring.items() if name.startswith(PIN)})
        notes = self._restore(restoring)
        self._holds.keep_only(set())
        going, staying = self._parting()
        if going:
            self._manager.remove(going)
        self._forget_absent(self._manager.dependencies())
        self._state.pop(self._name, None)
        self._machine.write({**dict.fromkeys(self._manager.our_files(self._name)), **state.as_file(self._state)})
        rest: Files = Ledger(self._ledger.added, self._ledger.chosen).as_file(self._name)
        self._machine.write(rest if staying else dict.fromkeys(rest))
        if restoring and self._name == "driver":
            coming = kernels.next_kernel(self._machine, kernels.read_kernels(self._machine))
            kernels.build_missing(self._machine, installed_version(self._machine), coming)
        return notes

    def describe_removal(self) -> str:
        self._load()
        going, staying = self._parting()
        restoring = [f"{name} {version}".strip() for name, version in self._to_restore().items()]
        lines = [f"Of the {self._name}'s packages, these are removed: {', '.join(going) or 'none'}."]
        if restoring:
            lines.append(f"These are put back, if a repository still has them: {', '.join(restoring)}.")
        lines += [f"{name} stays, because {reason}." for name, reason in staying.items()]
        return "\n".join(lines)

    def leftovers(self) -> Leftovers:
        self._load()
        going, staying = self._parting()
        unfinished = self._ledger != Ledger(self._ledger.added, self._ledger.chosen)
        return {"staying": staying, "removable": bool(going or unfinished or not staying)}

    def _load(self) -> None:
        stored = ledger.load(self._machine, self._name)
        record = self._state.get(self._name)
        if stored or not record:
            self._ledger = stored or Ledger()
            if record and any(map(PREBUILT.fullmatch, self._ledger.added)):
                self._ledger.added |= self._modules_of_later_kernels() - record["before"].keys()
            return
        # Without a request that installation had failed, and somebody may have installed the same by hand since.
        asked = names_in(cast("Request", record["request"])) if record["request"] else []
        now = self._manager.dependencies()
        self._ledger = ledger.inferred(self._name, record, asked, now, set(self._manager.held()))

    def _modules_of_later_kernels(self) -> set[str]:
        """What our package for a flavour of Ubuntu's kernel has brought since, at each of its updates."""
        now = self._manager.dependencies()
        unasked = set(filter(PREBUILT.fullmatch, now.versions.keys() - self._manager.chosen()))
        return now.brought_by(now.unable_without(self._ledger.added, unasked)) & unasked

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

    def _wish(self, request: Request, support: KernelSupport | None) -> Wish:
        packages = request["packages"] | {name: "" for names in request["prerequisites"] for name in names}
        if request["hold"] or source_of(self._name, request).pin:
            packages |= dict.fromkeys(self._manager.needed_for_holds(), "")
        now = self._manager.dependencies()
        releases = {release_of(now.versions[name]) for name in self._entry_points(now)} - {None}
        followers = {name for name in parts_of(self._name, now.versions) if release_of(now.versions[name]) in releases}
        return Wish(packages, request["matching"], support, followers, request["repository"] is None)

    def _replaceable(self) -> set[str]:
        now = self._manager.dependencies()
        of_the_set = now.brought_by(self._entry_points(now)) & parts_of(self._name, now.versions)
        return {name for name in self._ledger.added | of_the_set if not is_kernel(name)}

    def _planner(self) -> TransactionPlanner:
        return TransactionPlanner(self._manager, self._replaceable())

    @contextmanager
    def _claiming_nothing_in_vain(self, source: Source) -> Iterator[None]:
        """After a failure that has changed no package, the host is as it was, and has no record that misleads."""
        paths = [*self._manager.our_files(self._name), *([STREAM_FILE] if source.stream else [])]
        earlier = {path: self._machine.file(path) for path in (*paths, state.PATH, ledger.path_of(self._name))}
        versions = self._manager.dependencies().versions
        try:
            yield
        except HostError:
            if self._manager.dependencies().versions == versions:
                self._machine.write(earlier)
            raise

    def _enable(self, stream: str | None) -> None:
        if stream and isinstance(self._manager, Dnf) and stream != self._manager.stream_in_force():
            if self._ledger.stream is None:
                # A removal deletes the file if there was none, so one that cannot be read must not pass for none.
                earlier = self._machine.file(STREAM_FILE)
                self._ledger.stream = earlier.text if earlier else ""
            self._save()
            self._manager.enable_stream(stream)

    def _fulfil(self, wish: Wish, *, is_first: bool) -> None:
        with self._holds.lifted(self._holds_in_the_way(wish)):
            planned = self._planner().plan(wish)
            if self._name == "toolkit" and is_first:
                # Docker looks for the toolkit, which --gpus needs, only when it starts.
                self._machine.write({restart_marker("docker"): File("")})
            self._transact(planned, wish.packages)

    def _restore(self, packages: dict[str, str]) -> list[str]:
        """Versions that cannot be had any more do not keep the removal from ending. The result says so."""
        if not unmet(packages, self._manager.installed()):
            return []
        try:
            with self._holds.lifted(self._holds.in_the_way(self._changing())):
                self._transact(self._planner().checked(Order(packages)), packages)
        except Unresolvable as problem:
            return [f"{', '.join(packages)} cannot be put back, and keep their versions: {problem}"]
        return []

    def _transact(self, planned: Planned, wanted: dict[str, str]) -> None:
        order, forecast = planned
        foreseen = sorted({*forecast.installed, *forecast.removed})
        versions = self._manager.dependencies().versions
        transaction = Transaction(asked=list(order.packages), foreseen=foreseen, versions=versions)
        # apt takes a package that is named for somebody's choice, even if it only follows the head.
        self._ledger.chosen |= (self._ledger.added & order.packages.keys()) - self._manager.chosen()
        self._ledger.pending = transaction
        self._save()
        try:
            self._manager.install(order)
        except HostError:
            self._enter(transaction, watched=True)
            raise
        self._enter(transaction, watched=True)
        installed = self._manager.installed()
        for name, version in unmet(wanted, installed).items():
            raise HostError(
                f"The installation succeeded, but {name} is {installed.get(name, 'missing')}, not {version}."
            )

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
        ours = {name for name in self._ledger.added & now.versions.keys() if not is_bootable(name)}
        reasons = dict.fromkeys(ours & (self._manager.chosen() - self._ledger.chosen), "somebody has asked for it")
        reasons |= dict.fromkeys(ours & (set(self._manager.held()) - self._ledger.held), "somebody holds it")
        if "dkms" in ours and kernels.has_others_dkms_source(self._machine):
            reasons["dkms"] = "it builds somebody's module"
        free = ours - reasons.keys()
        if "dkms" in now.versions and ("dkms" not in free or "dkms" in now.still_needed(free)):
            # Other modules are built against the headers, although no package says so.
            reasons |= dict.fromkeys(filter(is_kernel, ours), "dkms needs it")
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

    @property
    def _holds(self) -> Holds:
        return Holds(self._manager, self._ledger, self._save)

    def _holds_in_the_way(self, wish: Wish) -> set[str]:
        """None gives way to what is only added, such as the modules for a new kernel."""
        installed = self._manager.installed()
        head = next(iter(wish.packages))
        is_new_version = head in unmet(wish.packages, installed) or has_skew(wish, installed)
        return self._holds.in_the_way(self._changing()) if is_new_version else set()

    def _changing(self) -> set[str]:
        """The packages whose holds, whoever's they are, give way to a change of version that the user asks for."""
        return self._replaceable() & parts_of(self._name, self._manager.installed())
