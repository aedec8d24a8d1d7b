"""Helm values in layers. Helm would replace an `env` list whole; here its entries merge by name."""

from __future__ import annotations

from functools import reduce
from typing import Any

from .._nested import Json, merged

Path = tuple[str, ...]
ENTRY = "name="


def layered(*layers: Json) -> Json:
    return dict(_listed(reduce(merged, map(_keyed, layers))))


def leaves(values: Json) -> dict[Path, Any]:
    def walk(block: Json, above: Path) -> dict[Path, Any]:
        found: dict[Path, Any] = {}
        for key, value in block.items():
            found |= walk(value, (*above, key)) if isinstance(value, dict) else {(*above, key): value}
        return found

    return walk(_keyed(values), ())


def from_leaves(found: dict[Path, Any]) -> Json:
    values: Json = {}
    for path, value in found.items():
        reduce(lambda block, key: block.setdefault(key, {}), path[:-1], values)[path[-1]] = value
    return dict(_listed(values))


def only(values: Json, paths: list[list[str]]) -> Json:
    return from_leaves({path: value for path, value in leaves(values).items() if list(path) in paths})


def texts(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return {text for each in (value.values() if isinstance(value, dict) else value) for text in texts(each)}
    return {value} if isinstance(value, str) else set()


def _keyed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _keyed(item, name) for name, item in value.items()}
    if key == "env" and isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return {f"{ENTRY}{each.get('name')}": [each] for each in value}
    return value


def _listed(value: Any, key: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    if key == "env" and all(name.startswith(ENTRY) for name in value):
        return [entry for (entry,) in value.values()]
    return {name: _listed(item, name) for name, item in value.items()}
