"""How many trials this host can run at once, and whether it has room for one more just now."""

import os
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from evalkit.study.plan import Plan

_TRIAL_BYTES = 400_000_000  # a worker with pandas and DuckDB loaded, and room for its data
_GLANCE_SECONDS = 0.02


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def default_concurrency(plan: Plan) -> int:
    """A script keeps a core busy. A hosted model's trial mostly waits; a local model needs the cores itself."""
    cores = usable_cores()
    memory = min(psutil.virtual_memory().available, int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20 or 2**63)
    models = [arm.settings.model if arm.model else None for arm in plan.arms]
    wanted = min(8 * cores, 32) if all(model and not model.is_local for model in models) else cores
    return max(1, min(wanted, memory // _TRIAL_BYTES))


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
