"""The command line. A command is a function `NAME_command(arguments) -> int`, imported only when it is asked for."""

import atexit
import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Any

from evalkit.errors import EvalkitError, suggest
from evalkit.store.damage import StoreWarning

COMMANDS = {
    "compare": "the verdict on each variant; also a gate for CI",
    "report": "one HTML file with the verdict, plots and transcripts",
    "show": "one trial's transcript",
    "sql": "query the results",
    "studies": "list the studies in a store",
    "history": "who ran each variant, and what changed in it",
    "regrade": "grade stored trials again, with mended checks or another judge",
    "agreement": "how often the judge agrees with your own labels",
    "repair": "salvage a damaged study",
    "optimize": "have a model reword the texts, and test the best on held-out tasks",
    "ablate": "which sentences earn their tokens",
    "diff": "two presentations, word by word",
    "lint": "faults in presentations",
    "preview": "what Codex or Claude Code really sends of each variant; no key",
    "export": "a variant's changed texts, or its Console config",
    "config": "discover, read, materialize or prune a Console config",
    "init": "scaffold an experiment and a task of your own",
    "draft": "have a model write tasks from a server's tools",
    "doctor": "what works on this host, and how to mend what does not",
}

# Commands that live beside others. Any other has a module of its own name.
_MODULES = {
    "report": "compare",
    "sql": "query",
    "studies": "query",
    "optimize": "search",
    "ablate": "search",
    "diff": "presentations",
    "lint": "presentations",
    "history": "presentations",
}

HELP = """\
evalkit: does a change to how an MCP tool is presented make an agent do better, worse or cheaper?

Run a study. Commas sweep; every combination is a variant, compared with the first:
  evalkit +experiment=hide_timeout
  evalkit languages=python,sql hide=none,timeout_ms description=generated,minimal
  evalkit description=generated,mine.md driver=model model=anthropic model.name=NAME
  evalkit +experiment=hide_timeout hydra/launcher=slurm

Settings (docs/configuration.md has them all):
  languages=[python,sql]   one or a list of r, python, sql
  hide=none                a parameter or a list: timeout_ms, requirements.python
  description=generated    a shipped text (minimal, empty, …) or a file; instructions= likewise
  tool.KEY=VALUE           Console's own tool mapping: tool.parameters.python.description=…
  variant=NAME             a bundle from conf/variant/, such as terse
  server=console           or mcp_json, stdio, http; change their tools with overrides.TOOL.KEY=VALUE
  tasks=core               a shipped suite (core, console), a file or a folder
  driver=scripted          or replay, model, codex, claude_code; only a model reads wording
  model=, client=plain     anthropic, openai or compatible; plain, tools_only or deferred
  judge=, writer=          as model=: one grades rubrics; one writes for optimize and draft
  repeats=1  concurrency=  seed=0  limits.turns=  limits.seconds=  budget_usd=
  stop=decided  margin=    stop each variant once its verdict is in; repeats is then the most
  results=results  study=NAME (resumes or extends it)  baseline=LABEL

Options:
  --dry-run    check everything and print the plan and its cost; run and spend nothing
  --cfg        print each combination's settings (also Hydra's --cfg hydra, --info, --config-dir)
  --version

Commands (evalkit COMMAND --help):
{commands}

Exit status: 0 when the study is complete, whatever it scored; 1 when it is not; 2 for bad input.
"""


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        # Collecting garbage among the libraries' objects, while importing and at exit, would cost a run a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            _say_warnings_plainly()
            return _dispatch(arguments)
    except EvalkitError as error:
        from evalkit.support.terminal import say

        say(f"evalkit: {error}", stderr=True)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _say_warnings_plainly() -> None:
    """The store's are for the user: each is said once, without a line of source."""
    show_usually, said = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is not StoreWarning:
            show_usually(message, category, *place, **more)
        elif str(message) not in said:
            from evalkit.support.terminal import say

            said.add(str(message))
            say(f"evalkit: {message}", stderr=True)

    warnings.simplefilter("always", StoreWarning)
    warnings.showwarning = show


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        command, arguments = first, arguments[1:]
    elif first == "help" or {"-h", "--help"} & set(arguments):
        print(HELP.format(commands="\n".join(f"  {name:11}{about}" for name, about in COMMANDS.items())), end="")
        return 0
    elif first == "--version":
        from importlib.metadata import version

        print("evalkit", version("evalkit"))
        return 0
    elif first.isalpha():
        raise EvalkitError(f"Unknown command {first!r}. {suggest(first, COMMANDS)} Settings are written KEY=VALUE.")
    else:
        command = "run"
    module = import_module(f"evalkit.cli.{_MODULES.get(command, command)}")
    status: int = getattr(module, f"{command}_command")(arguments)
    return status
