"""The tokens that it takes to detect a bad habit, from situations and from the whole tasks of `console`.

Rule-based stand-ins run each habit's own row of the scorecard on the real Console, with the habit and without it.
Studies are then drawn from those trials, in which one variant has the habit in half of its trials. A study grows by one
task at a time, and then by repeats, until the row's verdict is `worse` in four studies of five.

    python -m benchmarks.habits [HABIT…]
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import evalkit
from evalkit.analysis.scorecard.scores import scores
from evalkit.analysis.sources.store import read_study
from evalkit.analysis.stats.cells import Measure
from evalkit.analysis.stats.inference import ALPHA, SuiteDifference
from evalkit.servers.console.config import materialize
from evalkit.support.paths import SHIPPED
from evalkit.tasks import load_tasks
from tests.support.habits import HABITS, stand_in, variants
from tests.support.model_servers import ModelServer

ROWS = yaml.safe_load((SHIPPED / "conf/experiment/scorecard.yaml").read_text())["scorecard"]
SUITES = ("situations", "console")
SHARE, POWER, STUDIES, MOST_REPEATS = 0.5, 0.8, 400, 60


def measure(suite, habit, folder):
    """By task, without the habit and with it: whether the trial went well, and its tokens."""
    tags = ROWS[HABITS[habit]]["tags"]
    tasks = [task for task in load_tasks([suite]) if set(tags) & set(task.tags) and "r" not in task.tags]
    description = materialize({"languages": ["python", "sql"]})["tool"]["description"]
    settings = ["+experiment=scorecard", "variant=baseline", f"tasks={suite}", "repeats=1", "recheck=false"]
    settings += [f"select.ids=[{','.join(task.id for task in tasks)}]", "concurrency=12", f"study={suite}-{habit}"]
    with ModelServer("compatible", stand_in(tasks)) as model, contextlib.redirect_stdout(io.StringIO()):
        results = evalkit.run(*settings, variants(folder, description, [habit]), *model.settings)
    study = read_study(results)
    (own,) = (each for each in scores(study) if each.question == HABITS[habit])
    whole, ran = study.groups[0].cells, own.item.pairing.paired
    tokens = whole.measures["total_tokens"].mean[:, [whole.columns[task] for task in own.item.cells.tasks]]
    well = own.item.cells.measures["passed"].mean[:, ran]
    went_well = " and ".join(f"{count:.0f}" for count in well.sum(axis=1))
    print(f"{habit} on {suite}: {went_well} of {ran.sum()} went well, without and with it", file=sys.stderr)
    return well, tokens[:, ran]


def tokens_needed(well, tokens):
    """Infinite if the habit does not show in these tasks."""
    chance, tasks = np.random.default_rng(0), well.shape[1]
    sizes = [(count, 1) for count in range(2, tasks)] + [(tasks, repeats) for repeats in range(1, MOST_REPEATS + 1)]
    for count, repeats in sizes if (well[1] < well[0]).any() else ():
        if np.mean([_detects(well, count, repeats, chance) for _ in range(STUDIES)]) >= POWER:
            return count * repeats * ((2 - SHARE) * tokens[0].mean() + SHARE * tokens[1].mean())
    return np.inf


def _detects(well, count, repeats, chance):
    without, with_habit = well[:, chance.choice(well.shape[1], count, replace=False)]
    shown = chance.binomial(repeats, SHARE, count)
    totals = repeats * without, shown * with_habit + (repeats - shown) * without
    old, new = (Measure(np.full(count, repeats), total, total) for total in totals)
    difference = SuiteDifference.of(old, new, np.full(count, 1 / count), rate=True)
    return new.total.sum() < old.total.sum() and difference.p() <= ALPHA / len(ROWS)


def main(habits):
    print("| Habit | Situations | Whole tasks | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for habit in habits or HABITS:
            short, whole = (tokens_needed(*measure(suite, habit, Path(folder))) for suite in SUITES)
            print(f"| {habit} | {short:,.0f} | {whole:,.0f} | {short / whole:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
