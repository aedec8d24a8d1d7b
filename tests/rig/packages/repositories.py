"""Builds the stand-in packages into repositories, once, in the cache. NVIDIA's are signed, as its own are."""

import hashlib
import os
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import yaml

from tests.rig.packages import catalogue
from tests.rig.toolchain import CACHE, locked

DEB = {
    "debian": ("Debian", catalogue.debian, None),
    "ubuntu": ("Ubuntu", catalogue.ubuntu, None),
    "ubuntu-updates": ("Ubuntu", catalogue.ubuntu_updates, None),
    "cuda/debian13/x86_64": ("NVIDIA", catalogue.nvidia_for_debian, "8793F200.pub"),
    "cuda/ubuntu2404/x86_64": ("NVIDIA", catalogue.nvidia_for_ubuntu, "3bf863cc.pub"),
    "toolkit/stable/deb/amd64": ("Toolkit", catalogue.toolkit, "../../../gpgkey"),
}
RPM = {
    "baseos": catalogue.enterprise_linux,
    "epel": catalogue.epel,
    "cuda/rhel10/x86_64": catalogue.nvidia_for_el,
    "toolkit/stable/rpm/x86_64": catalogue.toolkit,
}
# rpm runs it inside the root, which has no shell. The wrapper around rpm then runs what it has noted.
SCRIPTLET = 'local queue = io.open("/scriptlets", "a"); queue:write("{}\\n"); queue:close()'


def published(kind):
    """The folder of the repositories of this kind: deb or rpm."""
    recipe = hashlib.sha256(Path(__file__).read_bytes() + Path(catalogue.__file__).read_bytes()).hexdigest()[:12]
    folder = CACHE / f"packages-{kind}-{recipe}"
    with locked(folder.name):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            builder = Builder(folder)
            try:
                builder.publish_debs() if kind == "deb" else builder.publish_rpms()
            finally:
                builder.run("gpgconf", "--kill", "all")
            (folder / "done").touch()
    return folder


def relations(names, version, form):
    return [re.sub(r"(>?=)$", lambda found: form.format(found[1], version), name) for name in names]


def lay_out(tree, files):
    for name, text in files.items():
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(text[2:]) if text.startswith("->") else path.write_text(text)


class Builder:
    def __init__(self, folder):
        self.folder = folder
        (folder / "keys").mkdir(parents=True, mode=0o700)
        self.run("gpg", "--batch", "--passphrase=", "--quick-generate-key", "Stand-in", "rsa2048", "sign", "never")
        self.key = self.run("gpg", "--armor", "--export")

    def run(self, *command, **options):
        variables = os.environ | {"GNUPGHOME": str(self.folder / "keys"), "HOME": str(self.folder)}
        done = subprocess.run(list(map(str, command)), env=variables, text=True, capture_output=True, **options)  # noqa: PLW1510
        assert done.returncode == 0, done.stderr
        return done.stdout

    def scratch(self):
        tree = self.folder / "tree"
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir()
        return tree

    def publish_debs(self):
        for name, (origin, packages, key_name) in DEB.items():
            folder = self.folder / name
            folder.mkdir(parents=True)
            for package in packages():
                self.run("dpkg-deb", "-Znone", "--build", self._deb_tree(package), folder)
            index = self.run("dpkg-scanpackages", "--multiversion", ".", cwd=folder)
            (folder / "Packages").write_text(index)
            checksum = f"{hashlib.sha256(index.encode()).hexdigest()} {len(index)} Packages"
            release = f"Origin: {origin}\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {checksum}\n"
            if key_name:
                (folder / "InRelease").write_text(self.run("gpg", "--clearsign", input=release))
                (folder / key_name).write_text(self.key)
            else:
                (folder / "Release").write_text(release)

    def _deb_tree(self, package):
        tree, version = self.scratch(), package.version
        fields = {
            "Package": package.name,
            "Version": version,
            "Architecture": "i386" if package.twin else "amd64",
            "Multi-Arch": "same" if package.name == "libnvcuvid1" else "",
            "Depends": ", ".join(relations(package.needs, version, " ({} {})")),
            "Recommends": ", ".join(relations(package.recommends, version, " ({} {})")),
            "Provides": ", ".join(package.provides),
            "Conflicts": ", ".join(package.conflicts),
            "Replaces": ", ".join(package.conflicts),
            "Maintainer": "Stand-in",
            "Description": "Stand-in",
        }
        control = {
            "DEBIAN/control": "".join(f"{key}: {value}\n" for key, value in fields.items() if value),
            "DEBIAN/conffiles": "".join(f"/{name}\n" for name in package.files if name.startswith("etc/")),
        }
        lay_out(tree, package.files | control)
        (tree / "DEBIAN").chmod(0o755)
        for script, moment in (("postinst", "installed"), ("prerm", "removed")) if package.script else ():
            call = f"usr/sbin/package-script {moment} {package.script}"
            lay_out(tree, {f"DEBIAN/{script}": f'#!/bin/sh\ncd "$DPKG_ROOT" && {call}\n'})
            (tree / "DEBIAN" / script).chmod(0o755)
        return tree

    def publish_rpms(self):
        for name, packages in RPM.items():
            builds = defaultdict(list)
            for package in packages():
                # One build has each name once, and one architecture.
                builds[package.version, package.twin].append(package)
            for group in builds.values():
                self._build_rpms(group, self.folder / name)
        el10, el9, toolkit = (self.folder / name for name in (list(RPM)[2], "cuda/rhel9/x86_64", list(RPM)[3]))
        signer = ("--define=_gpg_name Stand-in", f"--define=__gpg {shutil.which('gpg')}")
        self.run("rpmsign", "--addsign", *signer, *el10.rglob("*.rpm"))
        shutil.copytree(el10, el9)
        (el9 / "modules.yaml").write_text(yaml.safe_dump_all(module_streams(), explicit_start=True))
        for folder in (el9, *(self.folder / name for name in RPM)):
            self.run("createrepo_c", folder)
        self.run("gpg", "--armor", "--detach-sign", toolkit / "repodata/repomd.xml")
        for path in (el9 / "D42D0685.pub", el10 / "CDF6BA43.pub", self.folder / "toolkit/gpgkey"):
            path.write_text(self.key)

    def _build_rpms(self, packages, folder):
        tree = self.scratch()
        lines = ["Name: stand-ins", "Version: 1", "Release: 1", "Summary: Stand-in", "License: MIT", "%description"]
        lines += ["%install", f"cp -a {tree}/files/. %{{buildroot}}"]
        (tree / "files").mkdir()
        for package in packages:
            lay_out(tree / "files", package.files)
            lines += rpm_sections(package)
        (tree / "stand-ins.spec").write_text("\n".join(lines) + "\n")
        options = [f"--define=_topdir {tree}", f"--define=_rpmdir {folder}", "--define=__os_install_post %{nil}"]
        self.run("rpmbuild", "-bb", *options, *(["--target=i686"] if packages[0].twin else []), tree / "stand-ins.spec")


def rpm_sections(package):
    name, (epoch, version, release) = package.name, re.fullmatch(r"(?:(\d):)?(.+)-(.+)", package.version).groups()
    lines = [f"%package -n {name}", f"Version: {version}", f"Release: {release}", "Summary: Stand-in"]
    lines += [f"Epoch: {epoch}"] if epoch else []
    kinds = {"Requires": package.needs, "Recommends": package.recommends}
    kinds |= {"Provides": package.provides, "Conflicts": package.conflicts}
    for kind, names in kinds.items():
        lines += [f"{kind}: {each}" for each in relations(names, package.version, " {} {}")]
    lines += [f"%description -n {name}", f"%files -n {name}", *(f"/{path}" for path in package.files)]
    for section, moment in (("post", "installed"), ("preun", "removed")) if package.script else ():
        lines += [f"%{section} -n {name} -p <lua>", SCRIPTLET.format(f"{moment} {package.script}")]
    return lines


def module_streams():
    """A stream hides the other versions of its packages, and without one all of them are hidden."""
    by_branch = defaultdict(list)
    for package in catalogue.nvidia_for_el():
        if re.match(r"(3:)?5\d\d\.", package.version) and package.name != "nvidia-profiler":
            epoch, architecture = "" if ":" in package.version else "0:", "i686" if package.twin else "x86_64"
            branch = package.version.removeprefix("3:")[:3]
            by_branch[branch].append(f"{package.name}-{epoch}{package.version}.{architecture}")
    for branch, artifacts in by_branch.items():
        for kind in ("open", "dkms"):
            data = {"name": "nvidia-driver", "stream": f"{branch}-{kind}", "version": 1, "context": "0"}
            data |= {"arch": "x86_64", "summary": "Stand-in", "description": "Stand-in"}
            data |= {"license": {"module": ["MIT"]}, "artifacts": {"rpms": artifacts}}
            yield {"document": "modulemd", "version": 2, "data": data}
