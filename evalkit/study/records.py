"""The rows that say what ran: variants, runs, and the definitions that a resumed study must still match."""

import getpass
import socket
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from evalkit.config.settings import Settings
from evalkit.servers.console.server import ConsoleServer
from evalkit.store.writer import Row
from evalkit.study.plan import Plan, Subject
from evalkit.variants.mappings import digest
from evalkit.variants.presentation import compact

Definition = tuple[tuple[str, str], dict[str, str]]  # (kind, name), and its parts


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def definitions(plan: Plan) -> Iterator[Definition]:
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
        if arm.model and arm.client:
            yield ("model", arm.model), arm.model_parts
            yield ("client", arm.client), arm.settings.client.parts()


def variant_row(subject: Subject) -> Row:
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
        **provenance(subject.settings),
        "created_at": now(),
    }


def provenance(settings: Settings) -> dict[str, Any]:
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
