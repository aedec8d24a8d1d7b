"""apt, dnf and zypper, by their command lines.

Ansible's dnf module cannot run on EL 8, whose bindings are for Python 3.6. Its zypper module is another collection's.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import TypedDict
from urllib.parse import urlsplit

from .._boot.builders import NOTICE
from .._host.machine import File, Files, HostError, Machine


class Repository(TypedDict):
    url: str
    key_url: str
    # NVIDIA signs either a repository's packages or its index.
    signed_packages: bool


class Manager(ABC):
    SOURCES: tuple[str, ...] = ()

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    @abstractmethod
    def installed(self) -> dict[str, str]:
        """Versions by name, with the revision and without the epoch."""

    @abstractmethod
    def held(self) -> list[str]: ...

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
        ours = [path for path in paths if f"gpuready-{name}" in path]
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
        return {**dict.fromkeys(ours), **self._source(f"gpuready-{name}", repository)}


class Apt(Manager):
    SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d", "/etc/apt/keyrings", "/etc/apt/preferences.d")

    def installed(self) -> dict[str, str]:
        return {name: version.rpartition(":")[2] for status, name, version in self._listed() if status[1] == "i"}

    def held(self) -> list[str]:
        return [name for status, name, _ in self._listed() if status[0] == "h"]

    def install(self, packages: dict[str, str]) -> None:
        endings = {
            name: "" if not version else f"={version}" + "-*" * version.replace(".", "").isdigit()
            for name, version in packages.items()
        }
        self._apt("install", "--allow-downgrades", *(name + ending for name, ending in endings.items()))

    def remove(self, names: list[str]) -> None:
        # Unlike apt-get, dpkg refuses to take along whatever has come to depend on them.
        self.machine.run("dpkg", "--purge", *names, variables={"DEBIAN_FRONTEND": "noninteractive"})

    def purge_remains(self, names: list[str]) -> None:
        self.remove(names)

    def set_hold(self, names: list[str], *, held: bool) -> None:
        self.machine.run("apt-mark", "hold" if held else "unhold", *names)

    def refresh(self) -> None:
        self._apt("update")

    def _listed(self) -> list[list[str]]:
        listing = self.machine.run("dpkg-query", "--show", "--showformat=${db:Status-Abbrev}\t${Package}\t${Version}\n")
        return [line.split("\t") for line in listing.splitlines()]

    def _apt(self, *arguments: str) -> None:
        options = ("--yes", "--quiet", "-oDPkg::Lock::Timeout=600", "-oDpkg::Options::=--force-confold")
        self.machine.run("apt-get", *options, *arguments, variables={"DEBIAN_FRONTEND": "noninteractive"})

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
        listing = self.machine.run("rpm", "--query", "--all", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\n")
        return dict(line.split(" ", 1) for line in listing.splitlines())

    def remove(self, names: list[str]) -> None:
        self.machine.run("rpm", "--erase", *names)

    def purge_remains(self, names: list[str]) -> None:
        """rpm keeps no record of them."""

    def _source(self, name: str, repository: Repository) -> Files:
        packages = int(repository["signed_packages"])
        lines = [f"[{name}]", f"name={name}", f"baseurl={repository['url']}", f"gpgkey={repository['key_url']}"]
        lines += ["enabled=1", f"gpgcheck={packages}", f"repo_gpgcheck={1 - packages}"]
        return {f"{self.SOURCES[0]}/{name}.repo": File(NOTICE + "\n".join(lines) + "\n")}


class Dnf(Rpm):
    SOURCES = ("/etc/yum.repos.d",)

    def held(self) -> list[str]:
        text = "".join(
            self.machine.read(f"/etc/dnf/{name}") or "" for name in ("plugins/versionlock.list", "versionlock.toml")
        )
        return [old or new for old, new in re.findall(r'^(?:([\w.+-]+)-\d+:|name = "(.+)")', text, re.MULTILINE)]

    def install(self, packages: dict[str, str]) -> None:
        self._dnf(
            "install",
            "--allowerasing",
            *(f"{name}-{version}" if version else name for name, version in packages.items()),
        )

    def set_hold(self, names: list[str], *, held: bool) -> None:
        if held and not self.machine.command("dnf5"):
            self._dnf("install", "dnf-command(versionlock)")
        self._dnf("versionlock", "add" if held else "delete", *names)

    def refresh(self) -> None:
        self._dnf("makecache")

    def enable_stream(self, stream: str) -> None:
        self._dnf("module", "reset", stream.partition(":")[0])
        self._dnf("module", "enable", stream)

    def _dnf(self, *arguments: str) -> None:
        self.machine.run("dnf", "--assumeyes", *arguments)


class Zypper(Rpm):
    SOURCES = ("/etc/zypp/repos.d",)

    def held(self) -> list[str]:
        return re.findall(r"^solvable_name: (\S+)", self.machine.read("/etc/zypp/locks") or "", re.MULTILINE)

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
