"""Carries a file that is not UTF-8 to the controller and back, without losing a byte.

Python reads a stray byte as a lone surrogate, and Ansible refuses a result that has one. So each travels as one of the
last characters of Unicode's private use area.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
FIRST_STAND_IN = 0x10FE00
# The stand-ins themselves travel byte by byte, too.
UNFIT = re.compile("[\udc80-\udcff\U0010fe80-\U0010feff]")
STAND_INS = re.compile("[\U0010fe80-\U0010feff]+")


def for_transport(value: Value) -> Value:
    return cast("Value", _mapped(value, lambda text: UNFIT.sub(_stand_ins, text)))


def from_transport(value: Value) -> Value:
    return cast("Value", _mapped(value, lambda text: STAND_INS.sub(_originals, text)))


def _stand_ins(match: re.Match[str]) -> str:
    return "".join(chr(FIRST_STAND_IN + byte) for byte in match[0].encode(errors="surrogateescape"))


def _originals(match: re.Match[str]) -> str:
    return bytes(ord(each) - FIRST_STAND_IN for each in match[0]).decode(errors="surrogateescape")


def _mapped(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else convert(value)
    if isinstance(value, dict):
        return {_mapped(key, convert): _mapped(each, convert) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_mapped(each, convert) for each in value]
    return value
