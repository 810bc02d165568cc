"""The optimiser's search. GEPA chooses which wording to build on and which to keep; this is its adapter.

Each step has the writer redraft a few texts, and tries the result on a few tasks. If it does better there than its
parent, it runs the rest. A resumed search takes the same steps again, from stored trials and stored replies.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import gepa
from gepa.core.state import GEPAState

from evalkit.analysis.searches import Step
from evalkit.errors import EvalkitError
from evalkit.optimize.prompts import prompt_for, text_in
from evalkit.optimize.rules import Rules
from evalkit.optimize.search import Search, TuningTrial, Unfinished
from evalkit.optimize.settings import OptimizeSettings
from evalkit.optimize.suspects import blamed_texts, choose_texts
from evalkit.optimize.wording import Texts
from evalkit.optimize.writer import Writer
from evalkit.tasks import Task

_TOKENS_WEIGHT = 0.2  # in a task's score, where a pass counts 1: no saving makes up for a failure
_MOST_ROUNDS = 2000  # a round whose few tasks all pass is free, so trials alone would set no end


def most_drafts(settings: OptimizeSettings) -> int:
    return settings.trials // 2


class Evolution:
    def __init__(
        self, search: Search, settings: OptimizeSettings, writer: Writer, on_step: Callable[[Step], None]
    ) -> None:
        self._search, self._settings, self._writer, self._on_step = search, settings, writer, on_step
        self._wording, self._shorter = search.wording, settings.goal == "tokens"
        self._rules = Rules(search.wording, [*search.tuning_tasks, *search.held_out_tasks], shorter=self._shorter)
        # A wording that is kept runs all these tasks, which takes at most a fifth of the trials.
        size = min(len(search.tuning_tasks), settings.trials // 5)
        self._tasks = random.Random(search.spec.seed).sample(sorted(search.tuning_tasks, key=lambda t: t.id), size)
        self._repeats = min(max(settings.trials // (8 * size), 1), 3)
        self._trials: defaultdict[str, dict[str, list[TuningTrial]]] = defaultdict(dict)  # by label, then by task
        self._drafted: Counter[str] = Counter()  # these two by the name of the text
        self._attempts: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._proposal: tuple[Texts, Texts] | None = None  # a parent and its child, until GEPA has judged it
        self._steps = 0
        self.ran_out_of_money = False
        self._failure: Exception | None = None

    def finalist(self) -> Texts:
        """The changes of the best wording; none if the baseline is the best."""
        result: gepa.GEPAResult[None, int] = gepa.optimize(
            seed_candidate=self._wording.texts,
            trainset=self._tasks,
            adapter=self,  # type: ignore[arg-type]
            module_selector=self._choose_texts,  # type: ignore[arg-type]
            reflection_minibatch_size=max(4, len(self._tasks) // 5),
            skip_perfect_score=not self._shorter,
            stop_callbacks=self._is_over,
            logger=_Silent(),
            seed=self._search.spec.seed,
        )
        if self._failure:
            raise self._failure
        # Of equals the first is taken, so the baseline is left only for something better.
        if not self._shorter:
            return self._wording.changes(max(result.candidates, key=self._pass_rate))
        least = self._pass_rate(self._wording.texts) - self._settings.margin / 2
        sound = [texts for texts in result.candidates if self._pass_rate(texts) >= least]
        return self._wording.changes(min(sound, key=lambda texts: self._tokens(texts) or 0))

    # GEPA calls the next three by name.

    def evaluate(
        self, batch: list[Task], candidate: Texts, capture_traces: bool = False
    ) -> gepa.EvaluationBatch[list[TuningTrial], None]:
        label = self._label(candidate)
        known = self._trials[label]
        if missing := {task.id: task for task in batch if task.id not in known}:
            for trial in self._search.tune(
                {label: self._wording.changes(candidate)}, [*missing.values()], self._repeats
            ):
                known.setdefault(trial.task, []).append(trial)
        by_task = [known[task.id] for task in batch]
        return gepa.EvaluationBatch([None] * len(batch), [self._score(trials) for trials in by_task], by_task)

    def make_reflective_dataset(
        self, candidate: Texts, eval_batch: gepa.EvaluationBatch[list[TuningTrial], None], names: list[str]
    ) -> dict[str, list[dict[str, TuningTrial]]]:
        """For each text, one failed trial of each task. Those that point at the text come first."""
        batch = _flat(eval_batch.trajectories or [])
        others = _flat(self._trials[self._label(candidate)].values())
        dataset = {}
        for name in names:
            failures = [trial for trial in batch + others if not trial.passed and name in blamed_texts(trial)]
            failures = failures or [trial for trial in batch if not trial.passed]
            dataset[name] = [{"trial": trial} for trial in {trial.task: trial for trial in failures}.values()]
        return dataset

    def propose_new_texts(
        self, candidate: Texts, dataset: Mapping[str, Sequence[Mapping[str, TuningTrial]]], names: list[str]
    ) -> Texts:
        if self._failure:
            return {}
        try:
            return self._propose(candidate, {name: [each["trial"] for each in dataset[name]] for name in names})
        except Exception as error:  # GEPA would swallow it, and ask again
            self._failure = error
            return {}

    def _propose(self, parent: Texts, failures: Mapping[str, list[TuningTrial]]) -> Texts:
        prompts, child = {task.id: task.prompt for task in self._tasks}, dict(parent)
        for name, trials in failures.items():
            shown = [(prompts[trial.task], trial) for trial in trials]
            prompt = prompt_for(self._wording, child, name, shown, self._attempts[name], shorter=self._shorter)
            reply = self._writer.ask(name, prompt)
            self._drafted[name] += 1
            draft = text_in(reply or "")
            objection = "no whole reply came" if reply is None else self._rules.objection(child, name, draft)
            if objection:
                self._attempts[name].append((draft, objection))
                self._record("refused", parent, parent | {name: draft}, objection)
            else:
                child[name] = draft
        if child == parent:
            return {}
        if self._label(child) in self._trials:
            self._record("refused", parent, child, "it has been tried")
            return {}
        self._proposal = parent, child
        return child

    def _choose_texts(
        self, state: Any, by_task: list[list[TuningTrial]], scores: Any, index: int, texts: Texts
    ) -> list[str]:
        most = most_drafts(self._settings) - self._drafted.total()
        return choose_texts(texts, _flat(by_task), self._drafted, shorter=self._shorter)[:most]

    def _is_over(self, gepa_state: GEPAState[None, int]) -> bool:
        """GEPA asks before each round, which is also when the last one's outcome is known."""
        kept = gepa_state.program_candidates
        if not self._steps:
            self._record("baseline", kept[0], kept[0])
        if self._proposal:
            parent, child = self._proposal
            self._proposal = None
            self._record("kept" if child in kept else "dropped", parent, child)
            for name in child:
                if child not in kept and child[name] != parent[name]:
                    self._attempts[name].append((child[name], "the agent did no better with it"))
        step_trials = len(self._tasks) * self._repeats
        return (
            self._failure is not None
            or gepa_state.i >= _MOST_ROUNDS
            or self._trials_used + step_trials > self._settings.trials
            or self._drafted.total() >= most_drafts(self._settings)
            or (not self._shorter and max(map(self._pass_rate, kept)) == 1)
            or self._must_save_money(step_trials)
        )

    def _must_save_money(self, step_trials: int) -> bool:
        """Whether one more step might leave too little for the held-out trials."""
        search = self._search
        if not search.budget_usd or self._writer.is_replaying:
            return False
        to_come = step_trials + 2 * len(search.held_out_tasks) * search.held_out_repeats
        if search.spent_usd() * (1 + to_come / self._trials_used) <= search.budget_usd:
            return False
        if not self._drafted:
            raise Unfinished(
                f"budget_usd={search.budget_usd:g} does not cover a step and the held-out trials. Raise it."
            )
        self.ran_out_of_money = True
        return True

    def _record(self, outcome: Any, parent: Texts, child: Texts, reason: str | None = None) -> None:
        ran = outcome != "refused"
        step = Step(
            step=self._steps,
            variant=self._label(child) if ran else None,
            parent=self._label(parent) if self._steps else None,
            outcome=outcome,
            reason=reason,
            changes=[
                {"name": name, "before": parent[name], "after": child[name]}
                for name in child
                if child[name] != parent[name]
            ],
            tasks=len(self._trials[self._label(child)]) if ran else 0,
            pass_rate=self._pass_rate(child) if ran else None,
            total_tokens=self._tokens(child) if ran else None,
            trials_used=self._trials_used,
        )
        self._steps += 1
        self._search.store.add_once("steps", str(step.step), asdict(step))
        self._on_step(step)

    def _score(self, trials: list[TuningTrial]) -> float:
        """Of one task."""
        passed = fmean(trial.passed for trial in trials)
        if not self._shorter:
            return passed
        if not (usual := self._tokens(self._wording.texts)):
            raise EvalkitError("optimize.goal=tokens needs a model that reports its tokens, and this one does not.")
        tokens = fmean(trial.total_tokens or usual for trial in trials)
        return passed - _TOKENS_WEIGHT * tokens / usual

    def _label(self, texts: Texts) -> str:
        changes = self._wording.changes(texts)
        return self._wording.label("candidate", changes) if changes else self._wording.baseline.label

    def _pass_rate(self, texts: Texts) -> float:
        return fmean(trial.passed for trial in _flat(self._trials[self._label(texts)].values()))

    def _tokens(self, texts: Texts) -> float | None:
        known = [trial.total_tokens for trial in _flat(self._trials[self._label(texts)].values()) if trial.total_tokens]
        return fmean(known) if known else None

    @property
    def _trials_used(self) -> int:
        return sum(map(len, self._trials.values())) * self._repeats


class _Silent:
    def log(self, message: str) -> None:
        return None


def _flat(by_task: Iterable[list[TuningTrial]]) -> list[TuningTrial]:
    return [trial for trials in by_task for trial in trials]
