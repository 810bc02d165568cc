"""How often a judge agrees with the user's own labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from pathlib import Path
from statistics import fmean

from scipy.stats import binomtest

from evalkit.errors import EvalkitError
from evalkit.store.results import Results
from evalkit.support.json_data import Json
from evalkit.tasks.rows import TableRow, is_blank
from evalkit.tasks.tables import read_table

_KEYS = ("trial_id", "task", "variant", "repeat", "driver", "model", "client")
_LABELS = dict.fromkeys(["passed", "pass", "true", "yes", "y", "1"], True)
_LABELS |= dict.fromkeys(["failed", "fail", "false", "no", "n", "0"], False)


@dataclass(frozen=True)
class Labelled:
    trial: Json  # with `passed`, `judge`, and the judge's `reasons`
    label: bool

    @property
    def agrees(self) -> bool:
        return bool(self.trial["passed"] == self.label)


@dataclass(frozen=True)
class Agreement:
    """How well the judge and the labels agree, on the trials that have both."""

    pairs: Sequence[Labelled]

    @property
    def share(self) -> float:
        return fmean(pair.agrees for pair in self.pairs)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the share."""
        low, high = binomtest(sum(pair.agrees for pair in self.pairs), len(self.pairs)).proportion_ci(method="wilson")
        return float(low), float(high)

    @property
    def kappa(self) -> float:
        """Cohen's kappa: 0 is chance, and 1 is full agreement. NaN if both always give the same one grade."""
        judged, labelled = fmean(pair.trial["passed"] for pair in self.pairs), fmean(pair.label for pair in self.pairs)
        by_chance = judged * labelled + (1 - judged) * (1 - labelled)
        return (self.share - by_chance) / (1 - by_chance) if by_chance < 1 else nan


def read_labels(path: Path, results: Results) -> list[Labelled]:
    """Read a table in which each row names a trial and gives its `label`. Rows with an empty label are skipped."""
    trials = results.rows("""
        SELECT trial_id, task, variant, repeat, driver, model, client, passed, judge, reasons FROM trials
        LEFT JOIN (SELECT trial_id, list(reason ORDER BY number) AS reasons FROM grades WHERE judge NOT NULL GROUP BY 1)
        USING (trial_id)""")
    by_task, by_id = defaultdict(list), {trial["trial_id"]: trial for trial in trials}
    for trial in trials:
        by_task[trial["task"]].append(trial)
    labelled: dict[str, Labelled] = {}
    for row in read_table(path, {"label", *_KEYS}):
        if "label" not in row.cells:
            raise EvalkitError(f"{row.place}: no column `label`. It holds pass or fail for each trial.")
        if is_blank(row.cells["label"]):
            continue
        given = {key: _text(row.cells[key]) for key in _KEYS if not is_blank(row.cells.get(key))}
        if given.get("trial_id") in by_id:
            matches = [by_id[given["trial_id"]]]
        else:  # a spreadsheet may have turned the id into a number
            keys = given.keys() - {"trial_id"}
            matches = [each for each in by_task[given.get("task")] if all(_text(each[k]) == given[k] for k in keys)]
        if len(matches) != 1:
            problem = f"matches {len(matches)} trials" if matches else "matches no trial"
            mend = "Name each by trial_id, or by task, variant and repeat"
            raise EvalkitError(f"{row.place} {problem} of study {results.studies[0]}. {mend}.")
        entry = Labelled(matches[0], _label(row))
        if labelled.setdefault(entry.trial["trial_id"], entry).label != entry.label:
            raise EvalkitError(f"{row.place} gives its trial a second, different label. Keep one.")
    return list(labelled.values())


def _label(row: TableRow) -> bool:
    if (label := _LABELS.get(_text(row.cells["label"]).lower())) is None:
        raise EvalkitError(f"{row.place}: the label {row.cells['label']!r} is neither pass nor fail.")
    return label


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
