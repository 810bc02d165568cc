"""What a reader should know of how a stored study ran."""

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np

from evalkit.analysis import details
from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.details import Unfinished
from evalkit.analysis.metrics import number
from evalkit.report import commands
from evalkit.report.figures import gist, some_tasks
from evalkit.support.words import count

if TYPE_CHECKING:
    from evalkit.variants.diff import Change

_APART = timedelta(hours=1)
_MOST_CAUSES = 5


def notes(study: StudyData, group: Group) -> Iterator[str]:
    name, cells, counts = study.labels, group.cells, group.totals
    for row, facts in enumerate(group.facts):
        if facts.shapes_results:
            changed, unfit = (int(cells.measures[f"{kind}_results"].total[row].sum()) for kind in ("changed", "unfit"))
            passed_on = f" {unfit:,} did not fit its format or selection, and kept their form." if unfit else ""
            if unfit or not changed:
                yield f"{name(facts.variant)} changed {count(changed, 'result')}.{passed_on}"
        if facts.replaced:
            yield f"{name(facts.variant)} is an earlier wording, edited since."
        if (own := counts[facts.variant]).get("reused"):
            saved = f" That saved ${number(own['saved_usd'])}." if own["saved_usd"] else ""
            sources = ", ".join(sorted(own["sources"]))
            reused = f"{own['reused']:,} trials of {name(facts.variant)} are reused from {sources}"
            yield f"{reused}, after fresh ones agreed with them.{saved}"

    ran = {variant: row for variant, row in counts.items() if row.get("first")}
    if ran and max(row["first"] for row in ran.values()) - min(row["last"] for row in ran.values()) >= _APART:
        times = "; ".join(
            f"{name(variant)} " + " to ".join(dict.fromkeys(f"{row[end]:%Y-%m-%d %H:%M}" for end in ("first", "last")))
            for variant, row in ran.items()
        )
        yield f"The variants ran at different times, and the model or server may have changed: {times} (UTC)."
    if study.baseline not in (None, group.variants[0]):
        instead = f"{name(group.variants[0])} takes its place" if group.variants[1:] else "nothing is compared"
        yield f"The study's baseline, {name(study.baseline)}, did not run here, so {instead}."
    for received in dict.fromkeys(each.received for each in group.facts if each.received):
        if (alike := [name(each.variant) for each in group.facts if each.received == received])[1:]:
            yield f"{' and '.join(alike)} reached the model identical: it read the same text."
    if judges := {judge for row in counts.values() for judge in row.get("judges") or ()}:
        yield model_judged(judges)
    if study.complete and (saved_trials := np.maximum(cells.max_repeats - cells.trials, 0)).any():
        done, not_run = int(cells.trials.sum()), int(saved_trials.sum())
        usd = float(np.nansum(saved_trials * cells.measures["cost_usd"].mean)) if "cost_usd" in cells.measures else 0
        saved = f"{not_run:,}" + (f" and about ${number(usd)}" if usd else "")
        ran_only = f"stop=decided ran {done:,} of at most {done + not_run:,} trials"
        yield f"{ran_only}, which saved {saved}. The intervals allow for stopping early."
    for variant, lost in details.client_cuts(study.store, group).items():
        yield cut_by_client(study, group, variant, lost)


def cut_by_client(study: StudyData, group: Group, variant: str, lost: "list[Change]") -> str:
    from evalkit.variants.cuts import describe_cuts  # slow to import

    return f"Of {study.labels(variant)}, {group.keys['driver']} {describe_cuts(lost)}."


def left_out(tasks: list[str]) -> list[str]:
    return [f"Left out, as not the same in every study: {some_tasks(tasks)}."] if tasks else []


def model_judged(judges: set[str]) -> str:
    return f"Grades from a judge are model-judged, by {' and '.join(sorted(judges))}."


def unfinished(study: StudyData) -> dict[str, list[str]]:
    """A line for each cause, with a few of its trials. Trials that are under way are not missing."""
    causes = details.unfinished(study.store) if (study.missing or study.errors) and not study.is_running else []
    lines = {_cause(each): _examples(study, each) for each in causes[:_MOST_CAUSES]}
    if trials := sum(each.trials for each in causes[_MOST_CAUSES:]):
        command = commands.on_study(study, "sql", "FROM unfinished")
        lines[f"{count(trials, 'more trial')} had other causes: {command}"] = []
    return lines


def _cause(cause: Unfinished) -> str:
    if cause.status == "missing":
        return f"{count(cause.trials, 'trial')} did not run, or did not finish."
    return f"{count(cause.trials, 'trial')} ended in error: {gist(cause.reason or 'no reason was stored')}"


def _examples(study: StudyData, cause: Unfinished) -> list[str]:
    lines = []
    for trial in cause.examples:
        arm = ", ".join(filter(None, [study.labels(trial["variant"]), trial["model"], trial["client"]]))
        lines.append(f"{cause.status}: {trial['task']}, {arm}, repeat {trial['repeat']}")
    return lines + [f"and {cause.trials - len(lines):,} more"] * (cause.trials > len(lines))
