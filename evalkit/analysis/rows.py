"""A comparison as one flat row, for DataFrames and JSON."""

import math
from typing import Any

from evalkit.analysis.cells import Cells
from evalkit.analysis.verdicts import Comparison, pass_k
from evalkit.analysis.words import explanation


def record(item: Comparison, cells: Cells) -> dict[str, Any]:
    estimate, plan, pairs = item.estimate, item.plan, item.contrast.pairs
    k, chances = pass_k(cells, pairs[0]) if "passed" in cells.measures and len(pairs) == 1 else (0, [math.nan] * 2)
    return {
        "variant": item.contrast.variant,
        "metric": estimate.metric.name,
        "tasks": estimate.tasks,
        "difference": estimate.difference,
        "low": estimate.low,
        "high": estimate.high,
        "p": item.p,
        "p_adjusted": item.p_adjusted,
        "verdict": item.verdict,
        "baseline": item.contrast.baseline,
        "mean": estimate.variant_mean,
        "baseline_mean": estimate.baseline_mean,
        "clusters": item.clusters,
        **_both("trials", item.trials),
        **_both("errors", item.errors),
        **_both("unsupported", item.unsupported),
        **_both("left_out", item.left_out),
        "looks": item.looks,
        "detectable": plan.detectable if plan else math.nan,
        "effect": plan.effect if plan else math.nan,
        "tasks_needed": plan.tasks if plan else math.nan,
        "repeats_needed": plan.repeats if plan and plan.repeats else math.nan,
        "k": k,
        "pass_k": chances[1],
        "baseline_pass_k": chances[0],
        "lost": item.lost,
        "absent": item.absent,
        "unmeasured": item.unmeasured,
        "fixed": item.fixed,
        "broke": item.broke,
        "explanation": explanation(item),
    }


def _both(name: str, counts: tuple[int, int]) -> dict[str, int]:
    return {name: counts[1], f"baseline_{name}": counts[0]}
