"""A DataFrame's columns, checked and given the names and types of the store's `trials`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalkit.analysis.data import FOR_RULES, STATUSES
from evalkit.analysis.metrics import METRICS, OWN, Kind, Metric, own_measure
from evalkit.analysis.scorecard.scores import FAULTS
from evalkit.errors import EvalkitError, suggest

_TEXTS: tuple[str, ...] = ("failure", "grader", "served_model", "replies_digest", "call_outcomes", "call_errors")
_TEXTS += ("failed_check_reason", FAULTS)
_FLAGS = ("recheck", "critical_failure", "has_critical_check", "has_result_check")

# A foreign column's name is read word by word, so that `latency_ms` or `f1_score` is understood.
_GOOD = re.compile(r"pass(ed)?|correct|success|solved|accuracy|score|reward|precision|recall|f1|recovered")
_AMOUNTS = re.compile(r"seconds|ms|time|latency|duration|cost|usd|price|tokens|bytes")
_COUNTS = re.compile(r"(call|poll|turn|step|error|attempt|restart|interrupt|resubmission|failure)s?|searches|failed")
# Any other word may turn the meaning round, as in `time_saved` or `toxicity_score`.
_NEUTRAL = re.compile(
    r"is|n|num|count|rate|total|mean|avg|s|wall|first|judge|waited|input|output|cached|prompt|completion|tool|python|sql"
    r"|r|cell|short|hidden|invalid|rejected|decoy"
)


def with_metric(trials: Any, name: str, better: str | None, cluster: str | None) -> tuple[pd.DataFrame, Metric]:
    """Check the trials, and find their metric. Returns a copy that has a column for the metric, and the metric."""
    if not isinstance(trials, pd.DataFrame):
        raise EvalkitError(f"compare takes loaded results or a DataFrame of trials; not {type(trials).__name__}.")
    if trials.columns.has_duplicates:
        raise EvalkitError(f"The trials have two columns called {trials.columns[trials.columns.duplicated()][0]!r}.")
    trials, key = trials.reset_index(drop=True), name.removeprefix(OWN)
    measures = (
        [each if isinstance(each, dict) else {} for each in trials.get("metrics", ())] if name not in trials else []
    )
    if is_own := any(key in each for each in measures):
        trials = trials.assign(**{name: [each.get(key) for each in measures]})
    for column in ["variant", "task", name, *([cluster] if cluster and cluster != "cluster" else [])]:
        if column not in trials:
            known = map(str, {*trials, *(own for each in measures for own in each)})
            raise EvalkitError(f"The trials have no column {column!r}. {suggest(str(column), sorted(known))}")
    if trials.empty:
        raise EvalkitError("There are no trials to compare.")
    for column in ("variant", "task"):
        if trials[column].isna().any():
            raise EvalkitError(f"Some trials have no {column}. Fill that column in, or drop those rows.")
    return trials, _metric(trials[name], _numbers(trials, name).dropna(), better, is_own=is_own)


def as_stored(
    trials: pd.DataFrame, metric: str, cluster: str | None, also: list[str]
) -> tuple[pa.Table, dict[str, str]]:
    """The trials as a table for SQL, and the column of each metric that they have."""
    rows = trials[["variant", "task"]].astype(str).assign(value=_numbers(trials, metric), trial_id=trials.index)
    measures = {metric: "value"}
    for name in (name for name in dict.fromkeys([*FOR_RULES, *also]) if name in trials):
        # A column that nobody asked about may hold anything.
        values = _numbers(trials, name) if name == "passed" else pd.to_numeric(trials[name], errors="coerce")
        rows[name] = values.astype(float).replace([np.inf, -np.inf], np.nan)
        measures.setdefault(name, name)
    # Where evalkit's own statuses do not say otherwise, a trial without an outcome did not run.
    failed = rows["passed"] == 0 if "passed" in rows else False
    rows["status"] = np.where(rows.get("passed", rows["value"]).isna(), "error", np.where(failed, "failed", "passed"))
    if "status" in trials:
        given = trials["status"].astype("string")
        rows["status"] = given.where(given.isin(STATUSES), rows["status"])
    for name, usual in {"look": 1, "max_repeats": 0, "suspect_redraws": 0, "unmocked_calls": 0}.items():
        rows[name] = _numbers(trials, name) if name in trials else usual
    for name, source in {"cluster": cluster, **{name: name for name in _TEXTS}}.items():
        rows[name] = trials[source].astype("string") if source in trials else pd.Series(dtype="string")
    for name in _FLAGS:
        rows[name] = is_true(trials, name)
    table = pa.Table.from_pandas(rows, preserve_index=False)
    for name, source in {"tags": "tags" if "tags" in trials else "tag", "failed_checks": "failed_checks"}.items():
        table = table.append_column(name, _lists(trials, source))
    return table, measures


def is_true(trials: pd.DataFrame, column: str) -> pd.Series:
    """Which rows have True in the column. None do if the column is missing."""
    return trials[column].isin([True]) if column in trials else pd.Series(False, trials.index)


def _lists(trials: pd.DataFrame, column: str) -> pa.Array:
    """A column as lists of texts. In a CSV file, the store's lists have become text such as `python+sql`."""
    values = trials[column].astype(object) if column in trials else pd.Series(None, trials.index, object)
    if any(isinstance(each, list | set | np.ndarray) for each in values):
        values = values.map(lambda each: tuple(each) if pd.api.types.is_list_like(each) else each)
    places, distinct = pd.factorize(values.to_numpy(), use_na_sentinel=False)

    def texts(value: Any) -> list[str]:
        if isinstance(value, str) and "attempt_id" in trials:
            return [] if value == "none" else value.split("+")
        return list(map(str, value)) if isinstance(value, tuple) else [] if pd.isna(value) else [str(value)]

    return pa.array(list(map(texts, distinct)), pa.list_(pa.string())).take(places)


def _metric(column: pd.Series, numbers: pd.Series, better: str | None, *, is_own: bool) -> Metric:
    """The declared metric of that name if the values fit it. Otherwise a user's own measure, or a guess."""
    name, yes_or_no, is_share = str(column.name), numbers.isin([0, 1]).all(), numbers.between(0, 1).all()
    is_boolean = pd.api.types.infer_dtype(column) == "boolean"
    if name in METRICS and (is_share if METRICS[name].proportion else not is_boolean):
        return METRICS[name].directed(better)
    if is_own:
        return own_measure(name, better, yes_or_no=yes_or_no)

    words = re.findall(r"[^\W_]+", name.lower())
    good, amount, counts = (any(map(pattern.fullmatch, words)) for pattern in (_GOOD, _AMOUNTS, _COUNTS))
    bad = amount or counts
    is_plain = all(any(pattern.fullmatch(word) for pattern in (_GOOD, _AMOUNTS, _COUNTS, _NEUTRAL)) for word in words)
    if better is None and is_plain and good != bad:
        better = "higher" if good else "lower"
    if is_boolean or (not bad and (yes_or_no or (good and is_share))):
        return Metric.undeclared(name, better, "proportion")
    kind: Kind = "amount" if amount else "count"
    whole_unit = next((word for word in words if word in ("tokens", "bytes")), None)
    return replace(Metric.undeclared(name, better, kind), whole_unit=whole_unit)


def _numbers(trials: pd.DataFrame, column: str) -> pd.Series:
    try:
        values = pd.to_numeric(trials[column]).astype(float)
    except (TypeError, ValueError) as error:
        raise EvalkitError(f"The column {column!r} must hold numbers or booleans: {error}") from None
    if np.isinf(values).any():
        raise EvalkitError(f"The column {column!r} holds infinite values. Replace them, or make them null.")
    return values
