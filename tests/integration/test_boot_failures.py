"""Boot steps that fail halfway, through Ansible."""

from tests.integration.helpers import PASSTHROUGH, refused
from tests.rig import layouts


def test_new_bindings_go_again_when_the_kernel_arguments_fail(hosts_only):
    host = hosts_only.add_host("vms", layouts.TWO_T4, PASSTHROUGH, cpu="amd")
    host.write("usr/sbin/update-grub", "#!/bin/sh\necho No space left >&2; exit 1\n", 0o755)
    before = host.configuration()
    run = refused(hosts_only.run("hosts"))
    assert run.codes("error") == [("vms", "host_failed")]
    assert "No space left" in run.output
    assert (host.configuration(), host.commands()) == (before, ["update-initramfs"] * 2)
    host.boot()
    assert host.on_vfio() == []
