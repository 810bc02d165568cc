"""Comparisons and effects as rows, for DataFrames and JSON."""

import math
from typing import Any

from evalkit.analysis.breakdown import Breakdown, Slice
from evalkit.analysis.data import Group
from evalkit.analysis.decision import Choice
from evalkit.analysis.stats.comparison import Comparison
from evalkit.report import figures, verdicts, wording
from evalkit.support.words import listing

Record = dict[str, Any]

_OF_AN_EFFECT = ("difference", "suite_low", "suite_high", "suite_p_adjusted", "suite_verdict", "low", "high", "verdict")


def comparison_record(choice: Choice, group: Group, item: Comparison) -> Record:
    """A row of `evalkit.compare`."""
    moved = figures.moved_tasks(item) if not figures.task_facts(item) else {}
    lines = verdicts.explanation(choice.case_of(group, item))
    lines += [f"{heading}: {listing(tasks)}." for heading, tasks in moved.items() if heading != "Could not run"]
    lines += [wording.SCRIPT_CAVEAT] * group.scripted
    return figures.record(item) | {"ruled_out": choice.is_ruled_out(item), "explanation": " ".join(lines)}


def effect_records(choice: Choice, by: str | None = None) -> list[Record]:
    """The rows of `results.effects`, or with `by`, of `results.effects_by`."""
    breakdown, rows = Breakdown(choice.study), []
    if by is not None:
        return [_effect(choice, each, item, {by: each.value}) for each in breakdown.by(by) for item in each.items]
    for each in breakdown.by_agent:
        rows += [_effect(choice, each, item, {"interaction": ""}) for item in each.items]
        for found in (found for found in breakdown.interactions if found.effect in each.items):
            gap = dict(zip(_OF_AN_EFFECT, (float(found.gap.mean), *found.interval, found.p_adjusted), strict=False))
            gap |= {"tasks": found.sides[0].tasks, "low": math.nan, "high": math.nan}
            words = {"suite_verdict": "differs" if found.is_found else "inconclusive", "verdict": None}
            rows.append(_effect(choice, each, found.effect, {"interaction": found.parts[0].name}) | gap | words)
    return rows


def _effect(choice: Choice, part: Slice, item: Comparison, keys: Record) -> Record:
    row, agent = figures.record(item), dict.fromkeys(part.group.keys, "all") if part.is_pooled else part.group.keys
    # Any figure of what was not measured would be read as the variant's doing.
    shown = {name: row[name] if item.measured or "verdict" in name else math.nan for name in _OF_AN_EFFECT}
    about = {"baseline": row["baseline"], "metric": row["metric"], "ruled_out": choice.is_ruled_out(item)}
    return agent | {"effect": row["variant"]} | keys | {"tasks": row["tasks"]} | shown | about
