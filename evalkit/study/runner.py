"""A run from end to end: compose, plan, check, register, execute, compare."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.config.arguments import key_of
from evalkit.config.launchers import check_launcher
from evalkit.config.sweep import Sweep, compose
from evalkit.study.background import stopping_on_signals
from evalkit.study.plan import make_plan
from evalkit.terminal import say

if TYPE_CHECKING:
    from evalkit.store.results import Results

# These say how to go on with a study, not what it is.
_OPERATIONAL = ("study", "results", "repeats", "concurrency", "jobs", "budget_usd", "seed", "baseline", "hydra")


def run(*settings: str, dry_run: bool = False) -> "Results | None":
    """Run a study as the command line does: `evalkit.run("+experiment=hide_timeout", "repeats=3")`.

    Returns its results, complete or not; a dry run returns None.
    """
    arguments = [setting for setting in settings if setting not in ("-m", "--multirun")]
    with stopping_on_signals():
        sweep = compose(arguments)
        if earlier := _earlier_arguments(sweep, arguments):
            arguments = [*earlier, *arguments]
            say(f"Going on with the study's last settings: {shlex.join(earlier)}")
            sweep = compose(arguments)
        check_launcher(sweep)
        plan = make_plan(sweep.jobs)

        from evalkit.study.conduct import conduct  # slow to import, and bad input has been refused by now

        return conduct(plan, sweep, arguments, dry_run=dry_run)


def _earlier_arguments(sweep: Sweep, arguments: Sequence[str]) -> list[str]:
    """`study=NAME` alone resumes that study, rather than adding the default variant and tasks to it."""
    typed = {key_of(argument) for argument in arguments}
    if not sweep.study.study or any(key.replace("/", ".").partition(".")[0] not in _OPERATIONAL for key in typed):
        return []
    from evalkit.store.layout import check_format
    from evalkit.store.ledger import read_table

    root = Path(sweep.study.results).expanduser()
    if not (root / "studies").is_dir():
        return []
    check_format(root)
    runs = read_table(root, sweep.study.study, "runs")
    dropped = ("hydra.launcher.",) if "hydra/launcher" in typed else ()
    earlier = runs[-1]["arguments"] if runs else []
    return [
        argument for argument in earlier if key_of(argument) not in typed and not key_of(argument).startswith(dropped)
    ]
