"""Running what was added to a study: the planned trials, then any recheck. Also counts what is still missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.drivers.base import Driver
from evalkit.launchers.base import Launcher
from evalkit.money.estimate import Trials, outlook_for
from evalkit.money.meter import study_spending
from evalkit.store.activity import Activity
from evalkit.study.recheck import Rechecker
from evalkit.study.run import Run, RunEnd, RunProgress, Watcher
from evalkit.trial.arm import Slot


def run_all(
    runs: Sequence[Run], earlier: Iterator[Run], launcher: Launcher | None, watch: Watcher | None, activity: Activity
) -> RunEnd:
    """Run the trials of `runs`, then any recheck. `earlier` gives the study's other runs, which a recheck may need."""

    def watch_too(progress: RunProgress) -> None:
        activity.note(progress.attempted, progress.total)
        if watch:
            watch(progress)

    end = RunEnd()
    if not runs:
        return end
    last, rechecker = runs[-1], Rechecker(runs, earlier)
    for run in runs:
        end.failed_jobs += run.launch(launcher, watch_too)
        end.notes += run.notes
    may_ship = last.registration.resumes or any(driver.reads_prose for driver in last.drivers.values())
    if last.plan.spec.recheck and last.registration.labels - {last.registration.baseline} and may_ship:
        end.failed_jobs += rechecker.run(launcher, watch_too)
        end.notes += rechecker.notes
    end.regraded = [regraded for run in runs for regraded in run.regraded.values()]

    left = [*_unfinished(runs, all_rounds=False), *rechecker.unfinished]
    end.unfinished = len(left)
    end.unfinished_rechecks = len(rechecker.unfinished) + RECHECK_TRIALS * len(rechecker.impossible)
    spending, end.budget_usd = study_spending(last.writer, last.progress), last.plan.spec.budget_usd
    end.spent_usd, end.assumed_usd = spending.spent_usd, spending.assumed_usd
    if end.budget_usd and last.plan.tasks:
        with_later = [*_unfinished(runs, all_rounds=True), *rechecker.unfinished]
        alike = with_later or [(slot, last.drivers[slot.arm]) for slot in last.plan.slots()]
        outlook = outlook_for(last.plan.history, alike, last.judge, last.progress.costliest)
        outlook.later_trials = len(with_later) - len(left) + rechecker.later_trials
        outlook.save(last.writer.folder)
        if left:
            end.budget_needed = outlook.raised_budget(end.budget_usd, len(left), spending.used_usd(end.budget_usd))
    return end


def _unfinished(runs: Sequence[Run], *, all_rounds: bool) -> Trials:
    """The unfinished trials. `all_rounds` includes the rounds that stop=decided has not planned yet."""
    trials: dict[str, tuple[Slot, Driver]] = {}
    for run in runs:
        plan = replace(run.plan, rounds={}) if all_rounds else run.plan
        trials |= {slot.trial_id: (slot, run.drivers[slot.arm]) for slot in plan.slots()}
    return [trial for trial_id, trial in trials.items() if trial_id not in runs[-1].progress.finished]
