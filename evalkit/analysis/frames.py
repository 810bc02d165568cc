"""`evalkit.compare` and `evalkit.decide`, for any DataFrame of trials."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from evalkit.analysis.breakdown import NO_VALUE, column_to_split_by, nothing_to_compare_by, refuse_many_values
from evalkit.analysis.decision import Decision, decide_among, decide_study
from evalkit.analysis.findings import STATUSES
from evalkit.analysis.metrics import METRICS, OWN, Direction, Kind, Metric, own_measure
from evalkit.analysis.objections import Scrutiny
from evalkit.analysis.review import review_study
from evalkit.analysis.searches import TUNING_NOTE
from evalkit.analysis.standings import Case, candidates
from evalkit.analysis.stats.cells import Cells, tally
from evalkit.analysis.stats.comparison import SCRIPTS, Comparison, Contrast, Criteria
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.analysis.summary import COST_WHEN_PASSING, main_cost_name, study_settings
from evalkit.analysis.trend import task_definitions
from evalkit.analysis.words import model_judged, record
from evalkit.errors import EvalkitError, suggest
from evalkit.store.results import Results
from evalkit.support.words import count, listing
from evalkit.variants.diff import Digests

NEVER_POOLED = ("study", "driver", "model", "client")
MAIN_COLUMNS = ("variant", "metric", "tasks", "difference", "low", "high", "p", "p_adjusted", "verdict")
SUITE_COLUMNS = ("suite_low", "suite_high", "suite_p", "suite_p_adjusted", "suite_verdict")
_SHOWN = ("variant", "metric", "tasks", "suite_verdict", "difference", "suite_low", "suite_high", "verdict")
_SLICE, _OWN_VARIANT = "evalkit slice", "evalkit variant"  # columns that are added for `by` and `sides`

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
        leading = self.columns[: self.columns.get_loc("metric")] if "metric" in self else self.columns
        keys = [key for key in leading if key not in NEVER_POOLED or self[key].nunique(dropna=False) > 1]
        main = self.filter(list(dict.fromkeys([*keys, *_SHOWN, "explanation"])))
        table = main.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="–")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def compare(
    trials: pd.DataFrame | Results,
    baseline: str | None = None,
    metric: str = "passed",
    *,
    margin: float | None = None,
    better: Direction | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
    by: str | None = None,
    sides: str = "variant",
) -> pd.DataFrame:
    """Compare each variant with the baseline, paired by task, within each study, driver, model and client.

    The `suite_` columns are about these very tasks; `verdict`, `low`, `high` and `p` are about tasks like them.

    trials: loaded results, or a DataFrame with a row for each trial and the columns `variant`, `task` and the metric.
        `status`, `cluster`, `look`, `failure`, `max_repeats`, `grader` and `judge` are used if they are there.
    baseline: what the others are compared with. By default a study's own, or the variant called `baseline`.
    margin: the largest loss, in the metric's unit, that still earns the verdict `no_worse`.
    better: "higher" or "lower", for a metric whose name does not tell.
    effect: the difference for which `tasks_needed` and `repeats_needed` are given.
    cluster: the column that groups tasks which are not independent; None treats all as independent.
    by: "tag" or another column, for a comparison at each of its values.
    sides: the column whose values are compared, such as "study" or "model". Each variant then meets itself.
    """
    records = []
    for group in groups_of(trials, baseline, metric, margin, better, effect, cluster, by, sides):
        judges = group.trials["judge"].dropna().astype(str).unique() if "judge" in group.trials else []
        labels = {str(label): label for label in group.trials["variant"].unique()}
        for item in group.comparisons:
            fields = record(item, group.cells)
            fields = group.keys | {sides: labels[fields.pop("variant")]} | fields
            notes = [*group.notes, *([model_judged(judges)] if len(judges) else [])]
            records.append(fields | {"explanation": " ".join([fields["explanation"], *notes])})
    keys = [key for key in NEVER_POOLED if isinstance(trials, Results) or key in trials]
    return ComparisonTable(records) if records else ComparisonTable(columns=[*keys, *MAIN_COLUMNS, *SUITE_COLUMNS])


@dataclass(frozen=True)
class FrameGroup:
    """The part of a DataFrame that has one study, driver, model and client, and its comparisons."""

    keys: dict[str, Any]
    trials: pd.DataFrame  # as the user gave them, with the side as their variant
    criteria: Criteria
    cells: Cells
    comparisons: list[Comparison]
    rows: pd.DataFrame  # the same, with the columns and types of the store's `trials`
    notes: Sequence[str] = ()

    def cases(self, agent_name: str, comparisons: int) -> list[Case]:
        """`comparisons` is their number in all groups."""
        is_known = "presentation_digest" in self.trials
        shown = dict(self.trials[["variant", "presentation_digest"]].astype(str).to_numpy()) if is_known else {}
        with _querying(self.rows) as query:
            scrutiny = Scrutiny(query, "trials", self.cells, comparisons)
            return [
                Case(
                    item,
                    self.cells,
                    agent_name,
                    changes_presentation=not shown or shown[item.contrast.variant] != shown[item.contrast.baseline],
                    objections=scrutiny.objections(item),
                )
                for item in self.comparisons
            ]


def agent_names(groups: Sequence[FrameGroup]) -> list[str]:
    """What tells each group from the others."""
    differing = [key for key in groups[0].keys if len({str(group.keys[key]) for group in groups}) > 1]
    return [" ".join(f"{key}={group.keys[key]}" for key in differing) for group in groups]


def decide(
    trials: pd.DataFrame | Results,
    baseline: str | None = None,
    metric: str = "passed",
    *,
    margin: float | None = None,
    better: Direction | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
) -> Decision:
    """What to ship or keep, and why. It takes what `compare` takes, of one study.

    Loaded results also know the store's other studies, which may speak against a variant.
    """
    if isinstance(trials, Results):
        if cluster != "cluster":
            raise EvalkitError("Loaded results have their tasks' own clusters. To choose others, give results.trials.")
        criteria = {"baseline": baseline, "metric": metric, "margin": margin, "better": better, "effect": effect}
        return decide_study(review_study(trials, **criteria))
    groups = list(
        compared_groups(trials, baseline, metric, margin, better, effect, cluster, also=["used_tool", "total_tokens"])
    )
    if len({group.keys.get("study") for group in groups}) > 1:
        raise EvalkitError("The trials are of several studies, which are never pooled. Decide on one at a time.")
    if errors := sum(int(group.cells.errors.sum()) for group in groups):
        return Decision("open", f"No decision yet: the study is incomplete, with {count(errors, 'trial')} in error.")
    comparisons = sum(len(group.comparisons) for group in groups)
    named = zip(groups, agent_names(groups), strict=True)
    if not (cases := [case for group, name in named for case in group.cases(name, comparisons)]):
        return Decision("none", "One variant ran, so there is nothing to choose between.")
    return decide_among(candidates(cases))


def groups_of(
    trials: pd.DataFrame | Results,
    baseline: str | None = None,
    metric: str = "passed",
    margin: float | None = None,
    better: str | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
    by: str | None = None,
    sides: str = "variant",
) -> list[FrameGroup]:
    """Each group's comparisons. `compare` explains the arguments."""
    compared = partial(
        compared_groups, metric=metric, better=better, effect=effect, cluster=cluster, by=by, sides=sides
    )
    if not isinstance(trials, Results):
        return list(compared(trials, baseline, margin=margin))
    if sides != "variant":
        frame, notes = _on_the_same_tasks(trials)
        return [replace(group, notes=notes) for group in compared(frame, baseline, margin=margin)]
    groups: list[FrameGroup] = []
    has_evidence = trials.trials[~trials.trials["tuning"]]
    for study, frame in has_evidence.groupby("study") if len(has_evidence) else [("", trials.trials)]:
        own = study_settings(trials, study)
        own_margin = own["margin"] if margin is None and metric == "passed" else margin
        groups += compared(frame, baseline or own["baseline"], margin=own_margin)
    return groups


def compared_groups(
    trials: pd.DataFrame,
    baseline: str | None,
    metric: str,
    margin: float | None,
    better: str | None,
    effect: float | None,
    cluster: str | None,
    by: str | None = None,
    sides: str = "variant",
    also: Sequence[str] = (),
) -> Iterator[FrameGroup]:
    """As `groups_of`, for a DataFrame. `also` names further metrics to tally, where it has them."""
    _check_frame(trials)
    is_own = metric not in trials and metric.removeprefix(OWN) in _own_measures(trials)
    if is_own:
        values = [each.get(metric.removeprefix(OWN)) if isinstance(each, dict) else None for each in trials["metrics"]]
        trials = trials.assign(**{metric: values})
    _check_columns(trials, metric, cluster)
    if "tuning" in trials:  # the trials that chose a wording flatter it
        trials = trials[trials["tuning"].ne(True)]
        if trials.empty:
            raise EvalkitError(TUNING_NOTE)
    keys = {key: key for key in NEVER_POOLED if key in trials}  # each name in the output, and its column
    if sides != "variant":
        trials, keys = _with_sides(trials, sides, metric, keys)
    if by is not None:
        trials, keys = _with_slices(trials, by, metric), keys | {by: _SLICE}
    slices = math.prod(trials[column].nunique() for column in (_OWN_VARIANT, _SLICE) if column in trials)
    also = [name for name in also if name in trials and name != metric]
    rows = _normalize(trials, metric, cluster, also)
    costs = [METRICS[name] for name in also if name == "total_tokens"]
    criteria = Criteria(_metric(trials[metric], rows["value"].dropna(), better, is_own=is_own), margin, effect)

    labels = list(rows["variant"].unique())
    baseline = str(baseline) if baseline is not None else "baseline" if sides == "variant" else labels[0]
    if baseline not in labels:
        raise EvalkitError(f"No {sides} {baseline!r} to use as the baseline. {suggest(baseline, labels)}")

    columns, is_empty = list(keys.values()), True
    groups = trials.groupby(columns, dropna=False, sort=False, observed=True).ngroup() if keys else np.zeros(len(rows))
    for _, part in rows.groupby(np.asarray(groups)):
        present = set(part["variant"].unique())
        if (by is not None or sides != "variant") and not present > {baseline}:
            continue
        given, is_empty = trials.iloc[part.index], False
        group = {key: given[column].iloc[0] for key, column in keys.items()}
        scripted = "driver" in given and given["driver"].isin(SCRIPTS).all()
        cells = _cells(part, baseline, criteria.metric, also)
        reworded = _reworded(given, baseline) if scripted else set()
        earlier = int(given["earlier_looks"].fillna(0).max()) if "earlier_looks" in given else 0
        contrasts = [
            Contrast(name, baseline, [(0, row)], bool(scripted), name in reworded, earlier_looks=earlier, slices=slices)
            for row, name in enumerate(cells.variants)
        ]
        criteria.refuse_wide_margin(cells)
        yield FrameGroup(group, given, criteria, cells, give_verdicts(cells, criteria, contrasts[1:], costs), part)
    if is_empty and by is not None:
        raise nothing_to_compare_by(by)
    if is_empty:
        raise EvalkitError(f"No other {sides} has trials with the same {', '.join(keys)} as {baseline}.")


def _on_the_same_tasks(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """The trials of the tasks that every study has and defines alike, in the order of the studies; and a note."""
    studies = list(task_definitions(results).values())
    tasks = {task for own in studies for task in own}
    same = {task for task in tasks if len({own.get(task) for own in studies}) == 1}
    if not same:
        raise EvalkitError(f"No task is the same in {listing(results.studies)}. Load only studies of one suite.")
    trials = results.trials[results.trials["task"].isin(same)]
    trials = trials.sort_values("study", key=lambda names: names.map(results.studies.index), kind="stable")
    other = sorted(tasks - same)
    note = f"Left out, as not the same in every study: {count(len(other), 'task')} ({listing(other, 3)})."
    return trials, [note] if other else []


def _with_sides(
    trials: pd.DataFrame, sides: str, metric: str, keys: dict[str, str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The trials with their side in the place of their variant, and what else keeps them apart.

    Where each side has one value of a key, as when two studies each ran one model, they meet whatever those are.
    """
    column = column_to_split_by(sides, list(trials), metric)
    trials = trials.dropna(subset=[column])
    trials = trials.assign(**{_OWN_VARIANT: trials["variant"], "variant": trials[column]})
    keys = {key: own for key, own in keys.items() if key != sides} | {"variant": _OWN_VARIANT}
    for own in keys.values():
        by_side = trials[["variant", own]].drop_duplicates()
        if by_side["variant"].is_unique and by_side[own].nunique(dropna=False) > 1:
            trials = trials.assign(**{own: " and ".join(by_side[own].dropna().astype(str).unique())})
    return trials, keys


def _with_slices(trials: pd.DataFrame, by: str, metric: str) -> pd.DataFrame:
    """The trials, each once for every value that it has in the column."""
    column = column_to_split_by(by, list(trials), metric)
    trials = trials.assign(**{_SLICE: trials[column].astype(object)}).explode(_SLICE).fillna({_SLICE: NO_VALUE})
    refuse_many_values(by, trials[_SLICE].nunique())
    return trials


def _check_frame(trials: Any) -> None:
    if not isinstance(trials, pd.DataFrame):
        raise EvalkitError(f"compare takes loaded results or a DataFrame of trials; not {type(trials).__name__}.")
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


def _normalize(trials: pd.DataFrame, metric: str, cluster: str | None, also: Sequence[str]) -> pd.DataFrame:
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
    for column in ("failure", "grader", "served_model", "replies_digest"):
        rows[column] = trials[column].astype("string") if column in trials else pd.Series(dtype="string")
    for column in ("suspect_redraws", "critical_failure"):
        rows[column] = _numbers(trials, column) if column in trials else 0
    for column, source in {"tags": "tags" if "tags" in trials else "tag", "failed_checks": "failed_checks"}.items():
        rows[column] = trials[source].astype(object) if source in trials else None
    return rows.assign(**{name: _numbers(trials, name) for name in also})


@contextmanager
def _querying(rows: pd.DataFrame, *, with_lists: bool = True) -> Iterator[Callable[[str], Any]]:
    """Runs SQL on normalized rows, as the view `trials`. Lists are slow to convert."""
    lists = ["tags", "failed_checks"]
    table = pa.Table.from_pandas(rows.drop(columns=lists), preserve_index=False)
    for name in lists if with_lists else ():
        texts = [
            list(map(str, each)) if pd.api.types.is_list_like(each) else [] if pd.isna(each) else [str(each)]
            for each in rows[name]
        ]
        table = table.append_column(name, pa.array(texts, pa.list_(pa.string())))
    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.register("trials", table)
        yield lambda query: database.sql(query).to_arrow_table()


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


def _cells(rows: pd.DataFrame, baseline: str, metric: Metric, also: Sequence[str]) -> Cells:
    variants = list(dict.fromkeys([baseline, *rows["variant"].unique()]))
    metrics = {metric.name: "value"} | {name: name for name in also}
    if "passed" in rows:
        metrics.setdefault("passed", "passed")
        if cost := metrics.get(main_cost_name(metric, scripted=False)):
            metrics[COST_WHEN_PASSING] = f"CASE WHEN passed = 1 THEN {cost} END"
    with _querying(rows, with_lists=False) as query:
        return tally(query, "trials", variants, metrics)


def _reworded(trials: pd.DataFrame, baseline: str) -> set[str]:
    """Variants that differ from the baseline in prose alone. Only stored trials can tell."""
    if not set(Digests._fields) <= set(trials):
        return set()
    known = trials.dropna(subset=list(Digests._fields)).drop_duplicates("variant")
    digests = {str(name): Digests(*values) for name, *values in known[["variant", *Digests._fields]].to_numpy()}
    return {name for name, own in digests.items() if baseline in digests and own.rewords(digests[baseline])}
