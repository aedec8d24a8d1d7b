"""The one form in which every problem is reported."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypedDict


class Finding(TypedDict):
    code: str
    severity: Literal["error", "warning"]
    subject: str
    message: str
    fix: str


def error(code: str, subject: str, message: str, fix: str) -> Finding:
    return {"code": code, "severity": "error", "subject": subject, "message": message, "fix": fix}


def warning(code: str, subject: str, message: str, fix: str) -> Finding:
    return {"code": code, "severity": "warning", "subject": subject, "message": message, "fix": fix}


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding["severity"] == "error"]


def sentence(finding: Finding) -> str:
    return f"{finding['subject']}: {finding['message']} Fix: {finding['fix']}"


class Refusal(Exception):
    """A problem that leaves nothing further to check."""

    def __init__(self, code: str, subject: str, message: str, fix: str) -> None:
        self.finding = error(code, subject, message, fix)
        super().__init__(sentence(self.finding))

    @classmethod
    def of(cls, finding: Finding) -> Refusal:
        return cls(finding["code"], finding["subject"], finding["message"], finding["fix"])
