"""A study as one typed value, with all that a rule may need. `sources/` makes it from a store or a DataFrame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from duckdb import ConstantExpression

from evalkit.analysis.metrics import METRICS, Metric
from evalkit.analysis.observed import Observed, TrialRows
from evalkit.analysis.stats.cells import Cells, tally
from evalkit.analysis.stats.comparison import Comparison, Contrast, Criteria
from evalkit.analysis.stats.effects import Levels, axis_contrasts
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.store.results import Results
from evalkit.support.json_data import Json
from evalkit.variants.labels import Labels, short_labels
from evalkit.variants.presentation import Digests

if TYPE_CHECKING:
    from evalkit.analysis.explain.explanation import Explanation

_MOST_EXPLAINED = 30_000  # trials
STATUSES = ("passed", "failed", "limit", "unsupported", "error")
COST_WHEN_PASSING = "cost_when_passing"  # a measure: the main cost, over the trials that passed
# These are estimated beside the metric. Tokens come first, since prompt caching makes dollars depend on trial order.
COSTS = ("total_tokens", "calls", "seconds", "cost_usd", "result_bytes")
_ABOUT_CALLS = ("used_tool", "cell_errors", "rejected_calls", "changed_results", "changed_outputs", "unfit_results")
FOR_RULES = ("passed", *COSTS, *_ABOUT_CALLS, "subagent_tokens")  # the metrics that rules read


@dataclass(frozen=True)
class VariantFacts:
    """What is known of a variant under one agent, besides its trials.

    `results.trials` carries these in its column `variant_facts`. Any other DataFrame gets the defaults.
    """

    variant: str
    axes: dict[str, str] = field(default_factory=dict)
    replaced: bool = False  # its wording was edited away, and the study went on with the new one
    edited_files: Sequence[str] = ()  # files that it was read from, and that have changed since
    size: int | None = None  # of its presentation, in bytes
    digests: Digests = field(default_factory=Digests)  # that of its schema is known only under a script
    tools: dict[str, str] = field(default_factory=dict)  # a digest of each tool, by the server's own name for it
    unshaped: str | None = None  # a digest of its server and presentation, without its changes to results
    shapes_results: bool = False
    has_search: bool = False  # its tools are behind `tool_search`
    setup: str | None = None  # a digest of its server and its files
    received: str | None = None  # a digest of what reached the model, and of the server behind that
    began: float | None = None  # the time of its first trial, in days, unless some trials were reused
    missing: int = 0  # planned trials that never ran
    study_goes_on: bool = False  # the study is running, or has a variant with no trial yet
    scorecard: Json = field(default_factory=dict)  # the study's setting of that name


@dataclass(frozen=True)
class Settings:
    """A study's own settings. Each has a column in the store's `trials`."""

    baseline: str | None = None
    margin: float | None = None
    rechecks: bool = False
    search: str | None = None  # `optimize` or `ablate`, if the study belongs to one
    tuning: bool = False  # its trials only chose a finalist, so they give no verdict
    earlier_looks: int = 0  # how often other searches have used the same held-out tasks

    def criteria(self, metric: Metric, margin: float | None, effect: float | None, cost: str | None = None) -> Criteria:
        """What to compare by. The study's own margin applies to the pass rate, unless the user gives another."""
        own = self.margin if metric.name == "passed" else None
        return Criteria(metric, own if margin is None else margin, effect, self.margin, cost)


@dataclass(frozen=True, eq=False)
class Group:
    """The variants that ran under one agent: a driver, with its model and client. The baseline comes first."""

    keys: dict[str, Any]  # the agent, and whatever else keeps these trials from being pooled with others
    scripted: bool  # its driver does not read prose
    facts: list[VariantFacts]
    criteria: Criteria
    cells: Cells
    observed: Observed
    earlier_looks: int = 0
    slices: int = 1  # how many such groups share the chance of a false verdict
    has_verdicts: bool = True
    totals: Mapping[str, Json] = field(default_factory=dict)  # by variant, from `arm_totals`. Only a store has them.

    @classmethod
    def read(cls, rows: TrialRows, facts: list[VariantFacts], criteria: Criteria, **fields: Any) -> "Group":
        measures = dict(rows.measures)
        if (cost := measures.get(criteria.main_cost(scripted=fields["scripted"]))) and "passed" in measures:
            measures[COST_WHEN_PASSING] = f"CASE WHEN status = 'passed' THEN {cost} END"
        cells = tally(rows.query, rows.counted, [each.variant for each in facts], measures)
        criteria.refuse_wide_margin(cells)
        return cls(facts=facts, criteria=criteria, cells=cells, observed=Observed(rows, cells), **fields)

    def part(self, condition: str, **fields: Any) -> "Group":
        """This group, with only the trials that meet a condition in SQL."""
        rows = self.observed.rows
        measures = {name: sql for name, sql in rows.measures.items() if name in (self.criteria.metric.name, "passed")}
        return self.with_rows(f"(FROM {rows.sql} WHERE {condition})", measures, **fields)

    def with_rows(self, sql: str, measures: Mapping[str, str], **fields: Any) -> "Group":
        """This group, with other rows as its trials."""
        rows = TrialRows(self.observed.rows.query, sql, measures)
        cells = tally(rows.query, rows.counted, self.variants, measures)
        return replace(self, cells=cells, observed=Observed(rows, cells), **fields)

    @property
    def variants(self) -> list[str]:
        return self.cells.variants

    @property
    def axes(self) -> Levels:
        return [each.axes for each in self.facts]

    @property
    def agent(self) -> str:
        """The agent's name, such as "driver=model model=small client=plain"."""
        return " ".join(f"{key}={value}" for key, value in self.keys.items() if value is not None)

    def rows(self, view: str) -> str:
        """SQL for this agent's rows in one of the store's views, without rechecks."""
        return agent_rows(self.keys, view, counted=view not in ("sent", "unfinished"))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each variant against the baseline."""
        baseline, *others = self.variants
        return self.compare([Contrast(variant, baseline, [(0, row)]) for row, variant in enumerate(others, 1)])

    @cached_property
    def effects(self) -> list[Comparison]:
        """The effect of each setting, in a factorial."""
        return self.compare(axis_contrasts(self.axes))

    def compare(self, contrasts: Sequence[Contrast]) -> list[Comparison]:
        """Give each contrast its verdicts, and estimate the pass rate and the costs beside the metric."""
        if not self.has_verdicts:
            return []
        names = dict.fromkeys(["passed", *COSTS, self.criteria.cost or "passed"])
        beside = [METRICS[name] for name in names if name in self.cells.measures and name != self.criteria.metric.name]
        about: dict[str, Any] = {"scripted": self.scripted, "earlier_looks": self.earlier_looks, "slices": self.slices}
        contrasts = [replace(each, reworded=self._is_reworded(each), **about) for each in contrasts]
        return give_verdicts(self.cells, self.criteria, contrasts, beside)

    def _is_reworded(self, contrast: Contrast) -> bool:
        return all(self.facts[old].digests.rewords(self.facts[new].digests) for old, new in contrast.pairs)


@dataclass(frozen=True, eq=False)
class StudyData:
    name: str
    settings: Settings
    criteria: Criteria
    baseline: str | None
    groups: list[Group]
    results: Results | None = None  # the store that it came from. A DataFrame has none.
    question: str | None = None  # the experiment's own, in words
    is_running: bool = False  # in another process
    needless: Sequence[str] = ()  # first-call tasks that were not run, since every variant presents the same

    @property
    def store(self) -> Results:
        assert self.results is not None, "only a stored study has details"
        return self.results

    @cached_property
    def missing(self) -> int:
        return sum(each.missing for group in self.groups for each in group.facts)

    @cached_property
    def errors(self) -> int:
        """Trials in error. Those of a wording that was edited away cannot be run again, so they do not count."""
        by_variant = (pair for group in self.groups for pair in zip(group.facts, group.cells.errors, strict=True))
        return sum(int(errors.sum()) for facts, errors in by_variant if not facts.replaced)

    @property
    def goes_on(self) -> bool:
        """Whether more trials are to come than the store can count."""
        return self.is_running or any(each.study_goes_on for group in self.groups for each in group.facts)

    @property
    def complete(self) -> bool:
        return bool(self.groups or self.needless) and not (self.missing or self.errors or self.goes_on)

    @property
    def scorecard(self) -> Json:
        return next((each.scorecard for group in self.groups for each in group.facts if each.scorecard), {})

    @cached_property
    def explanations(self) -> "dict[Group, Explanation]":
        from evalkit.analysis.explain.explanation import Explanation

        compared = sum(len(group.variants) - 1 for group in self.groups)
        return {group: Explanation(self.store, group.keys, group.variants, compared=compared) for group in self.groups}

    @property
    def is_quick_to_explain(self) -> bool:
        """Explaining reads every call, so a large study is explained only when that is asked for."""
        trials = sum(int(group.cells.trials.sum()) for group in self.groups)
        return self.results is not None and trials <= _MOST_EXPLAINED

    @cached_property
    def labels(self) -> Labels:
        return short_labels({each.variant: each.axes for group in self.groups for each in group.facts})

    def agent_name(self, group: Group) -> str:
        """The short name of a group's agent, such as "model=small". It is empty if the study has only one."""
        differing = [key for key in group.keys if len({str(each.keys[key]) for each in self.groups}) > 1]
        name = " ".join(f"{key}={group.keys[key]}" for key in differing if group.keys[key] is not None)
        return name or (group.agent if self.groups[1:] else "")


def agent_rows(agent: Mapping[str, Any], view: str, *, counted: bool = False) -> str:
    same = [f"{key} IS NOT DISTINCT FROM {ConstantExpression(value)}" for key, value in agent.items()]
    return f"(FROM {view} WHERE {' AND '.join(same + ['NOT recheck'] * counted)})"
