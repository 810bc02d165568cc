"""`evalkit report`: write a study's HTML report, and print its path."""

from pathlib import Path

from evalkit.cli.compare import add_criteria, criteria
from evalkit.cli.options import store_parser


def main(arguments: list[str]) -> int:
    parser = store_parser("report")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: report.html in the study's folder")
    add_criteria(parser)
    options = parser.parse_args(arguments)

    from evalkit.report.page import write_report
    from evalkit.store.results import load_one
    from evalkit.terminal import say

    say(write_report(load_one(options.results, options.study), options.output, **criteria(options)))
    return 0
