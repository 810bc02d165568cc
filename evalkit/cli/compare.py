"""`evalkit compare`: print a study's comparison, write it for CI, and fail the job when asked to."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError


def add_question(parser: ArgumentParser) -> None:
    """The options that `evalkit report` has too."""
    add = parser.add_argument
    add("--baseline", metavar="LABEL", help="default: the study's own")
    add("--metric", default="passed", metavar="COLUMN", help="such as total_tokens, seconds or calls (default: passed)")
    add("--better", choices=["higher", "lower"], help="the good direction (default: the metric's usual one)")
    add("--margin", type=float, metavar="X", help="the largest loss that still counts as no worse; 0.05 is 5 points")
    add("--effect", type=float, metavar="X", help="say how many tasks or repeats it takes to see this difference")


def question(options: Namespace) -> dict[str, Any]:
    return {key: getattr(options, key) for key in ("baseline", "metric", "better", "margin", "effect")}


def _parser() -> ArgumentParser:
    parser = store_parser("compare")
    add_question(parser)
    gate = parser.add_argument_group("exit with status 1").add_argument
    gate("--fail-on-regression", action="store_true", help="if a variant is worse, loses a task or breaks a script")
    gate("--fail-on-incomplete", action="store_true", help="if trials are missing or in error")
    gate("--require-no-worse", action="store_true", help="unless every variant is better or no worse; needs --margin")
    files = parser.add_argument_group("write, with - for standard output")
    for name in ("markdown", "json", "junit"):
        files.add_argument(f"--{name}", metavar="FILE")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    if options.require_no_worse and options.margin is None:
        raise EvalkitError("--require-no-worse needs --margin, the largest loss that you accept: --margin 0.05.")
    targets = [options.markdown, options.json, options.junit]
    named = [target for target in targets if target is not None]
    if len(set(named)) < len(named):
        raise EvalkitError("Give --markdown, --json and --junit a different file each.")

    from evalkit.analysis.summary import summarize
    from evalkit.report import exports
    from evalkit.report.files import write_text
    from evalkit.report.gate import gated_comparisons, run_gate
    from evalkit.report.terminal import print_summary
    from evalkit.store.results import load_one
    from evalkit.terminal import say

    summary = summarize(load_one(options.results, options.study), **question(options))
    asked = {
        "regression": options.fail_on_regression,
        "incomplete": options.fail_on_incomplete,
        "no_worse": options.require_no_worse,
    }
    gated = any(asked.values())
    # Without a gate the files still hold the usual checks; only the exit status ignores them.
    usual = {"regression": bool(gated_comparisons(summary)), "incomplete": True, "no_worse": False}
    checks = run_gate(summary, **(asked if gated else usual))

    if "-" not in targets:
        print_summary(summary)
    for target, render in zip(targets, (exports.as_markdown, exports.as_json, exports.as_junit), strict=True):
        if target == "-":
            print(render(summary, checks), end="")
        elif target is not None:
            write_text(Path(target), render(summary, checks))

    failed = [check for check in checks if gated and check.failure]
    for check in failed:
        say(f"Gate failed: {check.name} ({check.scope}). {check.failure}", style="red", stderr=True)
    if gated and not failed:
        say("Gate passed.", stderr=True)
    return 1 if failed else 0
