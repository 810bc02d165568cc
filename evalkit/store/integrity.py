"""Naming damaged files. None is ever skipped."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.schema import TABLES


def damaged(files: Sequence[Path]) -> EvalkitError:
    return EvalkitError(
        f"Damaged in the store: {', '.join(map(str, files))}. "
        "Restore it from a copy, or move it away and resume the study to run its trials again."
    )


def refuse_damaged(files: Sequence[Path]) -> None:
    if broken := [path for path in files if not _is_sound(path)]:
        raise damaged(broken)


def _is_sound(path: Path) -> bool:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for _ in file.iter_batches():
                pass
            return bool(file.schema_arrow.names == TABLES[path.parent.name].names)
    except FileNotFoundError:
        return True  # compacted meanwhile
    except (pa.ArrowException, OSError, ValueError):
        return False
