"""Rows of a Parquet file. A few hundred bytes can stand for gigabytes, so it is measured before it is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.support.files import require_file
from evalkit.tasks.rows import MAX_TABLE_BYTES, TableRow, limit_expansion


def parquet_rows(path: Path) -> Iterator[TableRow]:
    require_file(path, MAX_TABLE_BYTES)
    try:
        with pq.ParquetFile(path) as file:
            _limit_declared_size(path, file)
            _limit_repeated_texts(path, file)
            for number, record in enumerate(_records(path, file), start=1):
                yield TableRow.of(f"{path}, row {number}", record.items())
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise EvalkitError(f"{path} cannot be read as Parquet: {error}") from None


def _records(path: Path, file: pq.ParquetFile) -> Iterator[dict[str, Any]]:
    # By way of text, or a float32 of 39.21 would read as 39.209999084472656.
    as_text, as_double = (
        pa.schema(field.with_type(_replace_float32(field.type, kind)) for field in file.schema_arrow)
        for kind in (pa.string(), pa.float64())
    )
    # A text may repeat the one before it at no cost, so each row of a batch may be as large as its whole column.
    largest = max((chunk.total_uncompressed_size for chunk in _chunks(file)), default=0)
    size = 0
    for batch in file.iter_batches(max(1, min(1024, MAX_TABLE_BYTES // (largest + 1)))):
        size += batch.nbytes
        limit_expansion(path, size=size)
        yield from batch.cast(as_text).cast(as_double).to_pylist()


def _replace_float32(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_replace_float32(field.type, other)) for field in kind)
    if pa.types.is_list(kind):
        return pa.list_(_replace_float32(kind.value_type, other))
    return other if kind == pa.float32() else kind


def _chunks(file: pq.ParquetFile) -> list[pq.ColumnChunkMetaData]:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return [group.column(index) for group in groups for index in range(group.num_columns)]


def _limit_declared_size(path: Path, file: pq.ParquetFile) -> None:
    widths = {column.path: column.length for column in file.schema}  # 0 unless every value has the same
    chunks = _chunks(file)
    size = sum(max(chunk.total_uncompressed_size, chunk.num_values * widths[chunk.path_in_schema]) for chunk in chunks)
    limit_expansion(path, size=size, values=sum(chunk.num_values for chunk in chunks))


def _limit_repeated_texts(path: Path, file: pq.ParquetFile) -> None:
    """Refuse a file whose repeated texts would take too much memory. They are measured while still packed."""
    texts = [chunk for chunk in _chunks(file) if chunk.physical_type == "BYTE_ARRAY"]
    names = {chunk.path_in_schema for chunk in texts if chunk.has_dictionary_page}
    names -= {chunk.path_in_schema for chunk in texts if any(name.startswith("DELTA") for name in chunk.encodings)}
    size = 0
    with pq.ParquetFile(path, read_dictionary=list(names), arrow_extensions_enabled=False) as packed:
        for group in range(packed.num_row_groups):
            columns = packed.read_row_group(group, columns=list(names)).columns
            size += sum(_text_bytes(array) for column in columns for array in column.chunks)
            limit_expansion(path, size=size)


def _text_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
