"""How many trials this host can run at once, and whether it has room for one more just now."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from evalkit.drivers.base import Driver
from evalkit.study.spec import StudySpec

_TRIAL_BYTES = 400_000_000  # a worker with pandas and DuckDB loaded, and room for its data
_CLIENT_BYTES = 140_000_000  # more, for a trial under a real client
_GLANCE_SECONDS = 0.02
_USUAL_REQUESTS = 32


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def usable_memory() -> int:
    """In bytes: what is free, or less where Slurm has granted less."""
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or 1)
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cpus
    free: int = psutil.virtual_memory().available
    return min(free, granted * 2**20) if granted else free


def request_limit(spec: StudySpec, drivers: Collection[Driver]) -> int | None:
    """The most model requests that a run may have under way, over all its jobs. None when it sends none."""
    if not spec.judge and not any(driver.spends for driver in drivers):
        return spec.requests_at_once
    return spec.requests_at_once or max(_USUAL_REQUESTS, spec.concurrency or 0)


def trials_at_once(spec: StudySpec, drivers: Collection[Driver], jobs: int) -> int:
    """In one of so many jobs. A trial has one request under way at most, so the jobs share the limit on requests."""
    # A script keeps a core busy. A hosted model's trial mostly waits; a local model needs the cores itself.
    wanted = usable_cores() * (8 if all(driver.is_remote for driver in drivers) else 1)
    count = spec.concurrency or min(wanted, usable_memory() // _trial_bytes(spec))
    if limit := request_limit(spec, drivers):
        count = min(count, limit // jobs)
    return max(1, count)


def _trial_bytes(spec: StudySpec) -> int:
    has_client = any(arm.driver.target.startswith("evalkit.drivers.clients.") for arm in spec.arms)
    return _TRIAL_BYTES + _CLIENT_BYTES if has_client else _TRIAL_BYTES


async def wait_for_room(running: int) -> None:
    """On busy cores, one more trial gains nothing, and the queue for them would count in every trial's time.

    The wait is bounded, since the cores may be busy with other people's work.
    """
    if running < (cores := usable_cores()):
        return
    with anyio.move_on_after(2 / cores), suppress(OSError):  # only Linux tells
        await anyio.sleep(_GLANCE_SECONDS)  # so that the last trial to start shows
        while _runnable_threads() > (os.cpu_count() or 1):
            await anyio.sleep(_GLANCE_SECONDS)


def _runnable_threads() -> int:
    """On the whole host at this instant, besides the one that asks."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
