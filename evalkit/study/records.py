"""What a run writes into its study besides trials: its definitions, its variants and the trials that it plans."""

import getpass
import json
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.arms import Arm, Subject, flat_settings
from evalkit.study.plan import Plan
from evalkit.study.register import Registration, Sent
from evalkit.study.spec import ArmSpec, StudySpec
from evalkit.support.json_data import to_json


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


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
        **provenance(plan.spec, subject.spec, StudyWriter(plan.root, plan.study)),
        "created_at": now(),
    }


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


class Entry:
    """Making one writes nothing."""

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
        for arm, text in sent.items():
            # Store format 1 knew one driver with a model, and left it out of the key.
            key = to_json([arm.subject.label, arm.model, arm.client, *([] if arm.driver == "model" else [arm.driver])])
            if writer.add_once("sent", key, {**arm.key, "sent": text})["sent"] != text:
                raise registration.refusal([f"what variant {arm.subject.label} sends under {arm.driven_by}"])
            if arm.model in self._files_of_new_models:
                self._files_of_new_models[arm.model].append(writer.keyed_path("sent", key))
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
            **provenance(plan.spec, plan.arms[0].spec, writer),
        }
        self.wait_for(plan.arms)

    def wait_for(self, arms: Sequence[Arm]) -> None:
        """Say that the study now waits for these arms' trials: at the start, and for each further round."""
        repeats = [self.plan.repeats_of(arm) for arm in arms]
        rows = [
            self._run
            | {"arms": [arm.key for arm, own in zip(arms, repeats, strict=True) if own == count], "repeats": count}
            for count in dict.fromkeys(repeats or [self.plan.repeats])
        ]
        self._run_files.append(self._writer.add("runs", rows))

    def withdraw_unused_models(self, progress: StoredProgress) -> None:
        """After a stop for a wrong model name or setting, so that the mended command can take the model's place."""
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
