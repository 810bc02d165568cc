"""Fitting a run into its study, and recording it there.

One label never stands for two variants, and unlike trials are never mixed.
"""

import getpass
import json
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.drivers.base import Driver
from evalkit.errors import EvalkitError, suggest
from evalkit.redaction import redact_definition
from evalkit.sandbox.sealing import is_same_part
from evalkit.servers.base import Server
from evalkit.servers.surroundings import surroundings
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.upgrade import is_same_sent
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.plan import Plan, flat_settings
from evalkit.study.spec import StudySpec
from evalkit.support.json_data import digest, to_json
from evalkit.tasks import Task
from evalkit.tasks.task import INSTRUCTION, WITH_FOLLOWUPS
from evalkit.trial.arm import Arm, ArmSpec, Subject
from evalkit.trial.attempt import now
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation

Definition = tuple[tuple[str, str], dict[str, str]]  # (kind, name), and its parts

_TRUE_PROMPT = "digest of the prompt"
_MAY_ASK, _FITS_ANSWERS = "may ask questions", "fits its answers to the form"


def definitions(plan: Plan, drivers: Mapping[Arm, Driver]) -> Iterator[Definition]:
    folder = plan.spec.folder
    limits = plan.spec.limits.model_dump(exclude={"startup_seconds"})
    yield ("setting", "limits"), {key: f"{value:g}" for key, value in limits.items()}
    for task in plan.tasks:
        recorded = [[call.parts() for call in calls] for calls in (plan.recordings or {}).get(task.id, [])]
        yield ("task", task.id), task_parts(task) | ({"recorded calls": digest(recorded)} if recorded else {})
    for subject in plan.subjects:
        name, server = subject.variant.server_name, subject.server
        yield ("server", name), {"version": subject.version, **server.parts(), **subject.spec.server.parts(folder)}
        for runtime, release in server.runtimes().items():
            yield ("runtime", f"{runtime} of {name}"), {"version": release}
    for arm in plan.arms:
        if parts := arm.driver_parts | drivers[arm].parts():
            yield ("driver", arm.driver), parts
        if arm.model:
            yield ("model", arm.model), arm.model_parts
        if arm.client:
            yield ("client", arm.client), arm.spec.client.parts(folder)


def task_parts(task: Task) -> dict[str, str]:
    """The task's parts as they are stored. If the prompt is redacted, a digest identifies the original."""
    parts = task.parts() | ({"ends at its first call": "yes"} if task.ends_at_first_call else {})
    if task.instruction == WITH_FOLLOWUPS:
        parts[_MAY_ASK] = "yes"
    if task.fits_answers and any(isinstance(reply, dict) for reply in task.elicitation):
        parts[_FITS_ANSWERS] = "yes"
    if (prompt := json.loads(redact_definition(json.dumps(task.prompt)))) != task.prompt:
        parts |= {"prompt": prompt, _TRUE_PROMPT: digest(task.prompt)}
    return parts


def as_study_has_it(task: Task, stored: Mapping[str, str] | None) -> Task:
    """The task as its study first ran it, so that new trials of a 0.3.0 study match the old ones.

    That release told a task with `followups` that nobody can reply, and sent the answers in `elicitation` as written.
    """
    if stored is not None and _MAY_ASK not in stored and task.instruction == WITH_FOLLOWUPS:
        task = replace(task, instruction=INSTRUCTION)
    if stored is not None and _FITS_ANSWERS not in stored and task.elicitation:
        task = replace(task, fits_answers=False)
    return task


def _with_prompt_as_digest(parts: dict[str, str]) -> dict[str, str]:
    """Replace the prompt with its digest, so that it compares equal however each run redacted it."""
    return {**parts, "prompt": parts.get(_TRUE_PROMPT) or digest(parts["prompt"]), _TRUE_PROMPT: ""}


def differences(kind: str, name: str, before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    """A line for each part that has changed. A task's check may change, since each trial records its `grader`."""
    if _TRUE_PROMPT in before | after:
        before, after = _with_prompt_as_digest(before), _with_prompt_as_digest(after)
    for part in before | after:
        if not is_same_part(old := before.get(part), new := after.get(part)) and (kind, part) != ("task", "check"):
            is_legible = all(len(value or "") < 60 and "\n" not in (value or "") for value in (old, new))
            yield f"{kind} {name}: {part}" + (f" was {old or 'unset'}, now {new or 'unset'}" if is_legible else "")


def refusal(study: str, changes: Iterable[str], mend: str) -> EvalkitError:
    shown = [f"\n  {change}" for change in dict.fromkeys(changes)]
    more = f"\n  and {len(shown) - 10} more" if len(shown) > 10 else ""
    return EvalkitError(
        f"Study {study} cannot go on, because these changed since it began:{''.join(shown[:10])}{more}\n{mend}"
    )


Sent = dict[Arm, str]  # what the model gets of the presentation, as JSON


class Registration:
    """Works out a plan's labels, baseline and look, and refuses a plan that does not fit its study. Writes nothing."""

    def __init__(self, plan: Plan, drivers: Mapping[Arm, Driver], *, same_look: bool = False) -> None:
        self.plan = plan
        self._runs = stored_rows(plan.root, plan.study, "runs")
        self._variants = {row["variant"]: row for row in stored_rows(plan.root, plan.study, "variants")}
        self.resumes = bool(self._runs)
        stored = self._stored_definitions()
        self._settle_labels(stored)
        self._keep_order_of_tools()
        known = dict(stored)
        plan.tasks = [as_study_has_it(task, known.get(("task", task.id))) for task in plan.tasks]
        self._definitions = dict(definitions(plan, drivers))
        self.refuse_changes()
        self.new_definitions = {key: parts for key, parts in self._definitions.items() if key not in known}

        labels, names = {s.label for s in plan.subjects}, {s.variant.name for s in plan.subjects}
        self.labels = labels | set(self._variants)
        self.replaces = [label for label, row in self._variants.items() if row["name"] in names and label not in labels]
        taken = {row["name"] for row in self._variants.values()}
        self.edited = {s.label for s in plan.subjects if s.variant.name in taken and s.label not in self._variants}
        self.baseline = self._choose_baseline()
        self.extends = self._extends()
        if plan.spec.stop:
            if len(self.labels) == 1:
                raise EvalkitError("stop=decided needs two variants, since it stops on their comparison.")
            plan.rounds = {arm: self._repeats_so_far(arm) for arm in plan.arms}
        plan.look = max((run["look"] for run in self._runs), default=0) + (self.extends and not same_look)
        if plan.checks_baseline:
            self._add_fresh_round(drivers)

    def _add_fresh_round(self, drivers: Mapping[Arm, Driver]) -> None:
        """The model may have changed since the baseline ran, so it runs once more beside a variant that is new."""
        plan, tasks = self.plan, {task.id for task in self.plan.tasks}
        known = [key for run in self._runs for key in run["arms"]]
        for arm in (arm for arm in plan.arms if arm.subject.label == self.baseline and drivers[arm].reads_prose):
            runs = [run for run in self._runs if arm.key in run["arms"] and tasks <= set(run["tasks"])]
            is_joined = any(other.driven_by == arm.driven_by and other.key not in known for other in plan.arms)
            so_far = [run["repeats"] + is_joined for run in runs if is_joined or run["look"] == plan.look]
            if (repeats := max(so_far, default=0)) > plan.repeats_of(arm) and (is_joined or repeats > plan.repeats):
                plan.rounds[arm] = repeats

    def _stored_definitions(self) -> list[Definition]:
        rows = stored_rows(self.plan.root, self.plan.study, "definitions")
        return [((row["kind"], row["name"]), json.loads(row["parts"])) for row in rows]

    def _keep_order_of_tools(self) -> None:
        for subject in self.plan.subjects:
            if row := self._variants.get(subject.label):
                stored = Presentation.from_json(row["advertised"])
                subject.advertised = replace(subject.advertised.in_order_of(stored), extras=stored.extras)
                subject.presentation = Overlay(subject.advertised, subject.variant).presentation.redacted()

    def _settle_labels(self, stored: list[Definition]) -> None:
        known = {row["fingerprint"]: label for label, row in self._variants.items()}
        for subject in self.plan.subjects:
            for row in self._variants.values():
                subject.variant = subject.variant.as_stored_in(row) or subject.variant
            fresh = subject.variant.revision_label if subject.label in self._variants else subject.label
            subject.label = known.get(subject.variant.fingerprint, fresh)
        for arm in self.plan.arms:
            same = (name for (kind, name), parts in stored if kind == "model" and parts == arm.model_parts)
            arm.model = next(same, arm.model)
            same = (name for (kind, name), parts in stored if kind == "driver" and _is_same_driver(arm, name, parts))
            arm.driver = next(same, arm.driver)

    def refuse_changes(self) -> None:
        stored = self._stored_definitions()
        changes = [
            change for key, before in stored for change in differences(*key, before, self._definitions.get(key, before))
        ]
        for subject in self.plan.subjects:
            row = self._variants.get(subject.label)
            if row and not subject.advertised.matches(Presentation.from_json(row["advertised"])):
                changes.append(f"variant {subject.label}: the server's tool list or instructions")
        if changes:
            raise self.refusal(changes)

    def refusal(self, changes: list[str]) -> EvalkitError:
        mend = "Restore them, or start a new study under another name."
        if self._runs and (release := self._runs[0]["evalkit_version"]) != _own_version():
            mend += (
                f" If you changed nothing, evalkit {_own_version()} sends them differently from {release}, which began "
                "the study, so its trials and new ones would not be alike."
            )
        return refusal(self.plan.study, changes, mend)

    def _choose_baseline(self) -> str:
        if (wanted := self.plan.spec.baseline) is not None:
            if wanted not in self.labels:
                raise EvalkitError(f"baseline: no variant is labelled {wanted!r}. {suggest(wanted, self.labels)}")
            return wanted
        earlier = self._runs[-1]["baseline"] if self._runs else None
        is_stale = earlier in self.replaces and len(self.plan.subjects) > 1
        return str(earlier) if earlier and not is_stale else self.plan.subjects[0].label

    def unpaired_arms(self) -> list[Arm]:
        """Arms whose baseline has none of their tasks, in this run or an earlier one."""
        tasks = {task.id for task in self.plan.tasks}
        planned = [arm.key for arm in self.plan.arms]
        planned += [key for run in self._runs if not tasks.isdisjoint(run["tasks"]) for key in run["arms"]]
        return [arm for arm in self.plan.arms if arm.key | {"variant": self.baseline} not in planned]

    def _repeats_so_far(self, arm: Arm) -> int:
        """The repeats that earlier runs planned for this arm, so that a resume continues with the next round."""
        return min(max((run["repeats"] for run in self._runs if arm.key in run["arms"]), default=1), self.plan.repeats)

    def _extends(self) -> bool:
        """Whether the plan asks for a trial that no earlier run did. Finishing a plan is not a new look."""
        for arm in self.plan.arms:
            runs = [
                run
                for run in self._runs
                if arm.key in run["arms"] and (run["max_repeats"] or run["repeats"]) >= self.plan.repeats
            ]
            if not {task for run in runs for task in run["tasks"]} >= {task.id for task in self.plan.tasks}:
                return True
        return False


def _is_same_driver(arm: Arm, label: str, parts: dict[str, str]) -> bool:
    """Whether a stored driver is this arm's. Its label may show other options, if another sweep varied them."""
    return (
        label.partition(" ")[0] == arm.spec.driver.name
        and bool(arm.driver_parts)
        and arm.driver_parts.items() <= parts.items()
    )


def variant_row(plan: Plan, subject: Subject) -> Row:
    variant = subject.variant
    revision = {} if subject.label == variant.name else {"revision": variant.fingerprint[:6]}
    return {
        "variant": subject.label,
        "name": variant.name,
        "fingerprint": variant.fingerprint,
        "axes": to_json(variant.axes | revision),
        "settings": to_json(variant.settings),
        "presentation": subject.presentation.to_json(),
        "advertised": subject.advertised.to_json(),
        **subject.presentation.sizes(),
        "server": variant.server_name,
        "server_version": subject.version,
        "sources": to_json({os.path.relpath(path, plan.spec.folder): each for path, each in variant.sources.items()}),
        "behaviours": to_json(_declared_behaviours(subject.server)),
        **provenance(plan.spec, subject.spec, StudyWriter(plan.root, plan.study)),
        "created_at": now(),
    }


def _declared_behaviours(server: Server) -> dict[str, str]:
    """The phrase for each behaviour that the server counts, or "" if it has none."""
    counted: Iterable[str] = ()
    with suppress(Exception):  # the user's code need not expect a trial without calls
        counted = server.behaviour([])
    return dict.fromkeys(counted, "") | {each.name: each.phrase for each in server.behaviours}


def provenance(spec: StudySpec, arm: ArmSpec, writer: StudyWriter) -> dict[str, Any]:
    folder, root = spec.folder, writer.root
    results = str(root.relative_to(folder) if root.is_relative_to(folder) else root)
    user = commit = None
    with suppress(OSError, KeyError):
        user = getpass.getuser()
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
        commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return {
        "config": to_json(flat_settings(spec, arm) | {"results": results, "study": writer.study}),
        "evalkit_version": _own_version(),
        "user": user,
        "host": socket.gethostname(),
        "git_commit": commit,
    }


@cache
def _own_version() -> str:
    return version("evalkit")


class RunRecord:
    """The rows that record a run in the store. Nothing is stored until `write`."""

    def __init__(self, registration: Registration) -> None:
        self._registration, self.plan = registration, registration.plan
        self._writer = StudyWriter(self.plan.root, self.plan.study)
        self._run: dict[str, object] = {}  # what its rows of `runs` have in common
        self._run_files: list[Path] = []
        self._files_of_new_models: dict[str, list[Path]] = {}

    def write(self, sent: Sent) -> None:
        plan, writer, registration = self.plan, self._writer, self._registration
        self._write_definitions()
        for subject in plan.subjects:
            holder = writer.add_once("variants", subject.label, variant_row(plan, subject))
            if holder["fingerprint"] != subject.variant.fingerprint:
                raise EvalkitError(f"Another run has just taken the label {subject.label}. Run this command again.")
        self.write_sent(sent)
        self._run = {
            "run_id": plan.run_id,
            "look": plan.look,
            "started_at": now(),
            "arguments": plan.spec.command,
            "spec": plan.spec.to_json(),
            "question": plan.spec.question,
            "baseline": registration.baseline,
            "tasks": [task.id for task in plan.tasks],
            "max_repeats": plan.max_repeats,
            "replaces": registration.replaces,
            "needless": plan.needless,
            "surroundings": to_json(self._surroundings()),
            **provenance(plan.spec, plan.arms[0].spec, writer),
        }
        self.wait_for(plan.arms)

    def write_sent(self, sent: Sent) -> None:
        """Store what each arm sends to its model, and refuse if an earlier run sent something else."""
        writer, registration = self._writer, self._registration
        for arm, text in sent.items():
            key = to_json([arm.subject.label, arm.model, arm.client, *([] if arm.driver == "model" else [arm.driver])])
            stored = writer.add_once("sent", key, {**arm.key, "sent": text})["sent"]
            if not is_same_sent(redact_definition(stored), redact_definition(text)):
                raise registration.refusal([f"what variant {arm.subject.label} sends under {arm.driven_by}"])
            if arm.model in self._files_of_new_models:
                self._files_of_new_models[arm.model].append(writer.keyed_path("sent", key))

    def _surroundings(self) -> dict[str, str | None]:
        servers = {repr(subject.spec.server): subject.spec.server for subject in self.plan.subjects}
        found = {key: surroundings(server, self.plan.privacy) for key, server in servers.items()}
        return {subject.label: found[repr(subject.spec.server)] for subject in self.plan.subjects}

    def wait_for(self, arms: Sequence[Arm]) -> None:
        """Record these arms' trials as planned. It is called at the start, and for each further round."""
        repeats = [self.plan.repeats_of(arm) for arm in arms]
        rows = [
            self._run
            | {"arms": [arm.key for arm, own in zip(arms, repeats, strict=True) if own == count], "repeats": count}
            for count in dict.fromkeys(repeats or [self.plan.repeats])
        ]
        self._run_files.append(self._writer.add("runs", rows))

    def withdraw_unused_models(self, progress: StoredProgress) -> None:
        """Remove the new models that ran no trial, so that a command with a corrected name or setting is accepted."""
        progress.refresh()
        tried = (
            slot for slot in self.plan.slots() if slot.trial_id in progress.finished or slot.trial_id in progress.errors
        )
        unused = set(self._files_of_new_models) - {slot.arm.model for slot in tried}
        if unused and stored_rows(self.plan.root, self.plan.study, "runs")[-1]["run_id"] == self.plan.run_id:
            self.wait_for([arm for arm in self.plan.arms if arm.model not in unused])
            self._writer.remove(self._run_files[0])
            for model in unused:
                for path in self._files_of_new_models[model]:
                    self._writer.remove(path)

    def _write_definitions(self) -> None:
        registration = self._registration
        rows: dict[str | None, list[Row]] = {}  # a file for each new model, and one for the rest
        for (kind, name), parts in registration.new_definitions.items():
            row = {"kind": kind, "name": name, "parts": json.dumps(parts)}
            rows.setdefault(name if kind == "model" else None, []).append(row)
        files = {model: self._writer.add("definitions", batch) for model, batch in rows.items()}
        self._files_of_new_models = {model: [path] for model, path in files.items() if model}
        try:  # Of two runs that start at once, at least one sees the other now.
            registration.refuse_changes()
        except EvalkitError:
            for path in files.values():
                self._writer.remove(path)
            raise
