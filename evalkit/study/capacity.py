"""How many trials run at once: by this host's cores and memory, and by the limit on requests."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from evalkit.drivers.base import Driver
from evalkit.study.spec import StudySpec

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_IN_A_BATCH = 1000
_TRIAL_BYTES = 400_000_000  # a worker with pandas and DuckDB loaded, and room for its data
_CLIENT_BYTES = 140_000_000  # more, for a trial under a real client
_GLANCE_SECONDS = 0.02
_USUAL_REQUESTS = 32


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)), *quotas)


def usable_memory() -> int:
    """The bytes of free memory, or fewer if Slurm or a cgroup grants fewer."""
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or 1)
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cpus
    free: int = psutil.virtual_memory().available
    return min(free, granted * 2**20 or free, *(int(limit) for (limit,) in _cgroup_limits("memory.max")))


def _cgroup_limits(name: str) -> Iterator[list[str]]:
    """The fields of the limit file `name`, for this process's cgroup and each parent that sets the limit."""
    with suppress(OSError):
        own = Path(_OWN_CGROUP.read_text().rpartition("::")[2].strip().lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError):
                if (words := (_CGROUPS / group / name).read_text().split())[0] != "max":
                    yield words


def request_limit(spec: StudySpec, drivers: Collection[Driver]) -> int | None:
    """The most model requests that a run may have under way, over all its jobs. None when it sends none."""
    if not spec.judge and not any(driver.spends for driver in drivers):
        return spec.requests_at_once
    return spec.requests_at_once or max(_USUAL_REQUESTS, spec.concurrency or 0)


def trials_at_once(spec: StudySpec, drivers: Collection[Driver], jobs: int, *, starts_servers: bool = True) -> int:
    """How many trials each of `jobs` jobs runs at once. The jobs share the limit on requests."""
    if not starts_servers and all(arm.model and arm.model.batch for arm in spec.arms):
        return spec.concurrency or _IN_A_BATCH
    if not starts_servers and all(driver.is_remote and not driver.starts_programs for driver in drivers):
        most = request_limit(spec, drivers) or _USUAL_REQUESTS
        return max(1, min(spec.concurrency or most, most // jobs))
    trial_bytes = _TRIAL_BYTES + _CLIENT_BYTES * any(driver.starts_programs for driver in drivers)
    # A script keeps a core busy. A hosted model's trial mostly waits; a local model needs the cores itself.
    wanted = usable_cores() * (8 if all(driver.is_remote for driver in drivers) else 1)
    count = spec.concurrency or min(wanted, usable_memory() // trial_bytes)
    if limit := request_limit(spec, drivers):
        count = min(count, limit // jobs)
    return max(1, count)


async def wait_for_room(running: int) -> None:
    """Wait briefly for a free core. Starting a trial on busy cores would only inflate every trial's time.

    The wait is bounded, since the cores may be busy with other people's work.
    """
    if not running or running < (cores := usable_cores()):
        return
    with anyio.move_on_after(2 / cores), suppress(OSError):  # only Linux has /proc/loadavg
        await anyio.sleep(_GLANCE_SECONDS)  # so that the trial that started last is counted
        while _runnable_threads() > (os.cpu_count() or 1):
            await anyio.sleep(_GLANCE_SECONDS)


def _runnable_threads() -> int:
    """The number of runnable threads on this host, not counting the caller."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
