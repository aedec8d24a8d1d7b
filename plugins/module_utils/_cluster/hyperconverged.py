"""Translates between HCO's HyperConverged resource and KubeVirt's spelling, so that one merge serves both."""

from __future__ import annotations

from .._nested import Json, dig
from .kubevirt_rows import MDEV, MDEV_CONFIGURATION, MDEV_GATE, PCI, SELECTOR, Rows

GROUP = "hco.kubevirt.io"
LISTS = {PCI: "pciHostDevices", MDEV: "mediatedDevices", "usb": "usbHostDevices"}
PCI_SELECTOR = "pciDeviceSelector"
# The one gate of KubeVirt's that the resource has a setting for, and those that HCO always turns on.
OWN_MDEV_GATE = "disableMDevConfiguration"
ALWAYS_ON = ("HostDevices", "GPU")
PATCH_ANNOTATION = "kubevirt.kubevirt.io/jsonpatch"


def configuration(resource: Json) -> Json:
    block, gates = dig(resource, "spec.virtualization" if _is_v1(resource) else "spec", {}), _gates(resource)
    permitted = block.get("permittedHostDevices")
    rows = {kind: _renamed(dig(permitted, name, []), PCI_SELECTOR, SELECTOR[PCI]) for kind, name in LISTS.items()}
    is_on = (
        any(each["name"] == OWN_MDEV_GATE and each.get("state") != "Disabled" for each in gates)
        if _is_v1(resource)
        else dig(resource, f"spec.featureGates.{OWN_MDEV_GATE}", False)
    )
    return {
        "developerConfiguration": {"featureGates": [*ALWAYS_ON, *[MDEV_GATE] * is_on]},
        "permittedHostDevices": None if permitted is None else rows,
        MDEV_CONFIGURATION: block.get(MDEV_CONFIGURATION),
    }


def spec_patch(resource: Json, change: Json) -> Json:
    """`change` is a merge patch of KubeVirt's spec.configuration."""
    block = {key: change[key] for key in ("permittedHostDevices", MDEV_CONFIGURATION) if key in change}
    if block.get("permittedHostDevices"):
        block["permittedHostDevices"] = spelt(block["permittedHostDevices"])
    spec: Json = {"virtualization": block} if block and _is_v1(resource) else block
    if "developerConfiguration" in change:
        is_on = MDEV_GATE in change["developerConfiguration"]["featureGates"]
        others = [each for each in _gates(resource) if each["name"] != OWN_MDEV_GATE]
        listed = others + [{"name": OWN_MDEV_GATE, "state": "Enabled"}] * is_on
        spec["featureGates"] = (listed or None) if _is_v1(resource) else {OWN_MDEV_GATE: is_on}
    return spec


def spelt(rows: Rows) -> Json:
    return {LISTS[kind]: listed and _renamed(listed, SELECTOR[PCI], PCI_SELECTOR) for kind, listed in rows.items()}


def _is_v1(resource: Json) -> bool:
    return bool(resource["apiVersion"] == f"{GROUP}/v1")


def _gates(resource: Json) -> list[Json]:
    return list(dig(resource, "spec.featureGates", [])) if _is_v1(resource) else []


def _renamed(rows: list[Json], old: str, new: str) -> list[Json]:
    return [{new if key == old else key: value for key, value in row.items()} for row in rows]
