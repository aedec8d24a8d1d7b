import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._boot import grub
from plugins.module_utils._boot.goal import Change, Goal
from plugins.module_utils._boot.grub_menu import default_args
from plugins.module_utils._boot.kernel_args import Staging
from plugins.module_utils._host.machine import HostError, Machine
from tests.rig import layouts, platforms
from tests.rig.recorded_host import RecordedHost
from tests.unit.helpers import IOMMU_ON, codes, is_settled, plan, stage, text

LINUX, DEFAULT = "GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"


def args_after_staging(host, **values):
    stage(host, **values)
    assert plan(host, **values)["work"] == {}
    return " ".join(host.next_args().split()[2:])


@pytest.mark.parametrize(
    ("defaults", "drop_ins", "expected"),
    [
        (f"{LINUX}='console=tty0 acpi_osi=\"Windows 2020\"'", {}, f'console=tty0 acpi_osi="Windows 2020" {IOMMU_ON}'),
        (f'#{LINUX}="{IOMMU_ON}"\n{LINUX}="{IOMMU_ON}"\n{LINUX}=audit=1 # later', {}, f"audit=1 {IOMMU_ON}"),
        (f'export {LINUX}="a=1 \\\n  b=2"\n  {DEFAULT}=quiet', {}, f"a=1 b=2 {IOMMU_ON} quiet"),
        (f'{DEFAULT}="intel-iommu=sm_on,on"', {}, "iommu=pt intel-iommu=sm_on,on"),
        (f'{DEFAULT}="{IOMMU_ON}"', {"50-cloud.cfg": f"{DEFAULT}=console=ttyS0"}, f"{IOMMU_ON} console=ttyS0"),
        ("", {"zzzz-hoster.cfg": f"{LINUX}=nomodeset"}, f"nomodeset {IOMMU_ON}"),
    ],
)
def test_the_drop_in_wins_and_keeps_the_rest(make_host, defaults, drop_ins, expected):
    host = make_host()
    host.write("etc/default/grub", defaults)
    for name, content in drop_ins.items():
        host.write(f"etc/default/grub.d/{name}", content)
    host.platform.regenerate()
    assert args_after_staging(host) == expected
    assert host.read("etc/default/grub") == defaults


def test_a_later_drop_in_is_noticed_and_outranked(make_host):
    host = make_host()
    stage(host)
    host.write("etc/default/grub.d/zzz-new.cfg", f"{LINUX}=new")
    host.platform.regenerate()
    assert args_after_staging(host) == f"new {IOMMU_ON} quiet"
    assert sorted(path.name for path in host.root.glob("etc/default/grub.d/*")) == ["zzz-new.cfg", "zzzz-gpuready.cfg"]


def test_amd_needs_no_enabling_argument_and_pt_is_optional(make_host):
    assert args_after_staging(make_host(cpu="amd")) == "iommu=pt quiet"
    assert args_after_staging(make_host(name="other"), iommu_pt=False) == "intel_iommu=on quiet"


def test_a_contradiction_is_replaced_only_on_request(make_host):
    host = make_host(args="quiet intel_iommu=off,igfx_off\tiommu=off iommu=off")
    findings = plan(host)["findings"]
    assert codes(findings) == ["kernel_arg_conflict"]
    assert "intel_iommu=off,igfx_off" in text(findings)
    assert args_after_staging(host, replace_kernel_args=True) == f"intel_iommu=igfx_off {IOMMU_ON} quiet"
    assert codes(plan(host)["findings"]) == []


@pytest.mark.parametrize(
    ("defaults", "cause"), [(f'{LINUX}="quiet"\r\n', "CRLF"), (f'{LINUX}="quiet\n', "etc/default/grub")]
)
def test_damaged_settings_are_refused_with_the_cause(make_host, defaults, cause):
    host = make_host()
    host.write("etc/default/grub", defaults)
    findings = plan(host)["findings"]
    assert codes(findings) == ["boot_settings_unreadable"]
    assert cause in text(findings)


def test_not_configured_owed_and_live_are_told_apart(make_host):
    host = make_host()

    def states():
        planned = plan(host)
        return planned["staged"], planned["reboot_owed"], planned["live"]

    assert states() == (False, True, False)
    assert plan(host, "verify")["reboot_owed"] is False
    stage(host)
    assert states() == (True, True, False)
    host.boot()
    assert states() == (True, False, True)


def test_off_in_firmware(make_host):
    assert codes(plan(make_host(firmware=False))["findings"]) == ["iommu_off_in_firmware"]


def test_a_reboot_that_did_not_bring_the_arguments_is_not_owed_again(make_host):
    host = make_host()
    stage(host)
    host.write("proc/sys/kernel/random/boot_id", "another")
    assert codes(plan(host)["findings"]) == ["kernel_args_not_applied"]


@pytest.mark.parametrize(
    ("interrupts", "values", "expected"),
    [
        ("IR-PCI-MSI", {}, []),
        ("PCI-MSI", {}, ["interrupt_remapping_missing"]),
        ("PCI-MSI", {"kernel_args": "vfio-iommu-type1.allow_unsafe_interrupts=1"}, []),
        ("ITS-MSI", {}, []),
    ],
)
def test_missing_interrupt_remapping_is_not_off_in_firmware(make_host, interrupts, values, expected):
    host = make_host(args=IOMMU_ON)
    host.write("proc/interrupts", f" 24: 0 0 {interrupts} 0-edge ahci\n")
    assert codes(plan(host, **values)["findings"]) == expected


def test_an_argument_that_turns_remapping_off_is_named(make_host):
    findings = plan(make_host(args=f"{IOMMU_ON} intremap=off"))["findings"]
    assert (codes(findings), "holds intremap=off" in text(findings)) == (["kernel_arg_conflict"], True)


def test_arm_gets_passthrough_only_on_request(make_host):
    host = make_host(cpu="arm")
    assert args_after_staging(host) == "quiet"
    assert args_after_staging(host, iommu_pt=True) == "iommu.passthrough=1 quiet"


PAGES = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4"


def test_extra_arguments_keep_their_order_change_and_go(make_host):
    host = make_host(cpu="amd", args="console=tty0")
    assert args_after_staging(host, kernel_args=[PAGES, "console=ttyS0,9600"]) == (
        f"iommu=pt {PAGES} console=ttyS0,9600 console=tty0"
    )
    host.boot()
    assert is_settled(host), "without the variable, what was staged stays"
    assert args_after_staging(host, kernel_args="hugepages=8") == "iommu=pt hugepages=8 console=tty0"
    host.boot()
    assert args_after_staging(host, kernel_args=[]) == "iommu=pt console=tty0"
    assert plan(host)["reboot_owed"]
    host.boot()
    assert is_settled(host)


def test_a_container_host_gets_only_its_extra_arguments(make_host):
    assert args_after_staging(make_host(), workload="container", kernel_args="hugepages=8") == "hugepages=8 quiet"


def test_another_value_of_an_extra_argument_contradicts(make_host):
    host = make_host(cpu="amd", args="hugepagesz=1G hugepages=4 pci=realloc")
    values = {"kernel_args": f"{PAGES} pci=noaer"}
    assert codes(plan(host, **values)["findings"]) == ["kernel_arg_conflict"]
    assert args_after_staging(host, replace_kernel_args=True, **values) == f"iommu=pt {PAGES} pci=noaer pci=realloc"
    assert codes(plan(host, kernel_args="amd_iommu=off")["findings"]) == ["kernel_arg_conflict"]


@pytest.mark.parametrize("word", ["a=$(touch x)", "a='b'", 'a="b c"', "a=`b`", "a;b", "a\nb"])
def test_the_module_itself_takes_only_plain_arguments(make_host, word):
    with pytest.raises(HostError, match="not a plain"):
        Staging(Machine(str(make_host().root)), Goal([], [word], []))


@pytest.mark.parametrize(
    ("update_grub", "cause"),
    [
        (": >boot/grub/grub.cfg; : >boot/grub/grub.cfg.new; echo No space >&2; exit 1", "No space"),
        ("exit 0", "lacks iommu=pt"),
    ],
)
def test_a_failed_or_idle_update_grub_leaves_everything_as_it_was(make_host, update_grub, cause):
    host = make_host()
    host.write("usr/sbin/update-grub", f"#!/bin/sh\n{update_grub}\n", 0o755)
    before = host.checksum()
    with pytest.raises(HostError, match=cause):
        stage(host, scope="iommu")
    assert host.checksum() == before


MENU = """
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
else
   set default="%s"
fi
function load_video {
}
menuentry 'Debian' --class debian $menuentry_id_option 'simple' {
\tlinux\t/boot/vmlinuz-2 first
}
submenu 'Advanced options' $menuentry_id_option 'advanced' {
\tmenuentry 'Linux 2' $menuentry_id_option 'two' {
\t\tlinux\t/boot/vmlinuz-2 second
\t}
\tmenuentry "Linux 1" $menuentry_id_option 'one' {
\t\tlinux\t/boot/vmlinuz-1 third -- for-init
\t}
}
"""


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        ("0", "first"),
        ("1>1", "third"),
        ("Advanced options>Linux 1", "third"),
        ("${saved_entry}", "second"),
        ("gone", "first"),
    ],
)
def test_the_entry_that_boots_is_the_one_read(make_host, default, expected):
    host = make_host()
    host.write("boot/grub/grub.cfg", MENU % default)
    host.write("boot/grub/grubenv", "# GRUB Environment Block\nsaved_entry=advanced>two\n####")
    assert default_args(Machine(str(host.root)), "/boot/grub") == [expected]


WORDS = st.lists(st.text("ab=$`'()*;[]\\", min_size=1, max_size=5), max_size=4)


def test_any_argument_stays_text(tmp_path):
    host = RecordedHost(tmp_path / "host", layouts.TWO_T4)
    machine = Machine(str(host.root))

    @given(base=WORDS, add=WORDS, remove=WORDS)
    def check(base, add, remove):
        host.write("etc/default/grub", f"{LINUX}='" + " ".join(base + remove).replace("'", "'\\''") + "'")
        drop_in = grub.DropIn(machine, "", Change([], []))
        machine.write(drop_in.files(Change(add, remove)))
        assert drop_in.args() == [word for word in base if word not in remove] + add

    check()


@pytest.mark.parametrize("platform", [platforms.Debian, platforms.Suse])
def test_the_reference_shapes(reference_data, make_host, platform):
    refused = {"iommu-off": "kernel_arg_conflict", "crlf": "boot_settings_unreadable"}
    shapes = sorted((reference_data / "configs/grub").glob("*.grub"))
    for shape in shapes:
        host = make_host(name=shape.stem, platform=platform)
        (host.root / "etc/default/grub").write_bytes(shape.read_bytes())
        host.platform.regenerate()
        before, original = host.next_args().split()[2:], host.configuration()
        if shape.stem in refused:
            assert codes(plan(host)["findings"]) == [refused[shape.stem]]
            continue
        added = ["iommu=pt"] if shape.stem == "existing-vfio-ids" else IOMMU_ON.split()
        after = args_after_staging(host).split()
        assert ([word for word in after if word not in added], len(after)) == (before, len(before) + len(added))
        stage(host, state="absent")
        assert host.configuration() == original
    assert len(shapes) > len(refused)


def test_the_reference_cloud_drop_in(reference_data, make_host):
    host = make_host()
    shutil.copytree(reference_data / "configs/grub/cloud-override", host.root / "etc/default", dirs_exist_ok=True)
    host.platform.regenerate()
    after = args_after_staging(host).split()
    assert (after[:2], [word.partition("=")[0] for word in after].count("console")) == (IOMMU_ON.split(), 2)


def test_the_reference_bls_host(reference_data, make_host):
    shape = (reference_data / "configs/grub/el9-bls.grub").read_text()
    own = re.search('LINUX="(.*)"', shape)[1]
    host = make_host(platform=platforms.El9, args=own)
    host.write("etc/default/grub", shape)
    assert args_after_staging(host) == f"{own} {IOMMU_ON}"
    assert host.read("etc/default/grub") == shape.replace(own, f"{own} {IOMMU_ON}")
