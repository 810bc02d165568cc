"""`evalkit init`: a working experiment, task and description to edit."""

import re
from pathlib import Path
from string import Template

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError
from evalkit.paths import SHIPPED
from evalkit.tasks.schema import task_schema
from evalkit.terminal import say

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


def main(arguments: list[str]) -> int:
    parser = command_parser("init")
    parser.add_argument("name", nargs="?", default="mine", help="of the experiment, suite and text (default: mine)")
    parser.add_argument("--schema", action="store_true", help="only print the JSON Schema of task files")
    options = parser.parse_args(arguments)
    if options.schema:
        print(task_schema(), end="")
        return 0
    name = _usable(options.name)
    files = {
        f"conf/experiment/{name}.yaml": Template(EXPERIMENT).substitute(name=name),
        f"experiments/suites/{name}/tasks.yaml": Template(TASKS).substitute(),
        f"experiments/suites/{name}/sales.csv": SALES,
        f"experiments/texts/description/{name}.md": DESCRIPTION,
        "experiments/task.schema.json": task_schema(),
    }
    for path, text in files.items():
        say(f"{'wrote' if _create(Path(path), text) else 'kept '} {path}")
    say(Template(NEXT).substitute(name=name))
    return 0


def _usable(name: str) -> str:
    """The name is read by Hydra's grammar, and would hide a shipped experiment, suite or text that has it."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", name):
        raise EvalkitError(f"{name!r} cannot name an experiment. Use letters, digits, - and _, starting with a letter.")
    folders = ("conf/experiment", "experiments/suites", "experiments/texts/description")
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
