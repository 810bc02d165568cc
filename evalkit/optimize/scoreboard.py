"""The optimiser's tuning trials so far, and each wording's figures. No trial is asked for twice."""

import random
from collections import defaultdict
from collections.abc import Sequence
from math import inf
from statistics import fmean

from evalkit.errors import EvalkitError
from evalkit.optimize.search import Search
from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import Texts
from evalkit.tasks import Task

_TOKENS_WEIGHT = 0.2  # in a task's score, where a pass counts 1: no saving makes up for a failure


class Scoreboard:
    def __init__(self, search: Search) -> None:
        self._search, self._wording = search, search.wording
        # A wording that is kept runs all these tasks, which takes at most a fifth of the trials.
        tasks, trials = sorted(search.tuning_tasks, key=lambda task: task.id), search.settings.trials
        self.tasks = random.Random(search.spec.seed).sample(tasks, min(len(tasks), trials // 5))
        self.repeats = min(max(trials // (8 * len(self.tasks)), 1), 3)
        self._trials: defaultdict[str, list[TuningTrial]] = defaultdict(list)  # by label

    @property
    def trials_used(self) -> int:
        return sum(map(len, self._trials.values()))

    def label(self, texts: Texts) -> str:
        changes = self._wording.changes(texts)
        return self._wording.label("candidate", changes) if changes else self._wording.baseline.label

    def trials(self, texts: Texts) -> list[TuningTrial]:
        return self._trials[self.label(texts)]

    def run(self, texts: Texts, tasks: Sequence[Task]) -> list[list[TuningTrial]]:
        """Run a wording on the tasks that it has not run yet, and return its trials for each of `tasks`."""
        trials = self.trials(texts)
        known = {trial.task for trial in trials}
        if missing := {task.id: task for task in tasks if task.id not in known}:
            variant = {self.label(texts): self._wording.changes(texts)}
            trials.extend(self._search.tune(variant, list(missing.values()), self.repeats))
        return [[trial for trial in trials if trial.task == task.id] for task in tasks]

    def score(self, trials: Sequence[TuningTrial]) -> float:
        """The score of one task's trials: their pass rate, minus a charge for tokens if the goal is to save them."""
        passed = fmean(trial.passed for trial in trials)
        if self._search.settings.seeks_gain:
            return passed
        if not (usual := self.tokens(self._wording.texts)):
            raise EvalkitError("optimize.goal=tokens needs a model that reports its tokens, and this one does not.")
        return passed - _TOKENS_WEIGHT * fmean(trial.total_tokens or usual for trial in trials) / usual

    def pass_rate(self, texts: Texts) -> float:
        return fmean(trial.passed for trial in self.trials(texts))

    def tokens(self, texts: Texts) -> float | None:
        """A wording's mean tokens per trial, or None if the model reports none."""
        known = [trial.total_tokens for trial in self.trials(texts) if trial.total_tokens]
        return fmean(known) if known else None

    def best(self, wordings: Sequence[Texts]) -> Texts:
        """The best wording. A tie goes to the first, so only something better replaces the baseline."""
        if self._search.margin is None:
            return max(wordings, key=self.pass_rate)
        least = self.pass_rate(self._wording.texts) - self._search.margin / 2
        sound = [texts for texts in wordings if self.pass_rate(texts) >= least]
        return min(sound, key=lambda texts: self.tokens(texts) or inf)
