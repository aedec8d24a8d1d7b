"""Fault injection. Each host of a fleet gets one fault, and doctor must name just that, without writing anything."""

import json
import shutil
from types import SimpleNamespace

from tests.integration.helpers import OPERANDS, PASSTHROUGH, T4, WORKLOAD, add_bound_host, refused, rows, succeeded
from tests.rig import layouts, platforms
from tests.rig.fleet import Fleet
from tests.rig.software import Software
from tests.rig.workloads import add_running_vm

FABRIC = "nvidia-fabricmanager.service"
FIRST = "0000:17:00.0"
DEFAULT_NVIDIA = '{"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}'


def doctor(fleet, expect=refused):
    """The codes of the findings by subject."""
    if fleet.plane:
        fleet.controllers.settle()
    before = [host.checksum() for host in fleet.hosts.values()], fleet.plane and fleet.writes()
    run = expect(fleet.run("doctor", "--forks=8"))
    assert ([host.checksum() for host in fleet.hosts.values()], fleet.plane and fleet.writes()) == before
    found = {}
    for each in run.report["findings"]:
        found.setdefault(each["subject"], set()).add(each["code"])
    fleet.last_run = run
    return found


def inject(fleet, faults):
    for name, (*_, cause) in faults.items():
        with fleet.controllers.lock:
            cause(SimpleNamespace(fleet=fleet, name=name, host=fleet.hosts[name], root=fleet.hosts[name].root))
    return {name: {code} for name, (code, *_) in faults.items()}


def label(at, labels):
    at.fleet.plane.patch(f"/api/v1/nodes/{at.name}", {"metadata": {"labels": labels}})


def status(at, fields):
    at.fleet.plane.patch(f"/api/v1/nodes/{at.name}/status", {"status": fields})


def boot_with(at, layout=None, **machine):
    vars(at.host).update(machine, devices=layouts.parse(layout) if layout else at.host.devices)
    at.host.boot()


def override_args(at, args, *, boot):
    at.host.write("etc/default/grub.d/zzz-cloud.cfg", f'GRUB_CMDLINE_LINUX="{args}"\n')
    at.host.run("update-grub")
    if boot:
        at.host.boot()


def rebuild_without_us(at):
    for path in at.root.glob("etc/initramfs-tools/**/*gpuready*"):
        path.unlink()
    at.host.run("update-initramfs", "-u", "-k", "all")


def edit_rows(at, selector, change):
    edited = [change(row) if row["pciVendorSelector"] == selector else row for row in rows(at.fleet)]
    permitted = {"permittedHostDevices": {"pciHostDevices": list(filter(None, edited))}}
    at.fleet.plane.patch(at.fleet.kubevirt_path, {"spec": {"configuration": permitted}})


def crash(daemon_set, reason="CrashLoopBackOff"):
    """From a boot on, so that the pods that come after it wait."""

    def cause(at):
        at.fleet.controllers.crash(daemon_set, at.name, reason)
        at.host.boot()

    return cause


def list_one_gpu_too_few(at):
    """The GPU is without its driver only while the plugin starts."""
    at.host.bind(FIRST, None)
    on_node = f"fieldSelector=spec.nodeName={at.name}&labelSelector=app=nvidia-device-plugin-daemonset"
    at.fleet.plane.request("DELETE", f"/api/v1/namespaces/gpu-operator/pods?{on_node}")
    at.fleet.controllers.settle()
    at.host.bind(FIRST, "nvidia")


def engine(at, name, text):
    Software(
        at.host,
        **{"containerd" if name.endswith("toml") else "dockerd": "1.7.24" if name.endswith("toml") else "28.3.0"},
    )
    at.host.write(name, text)
    at.host.write("var/lib/kubelet/config.yaml", "kind: KubeletConfiguration\n")


def t4s(device):
    return layouts.TWO_T4.replace("1eb8", device)


IN_CLUSTER = {
    "firmware": ("iommu_off_in_firmware", "vms", lambda at: boot_with(at, firmware=False)),
    "remapping": ("interrupt_remapping_missing", "vms", lambda at: at.host.write("proc/interrupts", "24: 0 PCI-MSI\n")),
    "args-overwritten": ("kernel_args_missing", "vms", lambda at: override_args(at, "console=ttyS0", boot=True)),
    "args-contradicted": ("kernel_arg_conflict", "vms", lambda at: override_args(at, "intel_iommu=off", boot=True)),
    "args-next-boot": ("next_boot_differs", "vms", lambda at: override_args(at, "console=ttyS0", boot=False)),
    "initramfs-next-boot": ("next_boot_differs", "vms", rebuild_without_us),
    "group": (
        "iommu_group_shared",
        "vms",
        lambda at: boot_with(at, f"{layouts.TWO_T4}0000:18:00.0 8086:1533 020000 igb 17"),
    ),
    "rebound": ("not_bound", "vms", lambda at: at.host.bind(FIRST, "nouveau")),
    "fallen-off": ("gpu_missing", "vms", lambda at: boot_with(at, layouts.TWO_T4.rsplit("0000:65", 1)[0])),
    "default-runtime": ("owner_conflict", "vms", lambda at: engine(at, "etc/docker/daemon.json", DEFAULT_NVIDIA)),
    "relabelled": ("operator_rebinds", "vms", lambda at: label(at, {WORKLOAD: "container"})),
    "sandbox-plugin": ("pod_failing", "vms", crash("nvidia-sandbox-device-plugin")),
    "row-removed": ("not_permitted", t4s("2330"), lambda at: edit_rows(at, "10DE:2330", lambda row: None)),
    "row-provider": (
        "not_permitted",
        t4s("2901"),
        lambda at: edit_rows(at, "10DE:2901", lambda row: row | {"externalResourceProvider": False}),
    ),
    "on-vfio": ("not_bound", "pods", lambda at: at.host.bind(FIRST, "vfio-pci")),
    "held": ("label_wrong", "pods", lambda at: label(at, {OPERANDS: "false"})),
    "not-ready": (
        "node_not_ready",
        "pods",
        lambda at: status(at, {"conditions": [{"type": "Ready", "status": "False"}]}),
    ),
    "driver-pod": ("pod_failing", "pods", crash("nvidia-driver-daemonset", "ImagePullBackOff")),
    "plugin-pod": ("pod_failing", "pods", crash("nvidia-device-plugin-daemonset")),
    "k3s": (
        "runtime_paths_wrong",
        "pods",
        lambda at: [
            status(at, {"nodeInfo": {"kubeletVersion": "v1.34.3+k3s1"}}),
            crash("nvidia-container-toolkit")(at),
        ],
    ),
    "cri-off": (
        "containerd_cri_disabled",
        "pods",
        lambda at: engine(
            at, "etc/containerd/config.toml", 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
        ),
    ),
    "unlisted": ("not_advertised", "pods", list_one_gpu_too_few),
    "intel-label": ("label_wrong", "intel", lambda at: label(at, {"gpuready.fleet/intel-gpu": None})),
    "intel-driver": ("not_bound", "intel", lambda at: at.host.bind("0000:4d:00.0", None)),
}


def test_faults_of_a_cluster(start):
    fleet = start()
    for name, (_, kind, _) in (IN_CLUSTER | {"sound-vms": (0, "vms", 0), "sound-pods": (0, "pods", 0)}).items():
        if kind in ("pods", "intel"):
            fleet.add_host(name, layouts.TWO_L40S if kind == "pods" else layouts.INTEL_FLEX_AND_ARC)
        else:
            add_bound_host(fleet, name, layouts.TWO_T4 if kind == "vms" else kind)
    fleet.add_kubevirt()
    succeeded(fleet.run("site"))
    assert doctor(fleet, succeeded) == {}

    expected = inject(fleet, IN_CLUSTER) | {"VM default/typo": {"resource_unknown"}}
    add_running_vm(fleet, "typo", None, gpu="nvidia.com/TU104GL_Tesla_T4")
    # This one is a symptom.
    add_running_vm(fleet, "patient", None, gpu="nvidia.com/GH100_H100_SXM5_80GB")
    assert doctor(fleet) == expected
    for said in (
        "nvidia-driver-daemonset is not ready (nvidia-driver-ctr: ImagePullBackOff)",
        "nvidia-device-plugin-daemonset is not ready (nvidia-device-plugin: CrashLoopBackOff)",
        f"Ask for {T4['resourceName']}.",
    ):
        assert said in json.dumps(fleet.last_run.report)

    # The Nodes' records say what the variables said.
    fleet.host_variables = {name: {} for name in fleet.hosts}
    assert doctor(fleet) == expected


def unload(at):
    shutil.rmtree(at.root / "sys/module/nvidia")
    for address in [each for each, driver in at.host.drivers().items() if driver == "nvidia"]:
        at.host.bind(address, None)


def secure_boot(at):
    unload(at)
    at.host.write("var/lib/dkms/nvidia/580.95.05/source", "")
    at.host.write("sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", "\6\0\0\0\1")


def new_kernel(at):
    unload(at)
    at.host.write("var/lib/dkms/nvidia/580.95.05/source", "")
    for modules in at.root.glob("lib/modules/*/modules.dep"):
        modules.write_text("kernel/drivers/vfio/pci/vfio-pci.ko:\n")


def nouveau(at):
    (at.root / "etc/modprobe.d/own-blacklist.conf").unlink()
    at.host.boot()


def software(at):
    return at.fleet.software[at.name]


def minikube(at):
    at.host.write("home/ada/.minikube/profiles/minikube/config.json", '{"Driver": "docker", "GPUs": ""}')


ON_HOSTS = {
    "skew": ("driver_skew", lambda at: software(at).install_driver("590.44.01")),
    "new-kernel": ("driver_not_built", new_kernel),
    "secure-boot": ("secure_boot", secure_boot),
    "nouveau": ("nouveau_loaded", nouveau),
    "stale-spec": ("cdi_stale", lambda at: [software(at).install_driver("590.44.01"), at.host.boot()]),
    "two-specs": (
        "cdi_duplicate",
        lambda at: shutil.copy(at.root / "etc/cdi/nvidia.yaml", at.root / "etc/cdi/old.json"),
    ),
    "reverted": ("engine_not_configured", lambda at: at.host.write("etc/docker/daemon.json", "{}")),
    "damaged": ("engine_config_invalid", lambda at: at.host.write("etc/docker/daemon.json", '{"features":')),
    "toolkit-gone": ("toolkit_missing", lambda at: software(at).change(packages={"nvidia-container-toolkit": "0"})),
    "fabric": ("driver_services", lambda at: software(at).change(units={FABRIC: ["enabled", "failed"]})),
    "minikube": ("minikube_without_gpus", minikube),
    "state": ("state_unreadable", lambda at: at.host.write("var/lib/gpuready/state.json", '{"version": 9}')),
}


def test_faults_of_hosts_that_own_their_driver(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.variables |= {"gpuready_driver_owner": "host", "gpuready_use_cluster": False}
    fleet.software = {}
    for name in (*ON_HOSTS, "sound"):
        host = fleet.add_host(name, layouts.HGX_H100 if name == "fabric" else layouts.TWO_T4, platform=platforms.El9)
        fleet.software[name] = Software(host, dockerd="27.5.1").install_driver()
        fleet.software[name].change(units={FABRIC: ["enabled", "active"]} if name == "fabric" else {})
        host.boot()
    succeeded(fleet.run("hosts"))
    assert doctor(fleet, succeeded) == {}

    expected = inject(fleet, ON_HOSTS) | {"away": {"host_unreachable"}}
    fleet.hosts["sound"].write("no-route", "#!/bin/sh\necho No route to host >&2; exit 255\n", 0o755)
    fleet.host_variables["away"] = {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": str(fleet.hosts["sound"].root / "no-route"),
    }
    assert doctor(fleet) == expected
    assert fleet.last_run.statuses["sound"] == "ok"


def test_a_fleet_that_others_set_up(start):
    fleet = start()
    on_vfio = layouts.TWO_T4.replace("nouveau", "vfio-pci")
    fleet.add_host("vms", on_vfio, args="intel_iommu=on vfio-pci.ids=10de:1eb8")
    fleet.add_host("lost", on_vfio, cpu="amd")
    fleet.add_host("pods", layouts.TWO_L40S).write("etc/kubernetes/kubelet.conf", "")
    sandbox = ("--set=sandboxWorkloads.enabled=true", "--set=vfioManager.enabled=false")
    for name in ("vms", "lost"):
        fleet.plane.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": {WORKLOAD: "vm-passthrough"}}})
    fleet.helm("install", "theirs", fleet.variables["gpuready_operator_chart"], *sandbox)
    permitted = {"permittedHostDevices": {"pciHostDevices": [T4]}}
    fleet.add_kubevirt(permitted | {"developerConfiguration": {"featureGates": ["HostDevices"]}})
    assert doctor(fleet, succeeded) == {}

    fleet.hosts["lost"].devices = layouts.parse(layouts.TWO_T4)
    fleet.reboot("lost")
    fleet.plane.patch(fleet.kubevirt_path, {"spec": {"configuration": {"developerConfiguration": None}}})
    assert doctor(fleet) == {"lost": {"not_bound"}, "vms": {"not_permitted"}}
    assert "HostDevices is off" in fleet.last_run.output

    # Where the operator binds, what holds the GPU is the cause.
    fleet.hosts["lost"].write("proc/driver/nvidia/gpus/0000:17:00.0/information", "Device Minor: 0\n")
    fleet.hosts["lost"].write("proc/4242/maps", "7f00-7f01 rw-s 0 00:05 1 /dev/nvidia0\n")
    fleet.hosts["lost"].write("proc/4242/comm", "Xorg\n")
    fleet.host_variables["lost"]["gpuready_vfio_owner"] = "operator"
    assert "device_busy" in doctor(fleet)["lost"]
    assert "Xorg (pid 4242)" in fleet.last_run.output


def test_what_earlier_set_ups_have_left(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.variables |= {"gpuready_use_cluster": False, "gpuready_operator": False}
    for name in ("old-way", "removed"):
        host = fleet.add_host(name, layouts.TWO_T4, platform=platforms.El9)
        packages = {"nvidia-container-toolkit-base": "1.17.8-1"} if name == "old-way" else {}
        Software(host, dockerd="27.5.1").install_driver().change(packages=packages)
        host.write("etc/docker/daemon.json", DEFAULT_NVIDIA)
        host.boot()
    fleet.add_host("sriov", f"{layouts.TWO_T4}0000:17:00.4 10de:1eb8 030200 - 18 physfn={FIRST}", cpu="amd")
    fleet.host_variables["sriov"] = PASSTHROUGH | {"gpuready_devices": FIRST}
    assert doctor(fleet) == {
        "old-way": {"reload_takes_gpus"},
        "removed": {"removal_residue"},
        "sriov": {"virtual_functions_live"},
    }


def test_values_that_helm_accepted(start):
    fleet = start()
    fleet.add_host("pods", layouts.TWO_L40S).write("etc/kubernetes/kubelet.conf", "")
    fleet.variables["gpuready_allocation"] = "dra"
    succeeded(fleet.run("cluster"))
    del fleet.variables["gpuready_allocation"]
    assert doctor(fleet, succeeded) == {}

    namespace = "dra-driver-nvidia-gpu"
    fleet.controllers.crash(namespace, "pods")
    upgrade = ("upgrade", namespace, fleet.variables["gpuready_dra_chart"], "-n", namespace, "--reuse-values")
    for value, code in (
        ("nvidiaDriverRoot=/", "dra_driver_root_wrong"),
        ("featureGates.MpsSupport=true", "dra_gate_unknown"),
    ):
        fleet.helm(*upgrade, f"--set={value}")
        assert doctor(fleet) == {"pods": {code}}
