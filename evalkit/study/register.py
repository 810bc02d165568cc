"""Fitting a run into its study: one label never stands for two variants, and unlike trials are never mixed."""

import getpass
import json
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from evalkit.config.settings import Settings
from evalkit.errors import EvalkitError, suggest
from evalkit.servers.console.server import ConsoleServer
from evalkit.store.ledger import read_table
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.plan import Plan, Subject
from evalkit.variants.mappings import digest
from evalkit.variants.presentation import compact

Definitions = dict[tuple[str, str], dict[str, str]]  # (kind, name) → parts
Sent = dict[tuple[str, str, str], str]  # (variant, model, client) → JSON


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Registration:
    """Making one only reads the store. It settles the plan's labels and look, or refuses the plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._runs = read_table(plan.root, plan.study, "runs")
        self._variants = {row["variant"]: row for row in read_table(plan.root, plan.study, "variants")}
        self.resumes = bool(self._runs)
        stored = self._stored_definitions()
        self._settle_labels(stored)
        self._definitions = dict(_definitions(plan))
        self._refuse_changes(stored)
        self._new = {key: parts for key, parts in self._definitions.items() if key not in dict(stored)}

        labels, names = {s.label for s in plan.subjects}, {s.variant.name for s in plan.subjects}
        self.labels = labels | set(self._variants)
        self.replaces = [label for label, row in self._variants.items() if row["name"] in names and label not in labels]
        self.baseline = self._choose_baseline()
        plan.look = max((run["look"] for run in self._runs), default=0) + self._extends()

    def write(self, arguments: Sequence[str], sent: Sent) -> None:
        plan, writer = self.plan, StudyWriter(self.plan.root, self.plan.study)
        if self._new:
            rows = [
                {"kind": kind, "name": name, "parts": json.dumps(parts)} for (kind, name), parts in self._new.items()
            ]
            path = writer.add("definitions", rows)
            try:  # Of two runs that start at once, at least one sees the other now.
                self._refuse_changes(self._stored_definitions())
            except EvalkitError:
                path.unlink()
                raise
        for subject in plan.subjects:
            if (
                writer.add_once("variants", subject.label, _variant_row(subject))["fingerprint"]
                != subject.variant.fingerprint
            ):
                raise EvalkitError(f"Another run has just taken the label {subject.label}. Run this command again.")
        for key, text in sent.items():
            row = dict(zip(("variant", "model", "client", "sent"), (*key, text), strict=True))
            if writer.add_once("sent", compact(key), row)["sent"] != text:
                raise self._refusal([f"what model {key[1]} is sent under variant {key[0]} and client {key[2]}"])
        run = {
            "run_id": plan.run_id,
            "look": plan.look,
            "started_at": now(),
            "arguments": list(arguments),
            "question": plan.settings.question,
            "baseline": self.baseline,
            "arms": [arm.key for arm in plan.arms],
            "tasks": [task.id for task in plan.tasks],
            "repeats": plan.repeats,
            "replaces": self.replaces,
        }
        writer.add("runs", [run | _provenance(plan.arms[0].settings)])

    def _stored_definitions(self) -> list[tuple[tuple[str, str], dict[str, str]]]:
        rows = read_table(self.plan.root, self.plan.study, "definitions")
        return [((row["kind"], row["name"]), json.loads(row["parts"])) for row in rows]

    def _settle_labels(self, stored: list[tuple[tuple[str, str], dict[str, str]]]) -> None:
        known = {row["fingerprint"]: label for label, row in self._variants.items()}
        for subject in self.plan.subjects:
            fresh = subject.variant.revision_label if subject.label in self._variants else subject.label
            subject.label = known.get(subject.variant.fingerprint, fresh)
        for arm in self.plan.arms:
            if arm.model and arm.settings.model:
                parts = arm.settings.model.parts()
                arm.model = next((name for (kind, name), was in stored if kind == "model" and was == parts), arm.model)

    def _refuse_changes(self, stored: list[tuple[tuple[str, str], dict[str, str]]]) -> None:
        changes = [
            f"{kind} {name}: {_change(part, before.get(part), after.get(part))}"
            for (kind, name), before in stored
            if (after := self._definitions.get((kind, name), before)) != before
            for part in before | after
            if before.get(part) != after.get(part)
        ]
        for subject in self.plan.subjects:
            row = self._variants.get(subject.label)
            if row and row["advertised"] != subject.advertised.to_json():
                changes.append(f"variant {subject.label}: the server's tool list or instructions")
        if changes:
            raise self._refusal(changes)

    def _refusal(self, changes: list[str]) -> EvalkitError:
        shown = [f"\n  {change}" for change in dict.fromkeys(changes)]
        more = f"\n  and {len(shown) - 10} more" if len(shown) > 10 else ""
        return EvalkitError(
            f"Study {self.plan.study} cannot go on, because these changed since it began:{''.join(shown[:10])}{more}\n"
            "Restore them, or start a new study under another name."
        )

    def _choose_baseline(self) -> str:
        if (wanted := self.plan.settings.baseline) is not None:
            current = {subject.variant.name: subject.label for subject in reversed(self.plan.subjects)}
            if wanted not in self.labels:
                raise EvalkitError(f"baseline: no variant is labelled {wanted!r}. {suggest(wanted, self.labels)}")
            return (
                wanted if len(self.plan.subjects) == 1 or wanted not in self.replaces else current.get(wanted, wanted)
            )
        earlier = self._runs[-1]["baseline"] if self._runs else None
        is_stale = earlier in self.replaces and len(self.plan.subjects) > 1
        return str(earlier) if earlier and not is_stale else self.plan.subjects[0].label

    def _extends(self) -> bool:
        """Whether the plan asks for a trial that no earlier run did. Finishing a plan is not a new look."""
        for arm in self.plan.arms:
            runs = [run for run in self._runs if arm.key in run["arms"] and run["repeats"] >= self.plan.repeats]
            if not {task for run in runs for task in run["tasks"]} >= {task.id for task in self.plan.tasks}:
                return True
        return False


def _definitions(plan: Plan) -> Iterator[tuple[tuple[str, str], dict[str, str]]]:
    limits = plan.settings.limits.model_dump(exclude={"startup_seconds"})
    yield ("setting", "limits"), {key: f"{value:g}" for key, value in limits.items()}
    for task in plan.tasks:
        recorded = [[asdict(call) for call in calls] for calls in (plan.recordings or {}).get(task.id, [])]
        yield ("task", task.id), task.parts() | ({"recorded calls": digest(recorded)} if recorded else {})
    for subject in plan.subjects:
        yield ("server", subject.variant.server_name), {"version": subject.version, **subject.server.parts()}
        if isinstance(subject.server, ConsoleServer) and subject.server.r:
            yield ("runtime", f"R of {subject.variant.server_name}"), {"version": subject.server.r.version}
    for arm in plan.arms:
        if arm.model and arm.client and arm.settings.model:
            yield ("model", arm.model), arm.settings.model.parts()
            yield ("client", arm.client), arm.settings.client.parts()


def _change(part: str, before: str | None, after: str | None) -> str:
    is_legible = all(len(value or "") < 60 and "\n" not in (value or "") for value in (before, after))
    return f"{part} was {before or 'unset'}, now {after or 'unset'}" if is_legible else part


def _variant_row(subject: Subject) -> Row:
    variant = subject.variant
    revision = {} if subject.label == variant.name else {"revision": variant.fingerprint[:6]}
    return {
        "variant": subject.label,
        "name": variant.name,
        "fingerprint": variant.fingerprint,
        "axes": compact(variant.axes | revision),
        "settings": compact(variant.settings),
        "presentation": subject.presentation.to_json(),
        "advertised": subject.advertised.to_json(),
        **subject.presentation.sizes(),
        "server": variant.server_name,
        "server_version": subject.version,
        **_provenance(subject.settings),
        "created_at": now(),
    }


def _provenance(settings: Settings) -> dict[str, Any]:
    user = commit = None
    with suppress(OSError, KeyError):
        user = getpass.getuser()
    with suppress(OSError, subprocess.SubprocessError):
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True, stderr=subprocess.DEVNULL).strip()
    return {
        "config": settings.model_dump_json(),
        "evalkit_version": _own_version(),
        "user": user,
        "host": socket.gethostname(),
        "git_commit": commit,
    }


@cache
def _own_version() -> str:
    return version("evalkit")
