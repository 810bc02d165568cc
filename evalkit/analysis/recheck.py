"""What a run should do next: the tasks to run again before a variant is shipped."""

from typing import NamedTuple

from evalkit.analysis.decision import Choice, choose
from evalkit.analysis.rules.tasks import RECHECK_TRIALS, movers, rechecks_tasks
from evalkit.analysis.sources.store import read_study
from evalkit.store.results import Results


class Recheck(NamedTuple):
    """One side of one task, which needs `RECHECK_TRIALS` trials that are stored with `recheck`."""

    variant: str
    driver: str
    model: str | None
    client: str | None
    task: str


def rechecks_needed(results: Results) -> list[Recheck]:
    """The rechecks that have not run. Ask again after them: once breaks are confirmed, the fixes are rechecked too."""
    return rechecks_for(choose(read_study(results)))


def rechecks_for(choice: Choice) -> list[Recheck]:
    needed = []
    for case in (case for case in choice.cases if case.has_passes and rechecks_tasks(case)):
        tasks = movers(case, -1).to_recheck
        if not tasks.any() and any(each.code == "broken_tasks" and each.blocks for each in case.findings):
            tasks = movers(case, +1).to_recheck
        for row in case.rows:
            lacking = tasks & (case.observed.rechecked.trials[row] < RECHECK_TRIALS)
            needed += [
                Recheck(case.cells.variants[row], task=task, **case.group.keys) for task in case.cells.names(lacking)
            ]
    return list(dict.fromkeys(needed))
