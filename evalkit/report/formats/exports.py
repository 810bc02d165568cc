"""A decision and its gate as JSON and JUnit."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from evalkit.analysis.data import STATUSES, Group, StudyData
from evalkit.analysis.gate import Requirement
from evalkit.analysis.stats.comparison import Comparison
from evalkit.report import verdicts, wording
from evalkit.report.decision import shortfall
from evalkit.report.outline import Outline
from evalkit.report.records import comparison_record
from evalkit.report.scorecard import scorecard_records
from evalkit.support.json_data import finite
from evalkit.support.terminal import plain

_OF_A_COST = ("tasks", "difference", "low", "high", "suite_low", "suite_high")


def failure_text(study: StudyData, required: Requirement) -> str | None:
    """Why a requirement was not met, in sentences that stand alone."""
    if required.failure is None:
        return None
    if required.group is None:
        return f"The study is {shortfall(study)}."
    names = {"name": study.labels(required.variant or ""), "baseline": study.labels(study.baseline or "")}
    agent = study.agent_name(required.group)
    return wording.sentences(required.failure, required.case, **names) + (f" ({agent})" if agent else "")


def _place(study: StudyData, required: Requirement) -> tuple[str, str]:
    """The agent or the study that a requirement is about, and its name."""
    if required.group:
        return required.group.agent, f"{required.variant}: {required.name}"
    return study.name, required.name


def as_json(outline: Outline, requirements: Sequence[Requirement]) -> str:
    study, decision = outline.study, outline.decision
    checks = [(*_place(study, each), failure_text(study, each)) for each in requirements]
    document = {
        "study": study.name,
        "question": study.question,
        "complete": study.complete,
        "recommendation": {
            "action": decision.action,
            "variant": decision.variant,
            "headline": decision.headline,
            "next_command": decision.next_step and decision.next_step.command,
            "findings": list(map(asdict, decision.findings)),
        },
        "margin": study.criteria.margin,
        "checks": [dict(zip(("scope", "name", "failure"), each, strict=True)) for each in checks],
        "groups": [_group(outline, group) for group in study.groups],
        "scorecard": scorecard_records(outline.choice),
    }
    return json.dumps(finite(document), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _group(outline: Outline, group: Group) -> dict[str, Any]:
    errors = outline.study.store.arrow(f"""
        SELECT variant, task, count(*) AS trials FROM {group.rows("attempts")} WHERE status = 'error' GROUP BY ALL""")
    retried = group.cells.counts(errors) - group.cells.errors

    def record(item: Comparison) -> dict[str, Any]:
        costs = {name: {key: getattr(cost, key) for key in _OF_A_COST} for name, cost in item.costs.items()}
        old, new = item.sides(retried)
        more = {"costs": costs, "retried": new, "baseline_retried": old}
        return comparison_record(outline.choice, group, item) | more

    return group.keys | {
        "trials": {name: {key: row[key] for key in (*STATUSES, "missing")} for name, row in group.totals.items()},
        "comparisons": list(map(record, group.comparisons)),
        "effects": list(map(record, group.effects)),
        **{kind: list(map(asdict, found)) for kind, found in outline.listed[group].items()},
        "notes": outline.notes[group],
    }


def as_junit(outline: Outline, requirements: Sequence[Requirement]) -> str:
    study, failures = outline.study, sum(each.failure is not None for each in requirements)
    totals = {"name": _xml(f"evalkit {study.name}"), "tests": str(len(requirements)), "failures": str(failures)}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, errors="0", skipped="0")
    for each in requirements:
        where, name = _place(study, each)
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(where), name=_xml(name))
        if failure := failure_text(study, each):
            ElementTree.SubElement(case, "failure", message=_xml(failure))
        lines = verdicts.explanation(each.case) if each.case else [] if each.group else outline.unfinished
        ElementTree.SubElement(case, "system-out").text = _xml("\n".join(lines))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", plain(text))  # XML 1.0 cannot hold these, nor control characters
