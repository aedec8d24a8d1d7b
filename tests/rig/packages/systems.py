"""Gives a recorded host a distribution's real package manager, confined to the host's folder.

An overlay of this machine's own system would bring its packages along, and hide the host's recorded files.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.rig.packages import catalogue, repositories
from tests.rig.platforms import KERNEL
from tests.rig.software import Software

PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"


class System(Software):
    """The host runs the older of its distribution's two kernels. Engines and services stay stand-ins."""

    PROGRAMS, KIND, RELEASE, KERNELS = (), "", "", ()

    def __init__(self, host, **engines):
        if why := self.why_not():
            pytest.skip(why)
        self.root, self.repositories = host.root, repositories.published(self.KIND)
        self.variables = {
            f"gpuready_{name}_repository": (self.repositories / folder).as_uri()
            for name, folder in (("driver", "cuda"), ("toolkit", "toolkit"))
        }
        # The recorded boot files keep their names, and stand for whichever kernel is the newest.
        host.write(f"lib/modules/{KERNEL}/modules.dep", "")
        super().__init__(host, None, **engines)
        host.write("etc/os-release", self.RELEASE)
        for name in ("dkms", "package-script"):
            self.add_command(name)
        self.set_up()
        self._load_driver()

    @classmethod
    def why_not(cls):
        if os.geteuid() != 0 or platform.machine() != "x86_64":
            return "the real package managers need root, and their stand-in packages x86_64"
        missing = [name for name in cls.PROGRAMS if not shutil.which(name)]
        return f"run make package-managers, for {', '.join(missing)}" if missing else None

    @property
    def state(self):
        packages = dict(line.split() for line in self.listing()) if (self.root / "usr/sbin/dkms").exists() else {}
        return self._own_state() | {"packages": packages, "held": self.held() if packages else []}

    def names(self):
        return {line.split()[0] for line in self.listing()}

    def modules(self):
        """By kernel, the version of the module that it has."""
        found = {path.parent.name: path.read_text() for path in self.root.glob("lib/modules/*/modules.dep")}
        return {kernel: match[1] for kernel, text in found.items() if (match := re.search(r"nvidia.ko: (.*)", text))}

    def run(self, name, *arguments):
        command = [self.root / "usr/sbin" / name, *arguments]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def wrap(self, name, command):
        self.host.write(f"usr/sbin/{name}", f"#!/bin/sh\n{command}\n", 0o755)

    def _load_driver(self):
        installed = [each for each in self.KERNELS if (self.root / f"lib/modules/{each}/modules.dep").exists()]
        if installed:
            self.host.write("proc/sys/kernel/osrelease", installed[-1])
        super()._load_driver(has_module=bool(installed) and installed[-1] in self.modules())


class Debian13(System):
    PROGRAMS = ("apt-get", "dpkg-deb", "dpkg-scanpackages", "gpg", "unshare")
    KIND, ARCHIVE, KERNELS = "deb", "debian", catalogue.DEBIAN_KERNELS
    RELEASE = 'ID=debian\nVERSION_ID="13"\n'

    def set_up(self):
        root, write = self.root, self.host.write
        for folder in ("var/lib/dpkg/updates", "var/lib/dpkg/info", "var/cache/apt", "var/log/apt"):
            (root / folder).mkdir(parents=True)
        (root / "etc/apt/preferences.d").mkdir(parents=True)
        write("var/lib/dpkg/status", "")
        write("etc/apt/sources.list", f"deb [trusted=yes] file://{self.repositories / self.ARCHIVE} /\n")
        # With this Dir, apt reads none of this machine's configuration and runs none of its hooks.
        settings = {"Dir": f"{root}/", "Dir::State::status": f"{root}/var/lib/dpkg/status"}
        settings |= {"Dir::Bin::dpkg": f"{root}/usr/sbin/dpkg", "APT::Sandbox::User": "root", "Dpkg::Use-Pty": 0}
        write("apt.conf", "".join(f'{key} "{value}";\n' for key, value in settings.items()))
        # Stand-ins for the hooks of needrestart and update-notifier.
        hooks = {"DPkg::Post-Invoke": f"printenv NEEDRESTART_SUSPEND || echo needrestart >>{root}/commands.log"}
        hooks["APT::Update::Post-Invoke-Success"] = f"date +%N >{root}/var/lib/apt/update-success-stamp"
        write("etc/apt/apt.conf.d/99hooks", "".join(f'{key} {{"{value}";}};\n' for key, value in hooks.items()))
        confined = f"--root={root} --log={root}/var/log/dpkg.log --force-unsafe-io --force-script-chrootless"
        self.wrap("dpkg", f'{PATH} exec dpkg {confined} "$@"')
        self.wrap("dpkg-query", f'{PATH} exec dpkg-query --admindir={root}/var/lib/dpkg "$@"')
        for name in ("apt-get", "apt-cache", "apt-mark"):
            # A source names its key by an absolute path.
            inside = shlex.quote(f'mount --bind {root}/etc/apt /etc/apt && exec {name} "$@"')
            self.wrap(name, f'{PATH} APT_CONFIG={root}/apt.conf exec unshare --mount sh -c {inside} sh "$@"')
        self.run("dpkg", "--add-architecture", "i386")
        self.run("apt-get", "update")
        self.install("dpkg", f"linux-image-{self.KERNELS[0]}")
        write("commands.log", "")

    def add_nvidias_repository(self, folder="debian13"):
        """As somebody else would have."""
        self.host.write(
            "etc/apt/sources.list.d/cuda.list", f"deb [trusted=yes] file://{self.repositories}/cuda/{folder}/x86_64 /\n"
        )
        self.run("apt-get", "update")

    def install(self, *names):
        self.run("apt-get", "--yes", "install", *names)

    def install_driver(self, version):
        """By NVIDIA's guide."""
        self.add_nvidias_repository()
        self.install(f"nvidia-driver-pinning-{version[:3]}", f"linux-headers-{self.KERNELS[0]}")
        self.install("--no-install-recommends", "dkms")
        self.install("nvidia-open")

    def update_kernel(self):
        self.install(f"linux-image-{self.KERNELS[1]}")

    def upgrade(self):
        self.run("apt-get", "--yes", "dist-upgrade")

    def remove(self, *names):
        self.run("dpkg", "--purge", *names)

    def hold(self, *names):
        self.run("apt-mark", "hold", *names)

    def held(self):
        return sorted(self.run("apt-mark", "showhold").split())

    def listing(self):
        """Also those that are half installed, or have left their configuration behind."""
        listing = self.run("dpkg-query", "--show", "--showformat=${binary:Package} ${Version}\n")
        return sorted(listing.replace(":amd64", "").splitlines())


class Ubuntu2404(Debian13):
    ARCHIVE, KERNELS = "ubuntu", catalogue.UBUNTU_KERNELS
    RELEASE = 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n'


class RpmSystem(System):
    KIND, KERNELS = "rpm", catalogue.EL_KERNELS

    def wrap_rpm(self, name, command):
        """Debian's rpm keeps its database in the home folder, which it looks for beneath the root."""
        scriptlets = "xargs -r -L1 usr/sbin/package-script <scriptlets; rm scriptlets"
        after = f"status=$?; cd {self.root}; [ ! -e scriptlets ] || {{ {scriptlets}; }}; exit $status"
        self.wrap(name, f'{PATH} HOME=/nonexistent {command} "$@"\n{after}')

    def share_temporary_folder(self):
        """These programs put their root before any folder that they are given."""
        top = Path(tempfile.gettempdir()).parts[1]
        if not (self.root / top).exists():
            (self.root / top).symlink_to(f"/{top}")

    def remove(self, *names):
        self.run("rpm", "--erase", *names)

    def listing(self):
        listing = self.run("rpm", "--query", "--all", r"--queryformat=%{NAME}.%{ARCH} %{VERSION}-%{RELEASE}\n")
        return sorted(line.replace(".x86_64", "") for line in listing.splitlines() if "gpg-pubkey" not in line)


class Rocky9(RpmSystem):
    PROGRAMS = ("dnf", "rpm", "rpmbuild", "rpmsign", "createrepo_c", "gpg")
    MAJOR = 9
    RELEASE = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"\nPLATFORM_ID="platform:el9"\n'

    def set_up(self):
        root, write = self.root, self.host.write
        plugins = f"{root}/etc/dnf/plugins"
        settings = ["best=True", "skip_if_unavailable=False", "clean_requirements_on_remove=True", "gpgcheck=1"]
        settings += [f"pluginconfpath={plugins}", f"reposdir={root}/etc/yum.repos.d"]
        write("etc/dnf/dnf.conf", "\n".join(["[main]", *settings, ""]))
        write("etc/dnf/plugins/versionlock.conf", f"[main]\nenabled=1\nlocklist={plugins}/versionlock.list\n")
        for name in ("baseos", "epel"):
            self.add_repository(name, self.repositories / name)
        self.share_temporary_folder()
        self.wrap_rpm("rpm", f"rpm --root={root}")
        confined = f"--installroot={root} --config={root}/etc/dnf/dnf.conf --releasever={self.MAJOR}"
        # Of this machine's plugins the host has only one, and that only once its package is installed.
        enabled = f"$([ ! -e {plugins}/versionlock.list ] || echo --enableplugin=versionlock)"
        self.wrap_rpm("dnf", f"dnf {confined} '--disableplugin=*' {enabled}")
        self.install(f"kernel-{self.KERNELS[0]}")

    def add_repository(self, name, folder, more=""):
        text = f"[{name}]\nname={name}\nbaseurl=file://{folder}\ngpgcheck=0\n{more}"
        self.host.write(f"etc/yum.repos.d/{name}.repo", text)

    def add_nvidias_repository(self, more=""):
        self.add_repository("cuda", self.repositories / f"cuda/rhel{self.MAJOR}/$basearch", more)

    def install(self, *names):
        self.run("dnf", "--assumeyes", "install", *names)

    def install_driver(self, version):
        self.add_nvidias_repository()
        if self.MAJOR < 10:
            self.run("dnf", "--assumeyes", "module", "enable", f"nvidia-driver:{version[:3]}-open")
        self.install(f"nvidia-open-{version}", f"kernel-devel-matched-{self.KERNELS[0]}")

    def update_kernel(self):
        self.install(f"kernel-{self.KERNELS[1]}")

    def upgrade(self):
        self.run("dnf", "--assumeyes", "upgrade")

    def hold(self, *names):
        self.install("dnf-command(versionlock)")
        self.run("dnf", "versionlock", "add", *names)

    def held(self):
        """Without the locks on a branch."""
        path = self.root / "etc/dnf/plugins/versionlock.list"
        return sorted(re.findall(r"^(.+)-\d:", path.read_text(), re.MULTILINE)) if path.exists() else []


class Rocky10(Rocky9):
    MAJOR = 10
    RELEASE = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="10.0"\nPLATFORM_ID="platform:el10"\n'


class Sles(RpmSystem):
    """Debian's zypper cannot be installed beside dnf's plugins, so GPUREADY_ZYPPER may name an unpacked one."""

    ZYPPER = os.environ.get("GPUREADY_ZYPPER", "zypper")
    PROGRAMS = (ZYPPER, "rpm", "rpmbuild", "rpmsign", "createrepo_c", "gpg")
    RELEASE = 'ID="sles"\nID_LIKE="suse"\nVERSION_ID="15.6"\n'

    def set_up(self):
        text = f"[baseos]\nbaseurl=file://{self.repositories}/baseos\ngpgcheck=0\n"
        self.host.write("etc/zypp/repos.d/baseos.repo", text)
        self.share_temporary_folder()
        self.wrap_rpm("rpm", f"rpm --root={self.root}")
        self.wrap_rpm("zypper", f"ZYPP_LOGFILE=/dev/null {self.ZYPPER} --root={self.root}")
        # openSUSE has this front for zypper.
        self.wrap("apt-get", "exit 1")
        self.run("zypper", "--non-interactive", "install", f"kernel={self.KERNELS[0].removesuffix('.x86_64')}")

    def held(self):
        return sorted(re.findall(r"^\d+ +\| (\S+)", self.run("zypper", "locks"), re.MULTILINE))


def real_or_stand_in(host, variables, **engines):
    """The real dnf where it can run. The host's `variables` then name its repositories."""
    if Rocky9.why_not():
        return Software(host, **engines)
    software = Rocky9(host, **engines)
    variables |= software.variables
    return software
