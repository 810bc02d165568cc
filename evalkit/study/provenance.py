"""The rows that say what ran, and who ran it where."""

import getpass
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from evalkit.json_data import to_json
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.arms import Subject, flat_settings
from evalkit.study.plan import Plan
from evalkit.study.spec import ArmSpec, StudySpec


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
