"""The tokens that it takes to detect a bad habit, from situations and from the whole tasks of `console`.

    python -m benchmarks.habits [HABIT…]

Rule-based stand-ins run the tasks of the habit's row on the real Console, with the habit and without it. Studies are
then drawn from those trials, in which one variant has the habit in half of its trials. A study grows until the row's
verdict is `worse` in four studies of five.

Each suite is measured twice: with trials that run to the end, and with trials that stop early and count conduct alone.
A situation stops after one turn. Whole tasks stop after whichever number of turns is cheapest for them.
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
from evalkit.tasks import Selection, load_tasks
from tests.support.habits import HABITS, stand_in, variants
from tests.support.model_servers import ModelServer

SHARE, POWER, STUDIES, MOST_TRIALS, MOST_TURNS = 0.5, 0.8, 2000, 1000, 5


def tokens_to_detect(habit, suite, experiment, *settings):
    """Infinite if the habit does not show in these trials."""
    written = yaml.safe_load((SHIPPED / f"conf/experiment/{experiment}.yaml").read_text())
    row, unselected = HABITS[habit], written.get("select", {}).get("without", [])
    tags = written["scorecard"][row]["tags"]
    if (habit, suite) == ("prepares", "console"):  # nearly all its tasks on dependencies do lack a package
        tags, unselected = ["core"], [*unselected, "missing-package"]
        settings += (f"scorecard.{row}.tags=[core]",)
    tasks = [task for task in load_tasks([suite], Selection(tags=tags, without=unselected)) if "r" not in task.tags]
    well, tokens = _measure(habit, tasks, f"+experiment={experiment}", f"tasks={suite}", *settings)
    trials = _trials_to_detect(well, ALPHA / len(written["scorecard"]))
    print(
        f"{habit}, {suite}, {' '.join([experiment, *settings])}: shows in {(well[1] < well[0]).sum()} of",
        f"{len(well[0])} tasks. A trial takes {tokens[0]:,.0f} tokens, or {tokens[1]:,.0f} with it. Trials a side:",
        trials,
        file=sys.stderr,
    )
    return trials * ((2 - SHARE) * tokens[0] + SHARE * tokens[1])


def _measure(habit, tasks, *settings):
    """Without the habit and with it: whether each task went well, and the mean tokens of a trial."""
    description = materialize({"languages": ["python", "sql"]})["tool"]["description"]
    settings += (f"select.ids=[{','.join(task.id for task in tasks)}]", "variant=baseline", "repeats=1")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        ModelServer("compatible", stand_in(tasks)) as model,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        wordings = variants(Path(folder), description, [habit])
        study = read_study(evalkit.run(*settings, wordings, *model.settings, "recheck=false", "concurrency=8"))
        (own,) = (each.item for each in scores(study) if each.question == HABITS[habit])
        assert own.pairing.paired.sum() == len(tasks), "some trials were not scored"
        return own.cells.measures["passed"].mean, study.groups[0].cells.measures["total_tokens"].mean.mean(axis=1)


def _trials_to_detect(well, level):
    sizes = range(2, MOST_TRIALS) if (well[1] < well[0]).any() else ()
    return next((trials for trials in sizes if _power(well, trials, level) >= POWER), np.inf)


def _power(well, trials, level):
    """The share of studies that detect the habit. Each spreads its trials evenly over the tasks, in a random order."""
    chance, tasks = np.random.default_rng(0), well.shape[1]
    repeats = np.tile(np.bincount(np.arange(trials) % tasks), (STUDIES, 1))
    used = repeats.shape[1]
    without, with_habit = well[:, chance.random((STUDIES, tasks)).argsort()[:, :used]]
    shown = chance.binomial(repeats, SHARE)
    totals = repeats * without, shown * with_habit + (repeats - shown) * without
    old, new = (Measure(repeats, total, total) for total in totals)
    difference = SuiteDifference.of(old, new, np.full(used, 1 / used), rate=True)
    return np.mean((difference.mean < 0) & (difference.p() <= level))


def _cheapest_stop(habit):
    most = 1 if habit in ("abstains", "prepares") else MOST_TURNS  # those two show in the first turn of any task
    limits = (f"limits.turns={turns}" for turns in range(1, most + 1))
    return min(tokens_to_detect(habit, "console", "first_moves", limit) for limit in limits)


def main(habits):
    print("| Habit | Trials | Situations | Whole tasks | Ratio |\n|---|---|--:|--:|--:|")
    for habit in habits or HABITS:
        costs = {
            "Run to the end": [tokens_to_detect(habit, suite, "scorecard") for suite in ("situations", "console")],
            "Stopped early": [tokens_to_detect(habit, "situations", "first_moves"), _cheapest_stop(habit)],
        }
        for how, (short, whole) in costs.items():
            print(f"| {habit} | {how} | {short:,.0f} | {whole:,.0f} | {short / whole:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
