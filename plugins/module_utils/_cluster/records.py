"""The annotation in which an object carries what the collection did to it."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from .._findings import Refusal
from .._nested import Json

ANNOTATION = "gpuready.fleet/record"
VERSION = 1


def load(annotations: Json, subject: str) -> Json:
    if ANNOTATION not in annotations:
        return {}
    try:
        record: Json = json.loads(annotations[ANNOTATION])
        if record["version"] == VERSION:
            return record
        seen = f"has format {record['version']}; this release reads format {VERSION}"
    except (ValueError, KeyError, TypeError):
        seen = "is damaged"
    raise Refusal(
        "record_unreadable",
        subject,
        f"The annotation {ANNOTATION} {seen}.",
        "Use the release that wrote it, or remove the annotation and run site without --limit.",
    )


def dump(record: Json) -> str:
    return json.dumps({**record, "version": VERSION}, sort_keys=True, separators=(",", ":"))


def digest(source: Any) -> str:
    return hashlib.sha256(json.dumps(source, sort_keys=True).encode()).hexdigest()
