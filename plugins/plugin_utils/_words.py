"""Small pieces of the messages."""

from __future__ import annotations

NAMES_SHOWN = 8


def listed(names: list[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
