"""The command line. A command is a function `NAME_command(arguments) -> int`, imported only when it is asked for."""

import atexit
import gc
import os
import signal
import sys
import threading
import warnings
from importlib import import_module
from io import TextIOWrapper
from types import TracebackType
from typing import Any

from evalkit.errors import EvalkitError, StoreWarning, suggest

GC_THRESHOLD = 100_000  # new objects between two collections of garbage

_GROUPS = {
    "Start": {
        "init": "scaffold an experiment and a task of your own",
        "draft": "have a model write tasks from a server's tools",
        "import": "make tasks from session logs, or a study from runs made elsewhere",
        "login": "log in to an HTTP server with OAuth",
        "doctor": "what works on this host, and how to fix what does not",
    },
    "Look at a variant before you pay for it": {
        "diff": "compare two presentations, word by word",
        "lint": "find faults in presentations",
        "preview": "what Codex or Claude Code really sends of each variant",
        "config": "discover, read, materialize or prune a Console config",
    },
    "Search for a better wording": {
        "optimize": "have a model reword the texts, and test the best",
        "ablate": "find which sentences are worth their tokens",
    },
    "Follow a study that is running": {
        "status": "show its progress, jobs, spending and time left",
        "cancel": "stop it; finished trials stay",
    },
    "Decide": {
        "compare": "the decision and each variant's verdict; a gate for CI",
        "explain": "why variants differ, and where the tokens go",
        "report": "one HTML file with the verdicts, charts and transcripts",
        "show": "one trial's transcript",
        "trend": "one suite across studies, commits and models",
        "sql": "query the results",
    },
    "Ship": {
        "export": "write a variant's changes, or its Console config",
        "serve": "run your server with a variant applied, as an MCP proxy",
    },
    "Keep the results": {
        "studies": "list the studies in a store",
        "history": "who ran each variant, and what changed in it",
        "regrade": "grade stored trials again, with corrected checks",
        "agreement": "how often the judge agrees with your own labels",
        "merge": "join stores from several machines",
        "repair": "salvage a damaged study",
    },
}
COMMANDS = {name: about for group in _GROUPS.values() for name, about in group.items()}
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
    "import": "importing",
    "status": "detached",
    "cancel": "detached",
    "merge": "repair",
}

HELP = """\
evalkit: does a change to how an MCP tool is presented help or hurt an agent?

Run a study. Commas sweep; each combination is compared with the first:
  evalkit +experiment=hide_timeout
  evalkit languages=python,sql hide=none,timeout_ms
  evalkit description=generated,mine.md \\
    driver=model model=anthropic model.name=NAME

Settings (docs/configuration.md has them all):
  server=console       or mcp_json, stdio, http, mocked, shell, none
  languages=, hide=, description=, instructions=   Console's presentation
  overrides.TOOL.KEY=  any server's names, texts and schemas
  output.format=csv    the form of results; also .select, .max_chars, .replace
  only=, tool_order=   which tools are shown, and in what order
  merge.NAME.tools=[a,b]  overrides.TOOL.split=  tool_search=true   tool sets
  variant=NAME         a bundle of such settings, from conf/variant/
  tasks=core           a shipped suite, a file or a folder
  driver=scripted      or replay; or, with model=, model, codex, claude_code
  model=, judge=, writer=   anthropic, openai, gemini, openrouter or compatible
  repeats=1  stop=decided  margin=  budget_usd=  reuse=true  concurrency=
  results=results  study=NAME (resumes or extends it)  hydra/launcher=slurm
  redact=[PATTERN]     other text to keep out of the store, such as addresses

Options:
  --dry-run   check everything, and print the plan and its cost
  --detach    run in the background, even after you log out
  --details   print every table instead of a one-screen summary
  --cfg       print each combination's settings (also --info, --config-dir)
  --version
{commands}

evalkit COMMAND --help says more. The exit status is 0 for a complete study,
whatever it scored; 1 for an incomplete one; 2 for bad input.
"""


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        # Collecting garbage among the libraries' objects, while importing and at exit, would cost a run a second.
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
        if arguments and arguments[0] in _GROUPS["Decide"]:  # these run no program that could inherit it
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would compete with DuckDB's
        sys.excepthook = _print_traceback
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack some of our signs
    try:
        with warnings.catch_warnings():
            _say_warnings_plainly()
            return _dispatch(arguments)
    except EvalkitError as error:
        from evalkit.support.terminal import say

        say(f"evalkit: {error}", stderr=True, wrap=True)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _print_traceback(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    from traceback import format_exception

    from evalkit.redaction import redact

    sys.stderr.write(redact("".join(format_exception(kind, error, trace))))


def _say_warnings_plainly() -> None:
    """Print each store warning once, as a plain message without a line of source."""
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
        groups = (
            f"\n{title}:" + "".join(f"\n  {n:11}{about}" for n, about in own.items()) for title, own in _GROUPS.items()
        )
        print(HELP.format(commands="".join(groups)), end="")
        return 0
    elif first == "--version":
        from importlib.metadata import version

        print("evalkit", version("evalkit"))
        return 0
    elif first.isalpha():
        raise EvalkitError(f"Unknown command {first!r}. {suggest(first, COMMANDS)} Settings are written KEY=VALUE.")
    else:
        command = "run"
    if command in ("run", "optimize", "ablate") and "--detach" in arguments:
        from evalkit.cli.detached import detach

        return detach(command, [argument for argument in arguments if argument != "--detach"])
    if command in ("run", "optimize", "ablate", "regrade") and threading.current_thread() is threading.main_thread():
        from evalkit.support.background import go_on_unheard

        signal.signal(signal.SIGHUP, go_on_unheard)
    module = import_module(f"evalkit.cli.{_MODULES.get(command, command)}")
    status: int = getattr(module, f"{command}_command")(arguments)
    return status
