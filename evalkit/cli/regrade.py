"""`evalkit regrade`: apply mended checks, or another judge, to a study's stored trials."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from evalkit.cli.options import store_parser

if TYPE_CHECKING:
    from evalkit.study.regrade import Regraded

_MOST_LINES = 20


def regrade_command(arguments: list[str]) -> int:
    parser = store_parser("regrade")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="judge=, judge.*, budget_usd=, tasks=")
    parser.add_argument(
        "--set-aside", action="store_true", help="let a resume rerun the trials that cannot be regraded"
    )
    parser.epilog = "No trial runs. Exits with 1 when some trials could not be graded."
    options = parser.parse_intermixed_args(arguments)

    from evalkit.cli.briefing import command
    from evalkit.cli.spending import say_assumed, spending_of
    from evalkit.config.sweep import compose
    from evalkit.report.formats.page import write_report
    from evalkit.report.formats.terminal import print_comparison
    from evalkit.store.results import load_one
    from evalkit.study.study import Study
    from evalkit.support.background import Signalled
    from evalkit.support.terminal import say

    sweep = compose(options.settings)
    store = sweep.results if "results" in sweep.typed_keys else options.results
    study = Study(sweep.study or options.study or load_one(store).studies[0], store)
    keys = {key.partition(".")[0] for key in sweep.typed_keys} - {"study", "results"}
    try:
        end = study.regrade(set_aside=options.set_aside, **{key: getattr(sweep.spec, key, None) for key in keys})
    except Signalled as signalled:
        again = command(["regrade", *arguments])
        with suppress(OSError):  # after SIGHUP there is no terminal
            say(f"\nStopped. Finished grades are stored. Go on with:\n  {again}", stderr=True)
        return 128 + signalled.number

    if end.lost_tasks:
        say(f"Note: these tasks are gone from their files, and keep their grades: {', '.join(end.lost_tasks)}.")
    if not end.trials:
        say(f"Study {study.name} was already graded by these checks, so nothing changes.")
        return 0
    print_regraded(end.trials)
    if end.spent_usd > 0:
        say(f"The judge cost ${end.spent_usd:,.4f}.")
        say_assumed(spending_of(study.root, [study.name]))
    say()
    print_comparison(results := study.results())
    say(f"\nReport: {write_report(results)}")
    if any(trial.set_aside for trial in end.trials):
        where = [] if store == "results" else [f"results={store}"]
        say(f"Run the trials that were set aside again with:\n  {command([*where, f'study={study.name}'])}")
    if any(trial.is_kept for trial in end.trials):
        say(f"To rerun the trials that kept their grades:\n  {command(['regrade', *arguments, '--set-aside'])}")
    return 1 if any(trial.status == "error" or trial.is_kept for trial in end.trials) else 0


def print_regraded(trials: Sequence["Regraded"]) -> None:
    from evalkit.support.terminal import say

    graded = [trial for trial in trials if trial.status != "error" and not trial.is_kept]
    moves = Counter(f"{each.trial['status']} → {each.status}" for each in graded if each.status != each.trial["status"])
    changes = ", ".join(f"{count:,} {move}" for move, count in moves.most_common()) or "none changed"
    say(f"Graded again: {len(graded):,} of the stored trials ({changes}). The view `gradings` keeps earlier grades.")
    for heading, found in {
        "Kept their earlier grades, since they cannot be graded again": [trial for trial in trials if trial.is_kept],
        "Set aside, and left out of the comparison": [trial for trial in trials if trial.set_aside],
        "Still ungraded": [
            trial for trial in trials if trial.status == "error" and not (trial.set_aside or trial.is_kept)
        ],
    }.items():
        if found:
            say(f"{heading}: {len(found):,}", style="yellow")
        for each in found[:_MOST_LINES]:
            say(f"  {each.trial['task']}, {each.trial['variant']}, repeat {each.trial['repeat']}: {each.reason}")
        if found[_MOST_LINES:]:
            say(f"  … and {len(found) - _MOST_LINES:,} more.")
