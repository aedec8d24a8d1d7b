"""Kernel command lines, read as the kernel reads them."""

from __future__ import annotations

import re
from collections import Counter
from functools import reduce
from itertools import takewhile
from operator import or_

# These take a comma-separated list of options, and may be repeated.
OPTION_LISTS = ("intel_iommu", "amd_iommu", "iommu", "pci")
# What passes unchanged through a shell, GRUB's own language and a boot entry.
PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.,:=/+@%!-]*")


def split(line: str) -> list[str]:
    """Double quotes keep a value whole, and what follows `--` is for init."""
    return list(takewhile(lambda word: word != "--", re.findall(r'(?:[^\s"]|"[^"]*"?)+', line)))


def name_of(word: str) -> str:
    return word.replace('"', "").partition("=")[0].replace("-", "_")


def settings(word: str) -> list[str]:
    """`intel-iommu=on,sm_on` holds the settings `intel_iommu=on` and `intel_iommu=sm_on`."""
    name = name_of(word)
    (_, equals, value) = word.replace('"', "").partition("=")
    return [name + equals + option for option in (value.split(",") if name in OPTION_LISTS else [value])]


def without(words: list[str], unwanted: list[str]) -> list[str]:
    """Each unwanted word takes out one occurrence, the last."""
    left = words[::-1]
    for word in unwanted:
        if word in left:
            left.remove(word)
    return left[::-1]


def union(lists: list[list[str]]) -> list[str]:
    """Each word as often as the list with the most of it has it."""
    counts: Counter[str] = reduce(or_, map(Counter, lists), Counter())
    return list(counts.elements())
