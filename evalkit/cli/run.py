"""`evalkit KEY=VALUE …`: run a study."""

import re
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from omegaconf import OmegaConf

from evalkit.cli.briefing import print_briefing, print_dry_run, resume_command
from evalkit.cli.regrade import print_regraded
from evalkit.cli.spending import about_open_batches, say_assumed, spending_of
from evalkit.config.arguments import key_of
from evalkit.config.sweep import Sweep, compose
from evalkit.errors import EvalkitError, suggest
from evalkit.store.activity import note_failed_run
from evalkit.store.folders import study_names
from evalkit.study.plan import flat_settings
from evalkit.study.spec import StudySettings
from evalkit.study.study import Study
from evalkit.support.background import Signalled
from evalkit.support.paths import user_path
from evalkit.support.terminal import say, screen

if TYPE_CHECKING:
    from evalkit.store.results import Results
    from evalkit.study.run import RunEnd, RunProgress, Watcher

_OPTIONS: tuple[str, ...] = (
    "-m",
    "--multirun",
    "--dry-run",
    "--details",
    "--detach",
    "--cfg",
    "-c",
    "--resolve",
    "--info",
    "-i",
)
_OPTIONS += ("--config-dir", "-cd")
PROGRESS_SECONDS = 30
_OTHER_HYDRA_OPTIONS = ("--config-name", "-cn", "--config-path", "-cp", "--package", "-p", "--run", "-r")


def run_command(arguments: list[str]) -> int:
    try:
        return _run(arguments)
    except _Stopped:
        raise
    except EvalkitError:
        if not {"--dry-run", "--cfg", "-c", "--info", "-i"} & set(arguments):
            given = {key_of(argument): argument.partition("=")[2] for argument in arguments}
            note_failed_run(user_path(given.get("results", "results")), given.get("study"))
        raise


class _Stopped(EvalkitError):
    """An error after the study had begun. A gate then sees the missing trials, so no failed run is recorded."""


def _run(arguments: list[str]) -> int:
    options = _parse(arguments)
    sweep = compose(options.settings, config_dirs=options.config_dir)
    if options.cfg or options.info:
        if options.cfg:
            print_config(sweep, options.cfg, resolve=options.resolve)
        else:
            print_info(sweep, options.info)
        return 0
    try:
        results, is_rechecked = run_sweep(sweep, dry_run=options.dry_run, details=options.details)
    except Signalled as signalled:
        return 128 + signalled.number
    return 0 if results is None or (is_rechecked and not results.rows("FROM unfinished LIMIT 1")) else 1


def run_sweep(sweep: Sweep, *, dry_run: bool, details: bool = False) -> tuple["Results | None", bool]:
    """Say what will run, run it, and print the comparison.

    Returns the results (None for a dry run), and whether no recheck is left unfinished.
    """
    study = Study(sweep.study, sweep.results)
    changes = sweep.resume_changes if study.exists else None
    if changes is None and sweep.resume_changes is not None:
        _refuse_mistyped_name(study)
    if changes is None and "jobs" in sweep.typed_keys and sweep.spec.launcher is None:
        raise EvalkitError(
            "jobs splits a cluster run. Add hydra/launcher=slurm, or set concurrency for trials at once."
        )
    briefings = (
        [study.add(sweep.spec, dry_run=dry_run)] if changes is None else study.resume(dry_run=dry_run, **changes)
    )
    for briefing in briefings:
        print_briefing(briefing)
        if dry_run:
            print_dry_run(briefing)
    if dry_run:
        say("Dry run: nothing was run, stored or spent.")
        return None, True

    arguments = sweep.spec.command
    store = [argument for argument in arguments if key_of(argument) == "results"]
    with _saying_how_to_resume(study, resume_command(arguments, study.name)), progress_bar() as watch:
        end = study.run(watch=watch)
    if end.unfinished:
        to_finish = f"Resume with:\n  {resume_command(arguments, study.name, end.budget_needed)}"
    elif changes is not None:
        to_finish = "The study's settings no longer include these trials. Restore their tasks and texts."
    else:
        to_finish = f"Earlier runs planned them. Resume with:\n  {resume_command(store, study.name)}"
    results = _conclude(study.results(), end, details=details)
    _say_what_is_left(results, end, to_finish)
    return results, not end.unfinished_rechecks


def _refuse_mistyped_name(study: Study) -> None:
    """A new name with no settings starts the default study. One that is nearly a stored name was meant to resume."""
    stored = study_names(study.root) if (study.root / "studies").is_dir() else []
    others = [name for name in stored if re.sub(r"\d", "", name) != re.sub(r"\d", "", study.name)]
    for name in get_close_matches(study.name, others, n=1, cutoff=0.8):
        raise EvalkitError(
            f"There is no study {study.name} to resume. Did you mean {name}? "
            "To start a new study, also say what it runs, such as tasks=core."
        )


def _parse(arguments: list[str]) -> Namespace:
    for option in (argument.partition("=")[0] for argument in arguments if argument.startswith("-")):
        if option in _OTHER_HYDRA_OPTIONS:
            raise EvalkitError(
                f"Hydra's {option} does not apply to evalkit, which has one primary config. "
                "Put your settings in conf/experiment/NAME.yaml, and run +experiment=NAME."
            )
        if option not in _OPTIONS:
            if (key := option.lstrip("-").replace("-", "_")) in {*StudySettings.model_fields, "study", "results"}:
                raise EvalkitError(f"{key} is a setting, not an option. Write {key}=VALUE.")
            raise EvalkitError(f"Unknown option {option}. {suggest(option, _OPTIONS)} Settings are written KEY=VALUE.")
    parser = ArgumentParser(prog="evalkit", add_help=False)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--details", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--config-dir", "-cd", action="append", default=[])
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--info", "-i", choices=["all", "searchpath", "defaults"])
    options = parser.parse_intermixed_args(list(_with_default_values(arguments)))
    if options.resolve and not options.cfg:
        raise EvalkitError("--resolve goes with --cfg.")
    if sum(map(bool, (options.cfg, options.info, options.dry_run))) > 1:
        raise EvalkitError("Give one of --cfg, --info and --dry-run.")
    return options


def _with_default_values(arguments: Sequence[str]) -> Iterator[str]:
    """Insert the default after a bare `--cfg` or `--info`, so that it does not swallow the next setting."""
    defaults = {"--cfg": "job", "-c": "job", "--info": "all", "-i": "all"}
    for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        yield argument
        if argument in defaults and (following.startswith(("-", "~")) or "=" in following):
            yield defaults[argument]


@contextmanager
def _saying_how_to_resume(study: Study, resume: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        with suppress(OSError):  # after SIGHUP there is no terminal
            batches = about_open_batches(study.root, study.name)
            say(f"\nStopped. Finished trials are stored. {batches}Resume with:\n  {resume}", stderr=True)
        raise
    except EvalkitError as error:
        raise _Stopped(f"{error}\nOnce that is fixed, resume with:\n  {resume}") from error


@contextmanager
def progress_bar() -> Iterator["Watcher | None"]:
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=screen(stderr=True), transient=True, auto_refresh=False) as progress:
        bar, announce = progress.add_task("", visible=False), _RecheckAnnouncer()

        def watch(status: "RunProgress") -> None:
            announce(status, partial(progress.console.print, markup=False))
            remarks = _remarks(status)
            progress.update(bar, completed=status.attempted, total=status.total, description=", ".join(remarks))
            progress.update(bar, visible=True, refresh=True)

        yield watch


def _progress_lines() -> "Watcher":
    """A watcher that prints a line now and then, for output that goes to a file."""
    last, announce = time.monotonic(), _RecheckAnnouncer()

    def watch(status: "RunProgress") -> None:
        nonlocal last
        announce(status, say)
        if time.monotonic() - last >= PROGRESS_SECONDS:
            last = time.monotonic()
            say(
                ", ".join(
                    [f"{datetime.now():%H:%M:%S}  {status.attempted:,} of {status.total:,} trials", *_remarks(status)]
                ),
                stderr=True,
            )

    return watch


class _RecheckAnnouncer:
    """Says once that a recheck has begun."""

    has_begun = False

    def __call__(self, status: "RunProgress", say: Callable[[str], None]) -> None:
        if status.stage == "recheck" and not self.has_begun:
            self.has_begun = True
            say("Rechecking the tasks that seem broken, with fresh trials on both sides.")


def _remarks(status: "RunProgress") -> list[str]:
    errors = f"{status.errors} in error" if status.errors else ""
    spent = f"${status.spent_usd:,.4f} spent" if status.spent_usd else ""
    return [each for each in (status.stage, errors, spent) if each]


def _conclude(results: "Results", end: "RunEnd", *, details: bool) -> "Results":
    from evalkit.report.formats.page import write_page
    from evalkit.report.formats.terminal import print_outline
    from evalkit.report.outline import Outline

    if end.regraded:
        print_regraded(end.regraded)
    for failure in end.failed_jobs:
        say(failure, style="red", stderr=True)
    for note in end.notes:
        say(f"Note: {note}", style="yellow", wrap=True)
    outline = Outline.of(results)
    # The run itself knows best how to finish the study, and says so last.
    with_step = not outline.choice.is_held_up and not end.unfinished_rechecks
    print_outline(outline, details=details, titled=False, with_step=with_step)
    say()
    spending = spending_of(results.root, results.studies)
    if end.spent_usd or spending.assumed_usd:
        say(f"Spent: ${end.spent_usd:,.4f}, over all attempts of the study.")
    say_assumed(spending)
    report = write_page(outline)
    say(f"Report: {report.relative_to(Path.cwd()) if report.is_relative_to(Path.cwd()) else report}")
    return results


def _say_what_is_left(results: "Results", end: "RunEnd", to_finish: str) -> None:
    planned = results.rows("SELECT count(*) AS trials FROM unfinished")[0]["trials"]
    if not planned and not end.unfinished_rechecks:
        return
    left = f"Trials left to finish{'' if planned else ' the recheck'}: {planned + end.unfinished_rechecks:,}."
    say(f"\n{left}", stderr=True)
    if end.budget_needed:
        say(f"budget_usd={end.budget_usd:g} may not cover them; {end.budget_needed:g} should.", stderr=True)
    say(to_finish, stderr=True)


def print_config(sweep: Sweep, part: str, *, resolve: bool) -> None:
    """Print each combination's settings, or Hydra's own, as YAML documents."""
    documents = []
    if part in ("hydra", "all"):
        hydra = sweep.config.copy().hydra
        hydra.job.num, hydra.runtime.output_dir = 0, ""  # known only within a job, and others refer to them
        documents.append({"hydra": OmegaConf.to_container(hydra, resolve=resolve, enum_to_str=True)})
    if part in ("job", "all"):
        store = {"results": sweep.results, "study": sweep.study}
        documents += [flat_settings(sweep.spec, arm) | store for arm in sweep.spec.arms]
    say(yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True).rstrip("\n"))


def print_info(sweep: Sweep, part: str) -> None:
    if part in ("searchpath", "all"):
        say("Configs are searched for in:", style="bold")
        for source in sweep.loader.get_sources():
            say(f"  {source.path if source.provider == 'evalkit' else source.full_path()}")
    if part in ("defaults", "all"):
        say("Chosen, before any sweep:", style="bold")
        for group, choice in sorted(sweep.config.hydra.runtime.choices.items()):
            if choice is not None:
                say(f"  {group}={choice}")
