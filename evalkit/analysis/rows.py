"""A comparison as one flat row, for DataFrames and JSON."""

import math
from typing import Any

from evalkit.analysis.cells import Cells, pass_k
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.explanations import explanation
from evalkit.analysis.power import Advice


def record(item: Comparison, cells: Cells) -> dict[str, Any]:
    estimate, pairs = item.estimate, item.contrast.pairs
    k, chances = pass_k(cells, pairs[0]) if "passed" in cells.measures and len(pairs) == 1 else (0, [math.nan] * 2)
    return {
        "variant": item.contrast.variant,
        "metric": estimate.metric.name,
        "tasks": estimate.tasks,
        "difference": estimate.difference,
        "low": estimate.low,
        "high": estimate.high,
        "p": item.general.p,
        "p_adjusted": item.general.p_adjusted,
        "verdict": item.general.verdict,
        "suite_low": estimate.suite_low,
        "suite_high": estimate.suite_high,
        "suite_p": item.suite.p,
        "suite_p_adjusted": item.suite.p_adjusted,
        "suite_verdict": item.suite.verdict,
        "baseline": item.contrast.baseline,
        "mean": estimate.variant_mean,
        "baseline_mean": estimate.baseline_mean,
        "clusters": item.clusters,
        **_both("trials", item.trials),
        **_both("errors", item.errors),
        **_both("unsupported", item.unsupported),
        **_both("left_out", item.left_out),
        **_both("unread", item.unread),
        "looks": item.looks,
        **_advice("", item.general.advice),
        **_advice("suite_", item.suite.advice),
        "k": k,
        "pass_k": chances[1],
        "baseline_pass_k": chances[0],
        "lost": item.lost,
        "absent": item.absent,
        "unmeasured": item.unmeasured,
        "mixed_graders": item.mixed_graders,
        "fixed": item.fixed,
        "broke": item.broke,
        "suite_fixed": item.suite_fixed,
        "suite_broke": item.suite_broke,
        "explanation": explanation(item),
    }


def _both(name: str, counts: tuple[int, int]) -> dict[str, int]:
    return {name: counts[1], f"baseline_{name}": counts[0]}


def _advice(prefix: str, advice: Advice | None) -> dict[str, float]:
    names = [prefix + name for name in ("detectable", "effect", "tasks_needed", "repeats_needed")]
    if advice is None:
        return dict.fromkeys(names, math.nan)
    return dict(zip(names, [advice.detectable, advice.effect, advice.tasks, advice.repeats or math.nan], strict=True))
