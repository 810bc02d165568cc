"""Any of Hydra's own launchers, handed the jobs of a run in place of a sweep's."""

import shutil
from functools import partial
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from evalkit.config.hydra_settings import JOBS_FOLDER
from evalkit.config.loader import make_loader
from evalkit.errors import EvalkitError
from evalkit.launchers.base import Job, Launcher, Work
from evalkit.support.interpolation import escape_interpolations
from evalkit.support.json_data import Json

_CONFIG = "evalkit_jobs"


class HydraLauncher(Launcher):
    """Runs the jobs through a Hydra launcher. `settings` are those under `hydra`, by their dotted keys."""

    def __init__(self, settings: Json) -> None:
        self._settings = settings
        self._name = settings["launcher"]["_target_"].rpartition(".")[2]
        if self._name == "SlurmLauncher" and not shutil.which("sbatch"):
            raise EvalkitError("The Slurm launcher needs Slurm, but sbatch is not on PATH.")

    def launch(self, work: Work) -> list[str]:
        jobs, loader = work.split(), make_loader(work.folder)
        if not jobs:  # another run has finished them meanwhile
            return []
        node = OmegaConf.create({"defaults": [{"override hydra/launcher": None}, "_self_"], "job": None})
        for key, value in self._settings.items():
            OmegaConf.update(node, f"hydra.{key}", _in_folder(value, escape_interpolations(str(work.folder))))
        ConfigStore.instance().store(name=_CONFIG, node=node)
        config = loader.load_configuration(_CONFIG, [], RunMode.MULTIRUN)
        context = HydraContext(config_loader=loader, callbacks=Callbacks(config))
        plugin = Plugins.instance().instantiate_launcher(context, partial(_run_job, jobs), config)
        try:
            for returned in plugin.launch([[f"job={number}"] for number in range(len(jobs))], initial_job_idx=0):
                returned.return_value  # noqa: B018 (raises what the job raised)
        except Exception as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            logs = config.hydra.sweep.dir
            return [f"A job failed, and Hydra's {self._name} does not wait for the others: {cause}. See {logs}"]
        return []


def _in_folder(value: Any, folder: str) -> Any:
    if isinstance(value, dict):
        return {key: _in_folder(item, folder) for key, item in value.items()}
    return value.replace(JOBS_FOLDER, folder) if isinstance(value, str) else value


def _run_job(jobs: list[Job], config: DictConfig) -> str | None:
    job: Job = jobs[config.job]
    return job()
