"""The commands that a reader can run next, complete with their study and store."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.rules.finding import Case, Finding, Weight
from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.analysis.searches import TUNING_SUFFIX
from evalkit.analysis.stats.comparison import USUAL_MARGIN
from evalkit.store.advice import budget_to_finish, mean_trial_usd
from evalkit.store.folders import study_names
from evalkit.store.schema import IMPORTED

_PILOT_REPEATS = 5  # for a study too small to estimate how many it needs
_NOT_FOR_A_MODEL = re.compile(r"\+*(driver|study|replay)[.=]")


@dataclass(frozen=True)
class NextStep:
    purpose: str  # ends in a colon
    command: str


def on_study(study: StudyData, command: str, *options: str, name: str | None = None) -> str:
    """The command line that runs a command such as `compare` or `show` on this study."""
    store = [f"--results={folder}" for folder in _store(study)]
    return shlex.join(["evalkit", command, *store, f"--study={name or study.name}", *options])


def export(study: StudyData, variant: str) -> NextStep | None:
    if not _can_run(study):
        return None
    return NextStep("To ship it:", on_study(study, "export", f"--variant={variant}"))


def see_held_out(study: StudyData) -> NextStep | None:
    """The step from a tuning study to its held-out one. None until the search has compared a finalist."""
    held_out = study.name.removesuffix(TUNING_SUFFIX)
    if held_out not in study_names(study.store.root):
        return None
    return NextStep("See the comparison on the held-out tasks:", on_study(study, "compare", name=held_out))


def resume(study: StudyData) -> NextStep | None:
    """The step that finishes a study. A search has none, since its command is not stored."""
    if study.is_running:
        return NextStep("Watch it with:", on_study(study, "status"))
    if study.settings.search or not _can_run(study):
        return None
    return NextStep("Resume with:", _run(study, study.missing + study.errors))


def show(study: StudyData, group: Group, variant: str, *filters: str) -> str:
    agent = [f"--{key}={value}" for key, value in group.keys.items() if value and study.groups[1:]]
    return on_study(study, "show", f"--variant={variant}", *filters, *agent)


def failures_of(study: StudyData, group: Group, variant: str, *filters: str) -> NextStep | None:
    row, cells = group.variants.index(variant), group.cells
    if cells.measures["passed"].total[row].sum() == (cells.trials - cells.errors - cells.cached)[row].sum():
        return None
    return NextStep("See what went wrong:", show(study, group, variant, "--status=not_passed", *filters))


# Each of the following is the next step after a finding.


def see_failures(case: Case, finding: Finding) -> NextStep | None:
    tag, tasks = finding.figures.get("tag"), finding.figures.get("tasks")
    filters = [f"--tag={tag}"] if tag else [f"--task={tasks[0]}"] if tasks else []
    return failures_of(case.study, case.group, case.variant, *filters)


def see_errors(case: Case, finding: Finding) -> NextStep:
    filters = [f"--task={task}" for task in finding.figures.get("tasks", [])[:1]]
    return NextStep("See the calls:", show(case.study, case.group, case.variant, *filters))


def see_unread(case: Case, finding: Finding) -> NextStep:
    return NextStep("Read those answers:", on_study(case.study, "show", "--failure=unread_answer"))


def see_redraws(case: Case, finding: Finding) -> NextStep:
    causes = "SELECT variant, unnest(redraw_causes) AS cause FROM trials"
    query = f"SELECT *, count(*) AS redraws FROM ({causes}) GROUP BY ALL ORDER BY ALL"
    return NextStep("See what was drawn again:", on_study(case.study, "sql", query))


def see_unmocked(case: Case, finding: Finding) -> NextStep:
    query = "SELECT task, tool, arguments, count(*) AS calls FROM calls WHERE unmocked GROUP BY ALL ORDER BY ALL"
    return NextStep("See those calls:", on_study(case.study, "sql", query))


def regrade(case: Case, finding: Finding) -> NextStep:
    return NextStep("Grade them all alike:", on_study(case.study, "regrade"))


def recheck(case: Case, finding: Finding) -> NextStep | None:
    if case.study.settings.search:
        return None
    own, item = case.study.settings, case.item.on_passes
    given = {"margin": (item.margin, own.margin), "baseline": (item.contrast.baseline, own.baseline)}
    settings = [
        f"{key}={json.dumps(value) if ' ' in str(value) or '=' in str(value) else value}"
        for key, (value, stored) in given.items()
        if value != stored
    ]
    return NextStep("Run the recheck:", _run(case.study, 2 * RECHECK_TRIALS * len(finding.figures["tasks"]), *settings))


def by_dollars(case: Case, finding: Finding) -> NextStep:
    return NextStep("To decide by dollars:", _compare_again(case, "--metric=cost_usd"))


def after_a_loss(case: Case, finding: Finding) -> NextStep | None:
    return set_margin(case, finding) if finding.weight is Weight.TRADE_OFF else see_failures(case, finding)


def margin_or_repeats(case: Case, finding: Finding) -> NextStep | None:
    is_open = finding.weight is Weight.TRADE_OFF and case.item.on_passes.margin is None
    return set_margin(case, finding) if is_open else more_repeats(case, finding)


def set_margin(case: Case, finding: Finding) -> NextStep | None:
    margin = USUAL_MARGIN if case.item.on_passes.holds else 2 * USUAL_MARGIN
    if case.study.settings.search:
        return None
    purpose = f"Name the loss of pass rate that you would accept, such as {100 * margin:g} points:"
    return NextStep(purpose, _compare_again(case, f"--margin={margin}"))


def more_repeats(case: Case, finding: Finding) -> NextStep | None:
    """Suggest more repeats, unless they would not help. A search chooses its own trials, so it gets no suggestion."""
    study, item = case.study, finding.figures.get("compared", case.item)
    if not item.gains_from_repeats or study.settings.search or not _can_run(study):
        return None
    if item.pairing.rounds[0] < item.pairing.rounds[1]:  # stop=decided has rounds left
        return resume(study)
    runs, repeats = _runs(study), item.suite.advice.repeats if item.suite.advice else _PILOT_REPEATS
    if not repeats or repeats <= max(run["max_repeats"] or run["repeats"] or 1 for run in runs):
        return None
    trials = sum(int((repeats - each.cells.trials[each.cells.trials > 0]).clip(0).sum()) for each in study.groups)
    price = f", for about ${cost:,.2f}" if (cost := trials * mean_trial_usd(study.store, study.name)) >= 0.005 else ""
    up_to = "up to " if runs[-1]["max_repeats"] else ""
    return NextStep(f"Run {up_to}{trials:,} more trials{price}:", _run(study, trials, f"repeats={repeats}"))


def with_a_model(case: Case, finding: Finding) -> NextStep | None:
    """Suggest the study's own command with a model. That is possible only if one command gave all of its variants."""
    runs = _runs(case.study)
    if not runs or any(run["arms"] != runs[0]["arms"] for run in runs):
        return None
    settings = [each for each in runs[0]["arguments"] or () if not _NOT_FOR_A_MODEL.match(each)]
    if not settings:
        return None
    command = shlex.join(["evalkit", *settings, "driver=model", "model=anthropic", "model.name=NAME"])
    return NextStep("Run it with a model, putting in your provider and the model's name:", command)


def _compare_again(case: Case, option: str) -> str:
    return on_study(case.study, "compare", f"--baseline={case.item.contrast.baseline}", option)


def _run(study: StudyData, trials: int, *settings: str) -> str:
    """The command that runs so many more trials, with a budget that covers them."""
    store, needed = [f"results={folder}" for folder in _store(study)], budget_to_finish(study.store, study.name, trials)
    budget = [f"budget_usd={needed:g}"] if needed else []
    return shlex.join(["evalkit", *store, f"study={study.name}", *settings, *budget])


def _can_run(study: StudyData) -> bool:
    """Trials that were imported have no settings to run or export."""
    is_imported = any(group.keys.get("driver") == IMPORTED for group in study.groups)
    return study.results is not None and not is_imported and bool(_runs(study))


def _store(study: StudyData) -> list[Path]:
    """The store's folder in a list, which is empty for the default folder."""
    root, here = study.store.root, Path.cwd()
    if root == here / "results":
        return []
    return [root.relative_to(here) if root.is_relative_to(here) else root]


def _runs(study: StudyData) -> list[dict[str, Any]]:
    return study.store.rows("SELECT arguments, arms, repeats, max_repeats FROM runs ORDER BY started_at")
