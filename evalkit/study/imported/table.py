"""The user's table of outcomes, with one row for each run."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.redaction import scrubbed
from evalkit.tasks.fields import decoded
from evalkit.tasks.rows import TableRow, as_text, is_blank
from evalkit.tasks.tables import read_table

_NEEDED = ("variant", "task", "passed")
_NAMED = (*_NEEDED, "repeat", "log", "tags", "cluster", "model")
_YES_OR_NO = {
    **dict.fromkeys(["true", "yes", "y", "t", "pass", "passed"], True),
    **dict.fromkeys(["false", "no", "n", "f", "fail", "failed"], False),
}
_UNKNOWN = ("", "na", "n/a", "nan", "null", "none", "-")
_DECIMAL_COMMA = re.compile(r"[-+$]?[\d. ]+,\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")  # 12,345.6


@dataclass
class ImportedRun:
    place: str  # such as "runs.csv, line 3"
    variant: str
    task: str
    model: str | None
    passed: bool | None  # None if the run ended in an error, and has no outcome
    repeat: float | None  # the table's own number
    log: Path | None
    tags: list[str]
    cluster: str | None
    measures: dict[str, float]


def read_runs(path: Path) -> tuple[list[ImportedRun], list[str]]:
    """The runs, and the columns that were left out because they hold no numbers."""
    rows = read_table(path, set(_NAMED))
    if rows[0].semicolons and not any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row.cells.values()):
        rows = [replace(row, semicolons=False) for row in rows]  # its numbers are written with points after all
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    if lacking := [name for name in _NEEDED if name not in columns]:
        raise EvalkitError(
            f"{path} has no column {lacking[0]}. It needs variant, task and passed, and has {', '.join(columns)}."
        )
    measures = {name: _measure(rows, name) for name in columns if name not in _NAMED}
    texts = {name: _scrubbed_column(rows, name) for name in ("variant", "task", "model", "cluster", "tags")}
    runs = []
    for number, row in enumerate(rows):
        variant, task, model, cluster, tags = (column[number] for column in texts.values())
        if not variant or not task:
            raise EvalkitError(f"{row.place}: its {'task' if variant else 'variant'} is empty.")
        written = as_text(row.cells.get("log")).strip().replace("\\", "/")
        log = path.parent / Path(written).expanduser() if written else None
        own = {name: value for name, values in measures.items() if values and (value := values[number]) is not None}
        passed, repeat = _passed(row), _repeat(row)
        runs.append(
            ImportedRun(row.place, variant, task, model or None, passed, repeat, log, _tags(tags), cluster or None, own)
        )
    _share_task_fields(runs)
    return runs, [name for name, values in measures.items() if values is None]


def _scrubbed_column(rows: Sequence[TableRow], name: str) -> list[str]:
    cells = [as_text(row.cells.get(name)).strip() for row in rows]
    distinct = list(dict.fromkeys(cells))
    clean = dict(zip(distinct, scrubbed(distinct), strict=True))
    if name in _NEEDED and len(set(clean.values())) < len(clean):
        raise EvalkitError(
            f"Some names in the column {name} look like secrets, and would be identical once redacted. Rename them."
        )
    return [clean[cell] for cell in cells]


def _passed(row: TableRow) -> bool | None:
    cell = row.cells.get("passed")
    if as_text(cell).strip().lower() == "error":
        return None
    try:
        if (value := _number(cell, row)) in (None, 0, 1):
            return None if value is None else bool(value)
    except ValueError:
        pass
    raise EvalkitError(
        f"{row.place}: passed is {as_text(cell)!r}. Write true or false, or leave it empty for a run that ended in an "
        "error. A score can have a column of its own."
    )


def _repeat(row: TableRow) -> float | None:
    try:
        return _number(row.cells.get("repeat"), row)
    except ValueError:
        raise EvalkitError(f"{row.place}: repeat is {as_text(row.cells['repeat'])!r}, not a number.") from None


def _measure(rows: Sequence[TableRow], name: str) -> list[float | None] | None:
    """The column's numbers, or None for a column of text. A stray text among numbers is an error."""
    values: list[float | None] = []
    strays = []
    for row in rows:
        try:
            values.append(_number(row.cells.get(name), row))
        except ValueError:
            strays.append(row)
    if len(strays) >= sum(value is not None for value in values):
        return None
    if strays:
        cell = as_text(strays[0].cells[name])
        raise EvalkitError(f"{strays[0].place}: {name} is {cell!r}, not a number. Correct it, or remove the column.")
    return values


def _number(cell: Any, row: TableRow) -> float | None:
    """The cell as a number, or None if it is blank. Yes and no are 1 and 0. Other text raises ValueError."""
    text = as_text(cell).strip().lower().removeprefix("$").replace("−", "-")
    if is_blank(cell) or text in _UNKNOWN:
        return None
    if text in _YES_OR_NO:
        return float(_YES_OR_NO[text])
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text)
    if row.semicolons:
        text = (text if text.startswith("0") else re.sub(r"\.(?=\d{3}\b)", "", text)).replace(",", ".")
    elif _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _tags(text: str) -> list[str]:
    listed = decoded(text)
    tags = map(str, listed) if isinstance(listed, list) else re.split(r"[,;|]", text.strip("[]"))
    return [name for tag in tags if (name := tag.strip(" '\""))]


def _share_task_fields(runs: Sequence[ImportedRun]) -> None:
    """Copy each task's tags and cluster to all its runs, so that the table need give them only once."""
    tags: dict[str, dict[str, None]] = defaultdict(dict)
    clusters: dict[str, ImportedRun] = {}
    for run in runs:
        tags[run.task] |= dict.fromkeys(run.tags)
        if run.cluster and (first := clusters.setdefault(run.task, run)).cluster != run.cluster:
            raise EvalkitError(
                f"{run.place}: task {run.task} is in cluster {run.cluster}, but in {first.cluster} at {first.place}."
            )
    for run in runs:
        run.tags, run.cluster = list(tags[run.task]), clusters[run.task].cluster if run.task in clusters else None
