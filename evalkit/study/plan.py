"""What a run is to do: every arm on every task, some number of times."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalkit.calls import Recording
from evalkit.drivers.base import Driver
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.money.estimate import History
from evalkit.privacy import Privacy
from evalkit.redaction import keep_keys_in, redact_matches
from evalkit.servers.choose import server_for, server_settings
from evalkit.servers.settings import USUAL_FEATURES
from evalkit.servers.variants import build_variants
from evalkit.store.folders import trial_id
from evalkit.study.spec import StudySettings, StudySpec
from evalkit.study.workload import load_workload
from evalkit.support.components import build, load_target, shipped_preset
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.support.paths import project_path, user_path
from evalkit.tasks import Task
from evalkit.trial.arm import Arm, ArmSpec, Slot, Subject
from evalkit.trial.judge import ModelJudge, judge_for
from evalkit.variants.names import level
from evalkit.variants.variant import Variant

MAX_TRIALS = 2_000_000


@dataclass
class Plan:
    """A spec with its files read and its servers found. It is saved for cluster jobs, so it holds no env values."""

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
    checks_baseline: bool = True  # whether the baseline runs a fresh round when a variant joins later
    needless: list[str] = field(default_factory=list)  # tasks that were left out, since no variant differs on them
    rounds: dict[Arm, int] = field(default_factory=dict)  # an arm's repeats, where they are not `repeats`
    rechecks: list[Slot] | None = None  # in the plan of a recheck, its trials, which take the place of all others

    @property
    def max_repeats(self) -> int | None:
        return self.repeats if self.spec.stop else None

    @property
    def history(self) -> History:
        return History(self.root, self.study, self.spec.limits.turns)

    def repeats_of(self, arm: Arm) -> int:
        return self.rounds.get(arm, self.repeats)

    @property
    def size(self) -> int:
        return len(self.arms) * len(self.tasks) * self.repeats

    def slots(self, shard: int = 0, shards: int = 1) -> Iterator[Slot]:
        """The planned trials, in seeded random order.

        The arms of one task run side by side. So drift over time favours no arm, and a stopped run leaves whole pairs.
        """
        order = random.Random(self.spec.seed)
        tasks = self.tasks[shard::shards]
        if self.rechecks is not None:
            yield from (slot for slot in self.rechecks if any(slot.task is task for task in tasks))
            return
        for repeat in range(max(map(self.repeats_of, self.arms))):
            for task in order.sample(tasks, len(tasks)):
                for arm in order.sample(self.arms, len(self.arms)):
                    if repeat < self.repeats_of(arm):
                        yield self.slot(arm, task, repeat)

    def slot(self, arm: Arm, task: Task, repeat: int) -> Slot:
        return Slot(trial_id(self.study, arm.key, task.id, repeat), arm, task, repeat)

    def drop_needless_tasks(self) -> None:
        """Drop the `first_call` tasks if the model would see the same under every variant."""
        seen = {(each.presentation.to_json(), to_json(each.variant.settings)) for each in self.subjects}
        if self.subjects[1:] and len(seen) == 1:
            self.needless = [task.id for task in self.tasks if not (task.executes or task.server)]
            self.tasks = [task for task in self.tasks if task.executes or task.server]

    def keep_secrets(self) -> None:
        """In a cluster job's process, register again the secrets that `make_plan` found in files."""
        redact_matches(self.spec.redact)
        _keep_servers_credentials(self.spec, self.privacy)
        for file in (file for subject in self.subjects for file in subject.variant.files.values()):
            keep_keys_in(file.described)

    def build_judge(self) -> ModelJudge | None:
        return judge_for(self.spec.judge, self.tasks, self.spec.folder)

    def build_drivers(self) -> dict[Arm, Driver]:
        """A driver for each arm. Arms that differ only in their variant share one."""
        shared: dict[tuple[str, str | None, str | None], Driver] = {}
        server_name = self.arms[0].spec.server_name  # under every variant
        for arm in self.arms:
            if (key := (arm.driver, arm.model, arm.client)) not in shared:
                folder = self.spec.folder
                offered = dict(model=arm.spec.model, client=arm.spec.client, recordings=self.recordings, folder=folder)
                shared[key] = build(arm.spec.driver, "driver", folder, server=server_name, **offered)
                if not hasattr(shared[key], "spends"):
                    mend = "Subclass evalkit.drivers.base.Driver."
                    raise EvalkitError(f"driver={arm.driver}: {arm.spec.driver.target} is not a driver. {mend}")
        return {arm: shared[arm.driver, arm.model, arm.client] for arm in self.arms}


def make_plan(spec: StudySpec, root: Path, study: str) -> Plan:
    """Build the plan, and check everything that can be checked without starting a server."""
    redact_matches(spec.redact)
    spec.refuse_unused_settings()
    workload = load_workload(spec, root)
    privacy = Privacy.of({root, *workload.private_paths}, spec.folder)
    for decoys in {arm.client.decoys for arm in spec.arms}:
        if isinstance(decoys, str):
            privacy.admit(project_path(decoys, spec.folder), "client.decoys")
    subjects = make_subjects(spec, privacy)
    if any(path.is_relative_to(root.resolve()) for path in (spec.folder, Path.cwd(), Path.home())):
        raise EvalkitError(
            f"results={root} contains your project, working or home folder. Give the store a folder of its own."
        )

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
    if any(arm.model and arm.model.batch for arm in spec.arms) and not any(t.ends_at_first_call for t in plan.tasks):
        raise EvalkitError("model.batch is for first_call tasks. For others, try model.settings.service_tier=flex.")
    if plan.size > MAX_TRIALS:
        raise EvalkitError(f"The sweep has {plan.size:,} trials, past the limit of {MAX_TRIALS:,}. Lower repeats.")
    return plan


def variants_of(spec: StudySpec, privacy: Privacy | None = None) -> list[Variant]:
    """The variant of each arm. Without `privacy`, it loads the tasks if a variant's files could expose them."""
    if privacy is None:
        bundles = [bundle for arm in spec.arms for bundle in (arm, arm.variant) if bundle]
        needs_tasks = spec.tasks and any(bundle.files or bundle.skills for bundle in bundles)
        answers = load_workload(spec.replace(replay={}), spec.folder).private_paths if needs_tasks else ()
        privacy = Privacy.of(answers, spec.folder)
    return build_variants([(arm, server_settings(arm.server, spec.folder)) for arm in spec.arms], privacy)


def make_subjects(spec: StudySpec, privacy: Privacy) -> list[Subject]:
    """The subject of each arm. Arms with equal variants share one."""
    _keep_servers_credentials(spec, privacy)
    variants = variants_of(spec, privacy)
    distinct: dict[str, Subject] = {}
    for arm, variant in zip(spec.arms, variants, strict=True):
        if variant.fingerprint not in distinct:
            taken = any(other.label == variant.name for other in distinct.values())
            server = server_for(arm.server, variant, privacy, spec.folder)
            label = variant.revision_label if taken else variant.name
            features = getattr(load_target(arm.driver.target, spec.folder), "features", USUAL_FEATURES)
            distinct[variant.fingerprint] = Subject(variant, server, arm, label, features)
    return [distinct[variant.fingerprint] for variant in variants]


def _keep_servers_credentials(spec: StudySpec, privacy: Privacy) -> None:
    servers = {repr(arm.server): arm.server for arm in spec.arms}.values()
    granted = {name for server in servers for name in getattr(server_settings(server, spec.folder), "readable", ())}
    privacy.keep_credentials(spec.folder / user_path(name) for name in granted)


def make_arm(own: ArmSpec, subject: Subject, spec: StudySpec) -> Arm:
    arm = Arm(subject, own, *_driver_identity(own, spec))
    if own.model and own.driver_takes("model", spec.folder):
        arm.model, arm.model_parts = _model_identity(own.model, spec)
        arm.model_parts |= own.model.wire_parts(spec.folder)
    if own.driver_takes("client", spec.folder):
        arm.client = own.client.label
    return arm


def _driver_identity(own: ArmSpec, spec: StudySpec) -> tuple[str, dict[str, str]]:
    """The driver's label and its identifying parts. The label adds any option that the sweep varies."""
    for script in ("scripted", "replay"):  # the analysis knows scripts by these names, whatever a preset calls them
        if own.driver.target == shipped_preset("driver", script)["_target_"]:
            return script, {}
    options = leaves(own.driver.options)
    namesakes = [leaves(arm.driver.options) for arm in spec.arms if arm.driver.name == own.driver.name]
    varied = [key for key, value in options.items() if any(other.get(key) != value for other in namesakes)]
    label = " ".join([own.driver.name, *(f"{key}={level(options[key])}" for key in varied)])
    return label, {key: level(value) for key, value in options.items()} | own.driver.parts(spec.folder)


def _model_identity(model: ModelSettings, spec: StudySpec) -> tuple[str, dict[str, str]]:
    """The model's label and its identifying parts. The label adds any setting that the sweep varies."""
    namesakes = [other for arm in spec.arms if (other := arm.model) and other.name == model.name]
    parts = model.parts()
    varied = [key for key in parts if any(other.parts().get(key) != parts[key] for other in namesakes)]
    if any(other.parts() == parts and other.endpoint != model.endpoint for other in namesakes):
        parts["base_url"] = model.endpoint  # two servers on one host
        varied.append("base_url")
    return " ".join([model.name, *(f"{key.removeprefix('settings.')}={parts[key]}" for key in varied)]), parts


def flat_settings(spec: StudySpec, arm: ArmSpec) -> Json:
    """One arm's settings with those of its run, laid out as in conf/."""
    driver = arm.driver
    return {
        **arm.model_dump(mode="json", exclude={"variant_name"}),
        "server": server_settings(arm.server, spec.folder).model_dump(mode="json"),
        "driver": {"_target_": driver.target, **driver.options} if driver.options else driver.name,
        **spec.model_dump(mode="json", include=set(StudySettings.model_fields)),
    }
