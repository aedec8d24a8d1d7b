"""Writes the reports: JSON, JUnit XML and a page."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from ...module_utils._findings import errors, sentence
from ...module_utils._nested import Json
from .._tables.findings import CODES
from .document import alike, grouped

NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
WORST_FIRST = ("failed", "reboot owed", "planned", "not checked", "ok")


def write(folder: Path, report: Json, more: dict[str, str]) -> None:
    texts = {
        "report.json": json.dumps(report, indent=2) + "\n",
        "junit.xml": junit(report),
        "report.html": page(report),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (texts | more).items():
        (folder / name).write_text(NOT_IN_XML.sub("\ufffd", text), encoding="utf-8")


def junit(report: Json) -> str:
    """A test case for each host, and one for all that is not about a host."""
    statuses = {host["name"]: host["status"] for host in report["hosts"]}
    by_case = defaultdict(list)
    for finding in report["findings"]:
        by_case[finding["subject"] if finding["subject"] in statuses else None].append(finding)
    suite = ElementTree.Element("testsuite", name=f"gpuready.fleet.{report['scope']}", timestamp=report["time"][:19])
    for name in (None, *statuses):
        case = ElementTree.SubElement(suite, "testcase", classname="hosts" if name else "fleet", name=name or "cluster")
        text = "\n".join(f"{each['severity']} {each['code']}: {sentence(each)}" for each in by_case[name])
        if failed := errors(by_case[name]):
            ElementTree.SubElement(case, "failure", type=failed[0]["code"], message=failed[0]["message"]).text = text
        elif name and statuses[name] != "ok":
            ElementTree.SubElement(case, "skipped", message=statuses[name]).text = text
        elif text:
            ElementTree.SubElement(case, "system-out").text = text
    for attribute, path in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("skipped", "*/skipped"),
        ("errors", "*/error"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def page(report: Json) -> str:
    hosts = sorted(report["hosts"], key=lambda host: WORST_FIRST.index(host["status"]))
    findings = grouped(report["findings"])
    numbers = defaultdict(list)
    for number, finding in enumerate(findings):
        for subject in finding["subjects"]:
            numbers[subject].append(number)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")).render(
        report=report,
        hosts=hosts,
        anchors={host["name"]: number for number, host in enumerate(hosts)},
        statuses=Counter(host["status"] for host in hosts),
        models=Counter(gpu["model"] or gpu["id"] for host in hosts for gpu in host.get("survey", host)["gpus"]),
        findings=findings,
        findings_of=numbers,
        codes=CODES,
        alike=alike,
    )
