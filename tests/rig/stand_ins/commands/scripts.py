"""Stand-ins for dkms, and for the scripts of the stand-in packages that the real package managers install."""

import re
import shutil

from tests.rig.stand_ins.commands.command import Command, Failure

SOURCES = "var/lib/dkms/nvidia"


class ScriptCommand(Command):
    def dkms(self):
        """Only install MODULE/VERSION -k KERNEL, which registers the module if need be."""
        self.log("dkms", *self.words)
        self.put(f"var/lib/dkms/{self.words[1]}/source", "")
        if not self.build(self.words[-1]):
            raise Failure(f"Error! Bad return status for module build on kernel: {self.words[-1]}")

    def package_script(self):
        moment, kind, argument = self.arguments
        getattr(self, f"of_{kind}")(argument, is_installed=moment == "installed")

    def build(self, kernel):
        versions = sorted(path.name for path in self.root.glob(f"{SOURCES}/*"))
        can_build = self.read(f"lib/modules/{kernel}/build/Makefile") is not None
        if not (versions and can_build) or kernel in self.state.get("build_fails_for", ()):
            return not versions
        self.set_module(kernel, f"updates/dkms/nvidia.ko: {self.state['dkms']}\n")
        return True

    def set_module(self, kernel, line):
        name = f"lib/modules/{kernel}/modules.dep"
        if (text := self.read(name)) is not None:
            self.put(name, re.sub(r".*nvidia.ko.*\n", "", text) + line)

    def kernels(self):
        return sorted(path.parent.name for path in self.root.glob("lib/modules/*/modules.dep") if path.read_text())

    def of_kernel(self, kernel, *, is_installed):
        if is_installed:
            self.put(f"lib/modules/{kernel}/modules.dep", "kernel/drivers/vfio/pci/vfio-pci.ko:\n")
            self.build(kernel)
        else:
            (self.root / f"lib/modules/{kernel}/modules.dep").unlink()

    def of_headers(self, kernel, *, is_installed):
        """Only Debian's and Ubuntu's start a build."""
        if is_installed:
            self.build(kernel)

    def of_module(self, version, *, is_installed):
        """Debian's builds for the running kernel and the newest. A failure does not fail the package."""
        self.of_kmod(version, is_installed=is_installed)
        if is_installed:
            self.build(self.kernels()[-1])

    def of_kmod(self, version, *, is_installed):
        if is_installed:
            self.put(f"{SOURCES}/{version}/source", "")
            self.state["dkms"] = version
            self.build(self.read("proc/sys/kernel/osrelease"))
            return
        shutil.rmtree(self.root / SOURCES / version, ignore_errors=True)
        if not any(self.root.glob(f"{SOURCES}/*")):
            shutil.rmtree(self.root / SOURCES, ignore_errors=True)
        for kernel in self.kernels():
            if version in self.read(f"lib/modules/{kernel}/modules.dep"):
                self.set_module(kernel, "")

    def of_prebuilt(self, kernel, *, is_installed):
        self.set_module(kernel, "kernel/nvidia-580srv-open/nvidia.ko: prebuilt\n" if is_installed else "")

    def of_unit(self, name, *, is_installed):
        if is_installed:
            self.state["units"].setdefault(f"{name}.service", ["disabled", "inactive"])

    def of_versionlock(self, _, *, is_installed):
        if is_installed:
            self.put("etc/dnf/plugins/versionlock.list", "")

    def of_toolkit(self, version, *, is_installed):
        """From 1.18 on it reloads systemd. The stand-in for nvidia-ctk takes its version from here."""
        if is_installed:
            self.packages["nvidia-container-toolkit-base"] = f"{version}-1"
            if version >= "1.18":
                self.log("daemon-reload")
        elif self.packages.get("nvidia-container-toolkit-base") == f"{version}-1":
            del self.packages["nvidia-container-toolkit-base"]
