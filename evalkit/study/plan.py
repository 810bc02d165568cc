"""What a run is to do: every arm on every task, some number of times."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evalkit.calls import Recording
from evalkit.drivers.base import Driver
from evalkit.errors import EvalkitError
from evalkit.sandbox.privacy import Privacy
from evalkit.study.arms import Arm, Subject, make_arm, make_subjects
from evalkit.study.spec import StudySpec
from evalkit.study.workload import load_workload
from evalkit.support.components import build
from evalkit.support.json_data import digest, to_json
from evalkit.tasks import Task
from evalkit.trial.judge import ModelJudge, judge_for

MAX_TRIALS = 2_000_000


class Slot(NamedTuple):
    """One planned trial."""

    trial_id: str
    arm: Arm
    task: Task
    repeat: int


@dataclass
class Plan:
    """A spec with its files read and its servers found. It holds no secret, since cluster jobs read it from a file."""

    spec: StudySpec
    root: Path
    study: str
    subjects: list[Subject]
    arms: list[Arm]
    tasks: list[Task]
    repeats: int
    recordings: dict[str, list[Recording]] | None
    privacy: Privacy
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    look: int = 1
    rounds: dict[Arm, int] = field(default_factory=dict)  # under stop=decided, each arm's repeats so far

    @property
    def max_repeats(self) -> int | None:
        return self.repeats if self.spec.stop else None

    def repeats_of(self, arm: Arm) -> int:
        return self.rounds.get(arm, self.repeats)

    @property
    def size(self) -> int:
        return len(self.arms) * len(self.tasks) * self.repeats

    def slots(self, shard: int = 0, shards: int = 1) -> Iterator[Slot]:
        """In seeded random order. A task's arms run side by side, so drift favours none and a stop leaves pairs."""
        order = random.Random(self.spec.seed)
        tasks = self.tasks[shard::shards]
        for repeat in range(max(map(self.repeats_of, self.arms))):
            for task in order.sample(tasks, len(tasks)):
                for arm in order.sample(self.arms, len(self.arms)):
                    if repeat < self.repeats_of(arm):
                        yield Slot(digest([self.study, arm.key, task.id, repeat])[:16], arm, task, repeat)

    def build_judge(self) -> ModelJudge | None:
        return judge_for(self.spec.judge, self.tasks, self.spec.folder)

    def build_drivers(self) -> dict[Arm, Driver]:
        """Arms that differ in their variant alone share one."""
        shared: dict[tuple[str, str | None, str | None], Driver] = {}
        first = self.arms[0].spec.server
        server_name = first.options.get("name") or first.name  # what a real client calls it, under every variant
        for arm in self.arms:
            if (key := (arm.driver, arm.model, arm.client)) not in shared:
                folder = self.spec.folder
                offered = dict(model=arm.spec.model, client=arm.spec.client, recordings=self.recordings, folder=folder)
                shared[key] = build(arm.spec.driver, "driver", folder, server=server_name, **offered)
                if not hasattr(shared[key], "spends"):
                    mend = "Subclass evalkit.drivers.base.Driver."
                    raise EvalkitError(f"driver={arm.driver}: {arm.spec.driver.target} is no driver. {mend}")
        return {arm: shared[arm.driver, arm.model, arm.client] for arm in self.arms}


def make_plan(spec: StudySpec, root: Path, study: str) -> Plan:
    """Checks all that can be checked without starting a server."""
    spec.refuse_unused_settings()
    workload = load_workload(spec, root)
    privacy = Privacy.of({root, *workload.private_paths}, spec.folder)
    subjects = make_subjects(spec, privacy)
    if any(path.is_relative_to(root.resolve()) for path in (spec.folder, Path.cwd(), Path.home())):
        raise EvalkitError(f"results={root} holds more than results. Give the store a folder of its own.")
    for task in workload.tasks:
        for file in task.inputs:
            if file.source.is_relative_to(root.resolve()):
                raise EvalkitError(f"{task.origin}: files would give the agent {file.source}, which is in the store.")

    arms: dict[str, Arm] = {}
    for arm_spec, subject in zip(spec.arms, subjects, strict=True):
        arm = make_arm(arm_spec, subject, spec)
        arms.setdefault(to_json(arm.key), arm)
    distinct = list(dict.fromkeys(subjects))
    plan = Plan(
        spec, root, study, distinct, [*arms.values()], workload.tasks, workload.repeats, workload.recordings, privacy
    )
    if spec.stop and plan.repeats == 1:
        raise EvalkitError("stop=decided needs repeats=N, the most that may run, such as repeats=10.")
    if plan.size > MAX_TRIALS:
        raise EvalkitError(f"The sweep has {plan.size:,} trials, past the limit of {MAX_TRIALS:,}. Lower repeats.")
    return plan
