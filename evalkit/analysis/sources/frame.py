"""Any DataFrame of trials as `StudyData`."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from evalkit.analysis.breakdown import NO_VALUE, column_to_split_by, nothing_to_compare_by, refuse_many_values
from evalkit.analysis.data import Group, Settings, StudyData, VariantFacts
from evalkit.analysis.observed import TrialRows
from evalkit.analysis.scorecard.scores import FAULTS, faults_by_trial
from evalkit.analysis.searches import TUNING_NOTE
from evalkit.analysis.sources.columns import as_stored, is_true, with_metric
from evalkit.analysis.sources.definitions import task_definitions
from evalkit.analysis.sources.store import arm_totals, read_study, stored_facts
from evalkit.errors import EvalkitError, suggest
from evalkit.store.results import Results
from evalkit.store.upgrade import SCRIPT_DRIVERS
from evalkit.support.words import listing
from evalkit.variants.presentation import Digests

NEVER_POOLED = ("study", "driver", "model", "client")
FACTS = "variant_facts"
_SLICE, _OWN_VARIANT = "evalkit slice", "evalkit variant"  # columns that are added for `by` and `sides`
_SETTINGS = {name: f"study_{name}" for name in ("baseline", "margin", "rechecks", "search")}


def with_facts(results: Results, trials: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that let stored trials decide as their store does."""
    texts: dict[tuple[str | None, ...], str] = {}
    faults: dict[str, str] = {}
    for study in results.studies:
        with suppress(EvalkitError):  # the trials of a study that has lost a definition still open
            agents = stored_facts(results, study, arm_totals(results, study))
            for agent, (_, facts) in agents.items():
                texts |= {(study, *agent, each.variant): json.dumps(asdict(each)) for each in facts}
            if any(facts[0].scorecard for _, facts in agents.values()):
                faults |= faults_by_trial(read_study(Results(results.root, [study])))
    if faults:
        trials = trials.assign(**{FAULTS: trials["trial_id"].map(faults)})
    arms = trials.groupby([*NEVER_POOLED, "variant"], dropna=False, sort=False).ngroup().to_numpy()
    first = trials[[*NEVER_POOLED, "variant"]].iloc[np.unique(arms, return_index=True)[1]]
    by_arm = [texts.get(tuple(map(_known, arm))) for arm in first.to_numpy()]
    return trials.assign(**{FACTS: pd.Series(by_arm, dtype="category").take(arms).array})


def read_frame(
    trials: pd.DataFrame,
    *,
    baseline: str | None = None,
    metric: str = "passed",
    margin: float | None = None,
    better: str | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
    by: str | None = None,
    sides: str = "variant",
    also: Sequence[str] = (),
) -> list[StudyData]:
    """Read each study in the trials. `evalkit.compare` explains the arguments; `also` names further metrics to sum."""
    trials, measured = with_metric(trials, metric, better, cluster)
    trials = trials[~is_true(trials, "tuning")]  # the trials that chose a wording flatter it
    if trials.empty:
        raise EvalkitError(TUNING_NOTE)
    keys = {key: key for key in NEVER_POOLED if key in trials}  # each name in the output, and its column
    if sides != "variant":
        trials, keys = _with_sides(trials, sides, metric, keys)
    if by is not None:
        trials, keys = _with_slices(trials, by, metric), keys | {by: _SLICE}
    trials = trials.reset_index(drop=True)
    slices = math.prod(trials[column].nunique() for column in (_OWN_VARIANT, _SLICE) if column in trials)
    labels = [str(label) for label in trials["variant"].unique()]
    columns = list(keys.values())
    parts = trials.groupby(columns, dropna=False, sort=False, observed=True).ngroup() if keys else trials.index * 0

    table, measures = as_stored(trials, metric, cluster, list(also))
    database = duckdb.connect(config={"temp_directory": ""})
    database.register("trials", table.append_column("part", pa.array(np.asarray(parts))))
    studies: dict[Any, StudyData] = {}
    for number, part in trials.groupby(np.asarray(parts)):
        settings = _settings(part)
        usual = labels[0] if sides != "variant" else settings.baseline if settings.baseline in labels else "baseline"
        if (first := usual if baseline is None else str(baseline)) not in labels:
            raise EvalkitError(f"No {sides} {first!r} to use as the baseline. {suggest(first, labels)}")
        facts = _facts(part, first)
        if (by is not None or sides != "variant") and not set(map(str, part["variant"].unique())) > {first}:
            continue
        own = {key: _known(part[column].iloc[0]) for key, column in keys.items()}
        criteria = settings.criteria(measured, margin, effect)
        rows = TrialRows(
            lambda sql: database.sql(sql).to_arrow_table(), f"(FROM trials WHERE part = {number})", measures
        )
        fields = {
            "keys": own,
            "scripted": _is_scripted(part),
            "earlier_looks": settings.earlier_looks,
            "slices": slices,
        }
        study = studies.setdefault(own.get("study"), StudyData(str(own.get("study")), settings, criteria, first, []))
        study.groups.append(Group.read(rows, facts, criteria, **fields))
    if not studies and by is not None:
        raise nothing_to_compare_by(by)
    if not studies:
        raise EvalkitError(f"No other {sides} has trials with the same {', '.join(keys)} as {first}.")
    return list(studies.values())


def one_study(studies: list[StudyData]) -> StudyData:
    if studies[1:]:
        raise EvalkitError("The trials are of several studies, which are never pooled. Take one at a time.")
    return studies[0]


def _known(value: Any) -> Any:
    return None if value is pd.NA or value != value else value


def _settings(trials: pd.DataFrame) -> Settings:
    columns = _SETTINGS | {"earlier_looks": "earlier_looks"}
    values = {name: _known(trials[column].iloc[0]) for name, column in columns.items() if column in trials}
    given = {name: value for name, value in values.items() if value is not None}
    return replace(Settings(**given), baseline=str(given["baseline"]) if "baseline" in given else None)


def _is_scripted(trials: pd.DataFrame) -> bool:
    if "reads_prose" in trials and trials["reads_prose"].notna().any():
        return bool(trials["reads_prose"].isin([False]).any())
    return "driver" in trials and bool(trials["driver"].isin(SCRIPT_DRIVERS).all())


def _facts(trials: pd.DataFrame, baseline: str) -> list[VariantFacts]:
    """The facts of each variant. The baseline's come first."""
    found = {baseline: VariantFacts(baseline)}
    first = trials.drop_duplicates("variant")
    for row, replaced in zip(first.to_dict("records"), is_true(first, "replaced"), strict=True):
        label, stored = str(row["variant"]), json.loads(row[FACTS]) if isinstance(row.get(FACTS), str) else {}
        digests = Digests(*stored.get("digests") or (_known(row.get(name)) for name in Digests._fields))
        found[label] = VariantFacts(**stored | {"variant": label, "replaced": replaced, "digests": digests})
    return list(found.values())


def stored_trials(results: Results, sides: str) -> tuple[pd.DataFrame, list[str]]:
    """The trials to compare, and the tasks left out. Studies are compared on the tasks that they all define alike."""
    if sides == "variant":
        return results.trials if FACTS in results.trials else with_facts(results, results.trials), []
    studies = list(task_definitions(results).values())
    tasks = {task for own in studies for task in own}
    same = {task for task in tasks if len({own.get(task) for own in studies}) == 1}
    if not same:
        raise EvalkitError(f"No task is the same in {listing(results.studies)}. Load only studies of one suite.")
    trials = results.trials[results.trials["task"].isin(same)]
    trials = trials.sort_values("study", key=lambda names: names.map(results.studies.index), kind="stable")
    return trials, sorted(tasks - same)


def _with_sides(
    trials: pd.DataFrame, sides: str, metric: str, keys: dict[str, str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Put each trial's side in the place of its variant. Returns the trials, and the keys that are not pooled.

    A key does not keep the sides apart if each has one value of it, as when two studies each ran another model.
    """
    column = column_to_split_by(sides, list(trials), metric)
    of_variants = [FACTS, "replaced", *_SETTINGS.values()]  # these say nothing about other sides
    trials = trials.dropna(subset=[column]).drop(columns=of_variants, errors="ignore")
    trials = trials.assign(**{_OWN_VARIANT: trials["variant"], "variant": trials[column]})
    keys = {key: own for key, own in keys.items() if key != sides} | {"variant": _OWN_VARIANT}
    for own in keys.values():
        by_side = trials[["variant", own]].drop_duplicates()
        if by_side["variant"].is_unique and by_side[own].nunique(dropna=False) > 1:
            trials = trials.assign(**{own: " and ".join(by_side[own].dropna().astype(str).unique())})
    return trials, keys


def _with_slices(trials: pd.DataFrame, by: str, metric: str) -> pd.DataFrame:
    """Repeat each trial once for every value that it has in the column, such as for each of its tags."""
    column = column_to_split_by(by, list(trials), metric)
    trials = trials.assign(**{_SLICE: trials[column].astype(object)}).explode(_SLICE).fillna({_SLICE: NO_VALUE})
    refuse_many_values(by, trials[_SLICE].nunique())
    return trials
