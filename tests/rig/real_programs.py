"""Real programs on a recorded host. Each runs with that host's tree as its root, and so sees nothing of this machine.

NVIDIA's run on its mock NVML, so no GPU, kernel module or CUDA is involved.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

# A folder with these programs and the mock libnvidia-ml.so.VERSION.
NVIDIA_FOLDER = os.environ.get("GPUREADY_NVIDIA_PROGRAMS")
NVIDIA_PROGRAMS = ("nvidia-ctk", "nvidia-cdi-hook", "nvidia-container-runtime", "nvidia-smi")
# Paths of real containerd programs, of any versions.
CONTAINERDS = list(filter(None, os.environ.get("GPUREADY_CONTAINERDS", "").split(os.pathsep)))
LIBRARIES = "usr/lib64"
# Linux keeps these numbers for experiments, so the nodes lead to no device of this machine.
GPU_MAJOR = 120
UVM_MAJOR = 121
MODPROBE = f"""#!/bin/sh
# Stand-in for modprobe: a module only registers its number.
case $1 in nvidia[-_]uvm) echo '{UVM_MAJOR} nvidia-uvm' >>/proc/devices ;; esac
"""


def install(host, program, **variables):
    """It takes the place of the stand-in of its name."""
    name = Path(program).name
    _copy(host, program, f"usr/bin/{name}")
    settings = [f"{key}={value}" for key, value in variables.items()]
    command = ["env", "PATH=/usr/bin", f"LD_LIBRARY_PATH=/{LIBRARIES}", *settings, shutil.which("chroot"), host.root]
    host.write(f"usr/sbin/{name}", f'#!/bin/sh\nexec {shlex.join(map(str, command))} /usr/bin/{name} "$@"\n', 0o755)
    # The product names files by their paths outside the root.
    way_in = host.root / host.root.relative_to("/")
    if not way_in.is_symlink():
        way_in.parent.mkdir(parents=True, exist_ok=True)
        way_in.symlink_to(os.path.relpath(host.root, way_in.parent))


def install_nvidia(host, gpus):
    """As just after a boot: the driver is loaded, and nothing has used CUDA yet."""
    (library,) = Path(NVIDIA_FOLDER).glob("libnvidia-ml.so.*.*")
    version = library.name.partition(".so.")[2]
    host.software.install_driver(version)
    host.boot()
    _copy(host, library, f"{LIBRARIES}/{library.name}")
    host.write(f"{LIBRARIES}/libcuda.so.{version}", "")
    for name in NVIDIA_PROGRAMS:
        install(host, Path(NVIDIA_FOLDER, name), MOCK_NVML_NUM_DEVICES=gpus, MOCK_NVML_DRIVER_VERSION=version)
    _copy(host, "/bin/sh", "bin/sh")
    host.write("sbin/modprobe", MODPROBE, 0o755)
    host.write("proc/devices", f"Character devices:\n{GPU_MAJOR} nvidia\n")
    host.write("dev/null", "")
    for node in host.root.glob("dev/nvidia*"):
        node.unlink()
    for name, minor in {"ctl": 255, **{number: number for number in range(gpus)}}.items():
        os.mknod(host.root / f"dev/nvidia{name}", 0o20666, os.makedev(GPU_MAJOR, minor))


def _copy(host, source, name):
    needed = subprocess.run(["ldd", source], capture_output=True, text=True, check=False).stdout
    files = {name: source} | {path[1:]: path for path in re.findall(r"(/\S+) \(0x", needed)}
    for target, path in files.items():
        (host.root / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, host.root / target)


def version_of(program):
    return subprocess.check_output([program, "--version"], text=True).replace(" v", " ")
