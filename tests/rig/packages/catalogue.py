"""The stand-in packages. Their names and relations follow NVIDIA's and the distributions' packaging.

NVIDIA's public packaging repositories are older than its packages, so some relations are from users' reports. The trees
leave out the graphics libraries, but for one. What the packages' scripts do is in stand_ins/commands/scripts.py.
"""

from typing import NamedTuple

OLD, NEW = "590.44.01", "595.45.04"
EARLY_580, LATE_580 = "580.82.07", "580.95.05"
TOOLKITS = ("1.17.8", "1.20.0", "1.20.1")
DEBIAN_KERNELS = ("6.12.40+deb13-amd64", "6.12.48+deb13-amd64")
UBUNTU_KERNELS = ("6.8.0-79-generic", "6.8.0-85-generic")
LATER_UBUNTU_KERNEL = "6.8.0-90-generic"
NVIDIA_KERNELS = ("6.8.0-1030-nvidia", "6.8.0-1031-nvidia")
EL_KERNELS = ("5.14.0-570.el9.x86_64", "5.14.0-611.el9.x86_64")


class Package(NamedTuple):
    name: str
    # With its revision.
    version: str = "1.0-1"
    # A name that ends in = or >= means that package at this one's version.
    needs: tuple = ()
    recommends: tuple = ()
    provides: tuple = ()
    conflicts: tuple = ()
    # The text of each file, or -> and the target of a link.
    files: dict = {}  # noqa: RUF012
    # A stand-in for its scripts, with an argument.
    script: str = ""
    # Whether it is for the 32-bit architecture.
    twin: bool = False


def library(version):
    name = f"libnvidia-ml.so.{version}"
    return {f"usr/lib64/{name}": "", "usr/lib64/libnvidia-ml.so.1": f"->{name}"}


def built_here(version, script="module"):
    """What a package has whose module DKMS builds."""
    return {"files": {f"usr/src/nvidia-{version}/dkms.conf": ""}, "script": f"{script} {version}"}


def headers(kernel):
    return {f"lib/modules/{kernel}/build/Makefile": ""}


def services(version, suffix=""):
    settings = {"usr/share/nvidia/nvswitch/fabricmanager.cfg": "# Kept.\nLOG_LEVEL=4\nFABRIC_MODE=0\n"}
    yield Package(f"nvidia-fabricmanager{suffix}", version, files=settings, script="unit nvidia-fabricmanager")
    yield Package(f"libnvidia-nscq{suffix}", version)
    yield Package(f"nvidia-imex{suffix}", version, script="unit nvidia-imex")


def common():
    yield from map(Package, ("gcc", "htop", "libibumad"))
    yield Package("infiniband-diags", needs=("libibumad",))
    yield Package("zfs-dkms", needs=("dkms",))


def toolkit():
    for release in TOOLKITS:
        version = f"{release}-1"
        yield Package("nvidia-container-toolkit-base", version, script=f"toolkit {release}")
        yield Package("libnvidia-container1", version)
        yield Package("libnvidia-container-tools", version, needs=("libnvidia-container1>=",))
        parts = ("nvidia-container-toolkit-base=", "libnvidia-container-tools=")
        yield Package("nvidia-container-toolkit", version, needs=parts)


def debian():
    """As in Debian 13, headers need their kernel."""
    yield from common()
    yield Package("dpkg")
    yield Package("dkms", needs=("gcc",), recommends=("linux-headers-amd64",))
    for kernel in DEBIAN_KERNELS:
        yield Package(f"linux-image-{kernel}", script=f"kernel {kernel}")
        needs = (f"linux-image-{kernel}", "gcc")
        yield Package(f"linux-headers-{kernel}", needs=needs, files=headers(kernel), script=f"headers {kernel}")
    yield Package("linux-headers-amd64", needs=(f"linux-headers-{DEBIAN_KERNELS[-1]}",))
    yield Package("libglx-mesa0", provides=("libglx-vendor",))
    yield Package("libglx0", needs=("libglx-vendor",))
    yield Package("nvidia-support")
    yield Package("glx-diversions", needs=("nvidia-support",))
    yield Package("nvidia-cuda-toolkit", "12.4-1", needs=("libcuda1",))
    own = "550.163.01"
    yield Package("libcuda1", f"{own}-2", recommends=("nvidia-kernel-dkms=",))
    yield Package("libnvidia-ml1", f"{own}-2", files=library(own))
    yield Package("nvidia-smi", f"{own}-2", needs=("libnvidia-ml1=",))
    for name in ("nvidia-kernel-dkms", "nvidia-open-kernel-dkms"):
        yield Package(name, f"{own}-2", needs=("dkms",), recommends=("nvidia-driver=",), **built_here(own))
    yield Package("nvidia-driver", f"{own}-2")


def nvidia_for_debian():
    yield Package("nvlsm")
    for release in (OLD, NEW):
        version = f"{release}-1"
        parts = ("nvidia-kernel-open-dkms>=", "nvidia-driver-cuda>=", "libglx-nvidia0>=")
        yield Package("nvidia-open", version, needs=parts, recommends=("libnvcuvid1=",))
        needs = ("dkms", "firmware-nvidia-gsp=")
        yield Package("nvidia-kernel-open-dkms", version, needs=needs, **built_here(release))
        yield Package("firmware-nvidia-gsp", version)
        yield Package("nvidia-driver-cuda", version, needs=("libcuda1=", "libnvidia-ml1="))
        yield Package("libcuda1", version, needs=("nvidia-support",))
        yield Package("libnvidia-ml1", version, files=library(release))
        yield Package("libnvcuvid1", version)
        yield Package("libnvcuvid1", version, twin=True)
        yield Package("libglx-nvidia0", version, needs=("glx-diversions",), provides=("libglx-vendor",))
        yield Package("nvidia-settings", version)
        yield from services(version)
        yield pinning(release[:3])
    yield Package("nvidia-profiler", f"{OLD}-1", needs=("libcuda1=",))


def pinning(branch):
    pin = f"Package: *nvidia* libcuda1 libnvcuvid1:any\nPin: version {branch}*\nPin-Priority: 1000\n"
    files, kind = {"etc/apt/preferences.d/nvidia-driver-pin": pin}, ("nvidia-driver-pinning",)
    return Package(f"nvidia-driver-pinning-{branch}", f"{branch}-1", provides=kind, conflicts=kind, files=files)


def ubuntu():
    """It has a later build of branch 580 than NVIDIA's repository, under the same names."""
    yield from common()
    yield Package("dpkg")
    yield Package("dkms", needs=("gcc",))
    release = "580.126.09"
    version = f"{release}-0ubuntu0.24.04.1"
    for kernel in (*UBUNTU_KERNELS, *NVIDIA_KERNELS):
        yield Package(f"linux-image-{kernel}", script=f"kernel {kernel}")
        yield Package(f"linux-headers-{kernel}", files=headers(kernel), script=f"headers {kernel}")
        yield Package(f"linux-signatures-nvidia-{kernel}")
        needs = (f"linux-image-{kernel}", f"linux-signatures-nvidia-{kernel}", "nvidia-kernel-common-580-server")
        yield Package(f"linux-modules-nvidia-580-server-open-{kernel}", needs=needs, script=f"prebuilt {kernel}")
    for number, kernel in enumerate(UBUNTU_KERNELS):
        yield Package("linux-image-generic", f"1.{number}-1", needs=(f"linux-image-{kernel}",))
    needs = (f"linux-modules-nvidia-580-server-open-{UBUNTU_KERNELS[-1]}",)
    yield Package("linux-modules-nvidia-580-server-open-generic", needs=needs)
    yield Package("linux-nvidia", needs=(f"linux-image-{NVIDIA_KERNELS[0]}",))
    yield from ubuntu_server(release, version)
    yield from services(version, "-580")
    yield from ubuntu_driver(release, version, "-580")
    yield Package("nvtop", needs=("libnvidia-compute-580-server",))


def ubuntu_updates():
    """A kernel whose modules need a later driver."""
    kernel, release = LATER_UBUNTU_KERNEL, "580.130.01"
    version = f"{release}-0ubuntu0.24.04.1"
    yield Package(f"linux-image-{kernel}", script=f"kernel {kernel}")
    needs = (f"linux-image-{kernel}", f"nvidia-kernel-common-580-server (>= {release})")
    yield Package(f"linux-modules-nvidia-580-server-open-{kernel}", needs=needs, script=f"prebuilt {kernel}")
    yield from ubuntu_server(release, version)


def ubuntu_server(release, version):
    yield Package("nvidia-kernel-common-580-server", version)
    yield Package("libnvidia-compute-580-server", version, files=library(release), conflicts=("libnvidia-compute-580",))
    parts = ("nvidia-kernel-common-580-server=", "libnvidia-compute-580-server=")
    yield Package("nvidia-headless-no-dkms-580-server-open", version, needs=parts)
    yield Package("nvidia-utils-580-server", version, needs=parts)


def ubuntu_driver(release, version, suffix):
    """From branch 590 on, the names have no suffix."""
    other = "-580" if not suffix else ""
    parts = (f"nvidia-dkms{suffix}-open=", f"libnvidia-compute{suffix}=")
    yield Package(f"nvidia-driver{suffix}-open", version, needs=parts)
    rivals = (f"nvidia-dkms{other}-open",)
    yield Package(f"nvidia-dkms{suffix}-open", version, needs=("dkms",), conflicts=rivals, **built_here(release))
    rivals = (f"libnvidia-compute{other}", "libnvidia-compute-580-server")
    yield Package(f"libnvidia-compute{suffix}", version, files=library(release), conflicts=rivals)


def nvidia_for_ubuntu():
    """No package pins an exact version."""
    for release, suffix in ((EARLY_580, "-580"), (LATE_580, "-580"), (OLD, "")):
        version = f"{release}-1ubuntu1"
        yield Package(f"nvidia-open{suffix}", version, needs=(f"nvidia-driver{suffix}-open>=",))
        yield from ubuntu_driver(release, version, suffix)
        yield from services(version)
        yield pinning(release[:3]) if release != EARLY_580 else Package("nvlsm")


def enterprise_linux():
    yield from common()
    yield Package("python3-dnf-plugin-versionlock", provides=("dnf-command(versionlock)",), script="versionlock -")
    yield Package("libglx0")
    for kernel in EL_KERNELS:
        version = kernel.removesuffix(".x86_64")
        for name, release in (("kernel", kernel), ("kernel-64k", f"{kernel}+64k")):
            side_by_side = "installonlypkg(kernel)"
            yield Package(name, version, needs=(f"{name}-core=", f"{name}-modules="), provides=(side_by_side,))
            yield Package(f"{name}-core", version, provides=(side_by_side,), script=f"kernel {release}")
            yield Package(f"{name}-modules", version, needs=(f"{name}-core=",), provides=(side_by_side,))
            provides = (side_by_side, f"kernel-devel-uname-r = {release}")
            yield Package(f"{name}-devel", version, needs=("gcc",), provides=provides, files=headers(release))
            yield Package(f"{name}-devel-matched", version, needs=(f"{name}-devel=", f"{name}-core="))


def epel():
    matched = [f"({name}-devel-matched if {name}-core)" for name in ("kernel", "kernel-64k")]
    yield Package("dkms", needs=("gcc", *matched))


def nvidia_for_el():
    """Fabric Manager lags behind the driver by one release."""
    yield Package("nvlsm")
    yield Package("nvidia-cuda-toolkit", "12.4-1", needs=("nvidia-driver-cuda-libs",))
    yield Package("nvidia-profiler", f"3:{OLD}-1", needs=("nvidia-driver-cuda-libs=",))
    for release in (EARLY_580, LATE_580, OLD, NEW):
        version = f"3:{release}-1"
        for head, module, rival in (("nvidia-open", "open", "latest"), ("cuda-drivers", "latest", "open")):
            yield Package(head, version, needs=(f"kmod-nvidia-{module}-dkms=", "nvidia-driver-cuda="))
            relations = {"needs": ("dkms", "nvidia-kmod-common="), "conflicts": (f"kmod-nvidia-{rival}-dkms",)}
            yield Package(f"kmod-nvidia-{module}-dkms", version, **built_here(release, "kmod"), **relations)
        yield Package("nvidia-kmod-common", version)
        yield Package("nvidia-driver-cuda", version, needs=("nvidia-driver-cuda-libs=", "nvidia-kmod-common="))
        yield Package("nvidia-driver-cuda-libs", version, needs=("libnvidia-ml=",))
        yield Package("libnvidia-ml", version, files=library(release))
        yield Package("nvidia-settings", version)
        yield Package("libnvidia-fbc", version, twin=True)
        yield from services(f"{release}-1") if release != NEW else ()
