"""apt, dnf and zypper, by their command lines.

Ansible's dnf module cannot run on EL 8, whose bindings are for Python 3.6. Its zypper module is another collection's.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple, TypedDict
from urllib.parse import urlsplit

from .._boot.builders import NOTICE
from .._host.machine import File, Files, HostError, Machine
from . import listings
from .dependencies import Dependencies

UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive"}


class Repository(TypedDict):
    url: str
    key_url: str
    # NVIDIA signs either a repository's packages or its index.
    signed_packages: bool


class Forecast(NamedTuple):
    """What a transaction would do. A change of version counts as an installation."""

    installed: set[str]
    removed: set[str]


class Manager(ABC):
    SOURCES: tuple[str, ...] = ()
    # Every file that we may write for a repository, with {} for its name.
    OUR_FILES: tuple[str, ...] = ()

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    @abstractmethod
    def installed(self) -> dict[str, str]:
        """Versions by name, with the revision and without the epoch."""

    @abstractmethod
    def dependencies(self) -> Dependencies:
        """Unlike `installed`, this has the packages that a failed transaction left half installed."""

    @abstractmethod
    def held(self) -> list[str]: ...

    @abstractmethod
    def chosen(self) -> set[str]:
        """The packages that were asked for by name, and did not just come along."""

    @abstractmethod
    def foresee(self, packages: dict[str, str]) -> Forecast:
        """What `install` would do."""

    @abstractmethod
    def finish_interrupted(self) -> None:
        """Takes a transaction that was killed as far as it will go."""

    @abstractmethod
    def install(self, packages: dict[str, str]) -> None:
        """Each has a version, which may lack its revision or end in *, or none."""

    @abstractmethod
    def remove(self, names: list[str]) -> None: ...

    @abstractmethod
    def purge_remains(self, names: list[str]) -> None:
        """Clears what is left of packages that others have replaced."""

    @abstractmethod
    def set_hold(self, names: list[str], *, held: bool) -> None: ...

    @abstractmethod
    def refresh(self) -> None: ...

    @abstractmethod
    def _source(self, name: str, repository: Repository) -> Files: ...

    def source_files(self, name: str, repository: Repository | None) -> Files:
        """A repository that the host already has is not added again: apt rejects one with two keys."""
        paths = [path for folder in self.SOURCES for path in (self.machine.matching(folder) or [folder])]
        ours = [path.format(f"gpuready-{name}") for path in self.OUR_FILES]
        others = (
            self.machine.read(path) or ""
            for path in paths
            if path.endswith((".list", ".sources", ".repo")) and path not in ours
        )
        if repository is None:
            return dict.fromkeys(ours)
        place = re.escape(repository["url"].partition("://")[2].rpartition("/")[0])
        if any(re.search(rf"^[^#\n]*{place}/", text, re.MULTILINE) for text in others):
            return dict.fromkeys(ours)
        files = self._source(f"gpuready-{name}", repository)
        return {**files, **dict.fromkeys(path for path in ours if path not in files)}


class Apt(Manager):
    SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d")
    # The list comes before its key, so that apt never has the one without the other on their way out.
    OUR_FILES = (
        "/etc/apt/sources.list.d/{}.list",
        "/etc/apt/preferences.d/zz-{}.pref",
        "/etc/apt/keyrings/{}.asc",
        "/etc/apt/keyrings/{}.gpg",
    )

    def installed(self) -> dict[str, str]:
        return {entry.name: entry.version for entry in listings.dpkg_entries(self.machine) if entry.configured}

    def dependencies(self) -> Dependencies:
        return Dependencies(listings.dpkg_packages(self.machine))

    def held(self) -> list[str]:
        return [entry.name for entry in listings.dpkg_entries(self.machine) if entry.held]

    def chosen(self) -> set[str]:
        return set(self.machine.run("apt-mark", "showmanual").split())

    def foresee(self, packages: dict[str, str]) -> Forecast:
        steps = self._apt("--simulate", *self._installing(packages))
        installed = re.findall(r"^Inst (\S+)", steps, re.MULTILINE)
        removed = re.findall(r"^(?:Remv|Purg) (\S+)", steps, re.MULTILINE)
        return Forecast(set(installed), set(removed))

    def finish_interrupted(self) -> None:
        # Whatever is still wrong, the next transaction reports.
        with suppress(HostError):
            self.machine.run("dpkg", "--force-confold", "--configure", "--pending", variables=UNATTENDED)
        with suppress(HostError):
            self._apt("install", "--fix-broken", "--no-remove")

    def install(self, packages: dict[str, str]) -> None:
        self._apt(*self._installing(packages))

    def remove(self, names: list[str]) -> None:
        entries = [entry for entry in listings.dpkg_entries(self.machine) if entry.name in names]
        exact = [f"{entry.name.partition(':')[0]}:{entry.architecture}" for entry in entries]
        if exact:
            # Unlike apt-get, dpkg refuses to take along whatever has come to depend on them.
            self.machine.run("dpkg", "--purge", *exact, variables=UNATTENDED)

    def purge_remains(self, names: list[str]) -> None:
        self.remove(names)

    def set_hold(self, names: list[str], *, held: bool) -> None:
        self.machine.run("apt-mark", "hold" if held else "unhold", *names)

    def refresh(self) -> None:
        self._apt("update")

    def _installing(self, packages: dict[str, str]) -> list[str]:
        arguments = ["install", "--allow-downgrades"]
        for name, version in packages.items():
            any_revision = "-*" if version.replace(".", "").isdigit() else ""
            arguments.append(f"{name}={version}{any_revision}" if version else name)
        return arguments

    def _apt(self, *arguments: str) -> str:
        options = ("--yes", "--quiet", "-oDPkg::Lock::Timeout=600", "-oDpkg::Options::=--force-confold")
        return self.machine.run("apt-get", *options, *arguments, variables=UNATTENDED)

    def _source(self, name: str, repository: Repository) -> Files:
        # It brings TLS libraries that a run without a download has no use for.
        from ansible.module_utils.urls import open_url

        try:
            key = open_url(repository["key_url"], timeout=60).read(1 << 20).decode(errors="surrogateescape")
        except OSError as problem:
            raise HostError(f"The key {repository['key_url']} cannot be fetched: {problem}.") from problem
        keyring = f"/etc/apt/keyrings/{name}.{'asc' if 'BEGIN PGP' in key else 'gpg'}"
        # Ubuntu has packages of the same names.
        pin = (
            f'Package: *nvidia* cuda-*\nPin: origin "{urlsplit(repository["url"]).hostname or ""}"\nPin-Priority: 600\n'
        )
        return {
            keyring: File(key),
            f"/etc/apt/sources.list.d/{name}.list": File(f"{NOTICE}deb [signed-by={keyring}] {repository['url']} /\n"),
            # Read after NVIDIA's pin of a branch, because the first pin that matches counts.
            f"/etc/apt/preferences.d/zz-{name}.pref": File(NOTICE + pin),
        }


class Rpm(Manager):
    def installed(self) -> dict[str, str]:
        return {name: package.version for name, package in listings.rpm_packages(self.machine).items()}

    def dependencies(self) -> Dependencies:
        return Dependencies(listings.rpm_packages(self.machine, listings.RPM_RELATIONS))

    def finish_interrupted(self) -> None:
        """The next transaction installs what is missing."""

    def remove(self, names: list[str]) -> None:
        # A bare name would also mean the package's 32-bit twin.
        listing = self.machine.run("rpm", "--query", r"--queryformat=%{NAME} %{ARCH}\n", *names)
        found = [line.split() for line in listing.splitlines()]
        exact = {f"{name}.{arch}" for name, arch in found if listings.rpm_name(name, arch) in names}
        self.machine.run("rpm", "--erase", "--allmatches", *sorted(exact))

    def purge_remains(self, names: list[str]) -> None:
        """rpm keeps no record of them."""

    def _source(self, name: str, repository: Repository) -> Files:
        packages = int(repository["signed_packages"])
        lines = [f"[{name}]", f"name={name}", f"baseurl={repository['url']}", f"gpgkey={repository['key_url']}"]
        lines += ["enabled=1", f"gpgcheck={packages}", f"repo_gpgcheck={1 - packages}"]
        return {f"{self.SOURCES[0]}/{name}.repo": File(NOTICE + "\n".join(lines) + "\n")}


class Dnf(Rpm):
    SOURCES = ("/etc/yum.repos.d",)
    OUR_FILES = ("/etc/yum.repos.d/{}.repo",)

    def held(self) -> list[str]:
        text = "".join(
            self.machine.read(f"/etc/dnf/{name}") or "" for name in ("plugins/versionlock.list", "versionlock.toml")
        )
        return [old or new for old, new in re.findall(r'^(?:([\w.+-]+)-\d+:|name = "(.+)")', text, re.MULTILINE)]

    def chosen(self) -> set[str]:
        query = ("--quiet", "--disablerepo=*", "repoquery", "--userinstalled", "--queryformat=%{name} %{arch}\n")
        return {listings.rpm_name(*line.split()) for line in self.machine.run("dnf", *query).splitlines() if line}

    def foresee(self, packages: dict[str, str]) -> Forecast:
        """dnf prints its table and fails when told no. Where it has no table, the installation will say why."""
        table = self.machine.attempt("dnf", "--assumeno", *self._installing(packages)).stdout
        forecast = Forecast(set(), set())
        for heading, rows in re.findall(r"^(\w[^\n]*):\n((?: .*\n)+)", table, re.MULTILINE):
            # A long name has a line to itself.
            names = {listings.rpm_name(*row) for row in re.findall(r"^ (\S+)\s+(\S+)", rows, re.MULTILINE)}
            if heading.startswith("Removing"):
                forecast.removed.update(names)
            elif heading.startswith(("Installing", "Upgrading", "Downgrading")):
                forecast.installed.update(names)
        return forecast

    def install(self, packages: dict[str, str]) -> None:
        self._dnf(*self._installing(packages))

    def set_hold(self, names: list[str], *, held: bool) -> None:
        if held and not self.machine.command("dnf5"):
            self._dnf("install", "dnf-command(versionlock)")
        self._dnf("versionlock", "add" if held else "delete", *names)

    def refresh(self) -> None:
        self._dnf("makecache")

    def enable_stream(self, stream: str) -> None:
        self._dnf("module", "reset", stream.partition(":")[0])
        self._dnf("module", "enable", stream)

    def _installing(self, packages: dict[str, str]) -> list[str]:
        # With a limit, a kernel that comes along would push the oldest one out.
        arguments = ["install", "--allowerasing", "--setopt=installonly_limit=0"]
        for name, version in packages.items():
            stem = name.removesuffix(f".{listings.RPM_TWIN}")
            arguments.append(f"{stem}-{version}{name[len(stem) :]}" if version else name)
        return arguments

    def _dnf(self, *arguments: str) -> None:
        self.machine.run("dnf", "--assumeyes", *arguments)


class Zypper(Rpm):
    SOURCES = ("/etc/zypp/repos.d",)
    OUR_FILES = ("/etc/zypp/repos.d/{}.repo",)

    def held(self) -> list[str]:
        return re.findall(r"^solvable_name: (\S+)", self.machine.read("/etc/zypp/locks") or "", re.MULTILINE)

    def chosen(self) -> set[str]:
        automatic = (self.machine.read("/var/lib/zypp/AutoInstalled") or "").splitlines()
        return self.installed().keys() - set(automatic)

    def foresee(self, packages: dict[str, str]) -> Forecast:
        """Left to itself, zypper gives up rather than remove a package."""
        return Forecast(set(), set())

    def install(self, packages: dict[str, str]) -> None:
        self._zypper(
            "install", "--oldpackage", *(f"{name}={version}" if version else name for name, version in packages.items())
        )

    def set_hold(self, names: list[str], *, held: bool) -> None:
        self._zypper("addlock" if held else "removelock", *names)

    def refresh(self) -> None:
        self._zypper("--gpg-auto-import-keys", "refresh")

    def _zypper(self, *arguments: str) -> None:
        self.machine.run("zypper", "--non-interactive", *arguments)


MANAGERS: dict[str, type[Manager]] = {"apt-get": Apt, "zypper": Zypper, "dnf": Dnf}


def detect(machine: Machine) -> str | None:
    """An ostree host has dnf's command, but no way to install with it."""
    return None if machine.exists("/run/ostree-booted") else next(filter(machine.command, MANAGERS), None)
