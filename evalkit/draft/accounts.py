"""Spending records for `evalkit draft`, which has no store. They are temporary, but batch records are cached."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.money.batching import cancel_batches
from evalkit.sandbox.workspace import cache_folder
from evalkit.store.spending import batch_folder
from evalkit.store.writer import StudyWriter
from evalkit.support.disk import publish
from evalkit.support.json_data import digest

_PROJECT = "project.txt"  # beside the records: the folder in which the draft was run


def batch_records(suite: Path) -> Path:
    """The folder for the batches of the drafts of this suite."""
    records = cache_folder() / "batches" / digest(str(suite.absolute()))[:16]
    publish(records / _PROJECT, bytes(Path.cwd()))
    return records


@contextmanager
def draft_accounts(records: Path | None) -> Iterator[StudyWriter]:
    with TemporaryDirectory() as folder:
        accounts = StudyWriter(Path(folder), "draft")
        accounts.folder.mkdir(parents=True)
        if records:
            batch_folder(accounts.root, accounts.study).symlink_to(records)
        yield accounts


async def cancel_draft_batches(seconds: float) -> list[str]:
    """Cancel the batches of drafts that were run in the working directory. Returns a line about each."""
    lines = []
    for note in cache_folder().glob(f"batches/*/{_PROJECT}"):
        if note.read_bytes() == bytes(Path.cwd()):
            with draft_accounts(note.parent) as accounts:
                lines += await cancel_batches(accounts.root, accounts.study, seconds)
    return lines
