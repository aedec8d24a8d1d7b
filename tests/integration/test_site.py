"""The playbooks, on recorded hosts and a real API server."""

import json

from tests.integration.helpers import (
    OPERANDS,
    PASSTHROUGH,
    T4,
    WORKLOAD,
    add_bound_host,
    helm_values,
    labels,
    play,
    refused,
    rows,
    succeeded,
)
from tests.rig import layouts


def test_from_fresh_hosts_to_a_run_without_change(fleet):
    pods = fleet.add_host("pods", layouts.TWO_L40S)
    vms = fleet.add_host("vms", layouts.RTX_4090, PASSTHROUGH)
    fleet.add_host("unjoined", layouts.TWO_T4, PASSTHROUGH, node=False)
    fleet.add_kubevirt({"developerConfiguration": {"featureGates": ["Snapshot"]}})
    texts = [{"name": "y", "value": "1234e56"}]
    secret = {"name": "TOKEN", "value": "{{ token }}"}
    fleet.variables |= {
        "token": "hunter2",
        "gpuready_operator_values": {"driver": {"env": [secret, *texts]}, "cdi": None},
    }
    untouched, pods_files = [pods.checksum(), vms.checksum()], pods.configuration()

    predicted = succeeded(fleet.run("site", "--check", "--diff", "-vvv"))
    assert ([pods.checksum(), vms.checksum()], fleet.writes()) == (untouched, [])
    for shown in (
        "zz-gpuready.cfg",
        "bind 0000:01:00.1 vfio-pci",
        OPERANDS,
        "sandboxWorkloads",
        "AD102_GEFORCE_RTX_4090",
    ):
        assert shown in predicted.output

    first = succeeded(fleet.run("site", "--diff", "-vvv"))
    assert first.changed == predicted.changed
    assert first.statuses == {"pods": "ok", "vms": "reboot owed", "unjoined": "reboot owed"}
    assert ("unjoined", "node_missing") in first.codes("warning")
    assert (pods.configuration(), vms.commands()) == (pods_files, ["update-initramfs", "update-grub"])
    assert (labels(fleet, "pods"), labels(fleet, "vms")) == ({WORKLOAD: "container"}, {OPERANDS: "false"})
    namespace = fleet.plane.get("/api/v1/namespaces/gpu-operator")
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"
    values = helm_values(fleet, "gpu-operator")
    assert values["driver"] == {"enabled": True, "env": [{"name": "TOKEN", "value": "hunter2"}, *texts]}
    assert (values["sandboxWorkloads"], values["vfioManager"]) == ({"enabled": True}, {"enabled": False})
    assert "hunter2" not in predicted.output + first.output + json.dumps(first.report)

    fleet.reboot("vms", "unjoined")
    assert set(succeeded(fleet.run("site")).statuses.values()) == {"ok"}
    assert labels(fleet, "vms") == {WORKLOAD: "vm-passthrough"}
    assert fleet.node("vms")["status"]["allocatable"]["nvidia.com/AD102_GEFORCE_RTX_4090"] == "1"
    assert fleet.kubevirt()["developerConfiguration"]["featureGates"] == ["Snapshot", "HostDevices"]
    assert T4 in rows(fleet)

    written, state = fleet.writes(), vms.checksum()
    assert succeeded(fleet.run("site")).changed == 0
    assert (fleet.writes(), vms.checksum()) == (written, state)


def test_a_limited_run_heals_the_cluster_and_takes_nothing_from_others(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    add_bound_host(fleet, "vms", layouts.RTX_4090)
    fleet.add_kubevirt()
    fleet.variables["gpuready_kubevirt"] = {"replaceDefaults": True}
    succeeded(fleet.run("site"))
    kubevirt, values, other = fleet.kubevirt(), helm_values(fleet, "gpu-operator"), fleet.node("vms")
    assert len(rows(fleet)) == 1

    fleet.plane.patch(fleet.kubevirt_path, {"spec": {"configuration": dict.fromkeys(kubevirt)}})
    fleet.plane.patch("/api/v1/nodes/pods", {"metadata": {"labels": {WORKLOAD: None}}})
    succeeded(fleet.run("site", "--limit", "pods"))
    assert (fleet.kubevirt(), helm_values(fleet, "gpu-operator"), fleet.node("vms")) == (kubevirt, values, other)
    assert labels(fleet, "pods") == {WORKLOAD: "container"}


def test_every_error_is_reported_before_any_write(fleet):
    fleet.add_host("sound", layouts.TWO_T4, PASSTHROUGH)
    fleet.add_host("twin", layouts.TWO_T4, PASSTHROUGH | {"gpuready_devices": "17:00.0"})
    fleet.add_host("number", layouts.TWO_T4, PASSTHROUGH | {"gpuready_devices": [2460.0]})
    fleet.add_host("undefined", layouts.TWO_T4, {"gpuready_reboot": "{{ nothing }}"})
    fleet.add_host("unsure", layouts.TWO_T4, {"state": "absent"})
    fleet.helm("install", "theirs", fleet.variables["gpuready_operator_chart"])
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_dra_values": {"featureGates": {"DynamicMIG": True}}}
    fleet.controllers.settle()
    before = [host.checksum() for host in fleet.hosts.values()]

    run = refused(fleet.run("site"))
    assert run.codes("error") == [
        ("DRA driver", "dra_component_gate_off"),
        ("GPU Operator", "release_foreign"),
        ("KubeVirt", "kubevirt_missing"),
        ("number", "variable_invalid"),
        ("twin", "partial_passthrough"),
        ("undefined", "variable_invalid"),
        ("unsure", "variable_unknown"),
    ]
    assert ([host.checksum() for host in fleet.hosts.values()], fleet.writes()) == (before, [])


def test_failing_hosts_do_not_stop_the_others(fleet):
    blocked = fleet.add_host("blocked", layouts.SHARED_GROUP, PASSTHROUGH | {"gpuready_devices": "04:00.0"}, cpu="amd")
    fleet.add_host("full", layouts.TWO_T4, PASSTHROUGH).write(
        "usr/sbin/update-initramfs", "#!/bin/sh\necho No space; exit 1\n", 0o755
    )
    unreachable = {"ansible_connection": "ssh", "ansible_ssh_executable": str(fleet.folder / "no-route")}
    (fleet.folder / "no-route").write_text("#!/bin/sh\necho No route to host >&2; exit 255\n")
    (fleet.folder / "no-route").chmod(0o755)
    fleet.add_host("away", layouts.TWO_T4, unreachable)
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.add_kubevirt()
    before = blocked.checksum()

    run = refused(fleet.run("site"))
    assert run.codes("error") == [
        ("away", "host_unreachable"),
        ("blocked", "iommu_group_shared"),
        ("full", "host_failed"),
    ]
    assert (run.statuses["pods"], blocked.checksum(), labels(fleet, "blocked")) == ("ok", before, {OPERANDS: "false"})


def test_a_ready_policy_without_gpus_fails_the_wait(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    # Without NFD's worker on the Node, the operator finds no GPU.
    fleet.controllers.crash("gpu-operator-node-feature-discovery", "pods")
    fleet.variables["gpuready_wait_timeout"] = 5
    run = refused(fleet.run("site"))
    assert run.codes("error") == [("GPU Operator", "operator_not_ready"), ("pods", "not_advertised")]
    assert "NoGPUNodes" in run.output


def test_a_failure_in_the_cluster_is_still_reported(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.add_host("more", layouts.TWO_L40S)
    taken = {"metadata": {"name": "gpu.nvidia.com"}, "spec": {}}
    fleet.plane.create("/apis/resource.k8s.io/v1/deviceclasses", taken)
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_operator": False}
    run = refused(fleet.run("cluster"))
    assert run.codes("error") == [("cluster", "cluster_failed")]
    assert "gpu.nvidia.com" in run.report["findings"][0]["message"]
    assert sorted(run.statuses) == ["more", "pods"]


def test_the_operator_binds_and_vgpu_is_permitted(fleet):
    whole = fleet.add_host("whole", layouts.TWO_T4, PASSTHROUGH, cpu="amd", args="iommu=pt")
    fleet.add_host("sliced", layouts.TWO_T4, {"gpuready_workload": "vgpu"}, cpu="amd", args="iommu=pt")
    fleet.add_kubevirt()
    manager = {"repository": "registry.example.com", "version": "580.1.0"}
    fleet.variables |= {"gpuready_vfio_owner": "operator", "gpuready_operator_values": {"vgpuManager": manager}}
    run = succeeded(fleet.run("site"))
    assert {
        link["state"] for host in run.report["hosts"] for gpu in host["gpus"] for link in gpu["links"].values()
    } == {"ok"}
    assert (whole.commands(), labels(fleet, "sliced")) == ([], {WORKLOAD: "vm-vgpu"})


def test_the_roles_alone_with_the_kubeconfig_in_module_defaults(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    vms = add_bound_host(fleet, "vms")
    fleet.add_kubevirt()
    gates = {"featureGates": {"PassthroughSupport": "false"}, "resources": None}
    fleet.variables |= {"gpuready_allocation": "dra", "gpuready_dra_values": gates}
    defaults = {"group/gpuready.fleet.cluster": {"kubeconfig": fleet.environment.pop("KUBECONFIG")}}
    roles = [f"gpuready.fleet.{role}" for role in ("preflight", "gpu_operator", "dra_driver", "kubevirt", "verify")]
    assert succeeded(fleet.run(play(roles=roles, module_defaults=defaults))).statuses == {"pods": "ok", "vms": "ok"}
    assert helm_values(fleet, "dra-driver-nvidia-gpu")["featureGates"] == {"PassthroughSupport": False}
    assert helm_values(fleet, "gpu-operator")["devicePlugin"] == {"enabled": False}

    vms.bind("0000:65:00.0", "nouveau")
    broken = refused(fleet.run(play(roles=roles[-1:], module_defaults=defaults)))
    assert broken.codes("error") == [("vms", "not_bound")]
    assert "0000:65:00.0: not bound" in broken.output
