"""What a run is to do: every arm on every task, some number of times."""

import json
import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalkit.analysis.presentation_diff import Digests
from evalkit.config.model import ModelSettings
from evalkit.config.settings import Settings, StudySettings
from evalkit.drivers.recordings import Recording
from evalkit.errors import EvalkitError
from evalkit.paths import user_path
from evalkit.servers.base import Server
from evalkit.servers.choose import server_for
from evalkit.servers.console.isolation import Privacy
from evalkit.study.workload import load_workload
from evalkit.tasks import Task
from evalkit.variants.mappings import digest
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant, build_variants

if TYPE_CHECKING:
    from evalkit.config.sweep import Job

MAX_TRIALS = 2_000_000


@dataclass
class Subject:
    """A variant, with what preflight sees of it and what the study calls it."""

    variant: Variant
    server: Server
    settings: Settings
    label: str
    advertised: Presentation = field(init=False)  # by the server
    presentation: Presentation = field(init=False)  # after `overrides`
    version: str = field(init=False)

    @cached_property
    def digests(self) -> Digests:
        return Digests.of(self.presentation, self.variant.server_name, self.version)


@dataclass
class Arm:
    """A variant under one driver, model and client."""

    subject: Subject
    settings: Settings
    model: str | None = None
    client: str | None = None
    model_parts: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> dict[str, str | None]:
        return {
            "variant": self.subject.label,
            "driver": self.settings.driver,
            "model": self.model,
            "client": self.client,
        }


class Slot(NamedTuple):
    """One planned trial."""

    trial_id: str
    arm: Arm
    task: Task
    repeat: int


@dataclass
class Plan:
    settings: StudySettings
    root: Path
    study: str
    subjects: list[Subject]
    arms: list[Arm]
    tasks: list[Task]
    repeats: int
    recordings: dict[str, list[Recording]] | None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    look: int = 1

    @property
    def size(self) -> int:
        return len(self.arms) * len(self.tasks) * self.repeats

    def slots(self, shard: int = 0, shards: int = 1) -> Iterator[Slot]:
        """In seeded random order. A task's arms run side by side, so drift favours none and a stop leaves pairs."""
        order = random.Random(self.settings.seed)
        tasks = self.tasks[shard::shards]
        for repeat in range(self.repeats):
            for task in order.sample(tasks, len(tasks)):
                for arm in order.sample(self.arms, len(self.arms)):
                    yield Slot(digest([self.study, arm.key, task.id, repeat])[:16], arm, task, repeat)


def make_plan(jobs: list["Job"]) -> Plan:
    """Checks all that can be checked without starting a server."""
    settings = jobs[0].settings
    root = user_path(settings.results).absolute()
    variants = build_variants(jobs)
    workload = load_workload(settings, root)
    subjects = make_subjects(jobs, variants, Privacy.of({root, *workload.private_paths}))
    if any(path == root.resolve() or root.resolve() in path.parents for path in (Path.cwd(), Path.home())):
        raise EvalkitError(f"results={settings.results} holds more than results. Give the store a folder of its own.")

    arms: dict[str, Arm] = {}
    for job, variant in zip(jobs, variants, strict=True):
        arm = Arm(subjects[variant.fingerprint], job.settings)
        if job.settings.driver == "model" and job.settings.model:
            arm.model, arm.model_parts = _model_identity(job.settings.model, jobs)
            arm.client = job.settings.client.label
        arms.setdefault(json.dumps(arm.key), arm)
    study = settings.study or f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    plan = Plan(
        settings,
        root,
        study,
        [*subjects.values()],
        [*arms.values()],
        workload.tasks,
        workload.repeats,
        workload.recordings,
    )
    if plan.size > MAX_TRIALS:
        raise EvalkitError(f"The sweep has {plan.size:,} trials, past the limit of {MAX_TRIALS:,}. Lower repeats.")
    return plan


def make_subjects(jobs: list["Job"], variants: list[Variant], privacy: Privacy) -> dict[str, Subject]:
    """The distinct variants, by fingerprint."""
    subjects: dict[str, Subject] = {}
    for job, variant in zip(jobs, variants, strict=True):
        if variant.fingerprint not in subjects:
            taken = any(other.label == variant.name for other in subjects.values())
            label = variant.revision_label if taken else variant.name
            subjects[variant.fingerprint] = Subject(variant, server_for(variant, privacy), job.settings, label)
    return subjects


def _model_identity(model: ModelSettings, jobs: list["Job"]) -> tuple[str, dict[str, str]]:
    """Its label (the name, and whatever tells it from the sweep's other models of that name) and its parts."""
    namesakes = [other for job in jobs if (other := job.settings.model) and other.name == model.name]
    parts = model.parts()
    varied = [key for key in parts if any(other.parts().get(key) != parts[key] for other in namesakes)]
    if any(other.parts() == parts and other.endpoint != model.endpoint for other in namesakes):
        parts["base_url"] = model.endpoint  # two servers on one host
        varied.append("base_url")
    return " ".join([model.name, *(f"{key.removeprefix('settings.')}={parts[key]}" for key in varied)]), parts
