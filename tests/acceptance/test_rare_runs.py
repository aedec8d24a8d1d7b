"""Runs that cannot start, or start in an unusual way, and the inventory that survey writes for a cluster."""

import pytest
import yaml

from tests.integration.helpers import PASSTHROUGH, WORKLOAD, play, refused, succeeded
from tests.integration.test_runs import UNDEFINED, reports
from tests.rig import layouts
from tests.rig.fleet import Fleet

pytestmark = pytest.mark.slow


@pytest.fixture
def hosts_only(tmp_path):
    return Fleet(tmp_path)


def test_the_report_is_written_when_no_task_starts_on_any_host(hosts_only):
    hosts_only.add_host("one", layouts.TWO_T4, UNDEFINED)
    hosts_only.add_host("two", layouts.TWO_T4, UNDEFINED)
    assert refused(hosts_only.run("hosts")).statuses == {"one": "failed", "two": "failed"}


def test_the_playbooks_keep_their_own_strategy_and_a_role_names_a_wrong_one(hosts_only):
    hosts = [hosts_only.add_host(name, layouts.TWO_T4, PASSTHROUGH) for name in ("one", "two")]
    hosts_only.environment["ANSIBLE_STRATEGY"] = "free"
    assert "Set strategy: linear" in refused(hosts_only.run(play(roles=["gpuready.fleet.vfio"]))).output
    assert [host.commands() for host in hosts] == [[], []]
    assert succeeded(hosts_only.run("hosts", "--check")).statuses == {"one": "reboot owed", "two": "reboot owed"}


def test_the_starter_inventory_has_the_nodes_workload_and_the_way_to_its_host(start):
    fleet = start()
    connection = {
        "ansible_ssh_common_args": "-o ProxyJump=bastion",
        "ansible_become_method": "su",
        "ansible_private_key_file": "~/.ssh/gpu",
    }
    secrets = {"ansible_password": "hunter2", "ansible_ssh_extra_args": "-o ProxyCommand='sshpass -p hunter2 ssh'"}
    fleet.add_host("vgpu", layouts.TWO_T4, connection | secrets, args="intel_iommu=on iommu=pt")
    fleet.plane.patch("/api/v1/nodes/vgpu", {"metadata": {"labels": {WORKLOAD: "vm-vgpu"}}})
    succeeded(fleet.run("survey"))
    starter = yaml.safe_load((fleet.folder / "reports/starter-inventory.yml").read_text())
    assert starter["gpu_nodes"]["hosts"]["vgpu"].items() >= (connection | {"gpuready_workload": "vgpu"}).items()
    assert "hunter2" not in reports(fleet)
    assert fleet.writes() == []
