"""Keeping what was paid for when a store cannot be written: in space held in reserve, or else in the home folder."""

from contextlib import suppress
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.store.disk import delete, despite_vanishing, publish
from evalkit.store.files import write_file
from evalkit.store.folders import parquet_names, study_folder
from evalkit.store.integrity import sealed_name
from evalkit.store.reading import PAID_TABLES, has_refuge, refuge, refuges

_RESERVE = ".reserve"
_RESERVE_BYTES = 16_000_000


class ResultLost(EvalkitError):
    """It could be written nowhere."""


def prepare(folder: Path) -> None:
    with suppress(OSError):
        refuges().mkdir(mode=0o700, parents=True, exist_ok=True)  # only a folder that exists can be denied to trials
    try:
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
    except OSError:
        with suppress(EvalkitError):
            release_reserve(folder)  # the trials have more need of what space is left


def release_reserve(folder: Path) -> None:
    delete(folder / _RESERVE)


def rescue(root: Path, study: str, table: str, stem: str, content: bytes, cause: EvalkitError) -> EvalkitError:
    """Returns the error that stops the run."""
    with suppress(EvalkitError):
        release_reserve(study_folder(root, study))
        write_file(study_folder(root, study), table, stem, content)
        return EvalkitError(f"{cause} The result that met this error was stored at a second try.")
    try:
        path = publish(refuge(root, study) / table / sealed_name(stem, content), content)
    except EvalkitError as error:
        return ResultLost(f"{cause} {error} So a finished result is lost, and resuming will pay for it again.")
    return EvalkitError(f"{cause} The result is kept in {path.parent}, and the next run moves it into the store.")


def take_in(root: Path, study: str) -> None:
    """Until then, readers find the files in the refuge."""
    if not has_refuge(root, study):
        return
    folder = refuge(root, study)

    def move_files() -> None:
        for table in PAID_TABLES:
            for name in parquet_names(folder / table):
                publish(study_folder(root, study) / table / name, (folder / table / name).read_bytes())
                delete(folder / table / name)

    despite_vanishing(move_files)
    for emptied in (*(folder / table for table in PAID_TABLES), folder, folder.parent):
        with suppress(OSError):
            emptied.rmdir()
