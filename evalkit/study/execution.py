"""Handing a plan to the local pool or to a cluster, under one progress bar."""

import sys

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from evalkit.config.launchers import LOCAL, SLURM, launch_with_hydra, launcher_options
from evalkit.config.sweep import Sweep
from evalkit.store.compaction import compact_batch
from evalkit.store.ledger import Ledger
from evalkit.store.writer import StudyWriter
from evalkit.study.background import run_async
from evalkit.study.cluster import jobs_folder, run_on_slurm, sharded
from evalkit.study.plan import Plan
from evalkit.study.pool import Pool
from evalkit.terminal import say, screen


def execute(plan: Plan, sweep: Sweep, ledger: Ledger, remaining: int) -> None:
    writer, pool = StudyWriter(plan.root, plan.study), Pool(plan, ledger)
    attempts_before, errors_before = len(ledger), ledger.errors.total()
    console = screen(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    quiet = not sys.stderr.isatty() or sweep.launcher not in (LOCAL, SLURM)
    with Progress(*columns, console=console, disable=quiet, transient=True, auto_refresh=False) as progress:
        bar = progress.add_task("", total=remaining)

        def meanwhile() -> None:
            if sweep.launcher != LOCAL:
                ledger.refresh()
            compact_batch(writer)
            errors, spent = ledger.errors.total() - errors_before, ledger.spent + pool.unstored_usd
            status = [f"{errors} in error"] * bool(errors) + [f"${spent:,.4f} spent"] * (spent > 1e-9)
            progress.update(bar, completed=len(ledger) - attempts_before, description=", ".join(status), refresh=True)

        if sweep.launcher == LOCAL:
            return run_async(pool.run, meanwhile)
        with sharded(plan, ledger) as (job, shards):
            if sweep.launcher == SLURM:
                failures = run_on_slurm(job, shards, jobs_folder(plan), launcher_options(sweep), meanwhile)
            else:
                failures = launch_with_hydra(sweep, job, shards, jobs_folder(plan))
    for failure in failures:
        say(failure, style="red", stderr=True)
