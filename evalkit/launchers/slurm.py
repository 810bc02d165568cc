"""A Slurm job array, through submitit."""

import operator
import pickle
import shutil
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.launchers.base import Launcher, Work

_GENERAL = ("timeout_min", "cpus_per_task", "mem_gb")  # submitit wants every other option prefixed


class SlurmLauncher(Launcher):
    """Takes the options of conf/hydra/launcher/slurm.yaml, and submitit's others."""

    def __init__(self, **options: Any) -> None:
        if not find_spec("submitit"):
            raise EvalkitError(
                "The Slurm launcher needs the extra `slurm`. In evalkit's folder: pip install '.[slurm]'"
            )
        if not shutil.which("sbatch"):
            raise EvalkitError("The Slurm launcher needs Slurm, but sbatch is not on PATH.")
        given = {key: value for key, value in options.items() if value not in (None, [], {})}
        self._options = {key if key in _GENERAL else f"slurm_{key}": value for key, value in given.items()}

    def launch(self, work: Work) -> list[str]:
        """Waits for every job, whatever becomes of the others."""
        import submitit

        if not (shards := work.split()):  # another run has finished them meanwhile
            return []
        executor = submitit.AutoExecutor(work.folder, cluster="slurm")
        try:
            executor.update_parameters(**{"name": "evalkit", "slurm_signal_delay_s": 10, **self._options})
            jobs = executor.map_array(operator.call, shards)
        except (submitit.core.utils.FailedJobError, ValueError) as error:
            raise EvalkitError(f"Slurm refused the jobs: {error}") from error
        array = jobs[0].job_id.partition("_")[0]
        try:
            # A job that has failed may only have been pre-empted, and then Slurm still lists it and runs it again.
            while not work.stop_reason and any(_fate(job.paths.result_pickle) for job in jobs) and _is_queued(array):
                for _ in range(6):
                    time.sleep(0.5)
                    work.meanwhile()
        finally:
            subprocess.run(["scancel", "--quiet", array], check=False)
        return [
            f"Slurm job {job.job_id} {fate}; its log is {job.paths.stderr}"
            for job in jobs
            if (fate := _fate(job.paths.result_pickle))
        ]


def _is_queued(array: str) -> bool:
    """submitit asks sacct, which knows nothing on a cluster without accounting, and would then wait for ever."""
    answer = subprocess.run(["squeue", "--noheader", "--jobs", array], capture_output=True, text=True, check=False)
    return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr


def _fate(result: Path) -> str | None:
    """None for a job that has succeeded."""
    try:
        outcome, value = pickle.loads(result.read_bytes())
    except FileNotFoundError:
        return "died"
    return None if outcome == "success" else f"failed ({str(value).strip().splitlines()[-1]})"
