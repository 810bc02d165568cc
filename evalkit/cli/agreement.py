"""`evalkit agreement LABELS`: a study's judge against the user's own labels."""

from math import isnan

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError
from evalkit.support.paths import user_path


def agreement_command(arguments: list[str]) -> int:
    parser = store_parser("agreement")
    parser.add_argument("labels", help="a table with `label` (pass or fail), and trial_id or task, variant and repeat")
    options = parser.parse_args(arguments)

    from evalkit.cli.tables import print_table
    from evalkit.store.results import load_one
    from evalkit.study.agreement import Agreement, read_labels
    from evalkit.support.terminal import say

    labelled = read_labels(user_path(options.labels), load_one(options.results, options.study))
    pairs = [pair for pair in labelled if pair.trial["judge"] and pair.trial["passed"] is not None]
    if not pairs:
        raise EvalkitError(f"{options.labels} labels no trial that a judge has graded.")
    whole, judges = Agreement(pairs), ", ".join(sorted({pair.trial["judge"] for pair in pairs}))
    low, high = whole.interval
    say(
        f"The judge, {judges}, agrees with {sum(pair.agrees for pair in pairs):,} of your {len(pairs):,} labels: "
        f"{whole.share:.0%} (95% interval {low:.0%} to {high:.0%}).",
        style="bold",
    )
    if not isnan(whole.kappa):
        say(f"Cohen's kappa is {whole.kappa:.2f}, where chance alone gives 0 and full agreement 1.")
    if len(labelled) > len(pairs):
        say(f"Left out, since no judge graded their trials: {len(labelled) - len(pairs):,} of the labels.")

    rows = []
    for variant in dict.fromkeys(pair.trial["variant"] for pair in pairs):
        wrong = [pair for pair in pairs if pair.trial["variant"] == variant and not pair.agrees]
        count, too_kind = sum(pair.trial["variant"] == variant for pair in pairs), sum(not pair.label for pair in wrong)
        rows.append([variant, count, too_kind, len(wrong) - too_kind])
    say()
    print_table(["variant", "labels", "only the judge passed", "only you passed"], rows)
    if disagreements := [pair for pair in pairs if not pair.agrees]:
        say("\nDisagreements (evalkit show ID):", style="bold")
    for pair in disagreements:
        trial, grade = pair.trial, "failed" if pair.label else "passed"
        say(f"  {trial['trial_id']}  {trial['task']}, {trial['variant']}, repeat {trial['repeat']}: {grade}")
        for reason in trial["reasons"] or ():
            say(f"    {reason}", style="dim")
    return 0
