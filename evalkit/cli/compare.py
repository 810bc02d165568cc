"""`evalkit compare`: print a study's comparison, write it for CI, and fail the job when asked to."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError

if TYPE_CHECKING:
    from evalkit.analysis.gate import Gate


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
    parser = store_parser(
        "compare", default_study="the latest. Name two to compare them with each other", most_studies=2
    )
    add_criteria(parser)
    parser.add_argument("--details", action="store_true", help="print every table instead of a one-screen summary")
    parser.add_argument("--by", metavar="COLUMN", help="also give the effects by tag, by a setting, or by a column")
    parser.add_argument("--sides", metavar="COLUMN", help="compare this column's values, such as models, not variants")
    gate = parser.add_argument_group("exit with status 1").add_argument
    gate("--fail-on-regression", action="store_true", help="if a variant is clearly worse, or does harm")
    gate("--fail-on-incomplete", action="store_true", help="if trials are missing or in error")
    gate("--require-no-worse", action="store_true", help="unless every variant is better or no worse; needs a margin")
    gate(
        "--require-saving",
        action="append",
        default=[],
        metavar="COLUMN=SHARE",
        help="unless every variant is shown to save this much, as in total_tokens=0.3; may be repeated",
    )
    gate("--min-pass-rate", type=float, metavar="X", help="if a variant's pass rate is below this, such as 0.8")
    gate(
        "--scope",
        choices=["suite", "general"],
        help="test the --require options on these tasks (suite, the default) or on tasks like them (general)",
    )
    files = parser.add_argument_group("write, with - for standard output")
    for name in ("markdown", "json", "junit"):
        files.add_argument(f"--{name}", metavar="FILE")
    return parser


def _gate(options: Namespace) -> "Gate":
    from evalkit.analysis.gate import Gate
    from evalkit.analysis.sources.store import stored_metric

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
    from evalkit.report.formats.files import write_text

    if target == "-":
        print(text, end="")
    else:
        write_text(Path(target), text)


def _import_statistics_meanwhile() -> None:
    """SciPy takes a tenth of a second to import. That can pass while DuckDB reads the store."""
    Thread(target=import_module, args=["scipy.special"]).start()


def compare_command(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    targets = [options.markdown, options.json, options.junit]
    named = [target for target in targets if target is not None]
    if len(set(named)) < len(named):
        raise EvalkitError("Give --markdown, --json and --junit a different file each.")

    from evalkit.analysis.decision import choose
    from evalkit.analysis.gate import Gate, run_gate
    from evalkit.analysis.sources.store import read_study
    from evalkit.report.formats.exports import as_json, as_junit, failure_text
    from evalkit.report.formats.markdown import as_markdown
    from evalkit.report.formats.terminal import print_outline
    from evalkit.report.outline import Outline
    from evalkit.store.activity import refuse_after_failed_run
    from evalkit.store.folders import store_root
    from evalkit.store.results import load_one
    from evalkit.support.terminal import say

    _import_statistics_meanwhile()
    gate = _gate(options)
    gated = gate.compares or gate.needs_every_trial
    if options.sides or options.studies[1:]:
        if gated or named:
            raise EvalkitError("Gates and files do not work with --sides or two studies. Use evalkit.compare().")
        return _compare_sides(options)
    if gated:
        refuse_after_failed_run(store_root(options.results), options.study)
    asked: dict[str, Any] = {
        "savings": [metric.name for metric in gate.savings],
        "detailed": options.details or bool(options.markdown),
    }
    choice = choose(read_study(load_one(options.results, options.study), **asked, **criteria(options)))
    if gate.no_worse and choice.study.criteria.margin is None:
        raise EvalkitError("--require-no-worse needs --margin, the largest loss that you accept: --margin 0.05.")
    if not gated:  # the files still hold the usual requirements; only the exit status ignores them
        gate = Gate(regression=bool(choice.cases), incomplete=True)
    requirements = run_gate(choice, gate) if gated or named else []
    failed = [each for each in requirements if gated and each.failure]
    outline = Outline(choice.after_gate({each.variant for each in failed if each.variant}), options.by)

    if "-" not in targets:
        print_outline(outline, details=options.details)
    for target, as_text in zip(targets, (as_markdown, as_json, as_junit), strict=True):
        if target is not None:
            _write(target, as_text(outline, requirements))
    for text in dict.fromkeys(failure_text(choice.study, each) for each in failed):
        say(f"Gate failed: {text}", style="red", stderr=True, wrap=True)
    if gated and not failed:
        is_ship = outline.decision.action in ("ship", "none")
        say(
            "Gate passed." if is_ship else "Gate passed. The decision asks more than this gate does, and is not Ship.",
            stderr=True,
        )
    return 1 if failed else 0


def _compare_sides(options: Namespace) -> int:
    from evalkit.analysis.sources.frame import read_frame, stored_trials
    from evalkit.report.formats.terminal import print_blocks
    from evalkit.report.outline import sides_outline
    from evalkit.store.results import load, load_one

    results = load(options.results, options.studies) if options.studies else load_one(options.results)
    trials, other_tasks = stored_trials(results, sides := options.sides or "study")
    print_blocks(sides_outline(read_frame(trials, by=options.by, sides=sides, **criteria(options)), other_tasks))
    return 0


def report_command(arguments: list[str]) -> int:
    parser = store_parser("report")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: report.html in the study's folder")
    add_criteria(parser)
    options = parser.parse_args(arguments)

    from evalkit.report.formats.page import write_report
    from evalkit.store.results import load_one
    from evalkit.support.terminal import say

    _import_statistics_meanwhile()
    say(write_report(load_one(options.results, options.study), options.output, **criteria(options)))
    return 0
