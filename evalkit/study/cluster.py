"""A plan on a cluster. A job takes some tasks under every variant, so no variant is tied to a node or an hour."""

import pickle
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.store.layout import study_folder
from evalkit.store.ledger import Ledger
from evalkit.store.writer import publishing
from evalkit.study.background import run_async, stopping_on_signals
from evalkit.study.plan import Plan
from evalkit.study.pool import Pool
from evalkit.study.preflight import prove_isolation

ShardJob = Callable[[int], str | None]


def jobs_folder(plan: Plan) -> Path:
    """In the store, which trials cannot read: the plan holds the answers."""
    return study_folder(plan.root, plan.study) / "jobs" / plan.run_id


@contextmanager
def sharded(plan: Plan, ledger: Ledger) -> Iterator[tuple[ShardJob, list[int]]]:
    """The function that a job runs, and the shards that have work left."""
    count = min(plan.settings.jobs, len(plan.tasks))
    shards = [n for n in range(count) if any(slot.trial_id not in ledger.finished for slot in plan.slots(n, count))]
    path = jobs_folder(plan) / "plan.pickle"
    with publishing(path) as file:
        pickle.dump(plan, file)
    yield partial(run_shard, path, count), shards


def run_shard(path: Path, shards: int, shard: int) -> str | None:
    """Returns what stopped the job, if that must stop the study."""
    plan: Plan = pickle.loads(path.read_bytes())
    stop = path.with_name("stopped.txt")
    if stop.exists():
        return stop.read_text()
    try:
        with stopping_on_signals():
            run_async(partial(prove_isolation, plan))  # this host's sandbox is not the submitting host's
            try:
                run_async(Pool(plan, Ledger(plan.root, plan.study), shard, shards).run)
            except EvalkitError as error:
                stop.write_text(str(error))  # spares the jobs still queued
                return str(error)
    except KeyboardInterrupt:
        raise RuntimeError("The job was cancelled.") from None
    return None


def run_on_slurm(
    job: ShardJob, shards: list[int], folder: Path, options: dict[str, Any], meanwhile: Callable[[], None]
) -> list[str]:
    """Wait for every job, whatever becomes of the others. Returns a line for each that failed."""
    import submitit

    executor = submitit.AutoExecutor(folder, cluster="slurm")
    general = {"timeout_min", "cpus_per_task", "mem_gb"}
    executor.update_parameters(
        name="evalkit",
        slurm_signal_delay_s=10,
        **{
            key if key in general else f"slurm_{key}": value
            for key, value in options.items()
            if value not in (None, [], {})
        },
    )
    try:
        jobs = executor.map_array(job, shards)
    except submitit.core.utils.FailedJobError as error:
        raise EvalkitError(f"Slurm refused the jobs: {error}") from error
    array = jobs[0].job_id.partition("_")[0]
    try:
        while _is_queued(array) and not all(each.paths.result_pickle.exists() for each in jobs):
            for _ in range(6):
                time.sleep(0.5)
                meanwhile()
            if (folder / "stopped.txt").exists():
                break
    finally:
        subprocess.run(["scancel", "--quiet", array], check=False)
    if (folder / "stopped.txt").exists():
        raise EvalkitError((folder / "stopped.txt").read_text())
    return [
        f"Slurm job {each.job_id} {fate}; its log is {each.paths.stderr}"
        for each in jobs
        if (fate := _fate(each.paths.result_pickle))
    ]


def _is_queued(array: str) -> bool:
    """submitit asks sacct, which knows nothing on a cluster without accounting, and would then wait for ever."""
    answer = subprocess.run(["squeue", "--noheader", "--jobs", array], capture_output=True, text=True, check=False)
    return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr


def _fate(result: Path) -> str | None:
    if not result.exists():
        return "died"
    outcome, value = pickle.loads(result.read_bytes())
    return None if outcome == "success" else f"failed ({str(value).strip().splitlines()[-1]})"
