"""Studies that outlive the terminal: `--detach`, `evalkit status` and `evalkit cancel`."""

import shlex
import subprocess
import sys
import time
from collections import Counter
from datetime import timedelta
from functools import partial
from pathlib import Path

from evalkit.cli.options import store_parser
from evalkit.cli.spending import about_open_batches
from evalkit.errors import EvalkitError
from evalkit.launchers.base import PLAN_FILE
from evalkit.launchers.slurm import submitted
from evalkit.store.activity import activities
from evalkit.store.folders import store_root, study_folder, study_names
from evalkit.support.background import run_async
from evalkit.support.terminal import say

_CANCEL_SECONDS = 60


def detach(command: str, arguments: list[str]) -> int:
    """Start the same command in the background, and print its output until its trials begin."""
    from evalkit.config.sweep import COMMAND_SETTINGS, compose
    from evalkit.study.study import Study

    for option in (
        each for each in arguments if each.startswith("-") and each not in ("-m", "--multirun", "--details")
    ):
        if not option.startswith("--config-dir="):
            raise EvalkitError(
                f"--detach runs a study, so it cannot be used with {option}. Write folders as --config-dir=DIR."
            )
    folders = [each.partition("=")[2] for each in arguments if each.startswith("--config-dir=")]
    sweep = compose([each for each in arguments if not each.startswith("-")], None, folders, takes=COMMAND_SETTINGS)
    study = Study(sweep.study, sweep.results)
    log = study.root / "logs" / f"{study_folder(study.root, study.name).name}.log"
    words = [*([] if command == "run" else [command]), *arguments, *([] if sweep.study else [f"study={study.name}"])]
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            start = output.tell()
            child = subprocess.Popen(
                [sys.executable, "-u", "-m", "evalkit", *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise EvalkitError(f"Cannot write {log}: {error.strerror}.") from error
    while child.poll() is None and not any(each.pid == child.pid for each in activities(study.root)):
        time.sleep(0.1)
    say(log.read_bytes()[start:].decode(errors="replace").rstrip(), wrap=True)
    if child.poll() is not None:
        return child.returncode
    options = shlex.join(
        [*([] if sweep.results == "results" else [f"--results={sweep.results}"]), f"--study={study.name}"]
    )
    say(f"It goes on in the background, and writes to {log}.\n  evalkit status {options}\n  evalkit cancel {options}")
    return 0


def status_command(arguments: list[str]) -> int:
    options = store_parser("status", default_study="all that are running").parse_args(arguments)
    root = store_root(options.results)
    if not (running := _running(root, options.study)):
        if options.study:
            return _say_ended(root, options.study)
        say(f"No study is running in {root}.")
        for study in _with_open_batches(root, None):
            _say_ended(root, study)
    for study in running:
        arrays = {array: array.states() for array in submitted(study_folder(root, study))}
        is_certain = activities(root, study) or any(arrays.values())
        doing = "is running" if is_certain else "may be running"
        say(f"Study {study} {doing}. {_progress(root, study)}", style="bold", wrap=True)
        for each in activities(root, study)[-1:]:
            left = "" if each.seconds_left is None else f"; about {_duration(each.seconds_left)} left for them"
            counts = f": {each.attempted:,} of its current {each.total:,} trials{left}" if each.total else ""
            say(f"  Process {each.pid} on {each.host}, for {_duration(time.time() - each.started)}{counts}")
        for array, states in arrays.items():
            jobs = ", ".join(f"{number} {state.lower()}" for state, number in Counter(states).items()) or "ended"
            say(f"  Slurm job {array.id}: {'cannot tell, since squeue does not answer' if states is None else jobs}")
    return 0


def cancel_command(arguments: list[str]) -> int:
    options = store_parser("cancel", default_study="the one that is running").parse_args(arguments)
    root = store_root(options.results)
    studies = list(dict.fromkeys([*_running(root, options.study), *_with_open_batches(root, options.study)]))
    if not studies:
        _remove_abandoned_plans(root, options.study)
        if not options.study and _cancel_drafts():
            return 0
        raise EvalkitError(f"{f'Study {options.study} is not' if options.study else 'No study is'} running in {root}.")
    if not options.study and len({name.removesuffix("-tuning") for name in studies}) > 1:
        raise EvalkitError(f"Several studies are running: {', '.join(studies)}. Name one with --study.")
    for each in {each.pid: each for study in studies for each in activities(root, study)}.values():
        each.cancel(root)
    for array in (array for study in studies for array in submitted(study_folder(root, study))):
        array.cancel()
    deadline = time.monotonic() + _CANCEL_SECONDS
    while _running(root, studies[0]):
        if time.monotonic() > deadline:
            raise EvalkitError(f"Study {studies[0]} was asked to stop, and has not yet. See evalkit status.")
        time.sleep(0.2)
    _remove_abandoned_plans(root, options.study)
    say(f"Study {studies[0]} has stopped. Its finished trials are stored, and the same command resumes it.", wrap=True)
    for study in _with_open_batches(root, studies[0].removesuffix("-tuning")):
        from evalkit.money.batching import cancel_batches

        for line in run_async(partial(cancel_batches, root, study, _CANCEL_SECONDS)):
            say(f"{line} Resuming collects its answers, and does not pay for them again.", wrap=True)
    return 0


def _cancel_drafts() -> bool:
    from evalkit.draft.accounts import cancel_draft_batches

    lines = run_async(partial(cancel_draft_batches, _CANCEL_SECONDS))
    for line in lines:
        say(f"{line} The same draft command collects its answers, and does not pay for them again.", wrap=True)
    return bool(lines)


def _remove_abandoned_plans(root: Path, named: str | None) -> None:
    """Delete the unredacted plans that stay behind when both the jobs and their submitter were killed."""
    for study in set([named] if named else study_names(root)).difference(_running(root, named)):
        for plan in study_folder(root, study).glob(f"jobs/*/{PLAN_FILE}"):
            plan.unlink(missing_ok=True)


def _with_open_batches(root: Path, study: str | None) -> list[str]:
    chosen = (name for name in study_names(root) if study in (None, name, name.removesuffix("-tuning")))
    return [name for name in chosen if about_open_batches(root, name)]


def _running(root: Path, study: str | None) -> list[str]:
    """The running studies, including those with only Slurm jobs left. If Slurm does not answer, jobs count."""
    with_jobs = (
        name for name in study_names(root) if any(each.states() != [] for each in submitted(study_folder(root, name)))
    )
    names = dict.fromkeys([*(each.study for each in activities(root)), *with_jobs])
    return [name for name in names if study in (None, name, name.removesuffix("-tuning"))]


def _progress(root: Path, study: str) -> str:
    from evalkit.store.results import Results

    (row,) = Results(root, [study]).rows("""
        SELECT count(*) FILTER (status != 'error' AND NOT recheck) AS finished,
            count(*) FILTER (status != 'error' AND recheck) AS rechecked, count(*) FILTER (status = 'error') AS errors,
            (SELECT count(*) FROM unfinished) AS left, (SELECT sum(spent_usd) FROM spending) AS spent,
            (SELECT sum(reserved_usd) FROM spending) AS reserved, (SELECT sum(assumed_usd) FROM spending) AS assumed
        FROM trials""")
    facts = [f"{row['finished']:,} of {row['finished'] + row['left']:,} planned trials have finished"]
    facts += [f"{row['rechecked']:,} more in a recheck"] if row["rechecked"] else []
    facts += [f"{row['errors']:,} in error"] if row["errors"] else []
    facts += [f"${row[kind]:,.4f} {kind}" for kind in ("spent", "reserved", "assumed") if row[kind]]
    return f"{'; '.join(facts)}. {about_open_batches(root, study)}".rstrip()


def _say_ended(root: Path, study: str) -> int:
    from evalkit.store.results import find_studies

    find_studies(root, study)
    say(f"Study {study} is not running. {_progress(root, study)}", wrap=True)
    return 0


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
