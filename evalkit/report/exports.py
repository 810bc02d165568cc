"""A summary as Markdown, JSON and JUnit."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from evalkit.analysis.findings import STATUSES
from evalkit.analysis.rows import record
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.verdicts import Comparison
from evalkit.report import layout
from evalkit.report.gate import Check
from evalkit.terminal import plain

_MOST_FINDINGS = 40


def as_json(summary: Summary, checks: Sequence[Check]) -> str:
    def records(group: Group, items: list[Comparison]) -> list[dict[str, Any]]:
        return [record(item, group.cells) | _costs(item) for item in items]

    groups = [
        {
            **asdict(group.scope),
            "trials": {name: {key: row[key] for key in (*STATUSES, "missing")} for name, row in group.counts.items()},
            "comparisons": records(group, group.comparisons),
            "effects": records(group, group.effects),
            **{key: [asdict(item) for item in getattr(group, key)] for key in ("unsupported", "rejected", "changed")},
            "notes": group.notes,
        }
        for group in summary.groups
    ]
    document = {
        "study": summary.study,
        "question": summary.asks,
        "complete": summary.complete,
        "margin": summary.question.margin,
        "checks": [{"scope": check.scope, "name": check.name, "failure": check.failure} for check in checks],
        "groups": groups,
    }
    return json.dumps(_finite(document), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _costs(item: Comparison) -> dict[str, Any]:
    keys = ("tasks", "difference", "low", "high")
    return {"costs": {cost.metric.name: {key: getattr(cost, key) for key in keys} for cost in item.costs}}


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_junit(summary: Summary, checks: Sequence[Check]) -> str:
    failures = sum(check.failure is not None for check in checks)
    totals = {"name": _xml(f"evalkit {summary.study}"), "tests": str(len(checks)), "failures": str(failures)}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, errors="0", skipped="0")
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(check.scope), name=_xml(check.name))
        if check.failure is not None:
            ElementTree.SubElement(case, "failure", message=_xml(check.failure))
        ElementTree.SubElement(case, "system-out").text = _xml(check.detail)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", plain(text))  # XML 1.0 cannot hold these, nor control characters


def as_markdown(summary: Summary, checks: Sequence[Check]) -> str:
    blocks = [f"# Study {_text(summary.study)}", _text(summary.asks or "")]
    if not summary.complete:
        blocks += [f"**{_text(layout.incomplete(summary))}**", _bullets(layout.unfinished(summary))]
    if failed := [f"{check.name} ({check.scope}). {check.failure}" for check in checks if check.failure]:
        blocks += ["## Failed checks", _bullets(failed)]
    for group in summary.groups:
        blocks += _markdown_group(summary, group)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_group(summary: Summary, group: Group) -> Iterator[str]:
    yield f"## {_text(str(group.scope))}"
    yield from map(_text, layout.notes(group))
    for heading, found in layout.findings(group).items():
        yield f"### {heading}"
        lines = [f"{layout.named(item)}, under {', '.join(item.variants)}: {item.text}" for item in found]
        yield _bullets(lines[:_MOST_FINDINGS] + ["and more, which the report lists"] * (len(lines) > _MOST_FINDINGS))
    for heading, items in {"Verdicts": group.comparisons, "Effect of each axis": group.effects}.items():
        if items:
            yield f"### {heading}"
        for item in items:
            variant, baseline = _text(item.contrast.variant), _text(item.contrast.baseline)
            yield f"**{variant}: {layout.verdict(summary, item)}**, against {baseline}"
            yield _bullets(layout.details(item))
    yield "### Side by side"
    rows = [["", *map(_text, group.variants)], [":--", *["--:"] * len(group.variants)]]
    for section in layout.side_by_side(group):
        rows.append([f"**{section.title}**", *[""] * len(group.variants)])
        rows += [[label, *values] for label, values in section.rows.items()]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines if line)


def _text(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is never markup."""
    line = " ".join(plain(text).split())
    line = re.sub(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=[^\s\d])", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)
