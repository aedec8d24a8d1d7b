"""The names under which a Node advertises GPUs for VMs. They outrank our table, which is older than the newest card."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..module_utils._cluster.model import Node
from . import _names
from ._tables.operator import CONTAINER_RESOURCES
from ._versions import Version

# Newer plugins also advertise a card's other functions: by name, or by id where they know none.
NOT_A_GPU = re.compile(r".*(AUDIO|USB|UCSI).*|nvidia\.com/[0-9a-f]{4}")


def vgpu_resources(node: Node) -> list[str]:
    """A card's own name never has a hyphen, and a vGPU type always has one."""
    return _resources(node, virtual=True)


def _resources(node: Node, *, virtual: bool) -> list[str]:
    """While a Node or its plugin restarts, the kubelet keeps the names with a count of zero."""
    names = sorted(
        name
        for name in node["allocatable"]
        if name.startswith("nvidia.com/") and ("-" in name) == virtual and not re.fullmatch(CONTAINER_RESOURCES, name)
    )
    return [name for name in names if node["allocatable"][name]] or names


def passthrough_names(node: Node, ids: Collection[str], plugin: Version) -> dict[str, str]:
    """For each NVIDIA id on the Node. An unexpected name counts only where it can belong to just one of them."""
    advertised = _resources(node, virtual=False)
    names = {pci_id: _names.resource_name(pci_id, plugin) for pci_id in ids}
    for pci_id in ids:
        if names[pci_id] not in advertised and (by_id := f"nvidia.com/{pci_id[-4:]}") in advertised:
            names[pci_id] = by_id
    unnamed = [pci_id for pci_id in ids if names[pci_id] not in advertised]
    unknown = [name for name in advertised if name not in names.values() and not NOT_A_GPU.fullmatch(name)]
    for is_switch in (True, False):
        cards = [each for each in unnamed if ("NVSWITCH" in names[each]) == is_switch]
        candidates = [each for each in unknown if ("NVSWITCH" in each) == is_switch]
        if len(cards) == len(candidates) == 1:
            names[cards[0]] = candidates[0]
    return names
