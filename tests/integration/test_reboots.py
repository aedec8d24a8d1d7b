"""Rolling reboots and drains, on the real API server. The reboot itself is a stand-in; tests/guest has real ones."""

import json
import threading

import pytest

from tests.integration.helpers import PASSTHROUGH, WORKLOAD, labels, play, refused, succeeded
from tests.rig import layouts
from tests.rig.processes import wait_until
from tests.rig.stand_ins.reboots import rebooting
from tests.rig.workloads import add_pod, add_running_vm, set_budget


def add_nodes(fleet, *names, **variables):
    fleet.variables |= PASSTHROUGH | {"gpuready_reboot": True} | variables
    for name in names:
        fleet.add_host(name, layouts.TWO_T4).write("etc/kubernetes/kubelet.conf", "")


def cordoned(fleet):
    return [name for name in fleet.hosts if fleet.node(name)["spec"].get("unschedulable")]


@pytest.mark.parametrize("playbook", ["hosts", play(roles=["gpuready.fleet.vfio"])], ids=["playbook", "role"])
def test_a_canary_then_batches_until_the_first_failure(fleet, playbook):
    add_nodes(fleet, *"abcdef", gpuready_reboot_batch=2)
    # The first host answers last, and is the canary all the same.
    fleet.host_variables["a"]["ansible_timeout"] = "{{ lookup('ansible.builtin.pipe', 'sleep 0.3; echo 10') }}"
    away = {}

    def before_boot(name):
        away[name] = cordoned(fleet)
        fleet.hosts[name].firmware = name != "d"

    with rebooting(fleet, before_boot) as order:
        run = refused(fleet.run(playbook))
    assert (order[0], sorted(order)) == ("a", list("abcde"))
    assert away == {"a": ["a"], "b": ["b", "c"], "c": ["b", "c"], "d": ["d", "e"], "e": ["d", "e"]}
    assert cordoned(fleet) == ["d"]
    assert "d: The firmware offers no IOMMU" in run.output


def test_site_drains_within_the_budget_and_restores_each_cordon(fleet):
    add_nodes(fleet, "open", "closed")
    fleet.add_kubevirt({"evictionStrategy": "LiveMigrate"})
    fleet.plane.patch("/api/v1/nodes/closed", {"spec": {"unschedulable": True}})
    web, agent = add_pod(fleet, "web", "open"), add_pod(fleet, "agent", "open", "DaemonSet")
    add_running_vm(fleet, "movable", "open", migratable=True)
    set_budget(fleet, "web", 0)
    pods_at_boot = {}

    def allow_after_two_refusals():
        wait_until(lambda: sum("/eviction" in path for _, path in fleet.writes()) >= 2, "two evictions")
        set_budget(fleet, "web", 1)

    with rebooting(fleet, lambda name: pods_at_boot.setdefault(name, fleet.plane.get(web))) as order:
        succeeded(fleet.run("site", "--check"))
        assert (order, fleet.writes()) == ([], [])
        threading.Thread(target=allow_after_two_refusals).start()
        run = succeeded(fleet.run("site"))
    assert (pods_at_boot, bool(fleet.plane.get(agent))) == ({"open": None, "closed": None}, True)
    assert (run.statuses, cordoned(fleet)) == ({"open": "ok", "closed": "ok"}, ["closed"])
    assert labels(fleet, "open") == {WORKLOAD: "vm-passthrough"}


def test_what_a_drain_must_not_end_stops_the_reboot(fleet):
    add_nodes(fleet, "vm", "bare", "budget", "later", gpuready_drain_timeout=1)
    add_running_vm(fleet, "trainer", "vm", strategy="LiveMigrate")
    add_pod(fleet, "notebook", "bare", owner=None)
    add_pod(fleet, "db", "budget")
    set_budget(fleet, "db", 0)
    with rebooting(fleet) as order:
        run = refused(fleet.run("hosts"))
    assert run.codes("error") == [(name, "drain_blocked") for name in ("bare", "budget", "vm")]
    assert "default/db (Cannot evict pod as it would violate the pod's disruption budget" in json.dumps(run.report)
    assert (order, cordoned(fleet), run.statuses["later"]) == ([], [], "reboot owed")
    assert fleet.hosts["vm"].commands() + fleet.hosts["bare"].commands() == []


def test_a_node_that_is_not_back_stays_cordoned_until_a_later_run(fleet):
    add_nodes(fleet, "slow", "later", gpuready_reboot_timeout=1)
    fleet.controllers.kubelets["slow"].is_down = True
    with rebooting(fleet) as order:
        assert refused(fleet.run("hosts")).codes("error") == [("slow", "node_not_ready")]
        assert (order, cordoned(fleet)) == (["slow"], ["slow"])
        fleet.controllers.kubelets["slow"].is_down = False
        fleet.controllers.settle()
        succeeded(fleet.run("hosts"))
    assert (order, cordoned(fleet)) == (["slow", "later"], [])


def test_without_its_cluster_only_the_cluster_node_is_refused(hosts_only):
    add_nodes(hosts_only, "node")
    hosts_only.add_host("alone", layouts.TWO_T4)
    hosts_only.add_host("controller", layouts.TWO_T4)
    with open("/proc/sys/kernel/random/boot_id") as ours:
        hosts_only.hosts["controller"].write("proc/sys/kernel/random/boot_id", ours.read())
    with rebooting(hosts_only) as order:
        run = refused(hosts_only.run("hosts"))
    assert (run.codes("error"), order) == ([("node", "reboot_needs_drain")], ["alone"])
    assert ("controller", "controller_not_rebooted") in run.codes("warning")
