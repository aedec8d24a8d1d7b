"""Stand-ins for KubeVirt's virt-handler and virt-controller, and for HCO."""

import json


def virt_handler(machine, kubevirts):
    """The resources that it advertises."""
    found = {}
    for kubevirt in kubevirts:
        permitted = kubevirt["spec"].get("configuration", {}).get("permittedHostDevices") or {}
        for row in permitted.get("pciHostDevices", []):
            if row.get("externalResourceProvider"):
                continue
            selector = row["pciVendorSelector"].lower()
            same = [each for each in machine.functions() if f"{each.vendor}:{each.device}" == selector]
            groups = {each.iommu_group for each in same if each.driver == "vfio-pci" or each.vgpu_type}
            if groups:
                found[row["resourceName"]] = found.get(row["resourceName"], 0) + len(groups)
    return found


def start_vms(view):
    """A VM starts if its device is permitted and advertised, or its claim has a template. Gives the new ones."""
    new = [vm for vm in view.all("virtualmachineinstances") if "status" not in vm]
    for vm in new:
        name = vm["spec"]["domain"]["devices"]["gpus"][0].get("deviceName")
        if name:
            offered = any(int(node["status"]["allocatable"].get(name, 0)) for node in view.all("nodes"))
            starts = offered and f'"{name}"' in json.dumps(view.all("kubevirts")[0]["spec"])
        else:
            template = vm["spec"]["resourceClaims"][0]["resourceClaimTemplateName"]
            found = view.find("resourceclaimtemplates", template, vm["metadata"]["namespace"])
            starts = "vfio.gpu.nvidia.com" in json.dumps(found)
        view.patch("virtualmachineinstances", vm, {"status": {"phase": "Running" if starts else "Failed"}})
    return new


def follow_hyperconverged(plane, hyperconverged_path, kubevirt_path):
    spec = plane.get(hyperconverged_path)["spec"]
    permitted = spec.get("virtualization", spec).get("permittedHostDevices")
    permitted = json.loads(json.dumps(permitted).replace("pciDeviceSelector", "pciVendorSelector"))
    wanted = {"developerConfiguration": {"featureGates": ["HostDevices"]}, "permittedHostDevices": permitted}
    plane.patch(kubevirt_path, {"spec": {"configuration": wanted}})
