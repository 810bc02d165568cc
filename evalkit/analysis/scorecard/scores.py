"""Each row of a scorecard as a comparison, by the same statistics as any other verdict."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pydantic import TypeAdapter

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.explain.behaviours import Behaviour, Kind
from evalkit.analysis.explain.explanation import Explanation
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.observed import Observed, TrialRows, sql_text
from evalkit.analysis.scorecard.rows import ScorecardRow
from evalkit.analysis.sources.store import value_sql
from evalkit.analysis.stats.cells import tally
from evalkit.analysis.stats.comparison import Comparison, Criteria

OUTCOME = "outcome"  # a measure: whether the trial passed, whatever its conduct


@dataclass(frozen=True)
class Score:
    """One variant against the baseline, on one row."""

    question: str
    group: Group
    item: Comparison
    faults: list[Behaviour]  # those to avoid that some trial shows. Each is a measure of the cells, by its name

    def counts(self, measure: str) -> list[tuple[int, int]]:
        """For the baseline and the variant, the trials that have it and all trials, on the tasks that both ran."""
        pairing = self.item.pairing
        sides = (self.item.cells.measures[measure][rows][:, pairing.paired] for rows in (pairing.before, pairing.after))
        return [(int(side.total.sum()), int(side.count.sum())) for side in sides]


def declared_rows(study: StudyData) -> dict[str, ScorecardRow]:
    """Those of the latest run that gave any."""
    specs = study.results.rows("SELECT spec FROM runs ORDER BY started_at DESC") if study.results else []
    given = (json.loads(run["spec"] or "{}").get("scorecard") for run in specs)
    return TypeAdapter(dict[str, ScorecardRow]).validate_python(next(filter(None, given), {}))


@lru_cache(maxsize=1)  # the rules and the report both ask
def scores(study: StudyData) -> list[Score]:
    """A script makes no choices, so it gets none. The rows share the 5% of chance."""
    rows = declared_rows(study)
    return [
        score
        for group in study.groups
        if not group.scripted and group.variants[1:]
        for question, row in rows.items()
        for score in _scores(question, row, group, study.explanations[group], among=len(rows))
    ]


def _scores(question: str, row: ScorecardRow, group: Group, explanation: Explanation, among: int) -> Iterator[Score]:
    faults = [each for each in explanation.behaviours if _is_named(each, row.avoid)] if row.avoid else []
    shows = {
        each.name: f"(trial_id IN {_list(explanation.activity.ids(each.trials))} AND NOT {_has_tag(row.unless)})"
        for each in faults
    }
    is_spoilt = f"(passed AND ({' OR '.join(shows.values()) or 'false'}))"
    trials = f"""(
        SELECT * REPLACE (passed AND NOT {is_spoilt} AS passed, if({is_spoilt}, 'failed', status) AS status),
            passed AS {OUTCOME}
        FROM {group.observed.rows.sql} WHERE {_has_tag(row.tags) if row.tags else "true"})"""
    rows = TrialRows(group.observed.rows.query, trials, {row.metric: value_sql(row.metric), OUTCOME: OUTCOME, **shows})
    if not len(rows.query(f"SELECT 1 FROM {rows.counted} LIMIT 1")):
        return
    cells, criteria = tally(rows.query, rows.counted, group.variants, rows.measures), Criteria(METRICS[row.metric])
    part = replace(group, criteria=criteria, cells=cells, observed=Observed(rows, cells), slices=among)
    yield from (Score(question, group, item, faults) for item in part.comparisons)


def _is_named(behaviour: Behaviour, names: Sequence[str]) -> bool:
    errors = tuple(name for name in names if name.startswith(f"{Kind.ERROR}:"))
    return behaviour.name in names or behaviour.name.startswith(errors)


def _has_tag(tags: Sequence[str]) -> str:
    return f"coalesce(list_has_any(tags, {_list(tags)}), false)"


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(sql_text, texts))}]::VARCHAR[]"
