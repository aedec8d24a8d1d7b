"""The real apt and dpkg, and the real dnf and rpm, each confined to a directory tree.

The packages are empty stand-ins, with names and dependencies like NVIDIA's and the distributions'.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

DRIVERS = ("590.44.01", "595.45.04")


class Package(NamedTuple):
    name: str
    version: str = "1.0"
    # A name with = means that package at this one's version.
    needs: tuple = ()
    recommends: tuple = ()
    provides: tuple = ()
    # Whether it is for the 32-bit architecture.
    twin: bool = False


def catalogue(kernels):
    packages = [Package(name) for name in ("gcc", "htop", "nvidia-settings", *kernels)]
    packages += [
        Package("dkms", needs=("gcc",)),
        Package("zfs-dkms", needs=("dkms",)),
        Package("libglx-mesa0", provides=("libglx-vendor",)),
        Package("libglx0", needs=("libglx-vendor",)),
        Package("nvidia-support"),
        Package("glx-diversions", needs=("nvidia-support",)),
        Package("nvidia-cuda-toolkit", "12.4", needs=("libcuda1",)),
        Package("nvidia-profiler", DRIVERS[0], needs=("libcuda1=",)),
    ]
    for version in DRIVERS:
        parts = ("nvidia-kernel-open-dkms=", "libcuda1=", "libglx-nvidia0=")
        packages += [
            Package("nvidia-open", version, needs=parts, recommends=("libnvcuvid1=",)),
            Package("nvidia-kernel-open-dkms", version, needs=("dkms",)),
            Package("libcuda1", version, needs=("nvidia-support",)),
            Package("libnvcuvid1", version),
            Package("libnvcuvid1", version, twin=True),
            Package("libglx-nvidia0", version, needs=("glx-diversions",), provides=("libglx-vendor",)),
        ]
    return packages


class Manager:
    """`repository` is made by `publish`."""

    def __init__(self, root, repository):
        self.root = Path(root)
        self.repository = repository

    def write(self, name, text, mode=0o644):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def wrap(self, name, *options, **variables):
        settings = [f"{key}={value}" for key, value in variables.items()]
        command = shlex.join(["env", *settings, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", shutil.which(name), *options])
        self.write(f"usr/sbin/{name}", f'#!/bin/sh\nexec {command} "$@"\n', 0o755)

    def run(self, name, *arguments):
        done = subprocess.run([self.root / "usr/sbin" / name, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


class Apt(Manager):
    PROGRAMS = ("apt-get", "dpkg", "dpkg-deb", "dpkg-scanpackages")
    KERNELS = ("linux-image-6.8.0-1030-nvidia", "linux-image-6.8.0-1031-nvidia", "linux-nvidia")
    TWIN = "libnvcuvid1:i386"

    def __init__(self, root, repository):
        super().__init__(root, repository)
        for folder in ("var/lib/dpkg/updates", "var/lib/dpkg/info", "var/cache/apt", "var/log/apt"):
            (self.root / folder).mkdir(parents=True)
        for folder in ("apt.conf.d", "preferences.d"):
            (self.root / "etc/apt" / folder).mkdir(parents=True)
        self.write("var/lib/dpkg/status", "")
        self.write("etc/apt/sources.list", f"deb [trusted=yes] file://{repository}/packages /\n")
        confined = [f"--root={self.root}", f"--log={self.root}/var/log/dpkg.log", "--force-unsafe-io"]
        self.wrap("dpkg", *confined)
        self.wrap("dpkg-query", f"--admindir={self.root}/var/lib/dpkg")
        # With this Dir, apt reads none of this machine's configuration and runs none of its hooks.
        settings = {"Dir": f"{self.root}/", "Dir::State::status": f"{self.root}/var/lib/dpkg/status"}
        settings |= {"Dir::Bin::dpkg": f"{self.root}/usr/sbin/dpkg", "APT::Sandbox::User": "root", "Dpkg::Use-Pty": 0}
        self.write("apt.conf", "".join(f'{key} "{value}";\n' for key, value in settings.items()))
        for name in ("apt-get", "apt-mark"):
            self.wrap(name, APT_CONFIG=self.root / "apt.conf")
        self.run("dpkg", "--add-architecture", "i386")
        self.run("apt-get", "update")
        self.install("dpkg")

    @classmethod
    def publish(cls, repository):
        native = subprocess.getoutput("dpkg --print-architecture")
        packages = [Package("dpkg"), *catalogue(cls.KERNELS)]
        packages += [Package(f"nvidia-driver-pinning-{version[:3]}", version) for version in DRIVERS]
        (repository / "packages").mkdir(parents=True)
        for number, package in enumerate(packages):
            tree = Manager(repository / f"trees/{number}", None)
            fields = {
                "Package": package.name,
                "Version": f"{package.version}-1",
                "Architecture": "i386" if package.twin else native,
                "Multi-Arch": "same" if package.name.startswith("lib") else "",
                "Depends": ", ".join(package.needs).replace("=", f" (= {package.version}-1)"),
                "Recommends": ", ".join(package.recommends).replace("=", f" (= {package.version}-1)"),
                "Provides": ", ".join(package.provides),
                "Maintainer": "Stand-in",
                "Description": "Stand-in",
            }
            if "pinning" in package.name:
                fields |= dict.fromkeys(("Provides", "Conflicts", "Replaces"), "nvidia-driver-pinning")
                pin = f"Package: *nvidia* libcuda1 libnvcuvid1:any\nPin: version {package.version[:3]}.*\n"
                tree.write("etc/apt/preferences.d/nvidia-driver-pin", f"{pin}Pin-Priority: 1000\n")
                tree.write("DEBIAN/conffiles", "/etc/apt/preferences.d/nvidia-driver-pin\n")
            tree.write("DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in fields.items() if value))
            (tree.root / "DEBIAN").chmod(0o755)
            subprocess.run(["dpkg-deb", "-Znone", "--build", tree.root, repository / "packages"], check=True)
        index = subprocess.check_output(["dpkg-scanpackages", "--multiversion", "."], cwd=repository / "packages")
        (repository / "packages/Packages").write_bytes(index)

    def install(self, *names):
        self.run("apt-get", "--yes", "install", *names)

    def install_driver(self, version):
        self.install(f"nvidia-driver-pinning-{version[:3]}")
        self.install("nvidia-open")

    def remove(self, *names):
        self.run("dpkg", "--purge", *names)

    def hold(self, *names):
        self.run("apt-mark", "hold", *names)

    def held(self):
        return sorted(self.run("apt-mark", "showhold").split())

    def listing(self):
        """Also those that are half installed, or have left their configuration behind."""
        return sorted(self.run("dpkg-query", "--show", "--showformat=${binary:Package} ${Version}\n").splitlines())


class Dnf(Manager):
    PROGRAMS = ("dnf", "rpm", "rpmbuild", "createrepo_c")
    KERNELS = ("kernel-nvidia-core", "kernel-nvidia-modules", "kernel-nvidia")
    TWIN = "libnvcuvid1.i686"

    def __init__(self, root, repository):
        super().__init__(root, repository)
        plugins = f"{self.root}/etc/dnf/plugins"
        self.write("etc/dnf/dnf.conf", f"[main]\npluginconfpath={plugins}\nreposdir={self.root}/etc/yum.repos.d\n")
        self.write("etc/dnf/plugins/versionlock.conf", f"[main]\nenabled=1\nlocklist={plugins}/versionlock.list\n")
        self.write("etc/dnf/plugins/versionlock.list", "")
        self.write("etc/yum.repos.d/own.repo", f"[own]\nname=own\nbaseurl=file://{repository}/packages\ngpgcheck=0\n")
        # Debian's rpm keeps its database in the home folder, which it looks for beneath the root.
        self.wrap("rpm", f"--root={self.root}", HOME="/nonexistent")
        confined = [f"--installroot={self.root}", f"--config={self.root}/etc/dnf/dnf.conf", "--releasever=10"]
        self.wrap("dnf", *confined, "--disableplugin=*", "--enableplugin=versionlock", HOME="/nonexistent")
        self.install("python3-dnf-plugin-versionlock")

    @classmethod
    def publish(cls, repository):
        plugin = Package("python3-dnf-plugin-versionlock", provides=("dnf-command(versionlock)",))
        builds = {}
        for package in [plugin, *catalogue(cls.KERNELS)]:
            lines = [f"%package -n {package.name}", f"Version: {package.version}", "Summary: Stand-in"]
            lines += [f"Requires: {each.replace('=', f' = {package.version}-1')}" for each in package.needs]
            lines += [f"Recommends: {each.replace('=', f' = {package.version}-1')}" for each in package.recommends]
            lines += [f"Provides: {each}" for each in package.provides]
            lines += [f"%description -n {package.name}", f"%files -n {package.name}"]
            # One build has each name once, and one architecture.
            builds.setdefault((package.version == DRIVERS[1], package.twin), []).extend(lines)
        (repository / "packages").mkdir(parents=True)
        for (_, twin), lines in builds.items():
            head = ["Name: stand-ins", "Version: 1", "Release: 1", "Summary: Stand-in", "License: MIT", "%description"]
            (repository / "stand-ins.spec").write_text("\n".join(head + lines) + "\n")
            options = [f"--define=_topdir {repository}", f"--define=_rpmdir {repository}/packages"]
            options += ["--target=i686"] if twin else []
            command = ["rpmbuild", "--quiet", "-bb", *options, repository / "stand-ins.spec"]
            subprocess.run(command, check=True, env=os.environ | {"HOME": str(repository)})
        subprocess.run(["createrepo_c", "--quiet", repository / "packages"], check=True)

    def install(self, *names):
        self.run("dnf", "--assumeyes", "install", *names)

    def install_driver(self, version):
        self.install(f"nvidia-open-{version}")

    def remove(self, *names):
        self.run("rpm", "--erase", *names)

    def hold(self, *names):
        self.run("dnf", "versionlock", "add", *names)

    def held(self):
        lines = (self.root / "etc/dnf/plugins/versionlock.list").read_text().splitlines()
        return sorted(line.partition("-0:")[0] for line in lines if "-0:" in line)

    def listing(self):
        return sorted(self.run("rpm", "--query", "--all", r"--queryformat=%{NAME}.%{ARCH} %{EVR}\n").splitlines())
