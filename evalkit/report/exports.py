"""A summary as Markdown, JSON and JUnit."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.explanations import details
from evalkit.analysis.findings import STATUSES
from evalkit.analysis.rows import record
from evalkit.analysis.summary import Group, Summary
from evalkit.report import content, headlines
from evalkit.report.gate import Requirement
from evalkit.terminal import plain

_MOST_FINDINGS = 40


def as_json(summary: Summary, requirements: Sequence[Requirement]) -> str:
    def records(group: Group, items: list[Comparison]) -> list[dict[str, Any]]:
        return [record(item, group.cells) | _costs(item) | _retries(item) for item in items]

    groups = [
        {
            **asdict(group.agent),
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
        "question": summary.question,
        "complete": summary.complete,
        "margin": summary.criteria.margin,
        "checks": [{"scope": each.where, "name": each.name, "failure": each.failure} for each in requirements],
        "groups": groups,
    }
    return json.dumps(_finite(document), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _costs(item: Comparison) -> dict[str, Any]:
    keys = ("tasks", "difference", "low", "high", "suite_low", "suite_high")
    return {"costs": {cost.metric.name: {key: getattr(cost, key) for key in keys} for cost in item.costs}}


def _retries(item: Comparison) -> dict[str, int]:
    return {"retried": item.retried[1], "baseline_retried": item.retried[0]}


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_junit(summary: Summary, requirements: Sequence[Requirement]) -> str:
    failures = sum(each.failure is not None for each in requirements)
    totals = {"name": _xml(f"evalkit {summary.study}"), "tests": str(len(requirements)), "failures": str(failures)}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, errors="0", skipped="0")
    for each in requirements:
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(each.where), name=_xml(each.name))
        if each.failure is not None:
            ElementTree.SubElement(case, "failure", message=_xml(each.failure))
        ElementTree.SubElement(case, "system-out").text = _xml(each.detail)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", plain(text))  # XML 1.0 cannot hold these, nor control characters


def as_markdown(summary: Summary, requirements: Sequence[Requirement]) -> str:
    blocks = [f"# Study {_text(summary.study)}", _text(summary.question or "")]
    if not summary.complete:
        blocks += [f"**{_text(content.incomplete(summary))}**", _bullets(content.unfinished(summary))]
    if failed := [f"{each.failure} ({each.where})" for each in requirements if each.failure]:
        blocks += ["## Requirements that were not met", _bullets(failed)]
    for group in summary.groups:
        blocks += _markdown_group(summary, group)
    if across := headlines.across_agents(summary):
        rows = [["", "verdict", *across.headings], [":--", ":--", *["--:"] * len(across.headings)]]
        rows += [[_text(name), headlines.verdict(summary, item), *figures] for name, item, figures in across.rows]
        blocks += [f"## {_text(across.title)}", _table(rows)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_group(summary: Summary, group: Group) -> Iterator[str]:
    yield f"## {_text(str(group.agent))}"
    yield from map(_text, content.notes(group))
    for heading, found in content.findings(group).items():
        yield f"### {heading}"
        lines = [f"{content.named(item)}, under {', '.join(item.variants)}: {item.text}" for item in found]
        if len(lines) > _MOST_FINDINGS:
            lines = [*lines[:_MOST_FINDINGS], "and more, which the report lists"]
        yield _bullets(lines)
    for heading, items in {"Verdicts on these tasks": group.comparisons, "Effect of each axis": group.effects}.items():
        if items:
            yield f"### {heading}"
        for item in items:
            variant, baseline = _text(item.contrast.variant), _text(item.contrast.baseline)
            yield f"**{variant}: {headlines.verdict(summary, item)}**, against {baseline}"
            yield _bullets(details(item))
    yield "### Side by side"
    rows = [["", *map(_text, group.variants)], [":--", *["--:"] * len(group.variants)]]
    for section in content.side_by_side(group):
        rows.append([f"**{section.title}**", *[""] * len(group.variants)])
        rows += [[label, *values] for label, values in section.rows.items()]
    yield _table(rows)


def _table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines if line)


def _text(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is never markup."""
    line = " ".join(plain(text).split())
    line = re.sub(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=[^\s\d])", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)
