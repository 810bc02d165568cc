"""evalkit's verdicts on real outcomes: `mcpmark.py OUTCOMES.csv`. Exits 1 if they miss their bounds.

The file has a row for each trial of the MCPMark benchmark (https://github.com/eval-sys/mcpmark), with the columns
variant (the model), service, task, cluster, repeat (0 to 3), passed and total_tokens. It is not part of evalkit.
"""

import argparse
import sys
from itertools import combinations
from pathlib import Path
from statistics import fmean

import pandas as pd

import evalkit

GAPS = (0.15, 0.30)
LEAST_FOUND, LEAST_SHIPPED, MOST_FALSE = 0.90, 0.95, 0.07
HALVES = [(0, 1), (0, 2), (0, 3)]  # each way to split four runs in two


def compare_pairs(pairs: list[tuple[pd.DataFrame, pd.DataFrame]], metric: str = "passed") -> pd.DataFrame:
    """Each pair is a study of its own."""
    sides = [
        side.assign(study=number, variant=name)
        for number, pair in enumerate(pairs)
        for name, side in zip(("baseline", "other"), pair, strict=True)
    ]
    return evalkit.compare(pd.concat(sides), metric=metric)


def model_pairs(trials: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Any two models, within one service, whose pass rates are as far apart as GAPS says."""
    pairs = []
    for _, service in trials.groupby("service"):
        models = [(model.passed.mean(), model) for _, model in service.groupby("variant")]
        for (one_rate, one), (other_rate, other) in combinations(models, 2):
            if GAPS[0] <= round(abs(one_rate - other_rate), 9) <= GAPS[1]:
                pairs.append((one, other))
    return pairs


def split_runs(trials: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Two runs of a model against its other two, within one service."""
    models = [model for _, model in trials.groupby(["service", "variant"])]
    return [(model[model.repeat.isin(half)], model[~model.repeat.isin(half)]) for model in models for half in HALVES]


def is_shipped(*pair: pd.DataFrame) -> bool:
    worse, better = sorted(pair, key=lambda model: model.passed.mean())
    return evalkit.decide(pd.concat([worse.assign(variant="baseline"), better])).action == "ship"


def report(title: str, table: pd.DataFrame) -> float:
    suite, general = (table[column].isin(["better", "worse"]).mean() for column in ("suite_verdict", "verdict"))
    print(f"| {title} | {len(table):,} | {suite:.1%} | {general:.1%} |", flush=True)
    return float(suite)


def main(path: Path) -> bool:
    trials = pd.read_csv(path)
    trials = trials[trials.groupby(["service", "variant"]).repeat.transform("nunique") == 4]
    splits = split_runs(trials)
    print("| Called different | comparisons | on these tasks | beyond them |\n|---|--:|--:|--:|")
    found = report("Two models 15 to 30 points apart", compare_pairs(model_pairs(trials)))
    false = report("Two runs of a model against its other two", compare_pairs(splits))
    report("The same, in total tokens", compare_pairs(splits, "total_tokens"))
    shipped = fmean(is_shipped(*pair) for pair in model_pairs(trials))
    print(f"The better of two such models gets Ship in {shipped:.1%} of them.")
    return found >= LEAST_FOUND and false <= MOST_FALSE and shipped >= LEAST_SHIPPED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes", type=Path)
    sys.exit(0 if main(parser.parse_args().outcomes) else 1)
