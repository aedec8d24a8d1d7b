"""Container engines: their configuration files, trying a change out, and restarting with it.

What to change is decided on the controller, which has a TOML library.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypedDict

from .._host.edits import FOLDER, Edit, Edits
from .._host.machine import File, HostError, Machine, User
from .._nested import Json
from . import traces
from .rootless import SpecLinks, config_folder
from .units import Unit

DOCKER, CONTAINERD, CRIO, PODMAN = "docker", "containerd", "crio", "podman"
COMMANDS = {DOCKER: "dockerd", CONTAINERD: "containerd", CRIO: "crio", PODMAN: "podman"}
SUBJECT = traces.ENGINES
DROP_INS = {
    CRIO: "/etc/crio/crio.conf.d/99-gpuready.conf",
    PODMAN: "/etc/containers/containers.conf.d/99-gpuready.conf",
}
MAIN_FILES = {
    DOCKER: "/etc/docker/daemon.json",
    CONTAINERD: "/etc/containerd/config.toml",
    CRIO: "/etc/crio/crio.conf",
    PODMAN: "/etc/containers/containers.conf",
}
# Distributions that bring a containerd of their own, and generate its configuration.
DISTRIBUTIONS = {
    "k3s": "/var/lib/rancher/k3s/agent/etc/containerd",
    "RKE2": "/var/lib/rancher/rke2/agent/etc/containerd",
    "MicroK8s": "/var/snap/microk8s/current/args/containerd-template.toml",
    "k0s": "/etc/k0s/containerd.toml",
}
KUBELET_SETTINGS = ("kubeadm-flags.env", "config.yaml", "instance-config.yaml")
MAX_IMPORTS = 100


class Engine(TypedDict):
    kind: str
    # The owner of a rootless Docker.
    user: str | None
    # Where that Docker finds the host's CDI specs, and its owner's.
    hosts_spec_folders: list[str]
    users_spec_folders: list[str]
    version: str
    arguments: list[str]
    # The main file, then the others in the order in which they are read. None for one that is missing.
    files: dict[str, str | None]
    edits: dict[str, Edit]
    active: bool
    restart_owed: bool


class Change(TypedDict):
    path: str
    # The text that it was computed from, the new one, and the one without any edit of ours.
    current: str | None
    text: str | None
    base: str | None
    note: Json


def name_of(kind: str, user: str | None) -> str:
    return f"{kind}@{user}" if user else kind


def restart_marker(name: str) -> str:
    """In /run, because a reboot restarts the engine too."""
    return f"/run/gpuready/restart-{name}"


def read_engines(machine: Machine, rootless_users: list[str]) -> list[Engine]:
    earlier = [name.partition("@")[2] for name in machine.names(f"{FOLDER}/{SUBJECT}") if "@" in name]
    owners = [(kind, None) for kind in COMMANDS] + [(DOCKER, user) for user in dict.fromkeys(rootless_users + earlier)]
    return [Daemon(machine, kind, user).read() for kind, user in owners if machine.command(COMMANDS[kind])]


def read_kubelet_runtime(machine: Machine) -> str | None:
    """The distribution or the engine that runs this host's pods."""
    settings = " ".join(machine.read(f"/var/lib/kubelet/{name}") or "" for name in KUBELET_SETTINGS)
    found = [name for name, path in DISTRIBUTIONS.items() if machine.exists(path)]
    found += [kind for kind, socket in ((CRIO, "crio.sock"), (DOCKER, "cri-dockerd.sock")) if socket in settings]
    return next(iter(found), CONTAINERD if settings.strip() else None)


def option(arguments: list[str], *names: str) -> list[str]:
    """The values of a flag, given as --name=value or as --name value."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("-") else [word])]
    return [value for name, value in zip(words, words[1:]) if name in names]


class Daemon:
    def __init__(self, machine: Machine, kind: str, user: str | None) -> None:
        self._machine, self._kind, self._name = machine, kind, name_of(kind, user)
        self._user: User | None = machine.user(user) if user else None
        self._links = SpecLinks(machine, self._user) if self._user else None
        self._unit, self._edits = (
            Unit(machine, f"{kind}.service", self._user),
            Edits(machine, f"{SUBJECT}/{self._name}"),
        )
        self._arguments = [] if kind == PODMAN else self._unit.arguments()
        default = f"{config_folder(self._user)}/daemon.json" if self._user else MAIN_FILES[kind]
        self._main = [default, *option(self._arguments, "--config-file", "--config", "-c")][-1]

    def read(self) -> Engine:
        edits = {path: edit for path in self._edits.paths() if (edit := self._edits.load(path))}
        paths, ours = [self._main], DROP_INS.get(self._kind)
        if ours:
            paths += sorted(
                {ours, *self._machine.matching(os.path.dirname(ours), "*.conf" if self._kind == PODMAN else "*")}
            )
        paths += [path for path in edits if path not in paths and self._kind != CONTAINERD]
        files = {}
        for path in paths:
            files[path] = self._text(path)
            imports = self._imports(path, files[path] or "") if self._kind == CONTAINERD else []
            paths += [each for each in imports if each not in paths][: max(MAX_IMPORTS - len(paths), 0)]
        links = self._links
        return {
            "kind": self._kind,
            "user": self._user.name if self._user else None,
            "hosts_spec_folders": links.hosts_folders() if links else [],
            "users_spec_folders": links.users_folders() if links else [],
            "version": self._machine.ask(COMMANDS[self._kind], "--version").strip(),
            "arguments": self._arguments,
            "files": files,
            "edits": edits,
            "active": self._kind != PODMAN and self._unit.active(),
            "restart_owed": self._machine.exists(restart_marker(self._name))
            or bool(links and links.differing(files[self._main])),
        }

    def try_out(self, changes: list[Change]) -> list[str | None]:
        """The effective configuration without and with the changes, where the engine shows it. Leaves no change."""
        try:
            before = self._effective()
        except HostError:
            if self._kind in (DOCKER, PODMAN):
                # An old dockerd cannot validate, and one without docker-proxy rejects every file.
                return [None, None]
            raise
        with self._changed(changes, keep=False):
            return [before, self._effective()]

    def apply(self, changes: list[Change], *, restart: bool) -> None:
        """If the engine does not come back, it is restarted with its earlier files."""
        machine, marker = self._machine, restart_marker(self._name)
        running = self._kind != PODMAN and self._unit.active()
        records: dict[str, File | None] = {}
        for change in changes:
            ours = change["text"] != change["base"]
            edit = (change["path"], change["base"], change["text"], change["note"])
            records |= self._edits.remember(*edit) if ours else self._edits.forget(change["path"])
        failing = self._failing_plugins() if running else set()
        try:
            with machine.writing({marker: File(""), **records}), self._changed(changes, keep=True):
                if running and restart:
                    self._unit.restart()
                    if plugins := self._failing_plugins() - failing:
                        raise HostError(f"containerd started, but without {', '.join(sorted(plugins))}.")
        except HostError as problem:
            outcome = "It runs again with its earlier configuration."
            try:
                if running and restart:
                    self._unit.restart()
            except HostError as again:
                outcome = f"Its earlier configuration is back, yet it does not start: {again}"
            raise HostError(f"{problem} {outcome}") from problem
        if restart or not running:
            machine.write({marker: None})

    def _text(self, path: str) -> str | None:
        with self._machine.acting_as(self._user):
            file = self._machine.file(path) if not self._machine.path(path).is_dir() else None
        return file.text if file else None

    def _imports(self, path: str, text: str) -> list[str]:
        """Only fetches the files. containerd 2.2 reads conf.d even where the file does not say so."""
        listed = re.search(r"^\s*imports\s*=\s*\[(.*?)\]", re.sub(r"(?m)^\s*#.*", "", text), re.MULTILINE | re.DOTALL)
        patterns = re.findall(r"""["']([^"']+)["']""", listed[1]) if listed else ["/etc/containerd/conf.d/*.toml"]
        paths = [os.path.normpath(os.path.join(os.path.dirname(path), pattern)) for pattern in patterns]
        return [
            each for path in paths for each in (self._machine.matching(*os.path.split(path)) if "*" in path else [path])
        ]

    @contextmanager
    def _changed(self, changes: list[Change], *, keep: bool) -> Iterator[None]:
        machine = self._machine
        for change in changes:
            if self._text(change["path"]) != change["current"]:
                raise HostError(f"{change['path']} was changed during this run.")
        with machine.acting_as(self._user):
            earlier = {change["path"]: machine.file(change["path"]) for change in changes}
        try:
            with machine.acting_as(self._user):
                for path, text in ((change["path"], change["text"]) for change in changes):
                    machine.write({path: None if text is None else (earlier[path] or File(""))._replace(text=text)})
            self._link()
            yield
        except BaseException:
            keep = False
            raise
        finally:
            if not keep:
                with machine.acting_as(self._user):
                    machine.write(earlier)
                self._link()

    def _link(self) -> None:
        if self._links:
            self._links.follow(self._text(self._main))

    def _effective(self) -> str | None:
        machine, main = self._machine, str(self._machine.path(self._main))
        present = machine.exists(self._main)
        if self._kind == CONTAINERD:
            return machine.run(
                "containerd", *(["--config", main, "config", "dump"] if present else ["config", "default"])
            )
        if self._kind == CRIO:
            return machine.run("crio", "config")
        if self._kind == PODMAN:
            machine.run("podman", "--version")
        else:
            machine.run("dockerd", "--validate", f"--config-file={main if present else os.devnull}")
        return None

    def _failing_plugins(self) -> set[str]:
        """containerd starts even if its CRI plugin does not."""
        listing = ""
        with suppress(HostError):
            listing = self._machine.run("ctr", "plugins", "ls", seconds=60) if self._kind == CONTAINERD else ""
        return {".".join(line.split()[:2]) for line in listing.splitlines() if line.split()[-1:] == ["error"]}


def smoke_test(machine: Machine, kind: str, user: str | None, image: str) -> None:
    options = ["--rm", "--network=none", "--device=nvidia.com/gpu=all", "--entrypoint=nvidia-smi"]
    options += ["--security-opt=label=disable"] if kind == PODMAN else []
    owner = machine.user(user) if user else None
    variables = {"DOCKER_HOST": f"unix:///run/user/{owner.uid}/docker.sock"} if owner else {}
    try:
        listing = machine.run(kind, "run", *options, "--", image, "-L", user=owner, variables=variables, seconds=900)
    except HostError as problem:
        raise HostError(f"No container ran under {name_of(kind, user)}: {problem}") from problem
    if not re.search(r"^GPU \d", listing, re.MULTILINE):
        raise HostError(f"A container under {name_of(kind, user)} started, but nvidia-smi in it lists no GPU.")
