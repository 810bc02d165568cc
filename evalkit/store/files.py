"""A table's files: their names, their copies, and which of them are sound.

A file has its checksum in its name, since DuckDB does not verify Parquet's own, and one flipped bit could otherwise
turn a failed trial into a passed one. Every file is kept twice, except a single attempt that is not compacted yet, so
one bad file costs one trial at most.
"""

import errno
import hashlib
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.folders import COPIES, is_parquet_name, parquet_names, repair_command, study_folder, warn
from evalkit.store.schema import TABLES
from evalkit.support.disk import delete, despite_vanishing, names_in, publish
from evalkit.support.paths import user_path

MERGED = "-merged"  # in the name of a file of many attempts
GROUP = "-group"  # likewise, of a few that ended together
PAID_TABLES = ("attempts", "regrades")
UNPARSABLE = (pa.ArrowException, OSError, ValueError)  # what Arrow raises for bytes that are not sound Parquet

_KEYED = ("variants", "sent")  # their files are named for a key, so that the first writer wins
_CHECKSUM = re.compile(r"-crc([0-9a-f]{8})\.parquet")


class Damaged(EvalkitError):
    """A file cannot be read, and has no sound copy."""


def name_with_checksum(stem: str, content: bytes) -> str:
    return f"{stem}-crc{zlib.crc32(content):08x}.parquet"


@lru_cache(4096)  # a run lists its files before every trial
def stem_of(name: str) -> str:
    """The name up to its checksum. A file and its copy share it."""
    return name.partition(".parquet")[0].partition("-crc")[0]


def checksum_in_name(path: Path) -> int | None:
    """The checksum in a file's name, or None. A file that is named for its key has none, though its copy has one."""
    match = _CHECKSUM.search(path.name)
    return int(match[1], 16) if match else None


def is_sound(path: Path, checksum_of_copy: int | None = None) -> bool:
    """Whether a file is as it was written. Other problems, such as a file that has vanished, raise OSError."""
    try:
        if (expected := checksum_in_name(path)) is None:
            content = path.read_bytes()
            return zlib.crc32(content) == checksum_of_copy or parses(content, path.parent.name)
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    except OSError as error:
        if error.errno == errno.EIO:
            return False
        raise
    return checksum == expected


def parses(content: bytes, table: str) -> bool:
    """Whether the content reads to its end, passes Parquet's own checksums, and has only columns of this table."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        rows = sum(len(batch) for batch in file.iter_batches(1024, use_threads=False))
        return bool(rows == file.metadata.num_rows) and set(file.schema_arrow.names) <= set(TABLES[table].names)
    except UNPARSABLE:
        return False


def to_parquet(table: str, row_groups: Iterable[pa.Table], *, is_small: bool = False) -> bytes:
    """The bytes of a file. A small one is not compressed, since that would double the time to write and read it."""
    buffer = io.BytesIO()
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    options = plain if is_small else {"compression": "zstd"}
    with pq.ParquetWriter(buffer, TABLES[table], write_page_checksum=True, **options) as file:
        for group in row_groups:
            file.write_table(group)
    return buffer.getvalue()


def has_copy(table: str, stem: str) -> bool:
    return table != "attempts" or MERGED in stem or GROUP in stem


def write_file(folder: Path, table: str, stem: str, content: bytes) -> list[Path]:
    """Publish a file of a table. Returns its path, and then its copy's if it has one."""
    name = f"{stem}.parquet" if table in _KEYED and "-" not in stem else name_with_checksum(stem, content)
    written = [publish(folder / table / name, content)]
    if has_copy(table, stem):
        written.append(write_copy(folder, table, stem, content))
    return written


def write_copy(folder: Path, table: str, stem: str, content: bytes) -> Path:
    return publish(folder / COPIES / table / name_with_checksum(stem, content), content)


def remove_file(path: Path) -> None:
    """Remove a file and its copy. The copy goes first, so a copy without its file always means a lost file."""
    table, stem = path.parent.name, stem_of(path.name)
    if has_copy(table, stem):
        copies = path.parents[1] / COPIES / table
        for name in parquet_names(copies):
            if stem_of(name) == stem:
                delete(copies / name)
    delete(path)


def list_files(root: Path, study: str, table: str, known: Container[str] = ()) -> dict[str, list[Path]]:
    """The paths of each file and its copy, by stem, oldest first. `known` stems are skipped. Read the first path."""
    folder = study_folder(root, study)
    places = [folder / COPIES / table, folder / table]  # a file is written before its copy, and removed after it
    if table in PAID_TABLES and has_fallback_folder(root, study):
        places.insert(0, fallback_folder(root, study) / table)
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for place in places:
        unknown = [name for name in names_in(place) if stem_of(name) not in known]
        for name in sorted(filter(is_parquet_name, unknown)):
            found[stem_of(name)].insert(0, place / name)
    return {stem: sorted(found[stem], key=lambda path: checksum_in_name(path) is None) for stem in sorted(found)}


def sound_one(root: Path, study: str, paths: Sequence[Path]) -> Path:
    """Which of a file and its copy to read. Warns of a damaged one, and raises OSError if one has vanished."""
    folder, table = study_folder(root, study), paths[0].parent.name
    if table == "attempts" and is_sound(paths[0]):
        sound, broken = [paths[0]], []  # these are large, so only `repair` checks the copy as well
    else:
        sound = [path for path in paths if is_sound(path, checksum_in_name(paths[0]))]
        broken = [path for path in paths if path not in sound]
    if not sound:
        raise Damaged(f"Damaged in the store: {broken[0]}. To salvage it, run: {repair_command(root, study)}")
    if all(path.parent == folder / COPIES / table for path in paths):
        broken.append(folder / table / paths[0].name)
    for path in broken:
        warn(
            f"{path} is damaged or missing. Nothing is lost, since it was kept twice. "
            f"To restore it, run: {repair_command(root, study)}"
        )
    return sound[0]


def sound_files(root: Path, study: str, table: str) -> list[Path]:
    """The files to read for a table. It lists until nothing new appears, since a compaction can hide files once."""

    def find() -> list[Path]:
        files = list_files(root, study, table)
        while table == "attempts" and (more := list_files(root, study, table, known=files)):
            files |= more
        return [sound_one(root, study, paths) for paths in files.values()]

    return despite_vanishing(find)


def open_file(path: Path) -> pq.ParquetFile:
    """The file, held in memory so that it stays readable when another host removes it."""
    return pq.ParquetFile(pa.BufferReader(path.read_bytes()))


def fallback_root() -> Path:
    """The folder for rows that a store could not take. Trials cannot read it, and a cluster's nodes share it."""
    return user_path("~/.cache/evalkit/unstored")


def fallback_folder(root: Path, study: str) -> Path:
    """One study's fallback folder. It is named for the study's first run, so it is found after the store moves."""
    identity = str(study_folder(root, study).resolve())
    with suppress(Damaged):
        if runs := despite_vanishing(lambda: [*map(open_file, sound_files(root, study, "runs")[:1])]):
            identity = runs[0].read(["run_id"], use_threads=False)["run_id"][0].as_py()
    return fallback_root() / study_folder(root, study).name / hashlib.sha256(identity.encode()).hexdigest()[:16]


def has_fallback_folder(root: Path, study: str) -> bool:
    """A quick test for a fallback folder. It may also find that of another store's study with the same name."""
    try:
        return (fallback_root() / study_folder(root, study).name).is_dir()
    except OSError:  # a home folder that may not be read
        return False
