"""Plans the NVIDIA driver of a host that owns it."""

from __future__ import annotations

import re

from ...module_utils._findings import Refusal, error, warning
from ...module_utils._host.facts import Facts
from ...module_utils._software.driver import FREE_MODULES
from ...module_utils._software.facts import Software
from ...module_utils._software.packages import Request, has_version
from .._inputs.variables import HostVariables
from .._tables import software as table
from .step import Step, rebooted_since

HEAD_PACKAGE = re.compile(r"(nvidia-open|cuda-drivers)(-\d+)?")
SECURE_BOOT_FIX = (
    "Enrol DKMS's key: install dkms, run dkms generate_mok and mokutil --import /var/lib/dkms/mok.pub, and confirm "
    "at the console during the next boot. Or install your distribution's signed driver, which is then left alone."
)


class DriverPlanner:
    def __init__(self, host: str, facts: Facts, software: Software, variables: HostVariables, ids: list[str]) -> None:
        """`ids` are those of the GPUs that the driver is for."""
        self._host, self._facts, self._software, self._variables = host, facts, software, variables
        self._driver, self._record = software["driver"], facts["state"].get("driver")
        self._devices = [int(each.partition(":")[2], 16) for each in ids]

    def plan(self, *, install: bool, services: list[str]) -> Step:
        """Without `install`, what is there is only judged. `services` must have the driver's exact version."""
        step = Step()
        try:
            if install and self._is_ours_to_install():
                self._plan_packages(step, self._request(services))
        except Refusal as refusal:
            step.blockers.append(refusal.finding)
        self._judge(step)
        return step

    def blacklist(self, driver: Step) -> Step:
        """Whoever installed another driver has also dealt with nouveau."""
        record, wanted = self._facts["state"].get("initramfs"), FREE_MODULES if self._record or driver.work else []
        current = (record["blacklist"] if record else []) == wanted and (self._facts["vfio"]["staged"] or not wanted)
        return Step(work=None if current or self._facts["vfio"]["initramfs"] is None else {"blacklist": wanted})

    def _is_ours_to_install(self) -> bool:
        present, asked = self._driver["installed"] or self._driver["loaded"], self._variables.driver_version
        # A library that our removal had to leave is not somebody else's driver.
        only_leftovers = "driver" in self._software["leftovers"] and not self._driver["built"]
        if self._record or only_leftovers or not present:
            return True
        if asked is None or (_satisfies(present, asked) and not self._variables.driver_hold):
            return False
        if any(map(HEAD_PACKAGE.fullmatch, self._software["packages"])):
            return True
        if _satisfies(present, asked):
            return False
        message = f"It has driver {present}, not {asked}, and not from NVIDIA's repository."
        raise Refusal("driver_foreign", self._host, message, "Remove that driver, or unset gpuready_driver_version.")

    def _distribution(self) -> str:
        release = self._software["os_release"]
        name, number = release.get("ID", "unknown"), release.get("VERSION_ID", "")
        is_rhel = "rhel" in (name, *release.get("ID_LIKE", "").split())
        folder = f"rhel{number.partition('.')[0]}" if is_rhel else name + number.replace(".", "")
        if folder not in table.DISTRIBUTIONS or self._software["manager"] is None:
            message = f"It has no NVIDIA driver, and this collection installs none on {name} {number}."
            raise Refusal("driver_unsupported", self._host, message, "Install your distribution's; it is left alone.")
        return folder

    def _choose(self, distribution: table.Distribution) -> tuple[str, bool]:
        """The version, and whether its modules are the open ones. Unasked, the installed branch stays."""
        needs_closed = any(each < table.TURING for each in self._devices)
        needs_open = any(each >= table.BLACKWELL or each in table.GRACE_HOPPER for each in self._devices)
        installed = (self._driver["installed"] or "").partition(".")[0]
        version = self._variables.driver_version or installed or str(distribution.default_branch)
        branch, modules = int(version.partition(".")[0]), self._variables.driver_modules
        is_open = not needs_closed if modules == "auto" else modules == "open"
        problems = {
            "A GPU is older than Maxwell, and no current driver runs it.": min(self._devices) < table.MAXWELL,
            "A GPU of Maxwell to Volta needs the proprietary modules.": needs_closed and is_open,
            "A Blackwell or Grace Hopper GPU needs the open modules.": needs_open and not is_open,
            f"A GPU of Maxwell to Volta needs branch {table.LAST_BRANCH_FOR_VOLTA} or older.": needs_closed
            and branch > table.LAST_BRANCH_FOR_VOLTA,
            f"A Blackwell GPU needs branch {table.FIRST_BRANCH_FOR_BLACKWELL} or later.": max(self._devices)
            >= table.BLACKWELL
            and branch < table.FIRST_BRANCH_FOR_BLACKWELL,
            f"On this system, branch {distribution.oldest_branch} is the oldest that can be installed.": branch
            < distribution.oldest_branch,
        }
        if seen := [problem for problem, applies in problems.items() if applies]:
            message = f"Driver {version} with the {'open' if is_open else 'proprietary'} modules does not fit. "
            fix = "Change gpuready_driver_version or gpuready_driver_modules, or do not mix these GPUs in one host."
            raise Refusal("driver_mismatch", self._host, message + " ".join(seen), fix)
        return version, is_open

    def _request(self, services: list[str]) -> Request:
        folder, variables = self._distribution(), self._variables
        distribution, apt = table.DISTRIBUTIONS[folder], self._software["manager"] == "apt-get"
        version, is_open = self._choose(distribution)
        branch = int(version.partition(".")[0])
        architecture = "sbsa" if self._software["architecture"] == "arm64" else "x86_64"
        url = f"{variables.driver_repository or table.DRIVER_REPOSITORY}/{folder}/{architecture}"
        head = "nvidia-open" if is_open else "cuda-drivers"
        head += f"-{branch}" if apt and branch < table.PLAIN_DRIVER_NAMES else ""
        matching = list(services)
        if branch < table.PLAIN_SERVICE_NAMES:
            matching = [
                "nvidia-fabric-manager" if name == "nvidia-fabricmanager" and not apt else f"{name}-{branch}"
                for name in services
            ]
        return {
            "repository": {
                "url": url,
                "key_url": variables.driver_repository_key or f"{url}/{distribution.key}",
                "signed_packages": True,
            },
            "prerequisites": [[f"nvidia-driver-pinning-{version}"] if apt else [], ["nvlsm"] * self._driver["nvlink5"]],
            "stream": f"nvidia-driver:{branch}-{'open' if is_open else 'dkms'}"
            if distribution.module_streams
            else None,
            "packages": {head: version if "." in version else f"{branch}.*"},
            "matching": matching,
            "hold": variables.driver_hold,
        }

    def _plan_packages(self, step: Step, request: Request) -> None:
        driver, packages, kernel = self._driver, self._software["packages"], self._facts["kernel"] or ""
        wanted = request["packages"] | dict.fromkeys(request["matching"], driver["installed"] or "")
        present = all(has_version(packages.get(name), version) for name, version in wanted.items())
        held = not request["hold"] or set(wanted) <= set(self._software["held"])
        headers = [] if driver["headers"] or (driver["built"] and present) else self._header_packages(kernel)
        if self._record and self._record["request"] == request and present and held and not headers:
            return
        step.work = {"name": "driver", "request": request, "headers": headers}
        step.reboot_owed = bool(driver["free_driver_loaded"] or (driver["loaded"] and not present))
        if headers:
            message = f"Kernel {kernel} has no headers, which the driver is built against."
            fix = f"The run installs {', '.join(headers)}. If they are no longer offered, update the kernel and reboot."
            step.findings.append(warning("kernel_headers_missing", self._host, message, fix))
        if driver["rejects_own_modules"]:
            message = "Secure Boot is on, and would reject a driver that is built on this host."
            step.blockers.append(error("secure_boot", self._host, message, SECURE_BOOT_FIX))

    def _header_packages(self, kernel: str) -> list[str]:
        if self._software["manager"] != "apt-get":
            return [f"kernel-devel-{kernel}"]
        # Debian's package for the flavour brings the headers of later kernels.
        flavour = re.search(r"-((cloud-|rt-)?(amd64|arm64))$", kernel)
        return [f"linux-headers-{kernel}", *([f"linux-headers-{flavour[1]}"] if flavour else [])]

    def _judge(self, step: Step) -> None:
        driver, host = self._driver, self._host
        installed, loaded = driver["installed"], driver["loaded"]
        step.live = loaded is not None and installed in (loaded, None)
        request = self._record["request"] if self._record else None
        if request and driver["open_modules"] is not None:
            step.live = step.live and driver["open_modules"] == any("open" in name for name in request["packages"])
        if step.live or step.work or step.blockers:
            return
        if loaded:
            message = f"Driver {loaded} is loaded, but another build, {installed}, is installed. CUDA may fail."
            step.findings.append(warning("driver_skew", host, message, "Reboot it."))
            step.reboot_owed = True
        elif installed and not driver["built"]:
            message = f"Driver {installed} has no module for the running kernel, {self._facts['kernel']}."
            fix = "Run dkms autoinstall, and read its log." if driver["headers"] else "Install the kernel's headers."
            step.findings.append(error("driver_not_built", host, message, fix))
        elif installed and driver["rejects_own_modules"]:
            message = f"Driver {installed} is not loaded, and Secure Boot is on without DKMS's key."
            step.findings.append(error("secure_boot", host, message, SECURE_BOOT_FIX))
        elif installed and driver["free_driver_loaded"]:
            record = self._facts["state"].get("initramfs")
            step.reboot_owed = bool(self._record) and not (
                record and record["blacklist"] and rebooted_since(record, self._facts)
            )
            if not step.reboot_owed:
                message = f"nouveau is loaded, which keeps driver {installed} off the GPUs."
                fix = "Find what loads it, such as /etc/modules; blacklist it, rebuild the initramfs and reboot."
                step.findings.append(error("nouveau_loaded", host, message, fix))


def _satisfies(version: str, asked: str) -> bool:
    return f"{version}.".startswith(f"{asked}.")
