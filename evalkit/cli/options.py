"""Options that several commands share."""

from argparse import ArgumentParser

from evalkit.cli import COMMANDS


def command_parser(command: str) -> ArgumentParser:
    return ArgumentParser(prog=f"evalkit {command}", description=COMMANDS[command])


def store_parser(command: str, *, default_study: str = "the latest") -> ArgumentParser:
    parser = command_parser(command)
    parser.add_argument("--results", default="results", metavar="DIR", help="the store (default: results)")
    parser.add_argument("--study", metavar="NAME", help=f"default: {default_study}")
    return parser
