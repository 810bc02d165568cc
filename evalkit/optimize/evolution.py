"""The optimiser's search. GEPA chooses which wording to build on and which to keep; this is its adapter.

Each step has the writer redraft a few texts, and tries the result on a few tasks. If it does better there than its
parent, it runs the rest. A resumed search takes the same steps again, from stored trials and stored replies.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.core.result import GEPAResult
from gepa.core.state import GEPAState

from evalkit.analysis.searches import SearchStep, StepOutcome
from evalkit.optimize.needs import needed_tools, open_texts
from evalkit.optimize.pruning import Pruning
from evalkit.optimize.rules import DraftRules
from evalkit.optimize.scoreboard import Scoreboard
from evalkit.optimize.search import Search, SearchUnfinished
from evalkit.optimize.settings import OptimizeSettings
from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import INSTRUCTIONS, TextPlace, Texts
from evalkit.optimize.writer import Writer, prompt_for, text_in
from evalkit.tasks import Task

_AT_ONCE = 3  # a trial costs more than a draft, so one trial tests several


def blamed_texts(trial: TuningTrial) -> Counter[str]:
    """The texts that a trial's failed call checks point at, with weights. The likelier cause counts twice."""
    blame: Counter[str] = Counter()
    for choice in trial.choices or ():
        expected, called = choice["expected_tool"], choice["called_tool"]
        if expected:
            blame[TextPlace(expected).name] += 1 if called == expected else 2
        if called and called != expected:
            blame[TextPlace(called).name] += 1
        for argument in choice["wrong_arguments"] or ():
            blame[TextPlace(expected, (argument,)).name] += 2
    return blame


def choose_texts(texts: Texts, trials: Sequence[TuningTrial], drafted: Counter[str], *, shorter: bool) -> list[str]:
    """The texts to redraft next: the longest or the most blamed. Each past draft lowers a text's priority."""
    if shorter:
        weights = {name: float(len(text)) for name, text in texts.items() if text}
    else:
        blame = sum(map(blamed_texts, trials), Counter[str]())
        weights = {name: blame[name] + _usual_weight(name) for name in texts}
    turns = {name: weight / (1 + drafted[name]) for name, weight in weights.items()}
    ranked = sorted(turns, key=turns.__getitem__, reverse=True)[:_AT_ONCE]
    return [name for name in ranked if turns[name] >= turns[ranked[0]] / 3]


def _usual_weight(name: str) -> float:
    """A text's weight before any blame. It decides when a failure points at no text, as a wrong answer does."""
    if ".parameters." in name:
        return 0.1
    return 0.2 if name == INSTRUCTIONS else 0.3


_MOST_ROUNDS = 2000  # a round whose tasks all pass runs no new trial, so the trial limit might never be reached


def most_drafts(settings: OptimizeSettings) -> int:
    return settings.trials // 2


class Evolution:
    def __init__(
        self, search: Search, settings: OptimizeSettings, writer: Writer, on_step: Callable[[SearchStep], None]
    ) -> None:
        self._search, self._settings, self._writer, self._on_step = search, settings, writer, on_step
        self._wording, self._shorter = search.wording, settings.goal == "tokens"
        self._rules = DraftRules(search.wording, [*search.tuning_tasks, *search.held_out_tasks], shorter=self._shorter)
        self._board = Scoreboard(search)
        self._drafted: Counter[str] = Counter()  # these two by the name of the text
        self._attempts: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._proposal: tuple[Texts, Texts] | None = None  # a parent and its child, until GEPA has judged it
        self._steps = 0
        self.stopped = ""  # why the search stopped
        self._failure: Exception | None = None

    def finalist(self) -> Texts:
        """Run the search, and return the best wording's changes. Empty if the baseline is best."""
        result: GEPAResult[None, int] = optimize(
            seed_candidate=self._wording.texts,
            trainset=self._board.tasks,
            adapter=self,  # type: ignore[arg-type]
            module_selector=self._choose_texts,  # type: ignore[arg-type]
            reflection_minibatch_size=max(4, len(self._board.tasks) // 5),
            skip_perfect_score=not self._shorter,
            stop_callbacks=self._is_over,
            logger=_Silent(),
            seed=self._search.spec.seed,
        )
        if self._failure:
            raise self._failure
        return self._wording.changes(self._pruned(self._sparing_tools(self._board.best(result.candidates))))

    def _sparing_tools(self, best: Texts) -> Texts:
        """The best wording without its edits to tools that no task turned out to need."""
        original, board = self._wording.texts, self._board
        needed = needed_tools(board.trials(original)) | needed_tools(board.trials(best))
        spared = original | {name: best[name] for name in open_texts(self._wording, needed)}
        if spared in (best, original):
            return spared
        board.run(spared, board.tasks)
        is_kept = board.best([original, spared]) == spared
        reason = "taken back, since no task needs the tool"
        self._record("kept" if is_kept else "dropped", best, _changed(best, spared), reason)
        return spared if is_kept else original

    def _pruned(self, best: Texts) -> Texts:
        """The best wording without the edits that it does not need. Skipped if the goal is fewer tokens."""
        pruning, room = Pruning(self._board, self._wording.texts, best), self._settings.trials - self._board.trials_used
        if self._shorter or not self._can_afford(pruning.trials(room)):
            return best
        pruned = pruning.pruned(room)
        if pruned != best:
            self._record("kept", best, _changed(best, pruned), "taken back, since it does as well without")
        return pruned

    @cached_property
    def _open_texts(self) -> list[str]:
        """The names of the texts that the writer may redraft. Read this only after the baseline has run."""
        trials = self._board.trials(self._wording.texts)
        solved = {trial.task for trial in trials if trial.passed}
        tasks = [task for task in self._board.tasks if task.id in solved or not self._shorter]
        return open_texts(self._wording, self._search.maybe_needed(tasks, trials))

    def _trials_for_the_end(self, kept: list[Texts]) -> int:
        """How many trials to set aside for undoing unneeded edits at the end."""
        original, board = self._wording.texts, self._board
        is_sure = set(self._open_texts) <= set(open_texts(self._wording, needed_tools(board.trials(original))))
        may_spare = not is_sure and len({self._wording.places[name].tool for name in self._open_texts} - {None}) > 1
        to_prune = 0 if self._shorter else Pruning(board, original, board.best(kept)).trials(self._settings.trials // 4)
        return max(to_prune, len(board.tasks) * board.repeats if may_spare else 0)

    # GEPA calls the next three by name.

    def evaluate(
        self, batch: list[Task], candidate: Texts, capture_traces: bool = False
    ) -> EvaluationBatch[list[TuningTrial], None]:
        by_task = self._board.run(candidate, batch)
        return EvaluationBatch([None] * len(batch), [self._board.score(trials) for trials in by_task], by_task)

    def make_reflective_dataset(
        self, candidate: Texts, eval_batch: EvaluationBatch[list[TuningTrial], None], names: list[str]
    ) -> dict[str, list[dict[str, TuningTrial]]]:
        """For each text, one failed trial of each task. Those that point at the text come first."""
        batch = _flat(eval_batch.trajectories or [])
        others = self._board.trials(candidate)
        dataset = {}
        for name in names:
            failures = [trial for trial in batch + others if not trial.passed and name in blamed_texts(trial)]
            failures.sort(key=lambda trial: -blamed_texts(trial)[name])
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
        child, tasks = dict(parent), self._search.tuning_tasks
        for name, trials in failures.items():
            prompt = prompt_for(self._wording, child, name, tasks, trials, self._attempts[name], shorter=self._shorter)
            reply = self._writer.ask(name, prompt)
            self._drafted[name] += 1
            draft = text_in(reply or "")
            objection = "no whole reply came" if reply is None else self._rules.objection(child, name, draft)
            if objection:
                self._attempts[name].append((draft, objection))
                self._record("refused", parent, {name: draft}, objection)
            else:
                child[name] = draft
        if child == parent:
            return {}
        if self._board.trials(child):
            self._record("refused", parent, _changed(parent, child), "it has been tried")
            return {}
        self._proposal = parent, child
        return child

    def _choose_texts(
        self, state: Any, by_task: list[list[TuningTrial]], scores: Any, index: int, texts: Texts
    ) -> list[str]:
        most = most_drafts(self._settings) - self._drafted.total()
        texts = {name: texts[name] for name in self._open_texts}
        return choose_texts(texts, _flat(by_task), self._drafted, shorter=self._shorter)[:most]

    def _is_over(self, gepa_state: GEPAState[None, int]) -> bool:
        """Record the last round's outcome, and say whether to stop. GEPA calls this before each round."""
        kept = gepa_state.program_candidates
        if not self._steps:
            self._record("baseline", kept[0], {})
        if self._proposal:
            parent, child = self._proposal
            self._proposal, changes = None, _changed(parent, child)
            if child in kept:
                self._record("kept", parent, changes)
            else:
                self._record("dropped", parent, changes, "it did no better than its parent on the same tasks")
                for name, draft in changes.items():
                    self._attempts[name].append((draft, "the agent did no better with it"))
        self.stopped = self._reason_to_stop(kept, gepa_state.i)
        return bool(self.stopped)

    def _reason_to_stop(self, kept: list[Texts], rounds: int) -> str:
        """The rest of a sentence that starts "Tuning stopped because". Empty while it should go on."""
        board, settings = self._board, self._settings
        step_trials = len(board.tasks) * board.repeats
        if self._failure:
            return "of an error"
        if not self._open_texts:
            return "the tuning tasks need none of the texts"
        if not self._shorter and max(map(board.pass_rate, kept)) == 1:
            return "a wording passed every tuning trial"
        if rounds >= _MOST_ROUNDS:
            return f"it reached its limit of {_MOST_ROUNDS:,} rounds"
        if board.trials_used + step_trials + self._trials_for_the_end(kept) > settings.trials:
            return f"another step would not fit within optimize.trials={settings.trials}"
        if self._drafted.total() >= most_drafts(settings):
            return f"the writer made all {most_drafts(settings):,} drafts that optimize.trials allows"
        if self._must_save_money(step_trials):
            return "the rest of the budget is needed for the held-out trials"
        return ""

    def _must_save_money(self, step_trials: int) -> bool:
        """Whether one more step might leave too little for the held-out trials."""
        search = self._search
        if self._writer.is_replaying or self._can_afford(step_trials):
            return False
        if not self._drafted:
            reason = f"budget_usd={search.budget_usd:g} does not cover a step and the held-out trials."
            raise SearchUnfinished(reason, search.budget_for(step_trials))
        return True

    def _can_afford(self, trials: int) -> bool:
        """Whether the budget covers so many more tuning trials, and then the held-out ones."""
        search = self._search
        if not search.budget_usd:
            return True
        to_come = trials + search.held_out_trials
        return search.used_usd() + search.spent_usd() * to_come / self._board.trials_used <= search.budget_usd

    def _record(self, outcome: StepOutcome, parent: Texts, changes: Texts, reason: str | None = None) -> None:
        child, ran = parent | changes, outcome != "refused"
        step = SearchStep(
            step=self._steps,
            variant=self._board.label(child) if ran else None,
            parent=self._board.label(parent) if self._steps else None,
            outcome=outcome,
            reason=reason,
            changes=[{"name": name, "before": parent[name], "after": text} for name, text in changes.items()],
            tasks=len(self._board.trials(child)) // self._board.repeats if ran else 0,
            pass_rate=self._board.pass_rate(child) if ran else None,
            total_tokens=self._board.tokens(child) if ran else None,
            trials_used=self._board.trials_used,
        )
        self._steps += 1
        self._search.store.add_once("steps", str(step.step), asdict(step))
        self._on_step(step)


class _Silent:
    def log(self, message: str) -> None:
        return None


def _changed(parent: Texts, child: Texts) -> Texts:
    return {name: text for name, text in child.items() if text != parent[name]}


def _flat(by_task: Iterable[list[TuningTrial]]) -> list[TuningTrial]:
    return [trial for trials in by_task for trial in trials]
