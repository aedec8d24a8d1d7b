"""Reads gpuready_claim_templates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._tables.dra import CLAIM_TYPES
from . import cluster, coerce, sharing

MAX_TEMPLATES = 500
# Kubernetes allocates no more to one claim.
MAX_DEVICES = 32


@dataclass(frozen=True)
class Claim:
    name: str
    namespace: str = "default"
    type: str = "gpu"
    count: int = 1
    profile: str | None = None
    interval: str | None = None
    thread_percentage: int | None = None
    memory_limit: str | None = None


def _between(lowest: int, highest: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not lowest <= coerce.natural(value) <= highest:
            raise ValueError(f"{value!r} is not between {lowest} and {highest}")
        return int(value)

    return parse


PARSERS: dict[str, Callable[[Any], Any]] = {
    "name": cluster.object_name,
    "namespace": cluster.namespace,
    "type": lambda value: coerce.choice(value, CLAIM_TYPES),
    "count": _between(1, MAX_DEVICES),
    "profile": sharing.mig_device,
    "interval": lambda value: coerce.choice(value, ("default", "short", "medium", "long")).title(),
    "thread_percentage": _between(1, 100),
    "memory_limit": lambda value: coerce.matching(value, r"[1-9]\d*[MG]i?", "an amount such as 10Gi"),
}


def parse_claims(value: Any) -> tuple[Claim, ...]:
    entries = coerce.items(value)
    if len(entries) > MAX_TEMPLATES:
        raise ValueError(f"it has more than {MAX_TEMPLATES} templates")
    claims = tuple(map(_claim, entries))
    if len({(each.namespace, each.name) for each in claims}) < len(claims):
        raise ValueError("two templates have the same name and namespace")
    return claims


def _claim(value: Any) -> Claim:
    entry = {"name": value} if isinstance(value, str) else coerce.mapping(value, keys=tuple(PARSERS))
    given = {key: PARSERS[key](item) for key, item in entry.items()}
    if "name" not in given:
        raise ValueError("a template has no name")
    implied = {key: name for name, each in CLAIM_TYPES.items() for key in each.settings if key in given}
    given.setdefault("type", next(iter(implied.values()), "gpu"))
    claim = Claim(**given)
    for key, name in implied.items():
        if name != claim.type:
            raise ValueError(f"{claim.name} has the type {claim.type}, but {key} is for {name}")
    if claim.type == "mig" and not claim.profile:
        raise ValueError(f"{claim.name} has the type mig, and needs a profile such as 1g.10gb")
    return claim
