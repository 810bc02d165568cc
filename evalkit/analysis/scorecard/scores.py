"""Each row of a scorecard as a comparison, by the same statistics as any other verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.observed import value_sql
from evalkit.analysis.stats.comparison import Comparison, Criteria
from evalkit.store.views import sql_text

if TYPE_CHECKING:
    from evalkit.analysis.scorecard.rows import ScorecardRow

OUTCOME = "outcome"  # a measure: whether the trial passed, whatever its conduct
FAULTS = "conduct_faults"  # a column of `results.trials`: the behaviours to avoid that a trial shows, a line for each


@dataclass(frozen=True)
class Score:
    """One variant against the baseline, on one row."""

    question: str
    group: Group
    item: Comparison
    faults: list[str]  # the behaviours to avoid that some trial shows. Each is also a measure of the cells.
    conduct_only: bool

    def counts(self, measure: str) -> list[tuple[int, int]]:
        """For the baseline and the variant: how many trials have the measure, and how many there are."""
        pairing = self.item.pairing
        sides = (self.item.cells.measures[measure][rows][:, pairing.paired] for rows in (pairing.before, pairing.after))
        return [(int(side.total.sum()), int(side.count.sum())) for side in sides]


@lru_cache(maxsize=1)  # the rules and the report both ask
def scores(study: StudyData) -> list[Score]:
    """Score every variant on every row. A script makes no choices, so it gets no scores."""
    return [
        score
        for group in study.groups
        if not group.scripted and group.variants[1:]
        for question, row in _rows(study).items()
        if study.results or row.metric == "passed"  # a DataFrame is only decided, and only these rows bear on that
        for score in _scores(study, group, question, row)
    ]


def faults_by_trial(study: StudyData) -> dict[str, str]:
    """The values of the column `conduct_faults`, by trial id."""
    avoided, faults = [name for row in _rows(study).values() for name in row.avoid], defaultdict(list)
    for explanation in study.explanations.values() if avoided else ():
        for name, behaviour in explanation.shown(avoided).items():
            for trial_id in explanation.activity.ids(behaviour.trials):
                faults[trial_id].append(name)
    return {trial_id: "\n".join(names) for trial_id, names in faults.items()}


def _rows(study: StudyData) -> "dict[str, ScorecardRow]":
    if not study.scorecard:
        return {}
    from evalkit.analysis.scorecard.rows import ScorecardRow  # slow to import, and most studies have no scorecard

    return {question: ScorecardRow(**row) for question, row in study.scorecard.items()}


def _scores(study: StudyData, group: Group, question: str, row: "ScorecardRow") -> Iterator[Score]:
    conditions = _fault_conditions(study, group, row.avoid) if row.avoid else {}
    shows = {name: f"({condition} AND NOT {_has_tag(row.unless)})" for name, condition in conditions.items()}
    outcome_is_good = "true" if row.conduct_only else "passed::BOOL"
    went_well = f"if(passed IS NULL, NULL, {outcome_is_good} AND NOT ({' OR '.join(shows.values()) or 'false'}))"
    status = f"if({went_well} != passed::BOOL, if({went_well}, 'passed', 'failed'), status)"
    trials = f"""(
        SELECT * REPLACE ({went_well} AS passed, {status} AS status), passed AS {OUTCOME}
        FROM {group.observed.rows.sql} WHERE {_has_tag(row.tags) if row.tags else "true"})"""
    if not len(group.observed.rows.query(f"SELECT 1 FROM {trials} WHERE NOT recheck LIMIT 1")):
        return
    measures = {row.metric: value_sql(row.metric), OUTCOME: OUTCOME, **shows}
    # The rows share the 5% chance of a false verdict.
    part = group.with_rows(trials, measures, criteria=Criteria(METRICS[row.metric]), slices=len(study.scorecard))
    yield from (Score(question, group, item, list(shows), row.conduct_only) for item in part.comparisons)


def _fault_conditions(study: StudyData, group: Group, avoided: Sequence[str]) -> dict[str, str]:
    """For each behaviour to avoid that some trial shows, SQL for whether a trial shows it."""
    if study.results:
        explanation = study.explanations[group]
        trials = {name: explanation.activity.ids(each.trials) for name, each in explanation.shown(avoided).items()}
        return {name: f"trial_id IN {_list(ids)}" for name, ids in trials.items()}
    rows, faults = group.observed.rows, f"string_split(coalesce({FAULTS}, ''), chr(10))"
    shown = rows.query(f"SELECT DISTINCT unnest({faults}) AS name FROM {rows.counted}")["name"].to_pylist()
    return {name: f"list_contains({faults}, {sql_text(name)})" for name in avoided if name in shown}


def _has_tag(tags: Sequence[str]) -> str:
    return f"coalesce(list_has_any(tags, {_list(tags)}), false)"


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(sql_text, texts))}]::VARCHAR[]"
