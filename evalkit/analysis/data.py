"""A study as one typed value, with all that a rule may need. `sources/` makes it from a store or a DataFrame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING, Any

from duckdb import ConstantExpression

from evalkit.analysis.metrics import METRICS, PASSED, Metric
from evalkit.analysis.observed import Observed, TrialRows
from evalkit.analysis.stats.cells import Cells, tally
from evalkit.analysis.stats.comparison import Comparison, Contrast, Criteria
from evalkit.analysis.stats.effects import Levels, axis_contrasts
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.store.results import Results
from evalkit.variants.diff import Digests
from evalkit.variants.labels import Labels, short_labels

if TYPE_CHECKING:
    from evalkit.analysis.explain.explanation import Explanation

_MOST_EXPLAINED = 30_000  # trials
STATUSES = ("passed", "failed", "limit", "unsupported", "error")
COST_WHEN_PASSING = "cost_when_passing"  # a measure: the main cost, over the trials that passed
# What is estimated beside the metric. Tokens lead: prompt caching makes dollars depend on the order of the trials.
COSTS = ("total_tokens", "calls", "seconds", "cost_usd", "result_bytes")
FOR_RULES = (
    "passed",
    *COSTS,
    "used_tool",
    "cell_errors",
    "changed_results",
    "changed_outputs",
    "unfit_results",
    "subagent_tokens",
)


@dataclass(frozen=True)
class VariantFacts:
    """What is known of a variant under one agent, besides its trials.

    `results.trials` carries these in its column `variant_facts`. Any other DataFrame gets the defaults.
    """

    variant: str
    axes: dict[str, str] = field(default_factory=dict)
    replaced: bool = False  # its wording was edited away, and the study went on with the new one
    edited_files: Sequence[str] = ()  # those that it was read from, and that have changed since
    size: int | None = None  # of its presentation, in bytes
    digests: Sequence[str] = ()  # of its presentation, and of all of that but prose
    tools: dict[str, str] = field(default_factory=dict)  # a digest of each, under the server's own name for it
    unshaped: str | None = None  # a digest of its server and presentation, less what it does to results
    shapes_results: bool = False
    has_search: bool = False  # its tools are behind `tool_search`
    setup: str | None = None  # a digest of its server and its files
    received: str | None = None  # a digest of what reached the model, and of the server behind that
    began: float | None = None  # the time of its first trial, in days, unless some trials were reused
    missing: int = 0  # planned trials that never ran
    study_goes_on: bool = False  # the study is running, or has a variant with no trial yet


@dataclass(frozen=True)
class Settings:
    """A study's own settings. Each has a column in the store's `trials`."""

    baseline: str | None = None
    margin: float | None = None
    rechecks: bool = False
    search: str | None = None  # `optimize` or `ablate`, if the study belongs to one
    tuning: bool = False  # its trials only chose a finalist, so they give no verdict
    earlier_looks: int = 0  # at the same held-out tasks, by other searches

    def criteria(self, metric: Metric, margin: float | None, effect: float | None, cost: str | None = None) -> Criteria:
        """The study's margin is one of the pass rate, and holds unless the user gives another."""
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

    @classmethod
    def read(cls, rows: TrialRows, facts: list[VariantFacts], criteria: Criteria, **fields: Any) -> "Group":
        measures = dict(rows.measures)
        if (cost := measures.get(criteria.main_cost(scripted=fields["scripted"]))) and "passed" in measures:
            measures[COST_WHEN_PASSING] = f"CASE WHEN status = 'passed' THEN {cost} END"
        cells = tally(rows.query, rows.counted, [each.variant for each in facts], measures)
        criteria.refuse_wide_margin(cells)
        return cls(facts=facts, criteria=criteria, cells=cells, observed=Observed(rows, cells), **fields)

    def part(self, condition: str, **fields: Any) -> "Group":
        """The group on those of its trials that meet a condition in SQL."""
        rows = self.observed.rows
        measures = {name: sql for name, sql in rows.measures.items() if name in (self.criteria.metric.name, "passed")}
        rows = TrialRows(rows.query, f"(FROM {rows.sql} WHERE {condition})", measures)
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
        """As in "driver=model model=small client=plain"."""
        return " ".join(f"{key}={value}" for key, value in self.keys.items() if value is not None)

    def rows(self, view: str) -> str:
        """SQL for the part of one of the store's views that is this agent's, without rechecks."""
        return agent_rows(self.keys, view, counted=view not in ("sent", "unfinished"))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each variant against the baseline."""
        baseline, *others = self.variants
        contrasts = [
            Contrast(variant, baseline, [(0, row)], self.scripted, (0, row) in self._reworded)
            for row, variant in enumerate(others, 1)
        ]
        return self.compare(contrasts)

    @cached_property
    def effects(self) -> list[Comparison]:
        """The effect of each setting, in a factorial."""
        return self.compare(axis_contrasts(self.axes, self.scripted, self._reworded))

    def compare(self, contrasts: Sequence[Contrast]) -> list[Comparison]:
        metric, measures = self.criteria.metric.name, self.cells.measures
        names = [name for name in dict.fromkeys([*COSTS, self.criteria.cost]) if name in measures and name in METRICS]
        beside = [
            each for each in (PASSED, *map(METRICS.__getitem__, names)) if each.name in measures.keys() - {metric}
        ]
        contrasts = [replace(each, earlier_looks=self.earlier_looks, slices=self.slices) for each in contrasts]
        return give_verdicts(self.cells, self.criteria, contrasts if self.has_verdicts else [], beside)

    @cached_property
    def _reworded(self) -> set[tuple[int, int]]:
        """The pairs of variants that differ in prose alone. Only a script needs to know them."""
        known = {row: Digests(*each.digests) for row, each in enumerate(self.facts) if each.digests and self.scripted}
        return {(one, other) for one, other in permutations(known, 2) if known[one].rewords(known[other])}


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
        """Whether trials are to come that nothing can be assumed about."""
        return self.is_running or any(each.study_goes_on for group in self.groups for each in group.facts)

    @property
    def complete(self) -> bool:
        return bool(self.groups or self.needless) and not (self.missing or self.errors or self.goes_on)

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
        """What tells a group from the study's others. It is empty if there are none."""
        differing = [key for key in group.keys if len({str(each.keys[key]) for each in self.groups}) > 1]
        name = " ".join(f"{key}={group.keys[key]}" for key in differing if group.keys[key] is not None)
        return name or (group.agent if self.groups[1:] else "")


def agent_rows(agent: Mapping[str, Any], view: str, *, counted: bool = False) -> str:
    same = [f"{key} IS NOT DISTINCT FROM {ConstantExpression(value)}" for key, value in agent.items()]
    return f"(FROM {view} WHERE {' AND '.join(same + ['NOT recheck'] * counted)})"
