"""A study: add specs to it, run what is missing, and read its results. It prints nothing."""

import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from evalkit.errors import EvalkitError
from evalkit.launchers.base import Launcher, launcher_for
from evalkit.redaction import redacting
from evalkit.store.activity import announcing
from evalkit.store.folders import check_format, store_root
from evalkit.study.earlier import EarlierRun, is_same_request, paired_with, refuse_other_changes, with_work_left
from evalkit.study.extending import with_the_studys_arms
from evalkit.study.names import refuse_secrets_in_names
from evalkit.study.plan import Plan, make_plan
from evalkit.study.spec import OPERATIONAL, Changes, Regrading, StudySettings, StudySpec
from evalkit.support.background import running_async, stopping_on_signals
from evalkit.trial.judge import refuse_unused_judge

if TYPE_CHECKING:
    from evalkit.store.results import Results
    from evalkit.study.briefing import Briefing
    from evalkit.study.regrade import RegradeEnd
    from evalkit.study.run import Run, RunEnd, Watcher

MAX_NAME = 80


class Study:
    """A named set of trials. An existing name opens that study. Nothing is written until a spec is added."""

    def __init__(self, name: str | None = None, results: str | Path = "results") -> None:
        if name is not None and not 0 < len(name) <= MAX_NAME:
            raise EvalkitError(f"A study's name has 1 to {MAX_NAME} characters.")
        self.name = name or f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
        self.root = store_root(results)
        self._pending: list[Run] = []  # added, and not yet run

    def __repr__(self) -> str:
        return f"<Study {self.name} in {self.root}>"

    @property
    def exists(self) -> bool:
        return bool(self._earlier_runs())

    def add(self, spec: StudySpec, *, dry_run: bool = False, as_given: bool = False) -> "Briefing":
        """Check the spec on its real servers, and record it. Specs that are added before one `run` are one look.

        A dry run stores nothing, and needs no key. Unless `as_given`, a spec that names only a model gets all of the
        study's variants, and a new variant gets a fresh round of the baseline beside it.
        """
        taken: dict[str, Any] = {}
        if runs := self._earlier_runs():
            if not as_given:
                spec = with_the_studys_arms(spec, runs, self._stored_rows("variants"))
            # If this spec ran before, take over the settings of that run.
            source = next((run for run in reversed(runs) if is_same_request(run.spec, spec)), runs[-1])
            spec, taken = paired_with(spec, source, runs[-1])
        plan = self._plan(spec)
        plan.checks_baseline = not as_given
        if spec.judge and "judge" not in taken:
            refuse_unused_judge(plan.build_judge())
        briefing = self._admit(plan, dry_run)
        briefing.taken_over = taken
        return briefing

    def resume(self, *, dry_run: bool = False, **changes: Unpack[Changes]) -> list["Briefing"]:
        """Add the study's last spec again, after any earlier one that has work left.

        `changes` may set `repeats` and the settings that say how to run, such as `budget_usd` and `concurrency`.
        """
        refuse_other_changes(dict(changes))
        if not (runs := self._earlier_runs()):
            raise EvalkitError(f"No study {self.name!r} in {self.root} to resume.")
        *earlier, last = with_work_left(runs, changes.get("repeats"))
        last_spec = last.spec
        settings: dict[str, Any] = {key: getattr(last_spec, key) for key in OPERATIONAL} | {"command": []}
        settings |= {"budget_usd": last.settings.budget_usd, **changes}
        plans, notes = [], []
        for run in earlier:
            try:
                plans.append(self._plan(run.spec.replace(**settings)))
            except EvalkitError as error:
                notes.append(f"An earlier run's settings no longer work, so its trials are left undone. {error}")
        plans.append(self._plan(last_spec.replace(**settings)))
        if changes.get("judge"):
            refuse_unused_judge(next(filter(None, (plan.build_judge() for plan in plans)), None))
        # Record all plans before any trial, in case the run is stopped.
        briefings = [self._admit(plan, dry_run) for plan in plans]
        briefings[0].notes += notes
        return briefings

    def run(self, launcher: Launcher | None = None, watch: "Watcher | None" = None) -> "RunEnd":
        """Run the unfinished trials of the specs that were added, by default under each spec's own launcher."""
        from evalkit.study.finishing import run_all

        patterns = [pattern for run in self._pending for pattern in run.plan.spec.redact]
        with stopping_on_signals(), redacting(patterns), announcing(self.root, self.name) as activity:
            end = run_all(self._pending, self._other_runs(), launcher, watch, activity)
        self._pending = []
        return end

    def _other_runs(self) -> Iterator["Run"]:
        """The study's earlier specs that still work, as runs under today's budget and launcher, the latest first."""
        pending = [run.plan.spec for run in self._pending]
        settings = {key: getattr(pending[-1], key) for key in OPERATIONAL}
        for earlier in {run.row["spec"]: run for run in reversed(self._earlier_runs())}.values():
            if not any(is_same_request(earlier.spec, spec) for spec in pending):
                with suppress(EvalkitError):
                    yield _new_run(self._plan(earlier.spec.replace(**settings)), same_look=True)

    def regrade(self, *, set_aside: bool = False, **settings: Unpack[Regrading]) -> "RegradeEnd":
        """Apply the tasks' checks, as they are written now, to the stored trials. No trial runs.

        `settings` may be `judge`, `budget_usd`, `concurrency`, and `tasks` and `data` where those have moved.
        A trial that cannot be graded again keeps its grade. With `set_aside`, a resume runs it again instead.
        """
        from evalkit.store.writer import StudyWriter
        from evalkit.study.regrade import regrade_study

        for key in settings.keys() - Regrading.__annotations__.keys():
            raise EvalkitError(f"A regrade does not take {key}. It takes {', '.join(Regrading.__annotations__)}.")
        if not (runs := self._earlier_runs()):
            raise EvalkitError(f"No study {self.name!r} in {self.root} to grade again.")
        given, writer = StudySettings.validated(dict(settings)), StudyWriter(self.root, self.name)
        with stopping_on_signals(), redacting(self._patterns()):
            return regrade_study(writer, runs, runs[-1].spec, given, set_aside=set_aside)

    def results(self) -> "Results":
        from evalkit.store.results import load

        return load(self.root, self.name)

    def _plan(self, spec: StudySpec) -> Plan:
        launcher_for(spec.launcher, spec.folder)  # refuses a missing Slurm before anything is stored
        if patterns := self._patterns():  # a study's patterns stay in force, even if a later command leaves them out
            spec = spec.replace(redact=list(dict.fromkeys([*patterns, *spec.redact])))
        plan = make_plan(spec, self.root, self.name)
        refuse_secrets_in_names(plan)
        return plan

    def _patterns(self) -> list[str]:
        """What the study's earlier runs gave as `redact`."""
        specs = {run.row["spec"] for run in self._earlier_runs()}
        return sorted({pattern for spec in specs for pattern in json.loads(spec or "{}").get("redact", [])})

    def _admit(self, plan: Plan, dry_run: bool) -> "Briefing":
        with stopping_on_signals(), redacting(plan.spec.redact):
            run = _new_run(plan, same_look=any(earlier.registration.extends for earlier in self._pending))
            briefing = run.prepare(dry_run=dry_run)
        if not dry_run:
            self._pending.append(run)
        return briefing

    def _earlier_runs(self) -> list[EarlierRun]:
        if not (self.root / "studies").is_dir():
            return []
        from evalkit.store.upgrade import refuse_old_study

        check_format(self.root)
        runs = [EarlierRun(row, self.root) for row in self._stored_rows("runs")]
        refuse_old_study([run.row for run in runs])
        return runs

    def _stored_rows(self, table: str) -> list[dict[str, Any]]:
        from evalkit.store.progress import stored_rows  # slow to import

        return stored_rows(self.root, self.name, table)


def _new_run(plan: Plan, *, same_look: bool) -> "Run":
    """The servers start first, so that the slow imports of the store and the providers' SDKs overlap with that."""
    from evalkit.study.preflight import observe

    with running_async(partial(observe, plan.subjects, plan.spec.limits, plan.tasks, plan.spec.folder)) as handshakes:
        from evalkit.study.run import Run

        return Run(plan, handshakes, same_look=same_look)
