import json

import pytest

from plugins.module_utils._host.machine import HostError, Machine
from tests.rig import layouts
from tests.rig.platforms import KERNEL
from tests.unit.helpers import IOMMU_ON, codes, is_settled, plan, stage, staged_and_booted


def test_one_of_two_identical_cards(make_host):
    host = staged_and_booted(make_host(), devices="65:00.0")
    assert host.drivers() == {"0000:03:00.0": "ast", "0000:17:00.0": "nouveau", "0000:65:00.0": "vfio-pci"}
    assert host.commands() == ["update-initramfs", "update-grub"]
    assert is_settled(host, devices="65:00.0")


def test_the_companions_go_too_and_the_bridge_stays(make_host):
    host = staged_and_booted(make_host(layouts.RTX_4090))
    assert host.on_vfio() == ["0000:01:00.0", "0000:01:00.1"]


def test_another_device_at_the_address_is_left_alone(make_host):
    host = make_host()
    stage(host, devices="65:00.0")
    host.devices = layouts.parse("0000:65:00.0 144d:a80a 010802 nvme 65")
    host.boot()
    assert host.drivers() == {"0000:65:00.0": "nvme"}
    assert "it is not 10de:1eb8" in host.read("dev/kmsg")


def test_a_group_that_turns_out_shared_is_left_alone_at_boot_and_then_refused(make_host):
    host = staged_and_booted(make_host(layouts.SHARED_GROUP), devices="04:00.0")
    assert host.on_vfio() == []
    assert codes(plan(host, devices="04:00.0")["findings"]) == ["iommu_group_shared"]


@pytest.mark.parametrize(
    "layout", [layouts.SHARED_GROUP, layouts.RTX_4090.replace("snd_hda_intel 1", "snd_hda_intel 2")]
)
def test_groups_first_seen_after_the_reboot_cost_no_second_one(make_host, layout):
    assert is_settled(staged_and_booted(make_host(layout)))


def test_going_back_to_containers_releases_the_cards(make_host):
    host = staged_and_booted(make_host())
    stage(host, workload="container")
    assert plan(host, workload="container")["reboot_owed"]
    host.boot()
    assert host.on_vfio() == []
    assert is_settled(host, workload="container")


def test_a_card_on_a_variant_driver_is_left_to_whoever_bound_it(make_host):
    assert is_settled(make_host("0008:01:00.0 10de:2941 030200 nvgrace_gpu_vfio_pci 4", args=IOMMU_ON))


def test_a_new_kernels_image_is_opened_and_judged(make_host):
    host = staged_and_booted(make_host())
    host.write("boot/vmlinuz-6.2", "")
    host.write("lib/modules/6.2/modules.dep", "")
    host.run("update-initramfs")
    assert is_settled(host)
    host.write("boot/initrd.img-6.2", "\0" * 10240)
    assert list(plan(host)["work"]) == ["initramfs"]


@pytest.mark.parametrize(
    "path",
    [
        "/etc/initramfs-tools/scripts/init-top/00-gpuready-vfio",
        "/etc/initramfs-tools/hooks/gpuready-vfio",
        "/var/lib/gpuready/state.json",
    ],
)
def test_a_deleted_file_is_restored(make_host, path):
    host = staged_and_booted(make_host())
    (host.root / path[1:]).unlink()
    assert "initramfs" in plan(host)["work"]
    stage(host)
    assert is_settled(host)


def test_an_interrupted_rebuild_is_finished(make_host, monkeypatch):
    host = make_host(args=IOMMU_ON)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(Machine, "run", interrupt)
        stage(host)
    assert is_settled(staged_and_booted(host))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo No space left >&2; exit 1", "No space left"),
        (f"touch boot/initrd.img-{KERNEL}.dpkg-bak; echo A hook failed >&2; exit 1", "A hook failed"),
        ("exit 0", "as it was"),
    ],
)
def test_a_failed_or_idle_rebuild_leaves_everything_as_it_was(make_host, command, cause):
    host = make_host(args=IOMMU_ON)
    host.write("usr/sbin/update-initramfs", f"#!/bin/sh\n{command}\n", 0o755)
    before = host.checksum()
    with pytest.raises(HostError, match=cause):
        stage(host)
    assert host.checksum() == before


@pytest.mark.parametrize(
    ("path", "content", "code"),
    [
        (f"lib/modules/{KERNEL}/modules.dep", "", "vfio_unavailable"),
        ("var/lib/gpuready/state.json", "{", "state_unreadable"),
        ("var/lib/gpuready/state.json", '{"version": 2}', "state_unreadable"),
        ("var/lib/gpuready/state.json", '{"version": 1, "initramfs": {"bindings": 3}}', "state_unreadable"),
    ],
)
def test_hosts_that_cannot_be_bound(make_host, path, content, code):
    host = make_host()
    host.write(path, content, 0o755)
    assert codes(plan(host)["findings"]) == [code]


def test_state_file_format_1(make_host):
    host = make_host(args="intel_iommu=off")
    stage(host, devices="17:00.0", replace_kernel_args=True)
    boot, image = host.read("proc/sys/kernel/random/boot_id").strip(), (host.root / f"boot/initrd.img-{KERNEL}").stat()
    assert json.loads(host.read("var/lib/gpuready/state.json")) == {
        "version": 1,
        "kernel_args": {
            "iommu": IOMMU_ON.split(),
            "extra": [],
            "unwanted": [
                "intel_iommu=off",
                "iommu=off",
                "iommu=nopt",
                "iommu.passthrough=0",
                "intremap=off",
                "nointremap",
            ],
            "added": IOMMU_ON.split(),
            "removed": ["intel_iommu=off"],
            "finished": True,
            "boot_id": boot,
        },
        "initramfs": {
            "bindings": [{"address": "0000:17:00.0", "id": "10de:1eb8", "driver": "vfio-pci"}],
            "blacklist": [],
            "images": {f"/boot/initrd.img-{KERNEL}": f"{image.st_size}:{image.st_mtime_ns}"},
            "boot_id": boot,
        },
    }
