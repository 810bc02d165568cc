"""A plan split into jobs. A job takes some tasks under every variant, so no variant is tied to a node or an hour."""

import pickle
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from evalkit.drivers.base import Driver
from evalkit.errors import EvalkitError
from evalkit.launchers.base import STOP_FILE, Job
from evalkit.redaction import redact
from evalkit.store.folders import study_folder
from evalkit.store.progress import StoredProgress
from evalkit.store.writer import publishing
from evalkit.study.arms import Arm
from evalkit.study.plan import Plan
from evalkit.study.pool import Pool, is_answered, request_limit
from evalkit.study.preflight import prove_isolation
from evalkit.support.background import run_async, stopping_on_signals
from evalkit.support.components import allow_imports_from


def jobs_folder(plan: Plan) -> Path:
    """In the store, which trials cannot read: the plan holds the answers."""
    return study_folder(plan.root, plan.study) / "jobs" / plan.run_id


def split_into_jobs(plan: Plan, drivers: Mapping[Arm, Driver], progress: StoredProgress) -> list[Job]:
    """One for each shard of the tasks that has work left."""
    shards = min(plan.spec.jobs, len(plan.tasks), request_limit(plan.spec, drivers.values()) or plan.spec.jobs)
    path = jobs_folder(plan) / "plan.pickle"
    with publishing(path) as file:
        pickle.dump(plan, file)
    return [
        partial(run_shard, path, plan.spec.folder, shard, shards)
        for shard in range(shards)
        if not all(is_answered(slot, progress) for slot in plan.slots(shard, shards))
    ]


def run_shard(path: Path, project: Path, shard: int, shards: int) -> str | None:
    """Returns what stopped the job, if that must stop the study."""
    stop = path.with_name(STOP_FILE)
    if stop.exists():
        return stop.read_text()
    try:
        allow_imports_from(project)  # the plan may hold a server of the user's own
        plan: Plan = pickle.loads(path.read_bytes())
        with stopping_on_signals():
            run_async(partial(prove_isolation, plan))  # this host's sandbox is not the submitting host's
            try:
                run_async(Pool(plan, plan.build_drivers(), StoredProgress(plan.root, plan.study), shard, shards).run)
            except EvalkitError as error:
                stop.write_text(reason := redact(str(error)))  # spares the jobs still queued
                return reason
    except KeyboardInterrupt:
        raise RuntimeError("The job was cancelled.") from None
    except Exception as error:  # the launcher writes it to the job's files
        raise RuntimeError(redact(f"{type(error).__name__}: {error}")) from None
    return None
