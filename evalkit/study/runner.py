"""A run from end to end: compose, plan, check, register, execute, compare."""

import shlex
from typing import TYPE_CHECKING

from evalkit.config.launchers import check_launcher
from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.study.background import stopping_on_signals
from evalkit.study.inheritance import inherited_arguments
from evalkit.study.plan import make_plan
from evalkit.terminal import say

if TYPE_CHECKING:
    from evalkit.store.results import Results


def run(*settings: str, dry_run: bool = False) -> "Results | None":
    """Run a study as the command line does: `evalkit.run("+experiment=hide_timeout", "repeats=3")`.

    Returns its results, complete or not; a dry run returns None.
    """
    arguments = [setting for setting in settings if setting not in ("-m", "--multirun")]
    with stopping_on_signals():
        typed, runs = compose(arguments), []
        inherited = inherited_arguments(typed, arguments)
        for earlier in inherited:
            if earlier:
                say(f"Going on with the study's settings: {shlex.join(earlier)}")
            try:
                sweep = compose([*earlier, *arguments]) if earlier else typed
                check_launcher(sweep)
                runs.append((make_plan(sweep.jobs), sweep))
            except EvalkitError as error:
                if earlier is inherited[-1]:
                    raise
                say(f"Those settings no longer work, so their trials are left undone. {error}", style="yellow")

        from evalkit.study.conduct import conduct  # slow to import, and bad input has been refused by now

        return conduct(runs, arguments, dry_run=dry_run)
