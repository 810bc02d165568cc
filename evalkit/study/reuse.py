"""`reuse=true`: the baseline's trials from earlier studies, taken over once fresh ones agree with them."""

import json
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from evalkit.analysis.sources.definitions import what_is_asked
from evalkit.analysis.stats.inference import disagreement_p
from evalkit.blame import Failure
from evalkit.redaction import redact_definition
from evalkit.servers.surroundings import surroundings
from evalkit.store.folders import study_names
from evalkit.store.results import Results
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.register import Registration, Sent, variant_row
from evalkit.support.json_data import Json
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.attempt import now
from evalkit.trial.grading import grader
from evalkit.trial.judge import ModelJudge, TrialJudge
from evalkit.variants.variant import Identity

_DOUBT = 0.2  # stored trials are dropped when the fresh ones differ from them at this p-value
_CHECK_ERROR = 0.07  # the standard error of pass rate that the check must reach, to notice a drift of 20 points


# A variant that won its study may have been lucky, so only baselines count.
_TRIALS = """
    SELECT study, variant, driver, model, client, task, attempt_id, passed, failure, grader, served_model, reused_from,
        sent, surroundings, finished_at
    FROM trials
    LEFT JOIN (SELECT DISTINCT run_id, surroundings FROM runs) USING (run_id)
    LEFT JOIN (SELECT study AS s, variant AS v, driver AS d, model AS m, client AS c, sent FROM sent)
        ON (s, v, d) = (study, variant, driver) AND m IS NOT DISTINCT FROM model AND c IS NOT DISTINCT FROM client
    SEMI JOIN (SELECT study, min(baseline) AS variant FROM runs GROUP BY study HAVING count(DISTINCT baseline) = 1)
        USING (study, variant)
    WHERE NOT tuning AND NOT recheck ORDER BY started_at DESC"""


def check_rounds(trials: Any, passes: Any) -> int:
    """How many fresh rounds it takes to check stored trials. The arguments are their counts for each task."""
    rates = passes / trials
    variance = float(np.mean(np.where(trials > 1, rates * (1 - rates) * trials / np.maximum(trials - 1, 1), 0.25)))
    # A drift makes settled tasks vary, and the stored trials have an error of their own.
    return math.ceil(max(variance, 0.1) * (1 + 1 / float(trials.mean())) / (len(trials) * _CHECK_ERROR**2))


def agree(stored: tuple[Any, Any], fresh: tuple[Any, Any]) -> bool:
    """Whether the fresh trials agree with the stored ones. Each argument is (trials, passes), by task."""
    return disagreement_p(*stored, *fresh) > _DOUBT


def reusable_trials(registration: Registration, judge: ModelJudge | None, sent: Sent) -> list["Reuse"]:
    """A `Reuse` for each arm of the baseline that has not taken over any trials yet."""
    plan = registration.plan
    graders = {task.id: grader(task, TrialJudge(judge) if judge else None) for task in plan.tasks}
    arms = [arm for arm in plan.arms if arm.subject.label == registration.baseline]
    found = [Reuse(registration, arm, graders, sent.get(arm)) for arm in arms]
    return [each for each in found if not each.is_done]


class Reuse:
    """The stored trials that could stand for one arm of the baseline."""

    def __init__(self, registration: Registration, arm: Arm, graders: Mapping[str, str], sent: str | None) -> None:
        plan, label = registration.plan, arm.subject.label
        self.plan, self.arm = plan, arm
        sent = sent and redact_definition(sent)
        self._results = Results(plan.root, study_names(plan.root))
        self._definitions: defaultdict[str, dict[tuple[str, str], Json]] = defaultdict(dict)
        self._definitions[plan.study] |= registration.new_definitions  # a dry run stores none
        for row in self._results.rows("FROM definitions"):
            self._definitions[row["study"]][row["kind"], row["name"]] = json.loads(row["parts"])
        self._variants: dict[tuple[str, str], Row] = {(plan.study, label): variant_row(plan, arm.subject)}
        self._variants |= {(row["study"], row["variant"]): row for row in self._results.rows("FROM variants")}
        self._identities: dict[tuple[str | None, ...], list[Any]] = {}

        trials, own = self._results.rows(_TRIALS), {"study": plan.study, **arm.key}
        self.is_done = any(row["reused_from"] and own.items() <= row.items() for row in trials)
        own["surroundings"] = json.dumps({label: surroundings(arm.subject.spec.server, plan.privacy)})
        alike = [
            row
            for row in trials
            if row["study"] != plan.study and not row["reused_from"] and row["task"] in graders and row["sent"] == sent
            if self._identity(row) == self._identity(row | own)
        ]
        alike = _whole_tasks(alike, lambda rows: self._are_graded_by(graders[rows[0]["task"]], rows))
        alike = [row for row in alike if row["passed"] is not None]
        self._stored = [row for row in alike if now() - row["finished_at"] <= timedelta(days=plan.spec.reuse_days)]
        self.obstacle = ""  # why nothing can be reused
        self.rounds = check_rounds(*_counts(self._stored, self._tasks)) if self._stored else 0
        if not self._stored:
            old = f"its stored trials are more than {plan.spec.reuse_days:g} days old"
            self.obstacle = old if alike else "no earlier study has this baseline with the same tasks and settings"
        elif self.rounds >= plan.repeats:
            self.obstacle = f"checking them takes {self.rounds} of the {plan.repeats} repeats. Raise repeats"

    def expected(self) -> list[Slot]:
        """The planned trials that stored ones stand for, if the fresh rounds agree with those."""
        plan, stored = self.plan, Counter(row["task"] for row in self._stored)
        return [
            plan.slot(self.arm, task, repeat)
            for task in plan.tasks
            for repeat in range(self.rounds, min(plan.repeats, self.rounds + stored[task.id]))
        ]

    def take_over(self) -> str:
        """After the fresh rounds, copy the stored trials into the study. Returns "", or the reason why it did not."""
        plan, key = self.plan, self.arm.key
        own = Results(plan.root, [plan.study]).rows("FROM trials WHERE variant = ? AND NOT recheck", [key["variant"]])
        own = [row for row in own if key.items() <= row.items() and row["passed"] is not None]
        if not {row["task"] for row in own} >= set(self._tasks):
            return "the fresh round, which checks them, did not finish"
        served = _models(own)
        self._stored = _whole_tasks(self._stored, lambda rows: _models(rows) <= served)
        if not self._stored or (served and not _models(self._stored)):
            names = ", ".join(sorted(served)) or "a model without a name"
            return f"the provider now serves {names}, and another model ran them"
        if not agree(_counts(self._stored, self._tasks), _counts(own, self._tasks)):
            return "the fresh trials disagree with the stored ones"

        taken, tasks = {(row["task"], row["repeat"]) for row in own}, {task.id: task for task in plan.tasks}
        free = {name: [r for r in range(plan.repeats) if (name, r) not in taken] for name in self._tasks}
        slots = {
            row["attempt_id"]: plan.slot(self.arm, tasks[row["task"]], free[row["task"]].pop(0))
            for row in self._stored
            if free[row["task"]]
        }
        rows = self._results.whole_attempts(list(slots))
        for row in rows:
            slot = slots[row["attempt_id"]]
            row |= key | {"trial_id": slot.trial_id, "repeat": slot.repeat, "reused_from": row["study"]}
            row |= {"cluster": slot.task.cluster, "tags": slot.task.tags, "attempt_id": uuid.uuid4().hex, "attempt": 1}
            row |= {"run_id": plan.run_id, "look": plan.look, "max_repeats": plan.max_repeats}
        if rows:
            StudyWriter(plan.root, plan.study).add("attempts", rows)
        return ""

    @property
    def _tasks(self) -> list[str]:
        return sorted({row["task"] for row in self._stored})

    def _are_graded_by(self, wanted: str, rows: Sequence[Json]) -> bool:
        """Whether today's checks graded these trials of one task. One that ended at a limit may have no grader."""
        if any(row["failure"] == Failure.CHECK_ERROR for row in rows):
            return False
        if graders := {row["grader"] for row in rows if row["grader"]}:
            return graders == {wanted}
        then, today = (
            self._definitions[study]["task", rows[0]["task"]] for study in (rows[0]["study"], self.plan.study)
        )
        return bool(then.get("check") == today.get("check"))

    def _identity(self, trial: Json) -> list[Any]:
        """Everything that a trial's outcome depends on, without the labels that its study gave to the parts."""
        key = tuple(trial[name] for name in ("study", "variant", "driver", "model", "client", "task", "surroundings"))
        if key not in self._identities:
            defined, variant = self._definitions[trial["study"]], self._variants[trial["study"], trial["variant"]]
            task = defined.get(("task", trial["task"]), {})
            agent = [defined.get((kind, trial[kind])) for kind in ("driver", "model", "client")]
            identity = [what_is_asked(task), trial["driver"], agent, defined.get(("setting", "limits"))]
            shown, code = Identity.of(variant)
            identity.append(shown)
            if "ends at its first call" not in task:
                server = variant["server"]
                runtimes = [parts for (_, name), parts in sorted(defined.items()) if name.endswith(f" of {server}")]
                around = json.loads(trial["surroundings"] or "{}").get(trial["variant"])
                identity += [defined.get(("server", server)), runtimes, code, around]
            self._identities[key] = identity
        return self._identities[key]


def _whole_tasks(rows: Sequence[Json], fit: Callable[[Sequence[Json]], bool]) -> list[Json]:
    """Keep all of a study's trials of a task, or none, since picking among them could bias the pass rate."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["study"], row["task"]].append(row)
    kept = {key for key, group in groups.items() if fit(group)}
    return [row for row in rows if (row["study"], row["task"]) in kept]


def _models(rows: Sequence[Json]) -> set[str]:
    """The models that the provider says it served. A trial that got no reply has none."""
    return {row["served_model"] for row in rows if row["served_model"]}


def _counts(rows: Sequence[Json], tasks: Sequence[str]) -> tuple[Any, Any]:
    """Trials and passes, by task."""
    outcomes = defaultdict(list)
    for row in rows:
        outcomes[row["task"]].append(row["passed"])
    return np.array([len(outcomes[task]) for task in tasks]), np.array([sum(outcomes[task]) for task in tasks])
