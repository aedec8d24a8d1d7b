"""The operator's values for newer runtimes, for distributions and for DRA's gates."""

import pytest

from plugins.plugin_utils._dra import fabric
from plugins.plugin_utils._inputs.variables import ClusterVariables
from tests.rig import layouts
from tests.unit.answers import POLICY, Answers, all_findings, derived, fleet, installed, node
from tests.unit.helpers import IOMMU_ON, codes, variables

SOURCE = "RUNTIME_CONFIG_SOURCE"
NEW_CONTAINERD = {"runtime": "containerd://2.3.1"}
MICROK8S = {"labels": {"microk8s.io/cluster": "true"}}
BY_CLAIM = {"allocation": "dra", "vfio_owner": "dra"}
PARTITIONED = {"allocation": "dra", "dra_values": {"featureGates": {"FabricManagerPartitioning": True}}}


@pytest.fixture
def planned(make_host):
    def plan(fields=(), release=None, layout=layouts.TWO_A100, **values):
        plan.hosts[layout] = plan.hosts.get(layout) or make_host(layout, f"{len(plan.hosts)}/host", args=IOMMU_ON)
        found = {"releases": [release], "cluster_policies": [POLICY]} if release else {}
        answers = Answers(nodes=[node(**dict(fields))], **found)
        return fleet(plan.hosts[layout], answers, workload="container", **values)

    plan.hosts = {}
    return plan


def env(plan, component):
    return {each["name"]: each["value"] for each in derived(plan)[component].get("env", [])}


def upgrades(plan):
    return "release" in plan["work"].get("gpu_operator", {})


@pytest.mark.parametrize(
    ("fields", "values", "source"),
    [
        (NEW_CONTAINERD, {}, "file"),
        ({"runtime": "containerd://2.2.3"}, {}, None),
        (NEW_CONTAINERD | {"kubelet_version": "v1.36.2+k3s1"}, {}, None),
        (NEW_CONTAINERD, {"driver_owner": "host"}, None),
        (NEW_CONTAINERD, {"operator_chart_version": "25.3.0"}, None),
        (NEW_CONTAINERD, {"operator_values": {"cdi": {"nriPluginEnabled": True}}}, None),
        (NEW_CONTAINERD, {"operator_values": {"toolkit": {"env": [{"name": SOURCE, "value": "command"}]}}}, None),
        (NEW_CONTAINERD | {"kubelet_version": "v1.36.1+k0s"}, {}, "file=/etc/k0s/containerd.toml"),
        ({"kubelet_version": "v1.35.7+k0s"}, {}, None),
    ],
)
def test_the_toolkits_drop_in_gets_the_version_of_containerds_root_file(planned, fields, values, source):
    assert env(planned(fields, **values), "toolkit").get(SOURCE) == source


def test_a_release_that_works_on_the_new_containerd_is_warned_of_and_not_upgraded(planned):
    without, with_source = installed(planned()), installed(planned(NEW_CONTAINERD))
    served = NEW_CONTAINERD | {"allocatable": {"nvidia.com/gpu": 2}}
    left = planned(served, without)
    assert not upgrades(left)
    assert "containerd_config_version" in codes(all_findings(left), "warning")
    assert env(planned(NEW_CONTAINERD, without), "toolkit") == {SOURCE: "file"}
    kept = planned(served, with_source)
    assert not upgrades(kept)
    assert "containerd_config_version" not in codes(all_findings(kept), "warning")


def test_microk8s_with_a_host_driver_uses_its_own_handler(planned):
    assert derived(planned(MICROK8S, driver_owner="host"))["operator"]["runtimeClass"] == "nvidia-container-runtime"
    assert "runtimeClass" not in derived(planned(MICROK8S))["operator"]
    assert "runtimeClass" not in derived(planned(driver_owner="host"))["operator"]


def test_a_gpu_cluster_on_k0s_is_told_the_kubelets_folder(planned):
    k0s = {"kubelet_version": "v1.34.3+k0s"}
    values = derived(planned(k0s, allocation="dra", dra_mode="gpu_cluster"))
    assert values["hostPaths"] == {"kubeletRootDir": "/var/lib/k0s/kubelet"}
    assert "hostPaths" not in derived(planned(k0s))


def test_passthrough_by_claim_turns_the_exporter_off_unless_the_user_decides(planned):
    assert derived(planned(**BY_CLAIM))["dcgmExporter"] == {"enabled": False}
    assert "dcgmExporter" not in derived(planned(allocation="dra"))
    kept_on = planned(**BY_CLAIM, operator_values={"dcgmExporter": {"enabled": True}})
    assert "device_busy" in codes(all_findings(kept_on), "warning")
    lets_go = {"env": [{"name": "DCGM_EXPORTER_ENABLE_GPU_BIND_UNBIND_WATCH", "value": "true"}]}
    assert "dcgmExporter" not in derived(planned(**BY_CLAIM, operator_values={"dcgmExporter": lets_go}))


def test_the_operators_fabric_manager_is_set_up_for_partitions_and_stays_so_in_a_partial_run(planned):
    first = planned(layout=layouts.HGX_H100, **PARTITIONED)
    assert env(first, "driver") == {
        "NVFM_CONFIG_FABRIC_MODE": "1",
        "NVFM_CONFIG_FM_CMD_UNIX_SOCKET_PATH": "/run/nvidia-fabricmanager/socket",
    }
    assert env(planned(**PARTITIONED), "driver") == {}
    assert env(planned(layout=layouts.HGX_H100, allocation="dra"), "driver") == {}
    assert not upgrades(planned(release=installed(first), **PARTITIONED))


def test_fabric_manager_keeps_its_port_for_a_plugin_that_is_told_to_use_it():
    by_tcp = {"containers": {"gpus": {"env": [{"name": "NVIDIA_FABRICMANAGER_ADDRESS", "value": ""}]}}}
    values = PARTITIONED | {"dra_values": PARTITIONED["dra_values"] | {"kubeletPlugin": by_tcp}}
    assert fabric.socket_setting(variables(ClusterVariables, **values)) == {}
