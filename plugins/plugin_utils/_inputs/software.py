"""Reads the variables of the driver, the toolkit and minikube."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from typing import Any

from ...module_utils._software.engines import COMMANDS
from .. import _versions
from . import coerce

FABRIC_MODES = range(3)


def matching(pattern: str, what: str) -> Callable[[Any], str]:
    return lambda value: coerce.matching(value, pattern, what)


def each(parse: Callable[[Any], str]) -> Callable[[Any], tuple[str, ...]]:
    return lambda value: tuple(dict.fromkeys(map(parse, coerce.items(value))))


user = matching(r"\w[\w.@-]*", "a user's name")
peer = matching(r"[\w:][\w.:-]*", "an address or a host's name")
image = matching(r"\w[\w./:@-]*", "an image's name")
_driver_version = matching(r"\d{3}(\.\d+){0,2}", "a branch such as 580, or a version such as '580.95.05'")


def driver_version(value: Any) -> str:
    """A whole number is a branch, and loses nothing in YAML."""
    return _driver_version(str(value) if isinstance(value, int) else value)


def toolkit_version(value: Any) -> str:
    version = _versions.parse(value)
    if not _versions.found_in(value):
        raise ValueError(f"{value!r} names no single release; give all three numbers")
    return _versions.show(version)


def url(value: Any) -> str:
    """It is not shown, because what is wrong with it may be a password."""
    if not re.fullmatch(r"(https?://[\w.:\[\]-]+|file://)(/[\w.~%+/:-]*)?", coerce.text(value), re.ASCII):
        raise ValueError("it is not an http, https or file URL without credentials, a query or spaces")
    return coerce.text(value).rstrip("/")


def fabric_mode(value: Any) -> int:
    if coerce.natural(value) not in FABRIC_MODES:
        raise ValueError(f"{value!r} is not 0, 1 or 2")
    return int(value)


def engines(value: Any) -> tuple[str, ...] | None:
    names = [str(name).lower().replace("cri-o", "crio") for name in coerce.items(value)]
    return None if names == ["auto"] else tuple(coerce.choice(name, COMMANDS) for name in names) or None


def nvidia_runtime(value: Any) -> str:
    try:
        return "available" if coerce.boolean(value) else "none"
    except ValueError:
        return coerce.choice(value, ("auto", "none", "available", "default"))


def arguments(value: Any) -> tuple[str, ...]:
    """One text is split as a shell would, because an argument may hold commas."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        return tuple(shlex.split(value))
    return tuple(str(word) if isinstance(word, int) else coerce.text(word) for word in coerce.items(value))
