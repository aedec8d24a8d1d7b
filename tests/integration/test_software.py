"""The driver's and the toolkit's roles on recorded hosts. The package managers are real where they can run."""

import json

from tests.integration.helpers import play, refused, succeeded
from tests.rig import layouts, platforms
from tests.rig.packages.systems import real_or_stand_in
from tests.rig.software import Software
from tests.rig.stand_ins.reboots import rebooting

FABRIC = "usr/share/nvidia/nvswitch/fabricmanager.cfg"


def test_driver_and_toolkit_share_a_reboot_then_upgrade_then_go(hosts_only):
    wishes = {
        "gpuready_driver_owner": "host",
        "gpuready_reboot": True,
        "gpuready_fabric_mode": 1,
        "gpuready_driver_hold": True,
    }
    host = hosts_only.add_host("hgx", layouts.HGX_H100, wishes, platform=platforms.El9)
    variables = hosts_only.host_variables["hgx"]
    software = real_or_stand_in(host, variables, dockerd="25.0.5")
    host.write("etc/docker/daemon.json", '{"proxies": "hunter2"}')
    untouched = software.files()
    with rebooting(hosts_only) as order:
        refusal = refused(hosts_only.run("hosts", "-e", "gpuready_driver_version=580.1.2"))
        assert (refusal.codes("error"), "580.95.05" in refusal.output) == ([("hgx", "package_unavailable")], True)
        checked = succeeded(hosts_only.run("hosts", "--check", "--diff"))
        assert (checked.statuses, "add nvidia-open 580.95.05" in checked.output) == ({"hgx": "planned"}, True)
        assert software.files() == untouched
        run = succeeded(hosts_only.run("hosts", "--diff", "-vvv"))
        assert (run.statuses, order, host.commands().count("dracut"), "hunter2" in run.output) == (
            {"hgx": "ok"},
            ["hgx"],
            1,
            False,
        )
        assert host.read(FABRIC) == "# Kept.\nLOG_LEVEL=4\nFABRIC_MODE=1\n"
        assert json.loads(host.read("etc/cdi/nvidia.yaml"))["cdiVersion"] == "0.5.0"
        converged = succeeded(hosts_only.run("hosts", "-vvv"))
        assert (converged.changed, converged.output.count("Using module file")) == (0, 1)

        variables["gpuready_driver_version"] = 590
        succeeded(hosts_only.run("hosts"))
        packages = software.state["packages"]
        assert packages["nvidia-open"] == packages["nvidia-fabricmanager"] == "590.44.01-1"
        assert ("590.44.01" in host.read("etc/cdi/nvidia.yaml"), "FABRIC_MODE=1" in host.read(FABRIC)) == (True, True)

        variables["gpuready_state"] = "absent"
        succeeded(hosts_only.run("hosts"))
    left = [name for name in software.state["packages"] if "nvidia" in name or name == "dkms"]
    assert (left, software.state["held"], len(order)) == ([], [], 3)
    assert host.read("etc/docker/daemon.json") == '{"proxies": "hunter2"}'
    assert [name for name in software.files() if "gpuready" in name or "cdi" in name] == []


def test_the_toolkit_alone_with_zypper_and_a_restart_left_to_the_user(hosts_only):
    host = hosts_only.add_host("box", layouts.TWO_T4, platform=platforms.Suse)
    Software(host, "zypper", dockerd="27.5.1").install_driver()
    hosts_only.host_variables["box"] = {"gpuready_restart_engines": False}
    host.boot()
    check = {"ansible.builtin.assert": {"that": "cdi.devices['nvidia.com/gpu=all'] == '/etc/cdi/nvidia.yaml'"}}
    info = {"gpuready.fleet.cdi_info": {"root": "{{ gpuready_root }}"}, "register": "cdi"}
    role = play(info, check, roles=["gpuready.fleet.container_toolkit"])
    assert "engine_restart_owed" in succeeded(hosts_only.run(role)).output
    assert "restart:docker.service" not in host.commands()
    hosts_only.host_variables["box"] = {}
    assert [succeeded(hosts_only.run(role)).changed for _ in range(2)] == [1, 0]
    assert host.commands().count("restart:docker.service") == 1

    hosts_only.host_variables["box"] = {"gpuready_toolkit_version": "9.9.9"}
    assert "On offer: 1.17.8, 1.20.0, 1.20.1." in refused(hosts_only.run(role)).output
