"""`evalkit init`: a working experiment, task and description to edit."""

import re
from argparse import ArgumentParser
from pathlib import Path
from string import Template

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError
from evalkit.support.paths import SHIPPED
from evalkit.support.terminal import say
from evalkit.tasks.loading import task_schema

DEFAULT_NAME = "mine"

EXPERIMENT = """\
# @package _global_
question: Does my description serve the agent better than Console's own?
tasks: "$name" # experiments/suites/$name/
hydra:
  sweeper:
    params:
      description: generated,$name # experiments/texts/description/$name.md
"""

TASKS = """\
# yaml-language-server: $$schema=../../task.schema.json
- id: total-sales
  prompt: What is the total of the amount column in sales.csv?
  files: [sales.csv] # beside this file; copied into each trial's workspace
  tags: [analysis]
  check: {number: 60.5} # or equals, contains, regex, file, function
  scripts: # for runs without a model: alternatives, best first
    - - send: {python: "import pandas as pd"}
      - send: {python: "pd.read_csv('sales.csv').amount.sum()"}
    - - send: {sql: "SELECT sum(amount) FROM 'sales.csv'"}
"""

SALES = "region,amount\nnorth,10.25\nsouth,20\nnorth,30.25\n"

DESCRIPTION = """\
Run Python or SQL on the files in the working directory. Variables and tables last between calls.
Send one cell per call. If the reply says that it is still running, send an empty call to wait for it.
"""

NEXT = """
Check that it works, with scripts and no API key:
  evalkit +experiment=$name
Then edit the tasks and the description, and measure the wording with a model:
  evalkit +experiment=$name driver=model model=anthropic model.name=NAME repeats=3"""


def init_command(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if options.schema:
        print(task_schema(), end="")
        return 0
    name, settings = options.name, options.settings
    if "=" in name:
        name, settings = DEFAULT_NAME, [name, *settings]
    name = _usable(name)
    if options.server is not None or settings:
        from evalkit.cli.init_server import server_scaffold

        files, next_steps = server_scaffold(name, options.server, settings)
    else:
        files, next_steps = _console_files(name), Template(NEXT).substitute(name=name)
    for path, text in (files | {"experiments/task.schema.json": task_schema()}).items():
        say(f"{'wrote' if _create(Path(path), text) else 'kept '} {path}")
    say(next_steps)
    return 0


def _parser() -> ArgumentParser:
    parser = command_parser("init")
    parser.add_argument("name", nargs="?", default=DEFAULT_NAME, help="of the experiment and suite (default: mine)")
    parser.add_argument("settings", nargs="*", metavar="server.KEY=VALUE", help="as for a run, such as server.env=KEY")
    parser.add_argument(
        "--server",
        nargs="?",
        const="",
        help="your own server, in place of Console: an entry of .mcp.json (optional if it has only one), "
        "a client's config file, a URL, or a command in quotes",
    )
    parser.add_argument("--schema", action="store_true", help="only print the JSON Schema of task files")
    return parser


def _console_files(name: str) -> dict[str, str]:
    return {
        f"conf/experiment/{name}.yaml": Template(EXPERIMENT).substitute(name=name),
        f"experiments/suites/{name}/tasks.yaml": Template(TASKS).substitute(),
        f"experiments/suites/{name}/sales.csv": SALES,
        f"experiments/texts/description/{name}.md": DESCRIPTION,
    }


def _usable(name: str) -> str:
    """Refuse a name that Hydra cannot parse, or that would hide a shipped experiment, variant, suite or text."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", name):
        raise EvalkitError(f"{name!r} cannot name an experiment. Use letters, digits, - and _, starting with a letter.")
    folders = ("conf/experiment", "conf/variant", "experiments/suites", "experiments/texts/description")
    shipped = {path.stem for folder in folders for path in (SHIPPED / folder).iterdir()}
    if name in shipped or name.lower() in ("generated", "null", "none", "true", "false", "inf", "nan"):
        raise EvalkitError(f"evalkit already uses the name {name!r}. Choose another, such as my_{name}.")
    return name


def _create(path: Path, text: str) -> bool:
    if path.is_symlink() or path.exists():
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Run this in a folder of your own.") from None
    return True
