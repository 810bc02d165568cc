"""Options that several commands share."""

import re
from argparse import Action, ArgumentParser, Namespace
from typing import Any, NoReturn

from evalkit.cli import COMMANDS


def command_parser(command: str) -> ArgumentParser:
    return ArgumentParser(prog=f"evalkit {command}", description=COMMANDS[command])


class _StoreParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        is_stray_word = re.match(r"unrecognized arguments: [^-]", message)
        super().error(f"{message}. To choose a study, write --study NAME." if is_stray_word else message)


def store_parser(command: str, *, default_study: str = "the latest", most_studies: int = 1) -> ArgumentParser:
    """A parser with --results and --study. It puts the first study in `study`, and all of them in `studies`."""

    class Study(Action):
        def __call__(self, parser: ArgumentParser, options: Namespace, name: Any, *_: Any) -> None:
            options.studies = [*options.studies, name]
            options.study = options.studies[0]
            if options.studies[most_studies:]:
                parser.error(f"--study is given more than {'once' if most_studies == 1 else 'twice'}")

    parser = _StoreParser(prog=f"evalkit {command}", description=COMMANDS[command])
    parser.add_argument("--results", default="results", metavar="DIR", help="the store (default: results)")
    parser.add_argument("--study", metavar="NAME", action=Study, help=f"default: {default_study}")
    parser.set_defaults(studies=[])
    return parser
