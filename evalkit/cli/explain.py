"""`evalkit explain`."""

import json
from pathlib import Path

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError, suggest


def explain_command(arguments: list[str]) -> int:
    parser = store_parser("explain")
    parser.add_argument("--variant", metavar="LABEL", help="explain only this one, against the baseline")
    parser.add_argument("--baseline", metavar="LABEL", help="default: the study's own")
    parser.add_argument("--json", metavar="FILE", help="also write the explanation as JSON; - is standard output")
    options = parser.parse_args(arguments)

    from evalkit.analysis.sources.store import read_study
    from evalkit.report.formats.files import write_text
    from evalkit.report.formats.terminal import print_chapters
    from evalkit.report.why.records import document
    from evalkit.report.why.sections import Why, chapters
    from evalkit.store.results import load_one

    study = read_study(load_one(options.results, options.study), baseline=options.baseline)
    explained = study.explanations
    if (variant := options.variant) is not None:
        explained = {group: each.only(variant) for group, each in explained.items() if variant in group.variants}
        if not explained:
            labels = [label for group in study.groups for label in group.variants]
            raise EvalkitError(f"No variant {variant!r} in study {study.name}. {suggest(variant, labels)}")
    if options.json:
        text = json.dumps(document(study.name, list(explained.values())), indent=1) + "\n"
        if options.json == "-":
            print(text, end="")
            return 0
        write_text(Path(options.json), text)
    whys = [Why(group, explanation, study.labels, study.labels) for group, explanation in explained.items()]
    print_chapters(f"Study {study.name}.", chapters(study, whys))
    return 0
