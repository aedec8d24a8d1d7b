"""PCI layouts for recorded hosts: address, id, class, native driver, IOMMU group, and any further facts."""

BMC = "0000:03:00.0 1a03:2000 030000 ast 3 boot_vga"

# Two data-centre cards beside a BMC console.
TWO_T4 = f"""
{BMC}
0000:17:00.0 10de:1eb8 030200 nouveau 17
0000:65:00.0 10de:1eb8 030200 nouveau 65
"""
TWO_L40S = TWO_T4.replace("1eb8", "26b9")

TWO_A100 = TWO_T4.replace("1eb8", "20b2")
TWO_MI210 = TWO_T4.replace("10de:1eb8 030200 nouveau", "1002:740f 038000 amdgpu")
# One card for each of Intel's two kernel drivers.
INTEL_FLEX_AND_ARC = """
0000:4d:00.0 8086:56c0 038000 i915 40
0000:9a:00.0 8086:e20b 030000 xe 41
"""

# A desktop card with its audio function, behind a root port in the same group.
RTX_4090 = """
0000:00:01.0 8086:1901 060400 pcieport 1
0000:01:00.0 10de:2684 030000 nouveau 1
0000:01:00.1 10de:22ba 040300 snd_hda_intel 1
"""

# As listed on an HGX H100: four of the eight GPUs sit two to a group.
HGX_H100 = f"""
{BMC}
0000:05:00.0 10de:22a3 068000 - 86
0000:06:00.0 10de:22a3 068000 - 87
0000:07:00.0 10de:22a3 068000 - 88
0000:08:00.0 10de:22a3 068000 - 89
0000:11:00.0 10de:2330 030200 nouveau 29
0000:12:00.0 10de:2330 030200 nouveau 29
0000:41:00.0 10de:2330 030200 nouveau 17
0000:44:00.0 10de:2330 030200 nouveau 18
0000:86:00.0 10de:2330 030200 nouveau 58
0000:87:00.0 10de:2330 030200 nouveau 58
0000:bb:00.0 10de:2330 030200 nouveau 49
0000:be:00.0 10de:2330 030200 nouveau 50
"""

# The first card shares its group with a network card; the second is alone.
SHARED_GROUP = """
0000:04:00.0 1002:744c 030000 amdgpu 9
0000:05:00.0 8086:1533 020000 igb 9
0000:0a:00.0 1002:744c 030000 amdgpu 12
"""


def parse(layout):
    devices = []
    for line in filter(None, map(str.strip, layout.splitlines())):
        address, pci_id, pci_class, driver, group, *facts = line.split()
        vendor, device = pci_id.split(":")
        devices.append(
            {"address": address, "vendor": vendor, "device": device, "class": pci_class}
            | {"driver": None if driver == "-" else driver, "iommu_group": None if group == "-" else int(group)}
            | {name: value or True for name, _, value in (fact.partition("=") for fact in facts)}
        )
    return devices
