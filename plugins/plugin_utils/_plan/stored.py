"""Objects that no chart brings. Each carries a digest of what it was made from, which also marks it as ours."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._cluster import records
from ...module_utils._cluster.model import Stored
from ...module_utils._findings import Finding, error
from ...module_utils._nested import Json, merged


def stamped(resource: Json, source_digest: str) -> Json:
    return merged(
        resource, {"metadata": {"annotations": {records.ANNOTATION: records.dump({"digest": source_digest})}}}
    )


def reference(api_version: str, kind: str, namespace: str, name: str) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}


def find(stored: Iterable[Stored], namespace: str, name: str) -> Stored | None:
    return next((each for each in stored if (each["namespace"], each["name"]) == (namespace, name)), None)


def foreign(kind: str, stored: Stored) -> Finding:
    subject = f"{kind} {stored['namespace']}/{stored['name']}"
    return error("object_foreign", subject, "It exists, and is someone else's.", "Delete it, or use another name.")
