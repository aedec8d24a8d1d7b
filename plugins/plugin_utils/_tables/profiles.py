"""How each NVIDIA card can be divided, after the default configurations of the operator's MIG and vGPU managers."""

from __future__ import annotations

# By device ids. A suffix such as +me is left out.
_MIG = {
    "20b7": "1g.6gb 2g.12gb 4g.24gb",
    "20b0 20b1 20f1 20f6": "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
    "20b2 20b5 20f3 20f5 2322 2324 2330 2331": "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    "2321 233a": "1g.12gb 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb",
    "20b6 2329 233d 2342": "1g.12gb 1g.24gb 2g.24gb 3g.48gb 4g.48gb 7g.96gb",
    "2335 233b": "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
    "2348": "1g.18gb 1g.36gb 2g.36gb 3g.72gb 4g.72gb 7g.144gb",
    "2901": "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb",
    "2bb5": "1g.24gb 2g.48gb 4g.96gb",
    "3182": "1g.34gb 1g.67gb 2g.67gb 3g.135gb 4g.135gb 7g.269gb",
}
MIG_PROFILES = {f"10de:{device}": names.split() for devices, names in _MIG.items() for device in devices.split()}

_16_GB = (1, 2, 4, 8, 16)
_24_GB = (1, 2, 3, 4, 6, 8, 12, 24)
_32_GB = (1, 2, 4, 8, 16, 32)
_40_GB = (4, 5, 8, 10, 20, 40)
_48_GB = (1, 2, 3, 4, 6, 8, 12, 16, 24, 48)
_80_GB = (4, 8, 10, 16, 20, 40, 80)
# The names that a card's vGPU types begin with, and the gigabytes of its time-sliced ones.
VGPU_TYPES: dict[str, tuple[tuple[str, ...], tuple[int, ...]]] = {
    "10de:1db1": (("V100X",), _16_GB),
    "10de:1db4": (("V100",), _16_GB),
    "10de:1db5": (("V100DX",), _32_GB),
    "10de:1db6": (("V100D",), _32_GB),
    "10de:1df6": (("V100S",), _32_GB),
    "10de:1eb8": (("T4",), _16_GB),
    "10de:20b0": (("A100X",), _40_GB),
    "10de:20b2": (("A100DX",), _80_GB),
    "10de:20b5": (("A100D",), _80_GB),
    "10de:20b7": (("A30",), (4, 6, 8, 12, 24)),
    "10de:20f1": (("A100",), _40_GB),
    "10de:2230": (("RTXA6000",), _48_GB),
    "10de:2231": (("RTXA5000",), _24_GB),
    "10de:2235": (("A40",), _48_GB),
    "10de:2236": (("A10",), _24_GB),
    "10de:2330": (("H100XM",), (4, 5, 8, 10, 16, 20, 40, 80)),
    "10de:2331": (("H100",), (4, 5, 8, 10, 16, 20, 40, 80)),
    "10de:25b6": (("A16", "A2"), _16_GB),
    "10de:26b5": (("L40",), _48_GB),
    "10de:26b9": (("L40S",), _48_GB),
    "10de:26ba": (("L20",), _48_GB),
    "10de:27b6": (("L2",), _24_GB),
    "10de:27b8": (("L4",), _24_GB),
}
