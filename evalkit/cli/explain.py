"""`evalkit explain`."""

import json
from pathlib import Path

from evalkit.cli.options import store_parser


def explain_command(arguments: list[str]) -> int:
    parser = store_parser("explain")
    parser.add_argument("--variant", metavar="LABEL", help="explain only this one, against the baseline")
    parser.add_argument("--baseline", metavar="LABEL", help="default: the study's own")
    parser.add_argument("--json", metavar="FILE", help="also write all of it as JSON; - is standard output")
    options = parser.parse_args(arguments)

    from evalkit.analysis.explain.explanation import explain
    from evalkit.report.formats.files import write_text
    from evalkit.report.why.records import document
    from evalkit.store.results import load_one

    results = load_one(options.results, options.study)
    explanations = explain(results, variant=options.variant, baseline=options.baseline)
    if options.json:
        text = json.dumps(document(results.studies[0], explanations), indent=1) + "\n"
        if options.json == "-":
            print(text, end="")
            return 0
        write_text(Path(options.json), text)
    return 0
