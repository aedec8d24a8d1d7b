"""Brings the DRA chart's values into the form that its templates and binaries expect."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from ...module_utils._findings import Finding, error
from ...module_utils._nested import Json, dig
from .._inputs import coerce

SUBJECT = "DRA driver"
# A null in one of these blocks makes the chart fail on a nil pointer.
BLOCKS = ("featureGates", "resources", "resources.gpus", "resources.computeDomains", "resources.computeDomains.imex")
SWITCHES = (
    "gpuResourcesEnabledOverride",
    "allowDefaultNamespace",
    "resources.gpus.enabled",
    "resources.computeDomains.enabled",
    "webhook.enabled",
)


def normalise(values: Json) -> tuple[Json, list[Finding]]:
    """To a template, "false" in quotes is true; so switches become booleans, and null blocks go."""
    result = coerce.mapping(copy.deepcopy(values))
    findings = []

    def convert(block: Json, key: str, parse: Callable[[Any], Any], path: str, fix: str) -> None:
        try:
            block[key] = parse(block[key])
        except ValueError as problem:
            del block[key]
            findings.append(error("dra_value_invalid", SUBJECT, f"{path} cannot be used: {problem}.", fix))

    for path in (*BLOCKS, *SWITCHES):
        parent, _, key = path.rpartition(".")
        block = dig(result, parent) if parent else result
        if isinstance(block, dict) and block.get(key) is not None:
            form = "{MPSSupport: true}" if key == "featureGates" else "a mapping" if path in BLOCKS else "true or false"
            convert(block, key, coerce.mapping if path in BLOCKS else coerce.boolean, path, f"Write it as {form}.")
    for gate in list(result.get("featureGates", {})):
        convert(result["featureGates"], gate, coerce.boolean, f"featureGates.{gate}", "Write true or false.")
    return result, findings
