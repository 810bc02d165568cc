"""A stored study as `StudyData`."""

import json
import re
from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC
from typing import Any

from evalkit.analysis.data import FOR_RULES, STATUSES, Group, Settings, StudyData, VariantFacts, agent_rows
from evalkit.analysis.metrics import METRICS, OWN, PER_TRIAL, Metric, own_measure
from evalkit.analysis.observed import TrialRows, value_sql
from evalkit.errors import EvalkitError, suggest
from evalkit.store.activity import activities
from evalkit.store.results import Results
from evalkit.store.schema import ARM, IMPORTED
from evalkit.store.sources import edited_files
from evalkit.store.upgrade import SCRIPT_DRIVERS
from evalkit.store.views import sql_text
from evalkit.support.json_data import Json, digest, leaves
from evalkit.variants.presentation import BEHIND_SEARCH, Digests, Presentation

Agent = tuple[str, str | None, str | None]  # a driver, model and client
Totals = dict[tuple[str | None, ...], Json]  # by variant, driver, model and client

_AGENT = ("driver", "model", "client")
_ON_RESULTS = ("output", "functions")  # of a presentation's extras
_UNSHOWN = re.compile(r"\.(value|response_target)\b|^merge\..+\.tools\b")
_ONLY_WHEN_SHAPED = ("result_bytes", "changed_results", "unfit_results")
_ONLY_OF_MODELS = ("total_tokens", "cost_usd", "used_tool", "first_input_tokens")
_DAY = 86_400


def read_study(
    results: Results,
    *,
    baseline: str | None = None,
    metric: str = "passed",
    margin: float | None = None,
    better: str | None = None,
    effect: float | None = None,
    savings: Sequence[str] = (),
    detailed: bool = False,
) -> StudyData:
    """`savings` names the costs that a gate asks about. With `detailed`, all that the tables show is summed too."""
    if len(results.studies) != 1:
        hint = suggest("", results.studies)
        raise EvalkitError(f"Load one study, with study=NAME, since studies are never pooled. {hint}")
    (name,) = results.studies
    settings, totals = study_settings(results, name), arm_totals(results, name)
    agents = stored_facts(results, name, totals)
    criteria = settings.criteria(stored_metric(metric, better, results), margin, effect, next(iter(savings), None))
    labels = [each.variant for _, facts in agents.values() for each in facts]
    if baseline is not None and baseline not in labels:
        raise EvalkitError(f"No variant {baseline!r} to use as the baseline. {suggest(baseline, labels)}")
    baseline = baseline or settings.baseline

    groups = []
    for agent, (scripted, facts) in agents.items():
        unused = {*_ONLY_OF_MODELS * scripted, *_ONLY_WHEN_SHAPED * (not any(each.shapes_results for each in facts))}
        if any(each.has_search for each in facts):  # what it saves in the presentation comes back in its replies
            unused.discard("result_bytes")
        unused |= set() if agent[0] == IMPORTED else {"subagent_tokens"}
        usual = [*FOR_RULES, *(_shown_in_tables(results) if detailed else ())]
        names = [criteria.metric.name, *(name for name in usual if name not in unused), *savings]
        keys = dict(zip(_AGENT, agent, strict=True))
        rows = TrialRows(results.arrow, agent_rows(keys, "trials"), {name: value_sql(name) for name in names})
        facts = sorted(facts, key=lambda each: each.variant != baseline)
        own: dict[str, Any] = {"keys": keys, "scripted": scripted, "earlier_looks": settings.earlier_looks}
        own["totals"] = {
            each.variant: totals.get((each.variant, *agent), dict.fromkeys(STATUSES, 0)) | {"missing": each.missing}
            for each in facts
        }
        groups.append(Group.read(rows, facts, criteria, has_verdicts=not settings.tuning, **own))
    latest = (results.rows("SELECT question, needless FROM runs") or [{}])[-1]
    about = latest.get("question"), bool(activities(results.root, name)), latest.get("needless") or ()
    return StudyData(name, settings, criteria, baseline, groups, results, *about)


def study_settings(results: Results, study: str) -> Settings:
    stored = _stored_settings(results, study)
    return Settings(**{each.name: stored[each.name] for each in fields(Settings) if stored.get(each.name) is not None})


def _stored_settings(results: Results, study: str) -> Json:
    return results.rows(f"SELECT _of({sql_text(study)}) AS settings")[0]["settings"] or {}


def arm_totals(results: Results, study: str) -> Totals:
    """For each arm: its trials by status, when they ran, which were reused, and their judges."""
    arm = ", ".join(ARM)
    by_status = ", ".join(f"count(*) FILTER (status = '{status}') AS {status}" for status in STATUSES)
    rows = results.rows(f"""
        SELECT {arm}, {by_status}, bool_and(reads_prose) AS reads_prose,
            min(started_at) AS first, max(started_at) AS last,
            count(reused_from) AS reused, sum(cost_usd) FILTER (reused_from NOT NULL) AS saved_usd,
            list(DISTINCT reused_from) FILTER (reused_from NOT NULL) AS sources,
            list(DISTINCT judge) FILTER (judge NOT NULL) AS judges
        FROM trials WHERE study = {sql_text(study)} AND NOT recheck GROUP BY {arm} ORDER BY {arm}""")
    return {tuple(row[key] for key in ARM): row for row in rows}


def stored_facts(results: Results, study: str, totals: Totals) -> dict[Agent, tuple[bool, list[VariantFacts]]]:
    """For each agent, whether it is a script, and the facts of its variants in the order of the sweep."""
    arm, of_study = ", ".join(ARM), f"study = {sql_text(study)}"
    short = results.rows(f"""
        SELECT {arm}, count(*) AS missing FROM unfinished WHERE {of_study} AND status = 'missing'
        GROUP BY ALL ORDER BY ALL""")
    runs = results.rows(f"SELECT arms, spec FROM runs WHERE {of_study}")
    planned = [arm for run in runs for arm in run["arms"] or ()]
    sent = results.rows(f"SELECT {arm}, md5(sent) AS sent FROM sent WHERE {of_study}")
    merged: dict[tuple[str, ...], Json] = {}
    for row in [*planned, *totals.values(), *short, *sent]:
        merged.setdefault(tuple(row[key] for key in ARM), {}).update(row)
    arms = [arm for arm in merged.values() if "first" in arm or "missing" in arm]

    variants = {row["variant"]: row for row in results.rows(f"FROM variants WHERE {of_study}")}
    replaced, edited = _stored_settings(results, study).get("replaced") or (), edited_files(results.root, study)
    goes_on = bool(activities(results.root, study)) or any("first" not in each for each in arms)
    scorecards = (json.loads(run["spec"] or "{}").get("scorecard") for run in reversed(runs))
    scorecard: Json = next(filter(None, scorecards), {})
    agents: dict[Agent, tuple[bool, list[VariantFacts]]] = {}
    for each in arms:
        if (label := each["variant"]) not in variants:
            raise EvalkitError(f"The store has lost the definition of {label}. Resume the study to record it again.")
        agent = each["driver"], each["model"], each["client"]
        scripted, known = agents.get(agent, (each["driver"] in SCRIPT_DRIVERS, []))
        scripted = scripted or each.get("reads_prose") is False
        began = None if each.get("reused") else each.get("first")
        facts = VariantFacts(
            label,
            replaced=label in replaced,
            edited_files=edited.get(label, ()),
            began=began.replace(tzinfo=UTC).timestamp() / _DAY if began else None,
            missing=each.get("missing", 0),
            study_goes_on=goes_on,
            scorecard=scorecard,
            digests=_digests(variants[label], scripted=scripted),
            **_of_definition(variants[label], each.get("sent")),
        )
        agents[agent] = scripted, [*known, facts]
    return agents


def _of_definition(row: Json, sent: str | None) -> Json:
    """The facts that a row of `variants` gives."""
    shown, settings = Presentation.from_json(row["presentation"]), json.loads(row["settings"] or "{}")
    server, shaping = [row["server"], row["server_version"]], shown.extras.get("output", {})
    unshaped = shown.to_dict() | {"extras": {key: part for key, part in shown.extras.items() if key not in _ON_RESULTS}}
    # These settings change a variant's calls without showing in its presentation.
    unshown = {key: value for key, value in leaves(settings).items() if _UNSHOWN.search(key)}

    def tool_digest(name: str) -> str:
        hidden = {key: value for key, value in unshown.items() if key.startswith(f"overrides.{name}.")}
        # A tool that is renamed or hidden is not shown under this name, so its settings stand for it.
        definition = shown.tool(name) or settings.get("overrides", {}).get(name)
        return digest([definition, hidden, shaping.get(name), shaping.get("*")])

    advertised = Presentation.from_json(row["advertised"] or row["presentation"])
    tools = advertised.tools if row["server"] != IMPORTED else []  # a log has the tools' names, but not their texts
    return {
        "axes": json.loads(row["axes"] or "{}"),
        "size": row["presentation_bytes"] if row["server"] != IMPORTED else None,
        "tools": {tool["name"]: tool_digest(tool["name"])[:8] for tool in tools},
        "unshaped": digest([server, unshown, unshaped])[:12],
        "setup": digest([row["server"], shown.extras.get("files")])[:12],
        "shapes_results": bool(shaping),
        "has_search": BEHIND_SEARCH in shown.extras,
        "received": sent and digest([sent, server, unshown])[:12],
    }


def _digests(row: Json, *, scripted: bool) -> Digests:
    shown = Presentation.from_json(row["presentation"])
    if not scripted:
        return Digests(shown.digest())
    from evalkit.variants.diff import digests_of  # slow to import, and only a script needs the schema's digest

    return digests_of(shown, row["server"], row["server_version"])


def _shown_in_tables(results: Results) -> list[str]:
    """The metrics that only the detailed tables show, less those that no trial has a value of."""
    names = ["first_input_tokens", *PER_TRIAL]
    counts = ", ".join(f"count({value_sql(name)}) AS {name}" for name in names)
    return [name for name, values in results.rows(f"SELECT {counts} FROM trials")[0].items() if values]


def stored_metric(name: str, better: str | None = None, results: Results | None = None) -> Metric:
    """A declared metric, or a user's own measure in the study's `trials.metrics`."""
    if name in METRICS:
        return METRICS[name].directed(better)
    query = """
        SELECT key, coalesce(bool_and(value IN (0, 1)), false) AS yes_or_no
        FROM (SELECT unnest(map_entries(metrics), recursive := true) FROM trials) GROUP BY key ORDER BY key"""
    own = {row["key"]: row["yes_or_no"] for row in (results.rows(query) if results else ())}
    if (key := name.removeprefix(OWN)) not in own:
        raise EvalkitError(f"Unknown metric {name!r}. {suggest(name, [*METRICS, *own])}")
    return own_measure(name, better, yes_or_no=own[key])
