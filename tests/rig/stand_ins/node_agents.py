"""Stand-ins for what runs on a GPU node. Each says, from the host's sysfs and the cluster, what the real one would."""

import re
from collections import Counter

import yaml

# The device plugin's own copy of pci.ids, and the plugin release that first had each entry.
PCI_IDS = {
    "1eb8": ("TU104GL [Tesla T4]", "v1.2"),
    "22a3": ("GH100 [H100 NVSwitch]", "v1.2"),
    "22ba": ("AD102 High Definition Audio Controller", "v1.2"),
    "2330": ("GH100 [H100 SXM5 80GB]", "v1.2"),
    "2684": ("AD102 [GeForce RTX 4090]", "v1.2"),
    "26b9": ("AD102GL [L40S]", "v1.2"),
    "2901": ("GB100 [B200]", "v1.3.1"),
    # Invented: a card that the product cannot know.
    "7e57": ("XY100 [Future 1]", "v1.6"),
}
MIG_CARDS = {"20b2", "2330"}
BUILT_IN_MIG = {"all-disabled": {}, "all-1g.10gb": {"1g.10gb": 7}, "all-3g.40gb": {"3g.40gb": 2}}
T4_MEMORY_GB = 16


def functions(root):
    found = []
    for folder in sorted((root / "sys/bus/pci/devices").iterdir()):
        facts = {name: (folder / name).read_text().strip()[2:] for name in ("vendor", "device", "class")}
        links = {
            name: (folder / name).resolve().name if (folder / name).exists() else ""
            for name in ("driver", "iommu_group")
        }
        found.append(facts | links | {"folder": folder})
    return found


def nvidia_gpus(devices):
    return [each for each in devices if each["vendor"] == "10de" and each["class"].startswith("03")]


def usable_gpus(devices):
    return [gpu for gpu in nvidia_gpus(devices) if gpu["driver"] != "vfio-pci"]


def plugin_name(device, version):
    name, since = PCI_IDS.get(device, ("", ""))
    name = re.sub(r"\W", "", re.sub(r"[/.]|\s+", "_", name.upper())) if since <= version else ""
    return f"nvidia.com/{name or device}"


def sandbox_plugin(devices, spec):
    if spec["vfioManager"]["enabled"]:
        slots = {gpu["folder"].name[:-1] for gpu in nvidia_gpus(devices) if gpu["iommu_group"]}
        for each in devices:
            if each["folder"].name[:-1] in slots and each["driver"] != "vfio-pci":
                driver = each["folder"].parents[1] / "drivers/vfio-pci"
                driver.mkdir(exist_ok=True)
                (each["folder"] / "driver").unlink(missing_ok=True)
                (each["folder"] / "driver").symlink_to("../../../bus/pci/drivers/vfio-pci")
    # The validator holds the plugin back until every GPU is on VFIO.
    if usable_gpus(devices):
        return {}
    version = spec["sandboxDevicePlugin"]["version"]
    bound = [each for each in devices if each["vendor"] == "10de" and each["driver"] == "vfio-pci"]
    if version < "v1.5":
        bound = {each["iommu_group"]: each for each in reversed(bound)}.values()
    return Counter(plugin_name(each["device"], version) for each in bound)


def config_file(spec, component, config_maps, key):
    name = (spec.get(component, {}).get("config") or {}).get("name")
    return yaml.safe_load(config_maps.get(name, {}).get(key, ""))


def mig_manager(devices, labels, spec, config_maps):
    """The MIG devices of each GPU, or None where the profile cannot be applied."""
    custom = config_file(spec, "migManager", config_maps, "config.yaml")
    layouts = (
        {name: entries[0].get("mig-devices", {}) for name, entries in custom["mig-configs"].items()}
        if custom
        else BUILT_IN_MIG
    )
    layout = layouts.get(labels.get("nvidia.com/mig.config", "all-disabled"))
    return None if layout and any(gpu["device"] not in MIG_CARDS for gpu in usable_gpus(devices)) else layout


def device_plugin(devices, labels, spec, config_maps):
    count, layout = len(usable_gpus(devices)), mig_manager(devices, labels, spec, config_maps)
    if layout and spec["mig"]["strategy"] == "mixed":
        return {f"nvidia.com/mig-{profile}": each * count for profile, each in layout.items()}
    count *= sum(layout.values()) if layout else 1
    if name := labels.get("nvidia.com/device-plugin.config"):
        # Without its configuration the plugin does not start.
        config = config_file(spec, "devicePlugin", config_maps, name) or {"sharing": {}}
        count *= sum(method["resources"][0]["replicas"] for method in config["sharing"].values())
    return {"nvidia.com/gpu": count} if count else {}


def operator(devices, labels, policy, config_maps):
    """The resources that its operands advertise, and the labels that they set."""
    if not policy or labels.get("nvidia.com/gpu.deploy.operands") == "false":
        return {}, {}
    spec = policy["spec"]
    workload = labels.get("nvidia.com/gpu.workload.config") if spec["sandboxWorkloads"]["enabled"] else None
    if workload == "vm-passthrough":
        return sandbox_plugin(devices, spec), {}
    if workload == "vm-vgpu":
        able = [gpu for gpu in nvidia_gpus(devices) if gpu["iommu_group"] and gpu["device"] == "1eb8"]
        found = re.fullmatch(r"T4-(\d+)[A-Z]", labels.get("nvidia.com/vgpu.config", "T4-4Q"))
        state = (
            {"nvidia.com/vgpu.config.state": "success" if found else "failed"}
            if "nvidia.com/vgpu.config" in labels
            else {}
        )
        return {f"nvidia.com/GRID_{found[0]}": T4_MEMORY_GB // int(found[1]) * len(able)} if found else {}, state
    applied = mig_manager(devices, labels, spec, config_maps) is not None
    state = (
        {"nvidia.com/mig.config.state": "success" if applied else "failed"} if "nvidia.com/mig.config" in labels else {}
    )
    return device_plugin(devices, labels, spec, config_maps) if spec["devicePlugin"]["enabled"] else {}, state


def dra_plugin(devices, gates, mig_layout):
    """The attributes of each device that it publishes, or None where it exits at start."""
    gpus, published = usable_gpus(devices), []
    if "PassthroughSupport" in gates and not all(gpu["iommu_group"] for gpu in gpus):
        return None
    has_switches = any(each["class"] == "068000" for each in devices)
    for index, gpu in enumerate(gpus):
        shared = {"resource.kubernetes.io/pciBusID": {"string": gpu["folder"].name}}
        if has_switches and "FabricManagerPartitioning" in gates:
            shared |= {f"partition{size}": {"int": 10 * size + index // size} for size in (1, 2, 4, 8)}
        for profile, count in (mig_layout or {}).items():
            published += [shared | {"type": {"string": "mig"}, "profile": {"string": profile}}] * count
        kinds = [] if mig_layout else ["gpu", "vfio"] if "PassthroughSupport" in gates else ["gpu"]
        published += [shared | {"type": {"string": kind}} for kind in kinds]
    return published


def vendor_plugin(devices, container):
    drivers = Counter(each["driver"] for each in devices if each["class"].startswith("03"))
    if "intel-gpu-plugin" in container["image"]:
        shares = re.search(r"-shared-dev-num=(\d+)", " ".join(container.get("args", [])))
        return {f"gpu.intel.com/{name}": drivers[name] * int(shares[1] if shares else 1) for name in ("i915", "xe")}
    return {"amd.com/gpu": drivers["amdgpu"]} if "rocm/" in container["image"] else {}


def virt_handler(devices, kubevirts):
    found = {}
    for kubevirt in kubevirts:
        for row in (kubevirt["spec"]["configuration"].get("permittedHostDevices") or {}).get("pciHostDevices", []):
            same = [
                each for each in devices if f"{each['vendor']}:{each['device']}" == row["pciVendorSelector"].lower()
            ]
            groups = {each["iommu_group"] for each in same if each["driver"] == "vfio-pci" or has_vgpu_type(each)}
            if groups and not row.get("externalResourceProvider"):
                found[row["resourceName"]] = found.get(row["resourceName"], 0) + len(groups)
    return found


def has_vgpu_type(function):
    path = function["folder"] / "nvidia/current_vgpu_type"
    return path.exists() and int(path.read_text())
