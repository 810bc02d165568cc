"""The two studies of a search: one that tries wordings on the tuning tasks, and one that tests a finalist."""

import glob
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evalkit.analysis.rules.tasks import MOST_RECHECKED, RECHECK_TRIALS
from evalkit.analysis.searches import TUNING_SUFFIX
from evalkit.errors import EvalkitError
from evalkit.money.estimate import outlook_for
from evalkit.money.meter import study_spending
from evalkit.optimize.needs import left_alone, maybe_needed_tools, needed_tools, open_texts
from evalkit.optimize.settings import SearchSettings
from evalkit.optimize.trials import TuningTrial, stored_trials
from evalkit.optimize.wording import Texts, Wording
from evalkit.store.folders import study_names
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.spending import Spending
from evalkit.store.writer import Row, StudyWriter, create_store
from evalkit.study.briefing import ONE_VARIANT
from evalkit.study.spec import StudySpec
from evalkit.study.study import MAX_NAME, Study
from evalkit.support.json_data import Json, digest, to_json
from evalkit.support.words import listing
from evalkit.tasks import Selection, Task
from evalkit.trial.arm import ArmSpec
from evalkit.trial.attempt import now
from evalkit.trial.judge import judge_for

if TYPE_CHECKING:
    from evalkit.study.run import Watcher

# Held-out trials for each side. Showing that nothing is lost takes more trials than showing a gain.
_TRIALS_FOR_A_GAIN, _TRIALS_FOR_NO_LOSS = 60, 150
_MOST_REPEATS = 20


def split(tasks: list[Task], holdout_share: float) -> tuple[list[Task], list[Task]]:
    """Split the tasks into tuning and held-out ones as `select.split` does, keeping each cluster whole."""
    try:
        tuning = Selection(split="tune", holdout_share=holdout_share, slow=True).apply(tasks)
        return tuning, Selection(split="holdout", holdout_share=holdout_share, slow=True).apply(tasks)
    except EvalkitError:
        raise EvalkitError(
            "The tasks cannot be split into tuning and held-out ones: their clusters all fall on one side. "
            "Add tasks, or change select.holdout_share."
        ) from None


def usual_repeats(tasks: Sequence[Task], *, seeks_gain: bool) -> int:
    trials = _TRIALS_FOR_A_GAIN if seeks_gain else _TRIALS_FOR_NO_LOSS
    return min(ceil(trials / len(tasks)), _MOST_REPEATS)


def identity(task: Task) -> str:
    """A hash of the task, which stays the same when it is renamed or its check is corrected."""
    parts = {key: value for key, value in task.parts().items() if key not in ("check", "scripts", "cluster")}
    return digest(parts)[:16]


def most_uses(tasks: Sequence[Task], root: Path) -> int:
    """The most times that searches in the store have tested a finalist on any one of these tasks."""
    uses: Counter[str] = Counter()
    for study in study_names(root):
        for row in stored_rows(root, study, "searches"):
            uses.update(set(row["held_out"] or ()))
    return max(uses[identity(task)] for task in tasks)


_USUAL_MARGIN = 0.1

_SPARES = "whether unneeded tools are left alone"


class SearchUnfinished(EvalkitError):
    """Trials are missing or in error, or the money has run out. Running the same command again resumes."""

    def __init__(self, reason: str, budget_needed: float | None = None) -> None:
        super().__init__(reason)
        self.budget_needed = budget_needed


class Search:
    """A search's two studies, tuning and held out, under one budget. Nothing is stored until `begin`."""

    def __init__(
        self,
        command: Literal["optimize", "ablate"],
        spec: StudySpec,
        settings: SearchSettings,
        name: str | None = None,
        results: str | Path = "results",
    ) -> None:
        _refuse_unused_settings(command, spec, settings)
        if name and len(name + TUNING_SUFFIX) > MAX_NAME:
            raise EvalkitError(f"The name of a search has at most {MAX_NAME - len(TUNING_SUFFIX)} characters.")
        self.command, self.settings = command, settings
        self.watching: Callable[[], AbstractContextManager[Watcher | None]] = nullcontext  # around each run
        self.held_out_study = Study(name, results)
        self.tuning_study = Study(self.held_out_study.name + TUNING_SUFFIX, results)
        self._studies = self.tuning_study, self.held_out_study
        self.store = StudyWriter(self.tuning_study.root, self.tuning_study.name)
        earlier, self._confirmation = self._record_of(self.tuning_study), self._record_of(self.held_out_study)
        self.budget_usd = spec.budget_usd or earlier.get("budget_usd")
        self.margin = None if settings.seeks_gain else spec.margin or _USUAL_MARGIN

        # Set these explicitly, or they would be inherited from the tuning study's latest run.
        whole = spec.replace(select=spec.select, judge=spec.judge, recheck=spec.recheck)
        whole = whole.replace(repeats=1, budget_usd=self.budget_usd, margin=self.margin)
        self.briefing = self.tuning_study.add(whole, dry_run=True, as_given=True)
        self.notes = [note for note in self.briefing.notes if note != ONE_VARIANT]
        self._plan = plan = self.briefing.plan
        self.spec = plan.spec
        self._driver = plan.build_drivers()[plan.arms[0]]
        if not self._driver.reads_prose:
            raise EvalkitError(
                f"driver={plan.arms[0].driver} reads no prose, so no wording can make a difference. "
                "Add driver=model model=anthropic model.name=NAME."
            )
        self.wording = Wording(plan.subjects[0], settings.texts)
        self.tuning_tasks, self.held_out_tasks = split(plan.tasks, spec.select.holdout_share)
        self.held_out_repeats = spec.repeats or usual_repeats(self.held_out_tasks, seeks_gain=settings.seeks_gain)
        has_begun = earlier and StoredProgress(self.store.root, self.store.study).finished
        self._begun_with: Json = json.loads(earlier["parts"]) if has_begun else {}
        # An older search that rewords every tool must go on so, since it replays its steps. Its finalist spares them.
        self.spares_tools = self._begun_with.get(_SPARES) if has_begun else True
        self._refuse_changes()
        if self.spares_tools and not open_texts(self.wording, self.maybe_needed(self.tuning_tasks)):
            tools = listing(left_alone(self.wording, ()), 5)
            raise EvalkitError(f"No tuning task needs {tools}, so no trial could test a change of those texts.")

    def maybe_needed(self, tasks: Sequence[Task], trials: Sequence[TuningTrial] = ()) -> set[str]:
        """The tools whose texts are worth trying, given these trials of the tasks."""
        return maybe_needed_tools(self.wording, tasks, trials) if self.spares_tools else set(self.wording.tools)

    @property
    def certainly_unneeded(self) -> list[str]:
        """Tools whose texts are left alone from the start."""
        return left_alone(self.wording, self.maybe_needed(self.tuning_tasks))

    def unneeded_tools(self, finalist: Texts) -> list[str]:
        """After the tuning: the tools whose texts were left alone, since no task needed them."""
        changed = {self.wording.places[name].tool or "" for name in finalist}
        return left_alone(self.wording, needed_tools(stored_trials(self.tuning_study, "true")) | changed)

    @property
    def finalist(self) -> Texts | None:
        """The finalist's changes, if an earlier command chose one. A search never has a second finalist."""
        return json.loads(self._confirmation["finalist"]) if self._confirmation else None

    @property
    def held_out_trials(self) -> int:
        """The number of held-out trials, for the finalist and the baseline together."""
        return 2 * len(self.held_out_tasks) * self.held_out_repeats

    @property
    def most_rechecked(self) -> int:
        """The most trials that a recheck of the finalist can add."""
        return 2 * min(2 * MOST_RECHECKED, len(self.held_out_tasks)) * RECHECK_TRIALS

    @property
    def earlier_looks(self) -> int:
        """The most times that other searches in the store have used any one held-out task."""
        if self._confirmation:
            return int(self._confirmation["earlier_looks"])
        return most_uses(self.held_out_tasks, self.store.root)

    def spent_usd(self) -> float:
        return sum(_spending(study).spent_usd for study in self._studies)

    def used_usd(self) -> float:
        """How much of the budget is used, including what is set aside for assumed costs."""
        return sum(_spending(study).used_usd(self.budget_usd or 0) for study in self._studies)

    def budget_for(self, tuning_trials: int) -> float:
        """A budget that should cover `tuning_trials` more tuning trials, and then the held-out ones."""
        count = tuning_trials + self.held_out_trials
        trials = [(slot, self._driver) for slot in islice(cycle(self._plan.slots()), count)]
        costliest = max(StoredProgress(self.store.root, study.name).costliest for study in self._studies)
        outlook = outlook_for(self._plan.history, trials, self._plan.build_judge(), costliest)
        return outlook.budget_for(count, self.used_usd())

    def begin(self) -> None:
        self._driver.check_ready()
        create_store(self.store.root)
        self.store.add("searches", [self._record()])

    def end_tuning(self, reason: str) -> None:
        self.store.add("searches", [self._record() | {"stopped": reason}])

    def tune(self, variants: Mapping[str, Texts], tasks: Sequence[Task], repeats: int) -> list[TuningTrial]:
        """The trials of these variants, given by label, on these tuning tasks. Only the missing ones are run."""
        condition = "list_contains(?, variant) AND list_contains(?, task) AND repeat < ?"
        stored = partial(
            stored_trials, self.tuning_study, condition, list(variants), [task.id for task in tasks], repeats
        )
        trials = stored()
        if len(trials) < len(variants) * len(tasks) * repeats:
            self._run(self.tuning_study, variants, tasks, repeats, self.budget_usd)
            trials = stored()
        if len(trials) < len(variants) * len(tasks) * repeats:
            raise EvalkitError("The baseline or its server's code has changed during the search. Restore it.")
        return trials

    def finalist_label(self, changes: Texts) -> str:
        return self.wording.label("optimized" if self.command == "optimize" else "shortened", changes)

    def confirm(self, changes: Texts) -> None:
        """Run the finalist and the baseline on the held-out tasks."""
        if not self._confirmation:
            held_out = [identity(task) for task in self.held_out_tasks]
            record = {"held_out": held_out, "earlier_looks": self.earlier_looks, "finalist": to_json(changes)}
            self._confirmation = self._record() | record
            StudyWriter(self.store.root, self.held_out_study.name).add("searches", [self._confirmation])
        left = self.budget_usd and _spending(self.tuning_study).left_usd(self.budget_usd)
        if left is not None and left <= 0:
            raise SearchUnfinished(
                f"budget_usd={self.budget_usd:g} leaves nothing for the held-out trials.", self.budget_for(0)
            )
        variants = {self.wording.baseline.label: {}, self.finalist_label(changes): changes}
        self._run(self.held_out_study, variants, self.held_out_tasks, self.held_out_repeats, left)

    def _run(
        self, study: Study, variants: Mapping[str, Texts], tasks: Sequence[Task], repeats: int, budget_usd: float | None
    ) -> None:
        spec = self.spec.replace(
            arms=[self._arm(label, changes) for label, changes in variants.items()],
            select=Selection(ids=[glob.escape(task.id) for task in tasks], slow=True),
            repeats=repeats,
            recheck=self.spec.recheck and study is self.held_out_study,
            budget_usd=budget_usd,
            judge=self.spec.judge if judge_for(self.spec.judge, tasks, self.spec.folder) else None,
        )
        for _ in range(2):  # try twice, so that a brief fault does not end a long search
            study.add(spec, as_given=True)
            with self.watching() as watch:
                end = study.run(watch=watch)
            if not end.unfinished:
                return
            if end.budget_needed:
                to_come = self.settings.trials - len(StoredProgress(study.root, study.name).finished)
                needed = self.budget_for(max(end.unfinished, to_come) if study is self.tuning_study else 0)
                if study is self.held_out_study:  # its budget is what the tuning left over
                    needed = max(needed, round(end.budget_needed + (self.budget_usd or 0) - (budget_usd or 0), 4))
                raise SearchUnfinished(f"budget_usd={self.budget_usd:g} does not cover the next trials.", needed)
        errors = study.results().rows("SELECT task, reason FROM trials WHERE status = 'error' ORDER BY task LIMIT 3")
        lines = [f"Trials of study {study.name} are missing or ended in error: {end.unfinished:,}.", *end.failed_jobs]
        raise SearchUnfinished("\n  ".join([*lines, *(f"{row['task']}: {row['reason']}" for row in errors)]))

    def _arm(self, label: str, changes: Texts) -> ArmSpec:
        if label == self.wording.baseline.label:
            return self.spec.arms[0]
        return self.wording.arm(label, changes, self.store.folder / "texts")

    def _record(self) -> Json:
        return {
            "command": self.command,
            "tuning_study": self.tuning_study.name,
            "started_at": now(),
            "parts": to_json(self._parts()),
            "budget_usd": self.budget_usd,
        }

    def _parts(self) -> Json:
        return {
            f"{self.command}.*": self.settings.model_dump(),
            "margin": self.margin,
            "seed": self.spec.seed,
            "the baseline or its server": [self.wording.baseline.variant.fingerprint, self.wording.texts],
            "the driver, model or client": self._plan.arms[0].driven_by,
            "the tuning tasks": digest({task.id: task.parts() for task in self.tuning_tasks}),
            "the held-out tasks": digest(sorted(task.id for task in self.held_out_tasks)),
            _SPARES: self.spares_tools,
        }

    def _record_of(self, study: Study) -> Row:
        """The study's latest row of `searches`, or {} for a new study. Refuses a study made by anything else."""
        rows = stored_rows(study.root, study.name, "searches")
        is_own = rows and (rows[-1]["command"], rows[-1]["tuning_study"]) == (self.command, self.tuning_study.name)
        if not is_own and (rows or study.exists):
            raise EvalkitError(
                f"Study {study.name} exists, and is not from this `evalkit {self.command}`. Give another study=NAME."
            )
        return rows[-1] if rows else {}

    def _refuse_changes(self) -> None:
        before = self._begun_with
        if before and (changed := [key for key, value in self._parts().items() if before.get(key) != value]):
            raise EvalkitError(
                f"The search {self.held_out_study.name} began with other settings. What differs: {'; '.join(changed)}. "
                "Restore those settings, or start a new search under another name."
            )


def _refuse_unused_settings(command: str, spec: StudySpec, settings: SearchSettings) -> None:
    if len(spec.arms) > 1:
        raise EvalkitError(f"{command} starts from one variant under one model, so it takes no sweep.")
    if spec.select.split:
        raise EvalkitError(f"{command} splits the tasks itself. Leave out select.split, or set select.holdout_share.")
    for key in sorted(spec.model_fields_set & {"baseline", "stop", "reuse", "effect"}):
        raise EvalkitError(f"{key} has no effect on {command}. Leave it out.")
    if spec.margin and settings.seeks_gain:
        raise EvalkitError("margin applies only with optimize.goal=tokens. Leave it out.")


def _spending(study: Study) -> Spending:
    return study_spending(StudyWriter(study.root, study.name), StoredProgress(study.root, study.name))
