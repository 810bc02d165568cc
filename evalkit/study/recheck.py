"""`recheck=true`: running tasks that seem broken again, on both sides, before a variant is shipped.

The analysis says which tasks those are. Their trials have the repeats -1, -2, …, which no plan can ever ask for.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from evalkit.analysis.recheck import Recheck, rechecks_needed
from evalkit.analysis.rules.tasks import MOST_RECHECKED, RECHECK_TRIALS
from evalkit.launchers.base import Launcher
from evalkit.money.estimate import Trials
from evalkit.store.results import Results
from evalkit.study.run import Run, Watcher
from evalkit.support.words import listing
from evalkit.trial.arm import Slot


class Rechecker:
    """Runs rechecks. `runs` are this command's; `earlier` supplies variants and tasks that only older runs have."""

    def __init__(self, runs: Sequence[Run], earlier: Iterator[Run]) -> None:
        self._runs, self._earlier, self._last = list(runs), earlier, runs[-1]
        self._needed: dict[Run, list[Slot]] = {}
        self.impossible: list[Recheck] = []  # sides whose variant or task has changed since it ran

    def run(self, launcher: Launcher | None, watch: Watcher | None) -> list[str]:
        """Run the rechecks, trying each trial once. Returns a line for each job that failed."""
        tried: set[str] = set()
        failed: list[str] = []
        while True:
            self._ask()
            untried = {run: [s for s in slots if s.trial_id not in tried] for run, slots in self._needed.items()}
            if not any(untried.values()):
                self._last.progress.refresh()
                return failed
            for run, slots in untried.items():
                tried.update(slot.trial_id for slot in slots)
                failed += run.recheck(slots, launcher, watch) if slots else []

    @property
    def unfinished(self) -> Trials:
        finished = self._last.progress.finished
        trials = ((slot, run.drivers[slot.arm]) for run, slots in self._needed.items() for slot in slots)
        return [(slot, driver) for slot, driver in trials if slot.trial_id not in finished]

    @property
    def later_trials(self) -> int:
        """The most that a second stage, on the tasks that seem fixed, may add to the unfinished trials."""
        arms = {slot.arm for slot, _ in self.unfinished}
        return len(arms) * min(MOST_RECHECKED, len(self._last.plan.tasks)) * RECHECK_TRIALS

    @property
    def notes(self) -> list[str]:
        if not self.impossible:
            return []
        variants = listing(list(dict.fromkeys(each.variant for each in self.impossible)), 3)
        return [f"{variants} cannot be rechecked, since the study's texts, tasks or server have changed. Restore them."]

    def _ask(self) -> None:
        plan = self._last.plan
        found = {side: self._find(side) for side in rechecks_needed(Results(plan.root, [plan.study]))}
        self._needed, self.impossible = defaultdict(list), [side for side in found if not found[side]]
        possible = Counter(side.task for side in found if found[side])
        one_sided = {side.task for side in self.impossible if possible[side.task] < 2}  # not worth paying for
        for side, place in found.items():
            if place and side.task not in one_sided:
                self._needed[place[0]] += place[1]
        for slots in self._needed.values():  # the sides of a task run together, and neither always goes first
            random.Random(plan.spec.seed).shuffle(slots)
            slots.sort(key=lambda slot: (-slot.repeat, slot.task.id))

    def _find(self, side: Recheck) -> tuple[Run, list[Slot]] | None:
        """A run that has this arm and task, with the trials that the recheck takes."""
        for run in self._all_runs():
            arm = next((arm for arm in run.plan.arms if arm.key.items() <= side._asdict().items()), None)
            task = next((task for task in run.plan.tasks if task.id == side.task), None)
            if arm and task:
                return run, [run.plan.slot(arm, task, -number) for number in range(1, RECHECK_TRIALS + 1)]
        return None

    def _all_runs(self) -> Iterator[Run]:
        """Every run, latest first. Earlier ones are opened only when needed, and record under this command's run."""
        yield from reversed(self._runs)
        for run in self._earlier:
            run.plan.run_id, run.plan.look = self._last.plan.run_id, self._last.plan.look
            self._runs.insert(0, run)
            yield run
