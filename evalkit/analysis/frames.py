"""`evalkit.compare`: the comparison, for any DataFrame of trials."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from evalkit.analysis.cells import Cells, tally
from evalkit.analysis.comparison import SCRIPTS, Comparison, Contrast, Criteria
from evalkit.analysis.findings import STATUSES
from evalkit.analysis.metrics import METRICS, Kind, Metric, own_measure
from evalkit.analysis.searches import TUNING_NOTE
from evalkit.analysis.verdicts import give_verdicts
from evalkit.analysis.words import model_judged, record
from evalkit.errors import EvalkitError, suggest
from evalkit.variants.diff import Digests

NEVER_POOLED = ("study", "driver", "model", "client")
MAIN_COLUMNS = ("variant", "metric", "tasks", "difference", "low", "high", "p", "p_adjusted", "verdict")
SUITE_COLUMNS = ("suite_low", "suite_high", "suite_p", "suite_p_adjusted", "suite_verdict")
_SHOWN = ("variant", "metric", "tasks", "suite_verdict", "difference", "suite_low", "suite_high", "verdict")

# A foreign column's name is read word by word, so that `latency_ms` or `f1_score` is understood.
_GOOD = re.compile(r"pass(ed)?|correct|success|solved|accuracy|score|reward|precision|recall|f1|recovered")
_AMOUNTS = re.compile(r"seconds|ms|time|latency|duration|cost|usd|price|tokens|bytes")
_COUNTS = re.compile(r"(call|poll|turn|step|error|attempt|restart|interrupt|resubmission|failure)s?|searches|failed")
# Any other word may turn the meaning round, as in `time_saved` or `toxicity_score`.
_NEUTRAL = re.compile(
    r"is|n|num|count|rate|total|mean|avg|s|wall|first|judge|waited|input|output|cached|prompt|completion|tool|python|sql"
    r"|r|cell|short|hidden|invalid|rejected|decoy"
)


class ComparisonTable(pd.DataFrame):  # type: ignore[misc]
    """The DataFrame that `evalkit.compare` returns. Anything derived from it is an ordinary one."""

    def _repr_html_(self) -> str:
        """In a notebook: the main columns and each verdict's words in full, where pandas would cut out the middle."""
        keys = [key for key in NEVER_POOLED if key in self and self[key].nunique(dropna=False) > 1]
        main = self.filter([*keys, *_SHOWN, "explanation"])
        table = main.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="–")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def compare(
    trials: pd.DataFrame,
    baseline: str = "baseline",
    metric: str = "passed",
    *,
    margin: float | None = None,
    better: str | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
) -> pd.DataFrame:
    """Compare each variant with the baseline, paired by task, within each study, driver, model and client.

    The `suite_` columns are about these very tasks; `verdict`, `low`, `high` and `p` are about tasks like them.

    trials: a row for each trial, with `variant`, `task` and the metric. `status`, `cluster`, `look`, `failure`,
        `max_repeats`, `grader` and `judge` are used if they are there.
    baseline: the label of the variant that the others are compared with.
    margin: the largest loss, in the metric's unit, that still earns the verdict `no_worse`.
    better: "higher" or "lower", for a metric whose name does not tell.
    effect: the difference for which `tasks_needed` and `repeats_needed` are given.
    cluster: the column that groups tasks which are not independent; None treats all as independent.
    """

    records = []
    for group in compared_groups(trials, baseline, metric, margin, better, effect, cluster):
        judges = group.trials["judge"].dropna().astype(str).unique() if "judge" in group.trials else []
        labels = {str(label): label for label in group.trials["variant"].unique()}
        for item in group.comparisons:
            fields = group.keys | record(item, group.cells) | {"variant": labels[item.contrast.variant]}
            if len(judges):
                fields["explanation"] += f" {model_judged(judges)}"
            records.append(fields)
    keys = [key for key in NEVER_POOLED if key in trials]
    return ComparisonTable(records) if records else ComparisonTable(columns=[*keys, *MAIN_COLUMNS, *SUITE_COLUMNS])


@dataclass(frozen=True)
class FrameGroup:
    """The part of a DataFrame that has one study, driver, model and client, and its comparisons."""

    keys: dict[str, Any]
    trials: pd.DataFrame  # as the user gave them
    criteria: Criteria
    cells: Cells
    comparisons: list[Comparison]


def compared_groups(
    trials: pd.DataFrame,
    baseline: str,
    metric: str,
    margin: float | None,
    better: str | None,
    effect: float | None,
    cluster: str | None,
) -> Iterator[FrameGroup]:
    """Each group's comparisons. `compare` explains the arguments."""
    _check_frame(trials)
    is_own = metric not in trials and metric in _own_measures(trials)
    if is_own:
        values = [each.get(metric) if isinstance(each, dict) else None for each in trials["metrics"]]
        trials = trials.assign(**{metric: values})
    _check_columns(trials, metric, cluster)
    if "tuning" in trials:  # the trials that chose a wording flatter it
        trials = trials[trials["tuning"].ne(True)]
        if trials.empty:
            raise EvalkitError(TUNING_NOTE)
    rows = _normalize(trials, metric, cluster)
    criteria = Criteria(_metric(trials[metric], rows["value"].dropna(), better, is_own=is_own), margin, effect)

    baseline, labels = str(baseline), list(rows["variant"].unique())
    if baseline not in labels:
        raise EvalkitError(f"No variant {baseline!r} to use as the baseline. {suggest(baseline, labels)}")

    keys = [key for key in NEVER_POOLED if key in trials]
    groups = trials.groupby(keys, dropna=False, sort=False, observed=True).ngroup() if keys else np.zeros(len(rows))
    for _, part in rows.groupby(np.asarray(groups)):
        given = trials.iloc[part.index]
        group = {key: given[key].iloc[0] for key in keys}
        scripted = str(group.get("driver")) in SCRIPTS
        cells = _cells(part, baseline, metric)
        reworded = _reworded(given, baseline) if scripted else set()
        earlier = int(given["earlier_looks"].fillna(0).max()) if "earlier_looks" in given else 0
        contrasts = [
            Contrast(name, baseline, [(0, row)], scripted, name in reworded, earlier_looks=earlier)
            for row, name in enumerate(cells.variants)
        ]
        criteria.refuse_wide_margin(cells)
        yield FrameGroup(group, given, criteria, cells, give_verdicts(cells, criteria, contrasts[1:]))


def _check_frame(trials: Any) -> None:
    if not isinstance(trials, pd.DataFrame):
        raise EvalkitError(f"compare takes a DataFrame, such as results.trials; not {type(trials).__name__}.")
    if trials.columns.has_duplicates:
        raise EvalkitError(f"The trials have two columns called {trials.columns[trials.columns.duplicated()][0]!r}.")


def _own_measures(trials: pd.DataFrame) -> set[str]:
    """The names in the column `metrics` of stored trials."""
    return {name for each in trials.get("metrics", ()) if isinstance(each, dict) for name in each}


def _check_columns(trials: pd.DataFrame, metric: str, cluster: str | None) -> None:
    for column in ["variant", "task", metric, *([cluster] if cluster and cluster != "cluster" else [])]:
        if column not in trials:
            known = map(str, [*trials, *_own_measures(trials)])
            raise EvalkitError(f"The trials have no column {column!r}. {suggest(str(column), known)}")
    if trials.empty:
        raise EvalkitError("There are no trials to compare.")
    for column in ("variant", "task"):
        if trials[column].isna().any():
            raise EvalkitError(f"Some trials have no {column}. Fill that column in, or drop those rows.")


def _normalize(trials: pd.DataFrame, metric: str, cluster: str | None) -> pd.DataFrame:
    """The columns and types of the store's `trials`, numbered from 0."""
    trials = trials.reset_index(drop=True)
    rows = trials[["variant", "task"]].astype(str)
    rows["value"] = _numbers(trials, metric)
    if "passed" in trials:
        rows["passed"] = _numbers(trials, "passed")
    # Where evalkit's own statuses do not say otherwise, a trial without an outcome did not run.
    unknown = rows.get("passed", rows["value"]).isna()
    failed = rows["passed"] == 0 if "passed" in rows else False
    rows["status"] = np.where(unknown, "error", np.where(failed, "failed", "passed"))
    if "status" in trials:
        given = trials["status"].astype("string")
        rows["status"] = given.where(given.isin(STATUSES), rows["status"])
    rows["look"] = _numbers(trials, "look") if "look" in trials else 1
    rows["max_repeats"] = _numbers(trials, "max_repeats") if "max_repeats" in trials else 0
    clusters = trials[cluster] if cluster and cluster in trials else pd.Series(index=trials.index, dtype="string")
    rows["cluster"] = clusters.astype("string").fillna("")
    for column in ("failure", "grader"):
        rows[column] = trials[column].astype("string") if column in trials else pd.Series(dtype="string")
    return rows


def _metric(column: pd.Series, numbers: pd.Series, better: str | None, *, is_own: bool) -> Metric:
    """The declared metric of that name if the values fit it. Otherwise a user's own measure, or a guess."""
    name, yes_or_no, is_share = str(column.name), numbers.isin([0, 1]).all(), numbers.between(0, 1).all()
    is_boolean = pd.api.types.infer_dtype(column) == "boolean"
    if name in METRICS and (is_share if METRICS[name].proportion else not is_boolean):
        return METRICS[name].directed(better)
    if is_own:
        return own_measure(name, better, yes_or_no=yes_or_no)

    words = re.findall(r"[^\W_]+", name.lower())
    good, amount, count = (any(map(pattern.fullmatch, words)) for pattern in (_GOOD, _AMOUNTS, _COUNTS))
    bad = amount or count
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


def _cells(rows: pd.DataFrame, baseline: str, metric: str) -> Cells:
    variants = list(dict.fromkeys([baseline, *rows["variant"].unique()]))
    metrics = {metric: "value"} | ({"passed": "passed"} if "passed" in rows and metric != "passed" else {})
    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.register("trials", rows)
        return tally(lambda query: database.sql(query).to_arrow_table(), "trials", variants, metrics)


def _reworded(trials: pd.DataFrame, baseline: str) -> set[str]:
    """Variants that differ from the baseline in prose alone. Only stored trials can tell."""
    if not set(Digests._fields) <= set(trials):
        return set()
    known = trials.dropna(subset=list(Digests._fields)).drop_duplicates("variant")
    digests = {str(name): Digests(*values) for name, *values in known[["variant", *Digests._fields]].to_numpy()}
    return {name for name, own in digests.items() if baseline in digests and own.rewords(digests[baseline])}
