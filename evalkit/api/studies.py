"""Running studies from Python."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from evalkit.api.results import Results, load
from evalkit.cli import GC_THRESHOLD
from evalkit.cli.run import run_sweep
from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.study import study
from evalkit.study.spec import StudySpec


class Study(study.Study):
    """Add specs, run what is missing, and read the results. An existing name opens that study. It prints nothing."""

    def results(self) -> Results:
        return load(self.root, self.name)


def spec(*settings: str) -> StudySpec:
    """A spec from settings as the command line takes them: `evalkit.spec("hide=none,timeout_ms", "repeats=3")`."""
    sweep = compose(settings)
    if sweep.study or sweep.results != "results":
        raise EvalkitError("A spec names no study or store. Give them to evalkit.Study(NAME, results=DIR).")
    return sweep.spec


def run(*settings: str, dry_run: bool = False) -> Results | None:
    """Run a study as the command line does: `evalkit.run("+experiment=hide_timeout", "repeats=3")`.

    Returns its results, complete or not; a dry run returns None.
    """
    with _collecting_rarely():
        results, _ = run_sweep(compose(settings), dry_run=dry_run)
    return None if results is None else Results(results.root, results.studies)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Collect garbage as rarely as the command line does. Python's own rate costs a run about a second."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
