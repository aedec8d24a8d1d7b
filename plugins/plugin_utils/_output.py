"""Findings and results as lines for the terminal, and as report.json."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from ..module_utils._findings import Finding, errors, sentence
from ..module_utils._nested import Json
from ._verify.chains import LINKS, HostResult, Verdict
from ._words import listed

REPORT_VERSION = 1
WIDTH = 110


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    """Errors first, and a finding that many hosts share only once."""
    subjects = defaultdict(list)
    for each in findings:
        subjects[each["severity"], each["code"], each["message"], each["fix"]].append(each["subject"])
    lines = []
    for (severity, code, message, fix), names in sorted(subjects.items(), key=lambda item: item[0][0]):
        lines.append(f"{severity.upper()} {code}: {listed(names)}")
        for text in (message, f"Fix: {fix}"):
            lines += textwrap.wrap(
                text, WIDTH, initial_indent="  ", subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
    return lines


def failures(host_findings: dict[str, list[Finding]], cluster_findings: list[Finding]) -> Json:
    """The messages with which hosts, and the run as a whole, fail."""
    return {
        "hosts": {
            name: " ".join(map(sentence, failed)) for name, each in host_findings.items() if (failed := errors(each))
        },
        "cluster": " ".join(map(sentence, errors(cluster_findings))),
    }


def table_lines(verdict: Verdict) -> list[str]:
    rows = [["HOST", "GPUS", "WORKLOAD", *map(str.upper, LINKS), "RESULT"]]
    rows += [row for result in verdict.hosts for row in _rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def _rows(result: HostResult) -> list[list[str]]:
    counts: dict[tuple[str, ...], int] = defaultdict(int)
    for gpu, chain in result.chains:
        cells = [
            {"planned": "planned", "broken": f"BROKEN: {link.seen}"}.get(link.state, link.seen or "-")
            for link in chain.values()
        ]
        counts[gpu["model"] or gpu["id"], gpu["workload"], *cells] += 1
    name, status = result.plan["name"], result.status
    rows = [[name, f"{count} x {model}", *cells, status] for (model, *cells), count in counts.items()]
    return rows or [[name, "-", result.plan["workload"], *["-"] * len(LINKS), status]]


def report(verdict: Verdict, scope: str, *, check_mode: bool) -> Json:
    findings = [*verdict.cluster_findings, *(finding for result in verdict.hosts for finding in result.findings)]
    return {
        "version": REPORT_VERSION,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "scope": scope,
        "check_mode": check_mode,
        "ok": not errors(findings),
        "findings": findings,
        "workloads": verdict.workloads,
        "hosts": [
            {
                "name": result.plan["name"],
                "node": result.node,
                "workload": result.plan["workload"],
                "status": result.status,
                "reboot_owed": result.plan["reboot_owed"],
                "gpus": [
                    {
                        **{key: value for key, value in gpu.items() if key != "drivers"},
                        "links": {name: {"state": link.state, "seen": link.seen} for name, link in chain.items()},
                    }
                    for gpu, chain in result.chains
                ],
            }
            for result in verdict.hosts
        ],
    }
