"""Hydra's choice of launcher. Stock launchers are handed shards of the plan in place of the sweep's own jobs."""

import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from evalkit.config.arguments import to_override
from evalkit.config.sweep import Sweep
from evalkit.errors import EvalkitError

LOCAL, SLURM = "basic", "slurm"


def check_launcher(sweep: Sweep) -> None:
    if sweep.launcher == SLURM and not find_spec("submitit"):
        raise EvalkitError("hydra/launcher=slurm needs the extra `slurm`. In evalkit's folder: pip install '.[slurm]'")
    if sweep.launcher.endswith(SLURM) and not shutil.which("sbatch"):
        raise EvalkitError(f"hydra/launcher={sweep.launcher} needs Slurm, but sbatch is not on PATH.")


def launcher_options(sweep: Sweep) -> dict[str, Any]:
    options: Any = OmegaConf.to_container(sweep.config.hydra.launcher, resolve=True)
    return dict(options)


def launch_with_hydra(sweep: Sweep, job: Callable[[int], str | None], shards: list[int], folder: Path) -> list[str]:
    """Returns a line for each job that failed."""
    config = sweep.config.copy()
    if not any(override.lstrip("+").startswith("hydra.sweep.dir=") for override in config.hydra.overrides.hydra):
        config.hydra.sweep.dir = str(folder).replace("${", r"\${")
        config.hydra.overrides.hydra += [to_override(f"hydra.sweep.dir={folder}", lambda key: [])]
    # The plan holds every setting. An experiment is named again only for what it says about Hydra.
    experiment = [override for override in config.hydra.overrides.task if override.startswith("+experiment=")]
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(config_loader=sweep.loader, callbacks=Callbacks(config)),
        task_function=partial(_run_job, job),
        config=config,
    )
    try:
        returns = launcher.launch([[*experiment, f"+shard={shard}"] for shard in shards], initial_job_idx=0)
        stops = [each.return_value for each in returns]
    except Exception as error:
        cause = str(error).strip().splitlines()[0]
        return [
            f"A job failed, and {sweep.launcher} does not wait for the others: {cause}. See {config.hydra.sweep.dir}"
        ]
    for stop in filter(None, stops):
        raise EvalkitError(stop)
    return []


def _run_job(job: Callable[[int], str | None], config: DictConfig) -> str | None:
    return job(config.shard)
