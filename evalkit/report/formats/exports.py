"""A summary as JSON and JUnit."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from evalkit.analysis.decision import Decision
from evalkit.analysis.findings import STATUSES
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.words import record
from evalkit.report.gate import Requirement
from evalkit.support.terminal import plain


def as_json(summary: Summary, recommendation: Decision, requirements: Sequence[Requirement]) -> str:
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
        "recommendation": {
            "action": recommendation.action,
            "variant": recommendation.variant,
            "headline": recommendation.headline,
            "next_command": recommendation.next_step and recommendation.next_step.command,
        },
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
