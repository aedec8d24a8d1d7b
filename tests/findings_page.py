"""Writes docs/findings.md from the table of codes: python -m tests.findings_page."""

from pathlib import Path

from plugins.plugin_utils._tables.findings import ELSEWHERE, ON_THE_CHAIN

PAGE = Path(__file__).parents[1] / "docs/findings.md"
HEAD = """\
# Finding codes

A finding itself says what was seen and how to fix it. This page is generated from
`plugins/plugin_utils/_tables/findings.py` by `make docs`.
"""


def text():
    topics = {f"The link `{link}`": codes for link, codes in ON_THE_CHAIN.items()} | ELSEWHERE
    return HEAD + "".join(
        f"\n## {topic}\n\n| Code | Meaning |\n|---|---|\n"
        + "".join(f"| `{code}` | {meaning} |\n" for code, meaning in codes.items())
        for topic, codes in topics.items()
    )


if __name__ == "__main__":
    PAGE.write_text(text())
