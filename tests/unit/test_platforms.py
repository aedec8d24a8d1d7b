"""Every boot loader and initramfs tool, on recorded files and stand-in commands."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._boot.goal import Change
from plugins.module_utils._boot.grub import DefaultsFile
from plugins.module_utils._boot.sources import EditedFile, EntryFile
from plugins.module_utils._host.machine import File, HostError, Machine
from tests.rig import platforms
from tests.rig.platforms import EFI_VARIABLE, KERNEL
from tests.unit.helpers import IOMMU_ON, codes, facts_of, is_settled, plan, stage, staged_and_booted, text

PAGES = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4"
WANTED = {"devices": "65:00.0", "replace_kernel_args": True, "kernel_args": PAGES}
every_platform = pytest.mark.parametrize("platform", platforms.ALL, ids=lambda platform: platform.__name__)


def test_the_loader_and_the_builder_are_recognised(make_host):
    facts = [facts_of(make_host(name=each.__name__, platform=each)) for each in platforms.ALL]
    assert [(each["boot"]["loader"], each["vfio"]["initramfs"]) for each in facts] == [
        ("grub", "initramfs-tools"),
        ("grub2", "dracut"),
        *[("bls", "dracut")] * 2,
        *[("systemd-boot", "mkinitcpio")] * 2,
        *[("proxmox", "initramfs-tools")] * 2,
        ("ostree", "rpm-ostree"),
    ]


@every_platform
def test_there_and_back_again(make_host, platform):
    host = make_host(platform=platform, args="quiet intel_iommu=off,igfx_off console=tty0")
    original = host.configuration()
    assert codes(plan(host)["findings"]) == ["kernel_arg_conflict"]
    staged_and_booted(host, **WANTED)
    args = " ".join(host.next_args().split())
    assert f"intel_iommu=igfx_off {IOMMU_ON} {PAGES}" in args
    assert ("quiet console=tty0" in args, "=off" in args) == (True, False)
    assert host.on_vfio() == ["0000:65:00.0"]
    assert is_settled(host, **WANTED)

    stage(host, state="absent")
    restored = host.configuration()
    # rpm-ostree can only append.
    assert sorted(restored.pop("ostree/kargs", [b""])[0].split()) == sorted(
        original.pop("ostree/kargs", [b""])[0].split()
    )
    assert restored == original
    planned = plan(host, state="absent")
    assert (planned["work"], planned["reboot_owed"]) == ({}, True)
    host.boot()
    assert host.on_vfio() == []
    assert is_settled(host, state="absent")
    assert not list(host.root.rglob("*gpuready*"))


@pytest.mark.parametrize(
    ("platform", "path", "old", "new"),
    [
        (platforms.Suse, "etc/default/grub", 'GRUB_CMDLINE_LINUX="', 'GRUB_TIMEOUT=3\nGRUB_CMDLINE_LINUX="'),
        (platforms.El9, "etc/kernel/cmdline", "quiet", "quiet audit=1"),
        (platforms.El9, f"boot/loader/entries/a-{KERNEL}.conf", " ro ", " ro audit=1 "),
        (platforms.El8, "boot/grub2/grubenv", "boot_success=0", "boot_success=1"),
        (platforms.Arch, "boot/loader/entries/arch.conf", "linux   ", "title Mine\nlinux   "),
        (platforms.Proxmox, "etc/kernel/cmdline", "quiet", "quiet audit=1"),
    ],
)
def test_removal_keeps_what_someone_has_added_since(make_host, platform, path, old, new):
    host = make_host(platform=platform)
    before = host.read(path)
    stage(host, **WANTED)
    host.write(path, host.read(path).replace(old, new))
    host.platform.regenerate()
    stage(host, state="absent")
    assert host.read(path) == before.replace(old, new) != before


def test_an_entry_that_kernel_install_wrote_anew_comes_back_byte_for_byte(make_host):
    host, entry = make_host(platform=platforms.Arch, args="intel_iommu=off"), "boot/loader/entries/arch.conf"
    host.write(entry, original := host.read(entry).replace("=off", "=off systemd.machine_id=a"))
    stage(host, replace_kernel_args=True)
    host.write(entry, moved := original.replace("intel_iommu=off", IOMMU_ON))
    assert moved != original
    stage(host, state="absent")
    assert host.read(entry) == original


def test_a_new_kernel_inherits_the_arguments_and_loses_them_again(make_host):
    host = staged_and_booted(make_host(platform=platforms.El9))
    host.platform.install_kernel("6.2")
    assert IOMMU_ON in host.next_args()
    assert is_settled(host)
    stage(host, state="absent")
    assert host.next_args().split() == ["root=/dev/sda1", "ro", "quiet"]


def test_an_argument_that_was_there_before_stays(make_host):
    host = make_host(platform=platforms.El9)
    host.write(f"boot/loader/entries/a-{KERNEL}.conf", f"linux /vmlinuz\noptions root=/dev/sda1 {IOMMU_ON}\n")
    original = host.configuration()
    stage(host)
    assert IOMMU_ON in host.read("etc/kernel/cmdline")
    stage(host, state="absent")
    assert host.configuration() == original


def test_systemd_boot_provides_for_new_kernels_and_spares_other_systems(make_host):
    host = make_host(platform=platforms.Arch)
    stage(host)
    assert host.read("etc/kernel/cmdline") == f"root=/dev/sda1 ro quiet {IOMMU_ON}\n"
    assert "iommu" not in host.read("boot/loader/entries/other-9.conf")


def test_a_partition_that_proxmox_skips_is_noticed(make_host):
    host = make_host(platform=platforms.Proxmox)
    host.write("dev/disk/by-uuid/AAAA-0002/unusable", "")
    original = host.configuration()
    with pytest.raises(HostError, match="AAAA-0002 lacks intel_iommu=on"):
        stage(host, scope="iommu")
    assert host.configuration() == original


@pytest.mark.parametrize(
    ("platform", "command"),
    [(platforms.Debian, "update-initramfs"), (platforms.El9, "dracut"), (platforms.Arch, "mkinitcpio")],
)
def test_a_build_that_wrecks_the_image_is_rolled_back(make_host, platform, command):
    host = make_host(platform=platform)
    host.write(f"usr/sbin/{command}", f"#!/bin/sh\necho half >{platform.image}; echo No space >&2; exit 1\n", 0o755)
    before = host.checksum()
    with pytest.raises(HostError, match="No space"):
        stage(host)
    assert host.checksum() == before


@every_platform
def test_an_interrupted_change_of_arguments_is_finished(make_host, monkeypatch, platform):
    host = make_host(platform=platform)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Machine, "guarding", interrupt)
        with pytest.raises(KeyboardInterrupt):
            stage(host, scope="iommu")
    assert is_settled(staged_and_booted(host))
    assert host.next_args().count("iommu=pt") == 1


def test_vfio_pci_built_into_the_kernel(make_host):
    host = make_host()
    host.write(f"lib/modules/{KERNEL}/modules.dep", "")
    host.write(f"lib/modules/{KERNEL}/modules.builtin", "kernel/drivers/vfio/pci/vfio-pci.ko\n")
    assert is_settled(staged_and_booted(host))


def test_a_variant_driver_is_put_into_the_image_and_bound(make_host):
    host = make_host("0009:01:00.0 10de:2342 030200 nouveau 4", cpu="arm", platform=platforms.El9)
    host.write("sys/devices/pci/0009:01:00.0/modalias", "pci:v000010DEd00002342sv0sd0bc03sc02i00\n")
    alias = "alias vfio_pci:v000010DEd00002342sv*sd*bc*sc*i* nvgrace_gpu_vfio_pci\n"
    host.write(f"lib/modules/{KERNEL}/modules.alias", alias)
    assert staged_and_booted(host).drivers() == {"0009:01:00.0": "nvgrace_gpu_vfio_pci"}
    assert "nvgrace_gpu_vfio_pci vfio-pci" in host.read(platforms.El9.image)


@pytest.mark.parametrize(
    ("marker", "content", "told"),
    [
        ("etc/NIXOS", "", 'boot.kernelParams = [ "intel_iommu=on" "iommu=pt" ];'),
        (EFI_VARIABLE.format("StubInfo"), "\6\0\0\0s\0", f"Boot the kernel with {IOMMU_ON} and without iommu=off."),
    ],
)
def test_a_host_that_cannot_be_managed_is_told_what_to_set(make_host, marker, content, told):
    host = make_host(args="iommu=off")
    host.write(marker, content)
    planned = plan(host)
    assert (codes(planned["findings"]), planned["work"]) == (["boot_loader_unsupported", "initramfs_unsupported"], {})
    assert told in text(planned["findings"])
    assert "echo vfio-pci >/sys/bus/pci/devices/0000:17:00.0/driver_override" in text(planned["findings"])


def test_a_host_that_was_set_up_by_hand_passes(make_host):
    host = make_host("0000:17:00.0 10de:1eb8 030200 vfio-pci 17", args=IOMMU_ON)
    host.write("etc/NIXOS", "")
    assert is_settled(host)


PLAIN = st.lists(st.sampled_from(["a", "a=1", "a=12", "b=1", "b.c=/d,e"]), max_size=4)
SHAPES = [
    (EditedFile, "# comment a=1\nro {}\r\n"),
    (EditedFile, "ro\t{} -- init"),
    (EntryFile, "title caf\udce9 a=1\noptions ro\noptions  x {}"),
    (DefaultsFile, "#GRUB_CMDLINE_LINUX='a=1'\nexport GRUB_CMDLINE_LINUX='{}' # a=1\n"),
    (DefaultsFile, 'GRUB_CMDLINE_LINUX_DEFAULT="x=\\"y z\\" \\\n {}"\nGRUB_CMDLINE_LINUX=bare'),
]


def test_an_edit_changes_only_its_words_and_is_taken_back_exactly(tmp_path):
    machine, nothing = Machine(str(tmp_path)), Change([], [])

    @given(shape=st.sampled_from(SHAPES), kept=PLAIN, remove=PLAIN, add=PLAIN)
    def check(shape, kept, remove, add):
        original = File(shape[1].format(" ".join(kept + remove)), 0o640)
        source = shape[0](machine, "/file", nothing)
        machine.write({"/file": original})
        before = source.args()
        machine.write(source.files(Change(add, remove)))
        assert sorted(source.args() + remove) == sorted(before + add)
        machine.write(source.files(nothing))
        assert machine.file("/file") == original

    check()
