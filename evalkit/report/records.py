"""Comparisons and effects as rows, for DataFrames and JSON."""

import math
from typing import Any

from evalkit.analysis.breakdown import Breakdown, Slice
from evalkit.analysis.data import Group
from evalkit.analysis.decision import Choice
from evalkit.analysis.stats.cells import pass_k
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.pairing import Scope
from evalkit.report import figures, verdicts, wording
from evalkit.support.words import listing

Record = dict[str, Any]

_ADVICE = ("detectable", "effect", "tasks_needed", "repeats_needed")
_OF_AN_EFFECT = ("difference", "suite_low", "suite_high", "suite_p_adjusted", "suite_verdict", "low", "high", "verdict")


def comparison_record(choice: Choice, group: Group, item: Comparison) -> Record:
    """A row of `evalkit.compare`."""
    moved = figures.moved_tasks(item) if not figures.task_facts(item) else {}
    lines = verdicts.explanation(choice.case_of(group, item))
    lines += [f"{heading}: {listing(tasks)}." for heading, tasks in moved.items() if heading != "Could not run"]
    lines += [wording.SCRIPT_CAVEAT] * group.scripted
    return _figures(item) | {"ruled_out": choice.is_ruled_out(item), "explanation": " ".join(lines)}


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
    row, agent = _figures(item), dict.fromkeys(part.group.keys, "all") if part.is_pooled else part.group.keys
    # If the comparison was not measured, a figure would be mistaken for the variant's effect.
    shown = {name: row[name] if item.measured or "verdict" in name else math.nan for name in _OF_AN_EFFECT}
    about = {"baseline": row["baseline"], "metric": row["metric"], "ruled_out": choice.is_ruled_out(item)}
    return agent | {"effect": row["variant"]} | keys | {"tasks": row["tasks"]} | shown | about


def _figures(item: Comparison) -> Record:
    """The columns of `evalkit.compare` that hold figures."""
    estimate, cells, pairing, pairs = item.estimate, item.cells, item.pairing, item.contrast.pairs
    row: Record = {"variant": item.contrast.variant, "metric": item.metric.name, "tasks": estimate.tasks}
    row["difference"] = estimate.difference
    scopes: dict[str, Scope] = {"": "general", "suite_": "suite"}
    for prefix, scope in scopes.items():
        ruling, (low, high) = item.ruling(scope), estimate.interval(scope)
        tested = {"low": low, "high": high, "p": ruling.p, "p_adjusted": ruling.p_adjusted, "verdict": ruling.verdict}
        row |= {prefix + name: value for name, value in tested.items()}
    row |= {"baseline": item.contrast.baseline, "mean": estimate.variant_mean, "baseline_mean": estimate.baseline_mean}
    row |= {"clusters": len(pairing.sample), "looks": item.looks}

    matrices = {name: getattr(cells, name) for name in ("errors", "unsupported", "unread", "cached")}
    counts = {name: item.sides(matrix) for name, matrix in (matrices | {"redrawn": cells.redrawn[0]}).items()}
    left_out = [total - used for total, used in zip(item.sides(cells.trials), pairing.trials, strict=True)]
    row["k"], chances = pass_k(cells, pairs[0]) if "passed" in cells.measures and not pairs[1:] else (0, [math.nan] * 2)
    for name, (old, new) in {"trials": pairing.trials, **counts, "left_out": left_out, "pass_k": chances}.items():
        row |= {name: new, f"baseline_{name}": old}
    for prefix, scope in scopes.items():
        needs = item.ruling(scope).advice
        values = [needs.detectable, needs.effect, needs.tasks, needs.repeats or math.nan] if needs else [math.nan] * 4
        row |= {prefix + name: value for name, value in zip(_ADVICE, values, strict=True)}

    changes, sure = item.changes, item.surely_changed
    tasks = {name: getattr(pairing, name) for name in ("lost", "absent", "unmeasured", "mixed_graders")}
    tasks |= {"fixed": changes > 0.5, "broke": changes < -0.5}
    tasks |= {"suite_fixed": sure & (changes > 0), "suite_broke": sure & (changes < 0)}
    return row | {name: cells.names(flags) for name, flags in tasks.items()}
