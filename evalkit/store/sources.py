"""The project's files behind a stored study: where the project is now, and which of them were edited since."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.store.progress import stored_rows
from evalkit.store.schema import Row
from evalkit.store.upgrade import edited_before_format_4, stored_folder
from evalkit.support.paths import user_path
from evalkit.support.sources import source_digest


def project_of(run: Row, root: Path) -> Path:
    """The folder of a run's project. evalkit finds a moved project from the path of its store, `root`."""
    if (folder := stored_folder(run)) and folder.is_dir():
        return folder
    steps = user_path(json.loads(run["config"])["results"]).parts
    is_in_place = len(root.parts) > len(steps) > 0 and root.parts[-len(steps) :] == steps
    return root.parents[len(steps) - 1] if is_in_place else Path.cwd()


def edited_files(root: Path, study: str) -> dict[str, list[str]]:
    """By variant, its source files that have been edited since the study, as paths relative to the project.

    A file that is gone or unreadable is not listed, nor is a variant without such files.
    """
    edited = {}
    with suppress(EvalkitError, OSError, ValueError, LookupError, TypeError):  # a hint must not stop a report
        runs = sorted(stored_rows(root, study, "runs"), key=lambda run: run["started_at"])
        last_runs = {arm["variant"]: run for run in runs for arm in run["arms"]}
        for row in stored_rows(root, study, "variants"):
            project = project_of(last_runs.get(row["variant"], runs[-1]), root)
            found = _edited(row, project) if row["sources"] else edited_before_format_4(row, project)
            if names := sorted(found):
                edited[row["variant"]] = names
    return edited


def _edited(variant: Row, project: Path) -> Iterator[str]:
    for name, tested in json.loads(variant["sources"]).items():
        with suppress(OSError):
            if (project / name).is_file() and source_digest(project / name) != tested:
                yield name
