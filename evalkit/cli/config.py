"""`evalkit config discover|read|materialize|prune`."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError


def config_command(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)

    from evalkit.servers.console import config
    from evalkit.support.terminal import say

    where = config.Where(project=options.project, executable=options.executable, version=options.version)
    overrides = _overrides(options.set)
    with warnings.catch_warnings(record=True, action="always", category=config.StaleTextWarning) as caught:
        if options.action == "discover":
            resolved = config.discover(
                overrides, global_file=options.global_file, project_file=options.project_file, **where
            )
        elif options.file:
            resolved = config.read(options.file, overrides, **where)
        else:
            resolved = config.materialize(overrides, **where)
        if options.action == "prune":
            resolved = config.prune(resolved, **where)
    write_config(resolved, options)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        say(f"Warning: {message}", style="yellow", stderr=True)
    return 0


def add_output_options(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=["yaml", "json"], help="default: by the output's name, or yaml")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a new file (default: standard output)")


def write_config(config: dict[str, Any], options: Namespace) -> None:
    import yaml

    if options.format == "json" or (not options.format and options.output and options.output.suffix == ".json"):
        text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.dump(config, Dumper=_dumper(), sort_keys=False, allow_unicode=True, width=120)
    write_text(text, options)


def write_text(text: str, options: Namespace) -> None:
    """Write to the new file that `--output` names, or else to standard output."""
    if options.output:
        write_new(options.output, text)
    else:
        print(text, end="")


def write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Name a new file.") from error


def _dumper() -> Any:
    """A YAML dumper that quotes all but plain words, since Console's YAML 1.2 would read `1e3` as a number."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.Node:
            style = "|" if "\n" in text else None if text.isidentifier() else '"'
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    return Dumper


def _overrides(assignments: list[str]) -> dict[str, Any]:
    from evalkit.support.json_data import layered
    from evalkit.support.yaml_files import parse_yaml

    merged: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise EvalkitError(f"Cannot read {assignment!r}. Write -c KEY=VALUE.")
        is_prose = key.endswith(("description", "instructions")) and text != "null"
        value: Any = text if is_prose else parse_yaml(text, key)
        for name in reversed(key.split(".")):
            value = {name: value}
        merged = layered(merged, value)
    return merged


def _parser() -> ArgumentParser:
    parser = command_parser("config")
    actions = parser.add_subparsers(dest="action", required=True)
    discover = actions.add_parser("discover", help="merge the global file, the project's and -c, and fill in defaults")
    for scope in ("global", "project"):
        discover.add_argument(f"--{scope}-file", default=True, metavar="FILE")
        discover.add_argument(
            f"--no-{scope}", dest=f"{scope}_file", action="store_false", help=f"skip the {scope} file"
        )
    actions.add_parser("read", help="read a JSON or YAML file, and fill in its defaults").add_argument("file")
    actions.add_parser("materialize", help="write out every default and text").add_argument("file", nargs="?")
    actions.add_parser("prune", help="drop what equals the defaults").add_argument("file", nargs="?")
    for action in actions.choices.values():
        action.add_argument("-c", dest="set", action="append", default=[], metavar="KEY=VALUE", help="an override")
        action.add_argument("--project", default=".", metavar="DIR", help="where relative paths start")
        binary = action.add_mutually_exclusive_group()
        binary.add_argument("--executable", metavar="PATH", help="an mcp-console other than evalkit's own")
        binary.add_argument("--version", help="a published version of Console")
        add_output_options(action)
    return parser
