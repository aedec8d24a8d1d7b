"""A boot entry gains and loses only our words, and what would fail halfway is refused beforehand."""

import subprocess

import pytest

from plugins.module_utils._boot import initramfs
from plugins.module_utils._host.machine import HostError, Machine
from plugins.plugin_utils._plan.host import bindings_taken_back
from tests.rig import platforms
from tests.rig.platforms import KERNEL
from tests.unit.helpers import IOMMU_ON, codes, is_settled, plan, stage, staged_and_booted, text

LUKS = "rd.luks.uuid=4a1c"
DEFAULTS = "etc/default/grub"
CMDLINE = "etc/kernel/cmdline"


@pytest.mark.parametrize("platform", [platforms.Debian, platforms.Suse])
@pytest.mark.parametrize(
    ("defaults", "change"),
    [
        ("", f"lose quiet {LUKS}"),
        ("GRUB_CMDLINE_LINUX=quiet\n", f"lose {LUKS}"),
        (f'GRUB_CMDLINE_LINUX="quiet {LUKS} nosmp"\n', "gain nosmp"),
    ],
)
def test_settings_that_differ_from_the_entry_are_refused_until_they_agree(make_host, platform, defaults, change):
    host = make_host(platform=platform, args=f"quiet {LUKS}")
    agreeing = host.read(DEFAULTS)
    host.write(DEFAULTS, defaults)
    findings = plan(host)["findings"]
    assert codes(findings) == ["next_boot_differs"]
    assert f"would {change} if" in text(findings)
    host.write(DEFAULTS, agreeing)
    assert LUKS in staged_and_booted(host).next_args()


def test_a_loss_that_only_the_new_entry_shows_is_put_back(make_host):
    host = make_host(args=f"{LUKS} rd.luks.uuid=77b0")
    host.write(DEFAULTS, f"GRUB_CMDLINE_LINUX={LUKS}\n")
    before = host.configuration()
    with pytest.raises(HostError, match=r"would also lose rd\.luks\.uuid=77b0"):
        stage(host, scope="iommu")
    assert host.configuration() == before


def test_an_argument_that_grubs_own_script_adds_is_no_loss(make_host):
    host = make_host()
    host.write("etc/grub.d/10_linux", 'args="$args vt.handoff=7"\n')
    host.write("usr/sbin/update-grub", host.read("usr/sbin/update-grub").replace(" ro ", " ro vt.handoff=7 "), 0o755)
    host.platform.regenerate()
    assert "vt.handoff=7" in staged_and_booted(host).next_args()


@pytest.mark.parametrize(("device", "is_the_same"), [("dev/sda1", True), ("dev/sdb1", False)])
def test_the_root_may_be_respelled_but_not_changed(make_host, device, is_the_same):
    host = make_host()
    (host.root / "dev/sda1").mkdir()
    host.link("dev/disk/by-uuid/0a1b", device)
    host.write("usr/sbin/update-grub", host.read("usr/sbin/update-grub").replace("/dev/sda1", "UUID=0a1b"), 0o755)
    if is_the_same:
        assert is_settled(staged_and_booted(host))
    else:
        with pytest.raises(HostError, match="lose root=/dev/sda1 and gain root=/dev/sdb1"):
            stage(host)


@pytest.mark.parametrize("scope", ["iommu", "site"])
@pytest.mark.parametrize(("platform", "path"), [(platforms.Proxmox, CMDLINE), (platforms.ProxmoxWithGrub, DEFAULTS)])
def test_proxmoxs_entries_are_compared_before_they_are_written(make_host, platform, path, scope):
    host = make_host(platform=platform, args=f"quiet {LUKS}")
    host.write(path, host.read(path).replace(LUKS, ""))
    before = host.configuration()
    with pytest.raises(HostError, match=f"would lose {LUKS}"):
        stage(host, scope=scope)
    assert (host.configuration(), host.commands()) == (before, [])
    assert LUKS in host.next_args()


def test_a_rebuild_whose_hook_rewrites_the_entry_is_put_back(make_host):
    host = make_host(platform=platforms.Arch, args=LUKS)
    hook = f"sed -i 's/{LUKS}//' \"$root/boot/loader/entries/arch.conf\"\n"
    host.write("usr/sbin/mkinitcpio", host.read("usr/sbin/mkinitcpio") + hook, 0o755)
    before = host.configuration()
    with pytest.raises(HostError, match=f"would also lose {LUKS}"):
        stage(host)
    assert host.configuration() == before


@pytest.mark.parametrize("platform", [platforms.El9, platforms.Arch, platforms.Proxmox])
@pytest.mark.parametrize("content", ["", "\n"])
def test_an_empty_kernel_cmdline_does_not_become_our_words_alone(make_host, platform, content):
    host = make_host(platform=platform)
    host.write(CMDLINE, content)
    assert codes(plan(host)["findings"]) == ["next_boot_differs"]
    host.write(CMDLINE, "root=/dev/sda1 ro quiet\n")
    stage(host)
    assert host.read(CMDLINE) == f"root=/dev/sda1 ro quiet {IOMMU_ON}\n"


@pytest.mark.parametrize("platform", [platforms.Debian, platforms.Suse, platforms.ProxmoxWithGrub])
@pytest.mark.parametrize(
    ("start", "cause"), [("\ufeff# GRUB\n", "byte order mark"), ("GRUB_TIMEOUT = 3\n", "not found")]
)
def test_settings_at_which_grubs_tools_stop_are_refused_beforehand(make_host, platform, start, cause):
    host = make_host(platform=platform)
    host.write(DEFAULTS, start + host.read(DEFAULTS))
    with pytest.raises(subprocess.CalledProcessError):
        host.run("grub2-mkconfig" if platform is platforms.Suse else "update-grub")
    findings = plan(host)["findings"]
    assert codes(findings) == ["boot_settings_unreadable"]
    assert cause in text(findings)


@pytest.fixture
def make_immutable():
    paths = []

    def make(path):
        if subprocess.run(["sh", "-c", 'chattr +i "$0"', path], capture_output=True, check=False).returncode:
            pytest.skip("chattr +i needs root, and a file system that has the flag")
        paths.append(path)

    yield make
    for path in paths:
        subprocess.run(["chattr", "-i", path], check=True)


@pytest.mark.parametrize(
    ("platform", "path"),
    [
        (platforms.Suse, DEFAULTS),
        (platforms.El9, DEFAULTS),
        (platforms.El9, "boot/loader/entries"),
        (platforms.Debian, "boot/grub/grub.cfg"),
        (platforms.Debian, platforms.Debian.image),
    ],
)
def test_an_immutable_file_is_refused_beforehand(make_host, make_immutable, platform, path):
    host = make_host(platform=platform)
    make_immutable(host.root / path)
    findings = plan(host)["findings"]
    assert codes(findings) == ["boot_settings_unreadable"]
    assert f"/{path} is immutable" in text(findings)


def test_an_immutable_file_that_needs_no_change_is_no_obstacle(make_host, make_immutable):
    host = make_host(platform=platforms.El9)
    host.write(DEFAULTS, f'GRUB_CMDLINE_LINUX="{IOMMU_ON}"\n')
    make_immutable(host.root / DEFAULTS)
    assert is_settled(staged_and_booted(host))


def test_new_bindings_can_be_taken_back_when_the_arguments_fail(make_host):
    host = make_host(cpu="amd")
    host.write("usr/sbin/update-grub", "#!/bin/sh\necho No space >&2; exit 1\n", 0o755)
    before = host.configuration()
    planned = plan(host)
    with pytest.raises(HostError, match="No space"):
        stage(host)
    initramfs.apply(Machine(str(host.root)), **bindings_taken_back(planned))
    assert host.configuration() == before
    host.boot()
    assert host.on_vfio() == []


@pytest.mark.parametrize("rebooted", [True, False])
def test_teardown_finds_older_entries_after_the_root_is_respelled(make_host, rebooted):
    host = staged_and_booted(make_host(platform=platforms.El9))
    host.platform.install_kernel("6.2")
    host.write(CMDLINE, host.read(CMDLINE).replace("root=/dev/sda1", "root=UUID=0a1b"))
    host.platform.install_kernel("6.3")
    host.write("boot/loader/entries/other.conf", other := f"linux /other\noptions root=/dev/sdb1 {IOMMU_ON}\n")
    if rebooted:
        host.boot()
    stage(host, state="absent")
    for version in ("0-rescue", KERNEL, "6.2", "6.3"):
        assert "iommu" not in host.read(f"boot/loader/entries/a-{version}.conf"), version
    assert host.read("boot/loader/entries/other.conf") == other


def test_a_new_entry_keeps_the_hosts_own_word_that_we_added_only_elsewhere(make_host):
    host = make_host(platform=platforms.El9)
    host.write(CMDLINE, "root=/dev/sda1 iommu=pt\n")
    stage(host)
    host.platform.install_kernel("6.2")
    stage(host, state="absent")
    assert host.next_args().split() == ["root=/dev/sda1", "iommu=pt"]
