"""Everything that is said about one stored study, as data for the terminal, the report and the gate."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
from duckdb import ConstantExpression

from evalkit.analysis import findings
from evalkit.analysis.findings import Agent, Finding
from evalkit.analysis.metrics import METRICS, OWN, PASSED, Metric, number, own_measure
from evalkit.analysis.searches import TUNING_NOTE, search_of
from evalkit.analysis.stats.cells import Cells, tally
from evalkit.analysis.stats.comparison import Comparison, Contrast, Criteria
from evalkit.analysis.stats.effects import Levels, axis_contrasts
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.analysis.words import model_judged
from evalkit.errors import EvalkitError, suggest
from evalkit.store.activity import activities
from evalkit.store.results import Results
from evalkit.store.schema import ATTEMPTS
from evalkit.variants.diff import Change, Digests, diff_presentations
from evalkit.variants.presentation import Presentation

Row = dict[str, Any]

COST_WHEN_PASSING = "cost_when_passing"  # a measure: the main cost, over the trials that passed

# Tokens lead: prompt caching makes the cost in dollars depend on the order of the trials.
_MODEL_COSTS = ("total_tokens", "calls", "seconds", "cost_usd")
_SCRIPT_COSTS = ("calls", "seconds")


@dataclass(frozen=True)
class Group:
    """The variants that ran under one driver, model and client. The baseline comes first."""

    agent: Agent
    definitions: list[Row]  # rows of the store's `variants`
    cells: Cells
    counts: dict[str, Row]  # by variant: trials by status, missing ones, and when they ran
    unsupported: list[Finding]
    comparisons: list[Comparison]
    effects: list[Comparison]  # of a factorial's axes
    rejected: list[Finding]  # these two under replay
    changed: list[Finding]
    notes: list[str]

    @property
    def variants(self) -> list[str]:
        return self.cells.variants

    @property
    def axes(self) -> Levels:
        return _axes(self.definitions)


@dataclass(frozen=True)
class Summary:
    study: str
    question: str | None  # the experiment's own, in words
    criteria: Criteria
    baseline: str | None
    replaced: set[str]  # wordings that were edited away
    groups: list[Group]
    unfinished: list[Row]  # the first few trials that are missing or in error
    is_running: bool = False  # in another process
    needless: Sequence[str] = ()  # first-call tasks that were not run, since every variant presents the same

    @cached_property
    def missing(self) -> int:
        return sum(row["missing"] for group in self.groups for row in group.counts.values())

    @cached_property
    def errors(self) -> int:
        return sum(row["error"] for group in self.groups for row in group.counts.values())

    @property
    def complete(self) -> bool:
        return bool(self.groups or self.needless) and not self.unfinished and not self.is_running

    def agent_name(self, group: Group) -> str:
        """Its driver, model and client, as far as they tell it from the study's other groups."""
        settings, agents = vars(group.agent), [other.agent for other in self.groups]
        differing = [key for key in settings if len({getattr(agent, key) for agent in agents}) > 1]
        return " ".join(f"{key}={settings[key]}" for key in differing if settings[key]) or str(group.agent)


def stored_metric(name: str, better: str | None = None, results: Results | None = None) -> Metric:
    """A declared metric, or a user's own measure in the study's `trials.metrics`."""
    if name in METRICS:
        return METRICS[name].directed(better)
    own = _own_measures(results) if results else {}
    if (key := name.removeprefix(OWN)) not in own:
        raise EvalkitError(f"Unknown metric {name!r}. {suggest(name, [*METRICS, *own])}")
    return own_measure(name, better, yes_or_no=own[key])


def _own_measures(results: Results) -> dict[str, bool]:
    """The names in `trials.metrics`, and whether each has only the values 0 and 1."""
    rows = results.rows("""
        SELECT key, coalesce(bool_and(value IN (0, 1)), false) AS yes_or_no
        FROM (SELECT unnest(map_entries(metrics), recursive := true) FROM trials) GROUP BY key ORDER BY key""")
    return {row["key"]: row["yes_or_no"] for row in rows}


def value_sql(metric: str) -> str:
    """SQL for a metric's value in a row of `trials`."""
    if metric in METRICS and metric in (*ATTEMPTS.names, "redraws"):
        return f'"{metric}"'
    return f"metrics[{ConstantExpression(metric.removeprefix(OWN))}]"


def main_cost_name(metric: Metric, *, scripted: bool) -> str:
    """The metric itself if it is a cost; otherwise tokens, or a script's calls."""
    if metric.better == "lower":
        return metric.name
    return "calls" if scripted else "total_tokens"


def summarize(
    results: Results,
    *,
    baseline: str | None = None,
    metric: str = "passed",
    margin: float | None = None,
    better: str | None = None,
    effect: float | None = None,
    also: Sequence[str] = (),
) -> Summary:
    """`also` names columns to tally besides those of the side-by-side table."""
    if len(results.studies) != 1:
        raise EvalkitError(
            f"Load one study, with study=NAME, since studies are never pooled. {suggest('', results.studies)}"
        )
    latest = study_settings(results, results.studies[0])
    if margin is None and metric == "passed":
        margin = latest["margin"]
    criteria = Criteria(stored_metric(metric, better, results), margin, effect)
    replaced: set[str] = set()
    for run in results.rows("SELECT arms, replaces FROM runs ORDER BY started_at"):
        replaced = replaced.union(run["replaces"] or ()) - {arm["variant"] for arm in run["arms"] or ()}
    variants = {row["variant"]: row for row in results.rows("FROM variants")}
    arms, unfinished = findings.count_arms(results)
    labels = list(dict.fromkeys(arm["variant"] for arm in arms))
    if undefined := [label for label in labels if label not in variants]:
        raise EvalkitError(f"The store has lost the definition of {undefined[0]}. Resume the study to record it again.")
    if baseline is not None and baseline not in labels:
        raise EvalkitError(f"No variant {baseline!r} to use as the baseline. {suggest(baseline, labels)}")

    agents: dict[Agent, dict[str, Row]] = {}
    for arm in arms:
        agents.setdefault(Agent(arm["driver"], arm["model"], arm["client"]), {})[arm["variant"]] = arm
    baseline = baseline or latest["baseline"]
    groups = [_group(results, agent, counts, variants, baseline, criteria, also) for agent, counts in agents.items()]
    for group in groups:
        group.notes.extend(findings.edited(group.definitions, replaced))
        if not unfinished:
            group.notes.extend(_early_stop(group.cells))
    study = results.studies[0]
    is_running, needless = bool(activities(results.root, study)), latest["needless"] or ()
    return Summary(study, latest["question"], criteria, baseline, replaced, groups, unfinished, is_running, needless)


def study_settings(results: Results, study: str) -> Row:
    """The question, baseline and margin of a study's latest run."""
    runs = results.rows(f"""
        SELECT question, baseline, needless, (config ->> 'margin')::DOUBLE AS margin
        FROM runs WHERE study = {ConstantExpression(study)} ORDER BY started_at""")
    return runs[-1] if runs else dict.fromkeys(["question", "baseline", "needless", "margin"])


def changes(before: Row, after: Row) -> list[Change]:
    """Between two rows of `variants`."""
    return diff_presentations(*(Presentation.from_json(row["presentation"]) for row in (before, after)))


def _group(
    results: Results,
    agent: Agent,
    counts: dict[str, Row],
    variants: dict[str, Row],
    baseline: str | None,
    criteria: Criteria,
    also: Sequence[str],
) -> Group:
    labels = sorted(counts, key=lambda label: label != baseline)
    notes = findings.when_each_ran({label: counts[label] for label in labels})
    notes += findings.reused(counts)
    if baseline not in (None, labels[0]):
        instead = f"{labels[0]} takes its place" if labels[1:] else "there is nothing to compare with"
        notes.append(f"The study's baseline, {baseline}, did not run here, so {instead}.")
    if not agent.scripted:
        notes += findings.sent_identical(results, agent)
    if judges := {judge for row in counts.values() for judge in row["judges"] or ()}:
        notes.append(model_judged(list(judges)))

    costs = [name for name in (_SCRIPT_COSTS if agent.scripted else _MODEL_COSTS) if name != criteria.metric.name]
    columns = [criteria.metric.name, "passed", "polls", "rejected_calls", *costs, *also]
    if not agent.scripted:
        columns += ["first_input_tokens", "used_tool"]
    if any("output" in Presentation.from_json(variants[label]["presentation"]).extras for label in labels):
        columns += ["result_bytes", "changed_results", "unfit_results"]
        costs += ["result_bytes"] if criteria.metric.name != "result_bytes" else []
    metrics = {name: value_sql(name) for name in columns}
    main_cost = metrics[main_cost_name(criteria.metric, scripted=agent.scripted)]
    metrics[COST_WHEN_PASSING] = f"CASE WHEN passed THEN {main_cost} END"
    cells = tally(results.arrow, agent.rows("trials"), labels, metrics)
    criteria.refuse_wide_margin(cells)

    rows = [variants[label] for label in labels]
    reworded = _reworded(rows) if agent.scripted else set()
    contrasts = [
        Contrast(label, labels[0], [(0, row)], agent.scripted, (0, row) in reworded) for row, label in enumerate(labels)
    ][1:]
    axes = axis_contrasts(_axes(rows), agent.scripted, reworded)
    if (search := search_of(results)) and search.is_tuning:
        contrasts, axes, notes = [], [], [TUNING_NOTE]
    elif search:
        contrasts, axes = [replace(each, earlier_looks=search.earlier_looks) for each in contrasts], []
    beside = [METRICS[name] for name in costs]
    if criteria.metric.name != "passed":  # cheaper is no gain if it fails more
        beside.insert(0, PASSED)
    replay = agent.driver == "replay"
    group = Group(
        agent=agent,
        definitions=rows,
        cells=cells,
        counts={label: counts[label] for label in labels},
        unsupported=findings.unsupported(results, agent, labels) if cells.unsupported.any() else [],
        comparisons=give_verdicts(cells, criteria, contrasts, beside),
        effects=give_verdicts(cells, criteria, axes, beside),
        rejected=findings.rejected_calls(results, agent, labels) if replay else [],
        changed=findings.changed_outputs(results, agent, labels) if replay else [],
        notes=notes,
    )
    _add_stored_facts(group, findings.count_error_attempts(results, agent))
    return group


def _axes(definitions: list[Row]) -> Levels:
    return [json.loads(row["axes"] or "{}") for row in definitions]


def _early_stop(cells: Cells) -> list[str]:
    """What stop=decided saved, at each task's own mean cost under each variant."""
    if cells.max_repeats is None or not (saved := np.maximum(cells.max_repeats - cells.trials, 0)).any():
        return []
    ran, not_run = int(cells.trials.sum()), int(saved.sum())
    note = f"stop=decided ran {ran:,} of at most {ran + not_run:,} trials, which saved {not_run:,}"
    if "cost_usd" in cells.measures and (usd := float(np.nansum(saved * cells.measures["cost_usd"].mean))):
        note += f" and about ${number(usd)}"
    return [f"{note}. The intervals allow for stopping early."]


def _add_stored_facts(group: Group, error_attempts: dict[str, int]) -> None:
    """What the trials alone do not tell."""
    retried = [error_attempts.get(label, 0) - row["error"] for label, row in group.counts.items()]
    sizes = [row["presentation_bytes"] for row in group.definitions]
    for item in group.comparisons + group.effects:
        before, after = zip(*item.contrast.pairs, strict=True)
        item.retried = sum(retried[row] for row in before), sum(retried[row] for row in after)
        item.presentation_bytes = fmean(sizes[row] for row in before), fmean(sizes[row] for row in after)


def _reworded(variants: list[Row]) -> set[tuple[int, int]]:
    """The pairs between which nothing but prose differs."""
    digests = [
        Digests.of(Presentation.from_json(row["presentation"]), row["server"], row["server_version"])
        for row in variants
    ]
    return {(one, other) for one, other in permutations(range(len(digests)), 2) if digests[one].rewords(digests[other])}
