"""What a command that names an existing study takes over from that study's earlier runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evalkit.config.arguments import key_of
from evalkit.config.model import ClientSettings
from evalkit.config.settings import StudySettings
from evalkit.config.sweep import Sweep
from evalkit.paths import user_path
from evalkit.variants.mappings import leaves
from evalkit.variants.presentation import compact

Run = Mapping[str, Any]

# These say how to go on with a study, not what it is.
_OPERATIONAL = ("study", "results", "concurrency", "jobs", "budget_usd", "seed", "baseline", "hydra")


def inherited_arguments(sweep: Sweep, arguments: Sequence[str]) -> list[list[str]]:
    """The settings to put before `arguments`, for each of the runs that the command stands for.

    `study=NAME` alone goes on with the last run, and any earlier one that has work left. A new variant gets the study's
    tasks and client, to pair on.
    """
    study, root = sweep.study.study, user_path(sweep.study.results)
    if not study or not (root / "studies").is_dir():
        return [[]]
    from evalkit.store.layout import check_format
    from evalkit.store.ledger import read_table

    check_format(root)
    if not (runs := read_table(root, study, "runs")):
        return [[]]
    typed = {key_of(argument) for argument in arguments}
    # The budget is the study's, whether an argument or an experiment gave it.
    budget = json.loads(runs[-1]["config"])["budget_usd"]
    taken = [f"budget_usd={budget}"] if budget and not sweep.study.budget_usd and "budget_usd" not in typed else []
    if defining := _defining(arguments):
        # A command that is given again pairs as it did the first time.
        source = next((run for run in reversed(runs) if _defining(run["arguments"]) == defining), runs[-1])
        return [_for_pairing(sweep, source, typed) + taken]

    settled = {*typed, "results", "budget_usd"}
    replaced = ("hydra.launcher.",) if "hydra/launcher" in typed else ()

    def kept(run: Run, *, operational: bool) -> Iterable[str]:
        for argument in run["arguments"]:
            key = key_of(argument)
            if _is_operational(key) == operational and key not in settled and not key.startswith(replaced):
                yield argument

    resumed = _with_work_left(root, study, runs, sweep.study.repeats)
    return [[*kept(run, operational=False), *kept(runs[-1], operational=True), *taken] for run in resumed]


def only_resumes(arguments: Sequence[str]) -> bool:
    return not _defining(arguments)


def _defining(arguments: Sequence[str]) -> set[str]:
    return {argument for argument in arguments if not _is_operational(key := key_of(argument)) and key != "repeats"}


def _is_operational(key: str) -> bool:
    return key.replace("/", ".").partition(".")[0] in _OPERATIONAL


def _with_work_left(root: Path, study: str, runs: Sequence[Run], repeats: int | None) -> list[Run]:
    """The last run, after those earlier ones that planned a trial still to do which no later one did."""
    from evalkit.store.results import load

    left = load(root, study).rows(f"""
        SELECT {{'variant': variant, 'driver': driver, 'model': model, 'client': client}} AS arm, task, repeat
        FROM (FROM unfinished UNION ALL BY NAME SELECT *, repeats AS repeat FROM planned WHERE repeats < {repeats or 0})
    """)
    chosen: list[Run] = []
    for run in reversed(runs):
        arms, tasks, most = run["arms"], set(run["tasks"]), repeats or run["repeats"]
        others = [row for row in left if not (row["arm"] in arms and row["task"] in tasks and row["repeat"] < most)]
        if not chosen or len(others) < len(left):
            chosen.insert(0, run)
        left = others
    return chosen


def _for_pairing(sweep: Sweep, run: Run, typed: set[str]) -> list[str]:
    settings, stored = sweep.study, json.loads(run["config"])
    keys = {"repeats", "limits"}
    keys |= set() if settings.tasks or settings.replay.model_fields_set else {"tasks", "select", "data"}
    earlier = StudySettings.model_validate({key: stored[key] for key in keys})
    wanted, given = (each.model_dump(include=keys, exclude_defaults=True) for each in (earlier, settings))
    if all(job.settings.driver == "model" and job.settings.client == ClientSettings() for job in sweep.jobs):
        wanted["client"] = ClientSettings.model_validate(stored["client"]).model_dump(exclude_defaults=True)
    own = {*given, *(key.partition(".")[0] for key in typed)}
    taken = leaves({key: value for key, value in wanted.items() if key not in own})
    return [f"{key}={value if isinstance(value, str) else compact(value)}" for key, value in taken.items()]
