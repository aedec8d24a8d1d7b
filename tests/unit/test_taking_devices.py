"""What may be taken from a host, and what may be unbound while it runs."""

import os

import pytest

from plugins.module_utils._host.machine import HostError, Machine
from plugins.module_utils._host.rebind import rebind
from tests.rig import layouts
from tests.unit.helpers import IOMMU_ON, codes, facts_of, is_settled, plan, stage, staged_and_booted, text

GPU, OTHER = "0000:04:00.0", "0000:05:00.0"
BEHIND = f"sys/devices/pci/{OTHER}"
BOTH = {"devices": GPU, "take_from_host": "05:00.0"}


def test_a_foreign_device_is_taken_only_by_name(make_host):
    host = make_host(layouts.SHARED_GROUP, cpu="amd")
    assert f"gpuready_take_from_host: ['{OTHER}']" in text(plan(host, devices=GPU)["findings"])
    assert staged_and_booted(host, **BOTH).on_vfio() == [GPU, OTHER]
    assert is_settled(host, **BOTH)


def test_the_boot_display_is_taken_only_by_name(make_host):
    host = make_host(f"{GPU} 10de:2684 030000 nouveau 1 boot_vga", cpu="amd")
    assert codes(plan(host)["findings"]) == ["no_gpu"]
    assert staged_and_booted(host, take_from_host=[GPU]).on_vfio() == [GPU]


def test_a_named_device_that_no_gpu_needs_stays(make_host):
    host = make_host(layouts.SHARED_GROUP, cpu="amd")
    values = BOTH | {"devices": "0a:00.0"}
    assert codes(plan(host, **values)["findings"], "warning") == ["take_from_host_unused"]
    assert staged_and_booted(host, **values).on_vfio() == ["0000:0a:00.0"]


NVME = f"{BEHIND}/nvme/nvme0"
SUBSYSTEM = "sys/devices/virtual/nvme-subsystem/nvme-subsys0"


@pytest.mark.parametrize(
    ("mount", "links", "use"),
    [
        ("259:1 / / rw - ext4 /dev/x", {"sys/dev/block/259:1": f"{NVME}/nvme0n1"}, "the file system /"),
        (
            "253:0 / / rw shared:1 - xfs /dev/mapper/root",
            {
                "sys/dev/block/253:0": "sys/devices/virtual/block/dm-0",
                "sys/devices/virtual/block/dm-0/slaves/md0p1": "sys/devices/virtual/block/md0/md0p1",
                "sys/devices/virtual/block/md0/md0p1/partition": "sys",
                "sys/devices/virtual/block/md0/slaves/sda": "sys/devices/pci/0000:00:1f.2/sda",
                "sys/devices/virtual/block/md0/slaves/nvme0n1": f"{NVME}/nvme0n1",
            },
            "the file system /",
        ),
        (
            "259:1 / / rw - ext4 /dev/x",
            {"sys/dev/block/259:1": f"{SUBSYSTEM}/nvme0n1", f"{SUBSYSTEM}/nvme0": NVME},
            "the file system /",
        ),
        (
            "0:31 /@ / rw - btrfs /dev/sda",
            {
                "sys/class/block/sda": "sys/devices/pci/0000:00:1f.2/sda",
                "sys/fs/btrfs/pool/devices/sda": "sys/devices/pci/0000:00:1f.2/sda",
                "sys/fs/btrfs/pool/devices/nvme0n1": f"{NVME}/nvme0n1",
            },
            "the file system /",
        ),
        ("0:25 / / rw - zfs rpool/ROOT", {}, "the root file system, for all that sysfs shows"),
        ("8:1 / / rw - ext4 /dev/sda1", {"sys/class/net/eno1": f"{BEHIND}/net/eno1"}, "the network link eno1"),
    ],
)
def test_what_the_host_lives_on_is_never_taken(make_host, mount, links, use):
    host = make_host(layouts.SHARED_GROUP, cpu="amd")
    host.write("proc/self/mountinfo", f"29 1 {mount} rw\n")
    host.write(f"{BEHIND}/net/eno1/operstate", "up\n")
    for link, target in links.items():
        host.link(link, target)
    findings = plan(host, **BOTH)["findings"]
    assert codes(findings) == ["device_vital"]
    assert f"carries {use}" in text(findings)


DISKS = f"{GPU} 10de:1eb8 030200 nouveau 9\n{OTHER} 144d:a80a 010802 nvme 9"


def mount(host, line):
    host.write("proc/self/mountinfo", f"{host.read('proc/self/mountinfo')}30 29 {line}\n")


@pytest.mark.parametrize(
    ("line", "links", "use"),
    [
        ("0:40 / /tank rw - zfs tank rw", {}, "the file system /tank"),
        ("8:1 / /pool rw - bcachefs /dev/sda2:/dev/nvme0n1 rw", {}, "the file system /pool"),
        (
            "230:0 / /v rw - ext4 /dev/zd0 rw",
            {"sys/dev/block/230:0": "sys/devices/virtual/block/zd0"},
            "the file system /v",
        ),
        (
            "8:1 / /x rw - xfs /dev/sda2 rw,logdev=/dev/nvme0n1",
            {"sys/class/block/nvme0n1": f"{NVME}/nvme0n1"},
            "the file system /x",
        ),
        ("0:41 / /tmp rw - tmpfs none rw", {"proc/spl/kstat/zfs/vms/state": "sys"}, "the ZFS pool vms"),
        (
            "0:41 / /tmp rw - tmpfs none rw",
            {
                "sys/class/block/nvme0n1": f"{NVME}/nvme0n1",
                f"{NVME}/nvme0n1/holders/md0": "sys/devices/virtual/block/md0",
            },
            "the block device md0",
        ),
    ],
)
def test_storage_in_use_is_never_taken_or_offered_even_if_it_cannot_be_traced(make_host, line, links, use):
    host = make_host(DISKS, cpu="amd")
    mount(host, line)
    for link, target in links.items():
        host.link(link, target)
    assert "gpuready_take_from_host" not in text(plan(host, devices=GPU)["findings"])
    findings = plan(host, **BOTH)["findings"]
    assert codes(findings) == ["device_vital"]
    assert f"carries {use}" in text(findings)


def test_mounts_without_a_disk_make_none_vital(make_host):
    host = make_host(DISKS, cpu="amd")
    mount(host, "7:0 / /snap/core ro - squashfs /dev/loop0 ro")
    host.link("sys/dev/block/7:0", "sys/devices/virtual/block/loop0")
    mount(host, "0:50 / /etc/pve rw - fuse /dev/fuse rw")
    mount(host, "0:51 / /home rw - nfs4 files:/home rw")
    assert codes(plan(host, **BOTH)["findings"]) == []


def test_a_disk_that_is_already_on_vfio_is_not_suspected(make_host):
    host = staged_and_booted(make_host(DISKS, cpu="amd"), **BOTH)
    mount(host, "0:40 / /tank rw - zfs tank rw")
    assert is_settled(host, **BOTH)


def test_a_cards_own_usb_port_is_spared_while_a_link_hangs_on_it(make_host):
    host = make_host(layouts.RTX_4090 + "0000:01:00.2 10de:1ad6 0c0330 xhci_hcd 1", cpu="amd")
    host.link("sys/class/net/usb0", "sys/devices/pci/0000:01:00.2/usb3/net/usb0")
    host.write("sys/class/net/usb0/operstate", "up\n")
    assert codes(plan(host, devices="01:00.0")["findings"]) == ["device_vital"]
    host.write("sys/class/net/usb0/operstate", "down\n")
    assert codes(plan(host, devices="01:00.0")["findings"]) == []


@pytest.mark.parametrize(
    ("values", "bound", "warnings"),
    [({}, 12, []), ({"nvswitches": False}, 8, []), ({"devices": "41:00.0"}, 1, ["nvswitches_left"])],
)
def test_nvswitches_go_with_all_of_their_gpus(make_host, values, bound, warnings):
    host = staged_and_booted(make_host(layouts.HGX_H100), **values)
    assert (len(host.on_vfio()), codes(plan(host, **values)["findings"], "warning")) == (bound, warnings)


T4 = "0000:17:00.0"
LIVE = {"devices": T4, "live_bind": True}
MOVES = [{"address": T4, "id": "10de:1eb8", "driver": "vfio-pci"}]


def open_by_a_process(host, node):
    host.write("proc/4242/comm", "python\n")
    (host.root / "proc/4242/fd").mkdir()
    (host.root / "proc/4242/fd/7").symlink_to(node)


def test_a_live_binding_owes_no_reboot_and_needs_the_iommu_on(make_host):
    planned = plan(make_host(args=IOMMU_ON), **LIVE)
    assert (planned["work"]["vfio_live"]["moves"], planned["reboot_owed"]) == (MOVES, False)
    planned = plan(make_host(name="off"), **LIVE)
    assert (sorted(planned["work"]), planned["reboot_owed"]) == (["initramfs", "iommu"], True)


@pytest.mark.parametrize(
    ("node", "busy"), [("/dev/nvidia3", True), ("/dev/dri/card1", True), ("/dev/nvidia0", False), ("/dev/null", False)]
)
def test_a_busy_gpu_is_named_with_its_holder_and_never_unbound(make_host, node, busy):
    host = make_host(args=IOMMU_ON)
    host.write(f"proc/driver/nvidia/gpus/{T4}/information", "Model: Tesla T4\nDevice Minor: \t 3\n")
    host.link("sys/dev/char/226:1", f"sys/devices/pci/{T4}/drm/card1")
    host.write("sys/dev/char/226:1/uevent", "MAJOR=226\nDEVNAME=dri/card1\n")
    open_by_a_process(host, node)
    findings = plan(host, **LIVE)["findings"]
    assert (codes(findings), "python (pid 4242)" in text(findings)) == (["device_busy"] * busy, busy)
    with pytest.raises(HostError, match="in use by python" if busy else "ended up on nouveau"):
        rebind(Machine(str(host.root)), MOVES, 5)
    assert (host.root / "sys/bus/pci/drivers/nouveau/unbind").exists() != busy


def test_holders_without_an_open_file(make_host):
    host = make_host(f"{T4} 10de:1eb8 030200 nvidia 17", args=IOMMU_ON)
    host.write(f"proc/driver/nvidia/gpus/{T4}/information", "Device Minor: 0\n")
    host.write("proc/7/comm", "trainer\n")
    host.write("proc/7/maps", "7f00-7f01 rw-s 00000000 00:05 812      /dev/nvidia0\n")
    host.write("sys/module/nvidia_drm/parameters/modeset", "Y\n")
    host.write("usr/bin/nvidia-smi", "#!/bin/sh\necho persistence_mode; echo Enabled\n", 0o755)
    host.link("sys/bus/mdev/devices/0a1b", f"sys/devices/pci/{T4}/0a1b")
    assert facts_of(host)["holders"][T4] == [
        "the mediated device 0a1b",
        "the module nvidia_drm (modeset=1)",
        "persistence mode (nvidia-smi -pm 0)",
        "trainer (pid 7)",
    ]


def test_a_gpu_that_a_vm_holds_is_not_released(make_host):
    host = staged_and_booted(make_host(), devices=T4)
    open_by_a_process(host, "/dev/vfio/17")
    assert codes(plan(host, state="absent", live_bind=True)["findings"]) == ["device_busy"]
    stage(host, state="absent")


def test_an_unbind_that_hangs_is_given_up(make_host):
    host = make_host(args=IOMMU_ON)
    os.mkfifo(host.root / "sys/bus/pci/drivers/nouveau/unbind")
    with pytest.raises(HostError, match="unbind hangs"):
        rebind(Machine(str(host.root)), MOVES, 1)


def test_another_device_at_the_address_is_not_unbound(make_host):
    host = make_host(f"{T4} 144d:a80a 010802 nvme 17", args=IOMMU_ON)
    with pytest.raises(HostError, match="no longer 10de:1eb8"):
        rebind(Machine(str(host.root)), MOVES, 1)
