"""The files in a trial's workspace. Checks run outside the sandbox, so no link may lead them out of it."""

import os
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.files import read_text
from evalkit.tasks.checks.evidence import Grade, graded


def is_present(workspace: Path, name: str) -> bool:
    return os.path.lexists(workspace / name)


def was_written(workspace: Path, name: str) -> Grade:
    if not os.path.isfile(workspace / name):  # noqa: PTH113 (Path.is_file raises in a folder that cannot be read)
        return graded(False, f"{name} was not written")
    if not (workspace / name).resolve().is_relative_to(workspace.resolve()):
        return graded(False, f"{name} is a link out of the workspace")
    return Grade(True, f"{name} was written")


def is_gone(workspace: Path, name: str) -> Grade:
    return graded(False, f"{name} exists") if is_present(workspace, name) else Grade(True, f"{name} does not exist")


def written_text(workspace: Path, name: str) -> str | Grade:
    """The file's text, or the failure of a check that wanted to read it."""
    if not (written := was_written(workspace, name)).passed:
        return written
    path = (workspace / name).resolve()
    try:
        return read_text(path)
    except EvalkitError as error:  # the agent's file, so the agent's failure
        return graded(False, str(error).replace(str(path), name).partition(". ")[0])
