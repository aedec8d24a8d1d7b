"""Debian's real driver packages, from its archive, in a Debian root of their own. Nothing loads the module.

The root's GPUs are recorded ones, on nouveau, and it is said to run an older kernel than the one that is installed.
"""

import shlex
import subprocess

import pytest

from tests.integration.helpers import play, refused, succeeded
from tests.rig import layouts
from tests.rig.fleet import Fleet
from tests.rig.guest.image import debian_mirror, write_files

COMPONENTS = "main contrib non-free non-free-firmware"
ROLE = play(roles=["gpuready.fleet.nvidia_driver"])
FILES = {
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nCOMPRESS=zstd\nCOMPRESSLEVEL=1\n",
    "etc/dpkg/dpkg.cfg.d/quick": "force-unsafe-io\n",
}
# In namespaces of its own, with no view of this machine's devices.
ENTER = """
mount -t proc proc {root}/proc
for name in cmdline sys/kernel/osrelease sys/kernel/random/boot_id; do
    mount --bind {host}/proc/$name {root}/proc/$name
done
mount --bind {host}/sys {root}/sys
exec chroot {root} /usr/bin/env TMPDIR=/tmp HOME=/root "$@"
"""


class Root:
    def __init__(self, folder, suite, host):
        self.path = folder / "root"
        write_files(folder / "overlay", FILES)
        options = ["--variant=apt", "--include=python3 linux-image-amd64 initramfs-tools zstd"]
        options += [f"--essential-hook=sync-in {folder}/overlay /"]
        subprocess.run(["mmdebstrap", "--quiet", *options, suite, self.path, debian_mirror()], check=True)
        script = shlex.quote(ENTER.format(root=self.path, host=host.root))
        self.enter = folder / "enter"
        self.enter.write_text(f'#!/bin/sh\nexec unshare --mount --pid --fork sh -ec {script} sh "$@"\n')
        self.python = folder / "python"
        self.python.write_text(f'#!/bin/sh\nexec {self.enter} python3 "$@"\n')
        for path in (self.enter, self.python):
            path.chmod(0o755)

    def sh(self, command):
        return subprocess.check_output([self.enter, "sh", "-ec", command], text=True)

    def packages(self):
        return self.sh("dpkg-query --show").splitlines()


@pytest.mark.parametrize(("suite", "branch"), [("trixie", "550"), ("bookworm", "535")])
def test_the_module_is_built_for_the_next_kernel_and_removal_leaves_the_earlier_packages(tmp_path, suite, branch):
    fleet = Fleet(tmp_path)
    host = fleet.add_host("debian", layouts.TWO_T4, {"gpuready_driver_source": "distribution", "gpuready_root": "/"})
    host.write("sys/module/nouveau/refcnt", "1\n")
    host.write("proc/sys/kernel/osrelease", "6.0.0-1-amd64\n")
    root = Root(tmp_path, suite, host)
    fleet.variables["ansible_python_interpreter"] = str(root.python)
    fleet.environment["ANSIBLE_REMOTE_TMP"] = "/tmp"
    (kernel,) = root.sh("ls /lib/modules").split()

    assert "non-free" in refused(fleet.run(ROLE)).output
    root.sh(f"sed -i 's/ main$/ {COMPONENTS}/' /etc/apt/sources.list")
    before = root.packages()
    assert f"add nvidia-kernel-dkms {branch}." in succeeded(fleet.run(ROLE, "--check", "--diff")).output
    assert (root.packages(), root.sh("ls /var/lib | grep gpuready || true")) == (before, "")

    assert "A reboot is owed" in succeeded(fleet.run(ROLE)).output
    module = root.sh(f"modinfo -k {kernel} -F vermagic nvidia-current; modinfo -k {kernel} -F version nvidia-current")
    assert (module.split()[0], module.split()[-1][:3], root.sh("ls /lib/modules").split()) == (kernel, branch, [kernel])
    assert succeeded(fleet.run(ROLE)).changed == 0

    succeeded(fleet.run(ROLE, "-e", "gpuready_state=absent"))
    assert root.packages() == before
    assert root.sh("find /lib/modules /var/lib -name 'nvidia-current*' -o -name gpuready") == ""
