"""`evalkit compare`: print a study's comparison, write it for CI, and fail the job when asked to."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError

if TYPE_CHECKING:
    from evalkit.report.gate import Gate


def add_criteria(parser: ArgumentParser) -> None:
    """The options that `evalkit report` has too."""
    add = parser.add_argument
    add("--baseline", metavar="LABEL", help="default: the study's own")
    add("--metric", default="passed", metavar="COLUMN", help="such as total_tokens, seconds or calls (default: passed)")
    add("--better", choices=["higher", "lower"], help="the good direction (default: the metric's usual one)")
    add("--margin", type=float, metavar="X", help="the largest loss that still counts as no worse; 0.05 is 5 points")
    add("--effect", type=float, metavar="X", help="say how many tasks or repeats it takes to see this difference")


def criteria(options: Namespace) -> dict[str, Any]:
    return {key: getattr(options, key) for key in ("baseline", "metric", "better", "margin", "effect")}


def _parser() -> ArgumentParser:
    parser = store_parser("compare")
    add_criteria(parser)
    gate = parser.add_argument_group("exit with status 1").add_argument
    gate("--fail-on-regression", action="store_true", help="if a variant is worse in either scope, or loses a task")
    gate("--fail-on-incomplete", action="store_true", help="if trials are missing or in error")
    gate("--require-no-worse", action="store_true", help="unless every variant is better or no worse; needs --margin")
    gate(
        "--require-saving",
        action="append",
        default=[],
        metavar="COLUMN=SHARE",
        help="unless every variant surely saves this much, as in total_tokens=0.3; may be repeated",
    )
    gate("--min-pass-rate", type=float, metavar="X", help="if a variant's pass rate is below this, such as 0.8")
    gate(
        "--scope",
        choices=["suite", "general"],
        help="what the --require options ask about: these very tasks (suite, the default) or tasks like them",
    )
    files = parser.add_argument_group("write, with - for standard output")
    for name in ("markdown", "json", "junit"):
        files.add_argument(f"--{name}", metavar="FILE")
    return parser


def _gate(options: Namespace) -> "Gate":
    from evalkit.analysis.summary import stored_metric
    from evalkit.report.gate import Gate

    if options.require_no_worse and options.margin is None:
        raise EvalkitError("--require-no-worse needs --margin, the largest loss that you accept: --margin 0.05.")
    if options.min_pass_rate is not None and not 0 < options.min_pass_rate <= 1:
        raise EvalkitError("--min-pass-rate is a fraction above 0 and up to 1: write 0.8 for 80%.")
    savings = {}
    for name, share in map(_saving, options.require_saving):
        metric = stored_metric(name)
        if metric.better == "higher":
            raise EvalkitError(f"--require-saving takes a cost, such as total_tokens; more {name} is better.")
        if metric in savings:
            raise EvalkitError(f"--require-saving names {name} twice.")
        savings[metric] = share
    gate = Gate(
        regression=options.fail_on_regression,
        incomplete=options.fail_on_incomplete,
        no_worse=options.require_no_worse,
        savings=savings,
        min_pass_rate=options.min_pass_rate,
        scope=options.scope or "suite",
    )
    if options.scope and not gate.compares:
        raise EvalkitError("--scope needs a gate that compares variants, such as --require-no-worse.")
    return gate


def _saving(text: str) -> tuple[str, float]:
    name, _, share = text.partition("=")
    with suppress(ValueError):
        if 0 < float(share) < 1:
            return name, float(share)
    raise EvalkitError(f"--require-saving takes a column and a share between 0 and 1, as in total_tokens=0.3: {text!r}")


def _write(target: str, text: str) -> None:
    from evalkit.report.files import write_text

    if target == "-":
        print(text, end="")
    else:
        write_text(Path(target), text)


def compare_command(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    targets = [options.markdown, options.json, options.junit]
    named = [target for target in targets if target is not None]
    if len(set(named)) < len(named):
        raise EvalkitError("Give --markdown, --json and --junit a different file each.")

    from evalkit.analysis.review import review_study
    from evalkit.report.exports import as_json, as_junit
    from evalkit.report.gate import Gate, gated_comparisons, run_gate
    from evalkit.report.markdown import as_markdown
    from evalkit.report.recommendation import recommend
    from evalkit.report.terminal import print_review
    from evalkit.store.results import load_one
    from evalkit.support.terminal import say

    gate = _gate(options)
    gated = gate.compares or gate.needs_every_trial
    results = load_one(options.results, options.study)
    review = review_study(results, also=[metric.name for metric in gate.savings], **criteria(options))
    summary = review.summary
    if not gated:  # the files still hold the usual requirements; only the exit status ignores them
        gate = Gate(regression=bool(gated_comparisons(summary)), incomplete=True)
    requirements = run_gate(review, gate) if gated or named else []
    failed = [each for each in requirements if gated and each.failure]
    recommendation = recommend(review, failing_gate={each.variant for each in failed if each.variant})

    if "-" not in targets:
        print_review(review, recommendation)
    if options.markdown is not None:
        _write(options.markdown, as_markdown(review, recommendation, requirements))
    if options.json is not None:
        _write(options.json, as_json(summary, recommendation, requirements))
    if options.junit is not None:
        _write(options.junit, as_junit(summary, requirements))

    for each in failed:
        where = f" ({each.where})" if len(summary.groups) > 1 else ""
        say(f"Gate failed: {each.failure}{where}", style="red", stderr=True)
    if gated and not failed:
        say("Gate passed.", stderr=True)
    return 1 if failed else 0


def report_command(arguments: list[str]) -> int:
    parser = store_parser("report")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: report.html in the study's folder")
    add_criteria(parser)
    options = parser.parse_args(arguments)

    from evalkit.report.page import write_report
    from evalkit.store.results import load_one
    from evalkit.support.terminal import say

    say(write_report(load_one(options.results, options.study), options.output, **criteria(options)))
    return 0
