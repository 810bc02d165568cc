"""A Slurm job array, through submitit."""

import json
import operator
import pickle
import shutil
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.errors import EvalkitError
from evalkit.launchers.base import Launcher, Work

_NOTE = "slurm.json"
_LATE_SECONDS = 15  # that NFS may take to show a result, as submitit allows
_ANSWER_SECONDS = 60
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
        array = Array(
            jobs[0].job_id.partition("_")[0], self._options.get("slurm_additional_parameters", {}).get("clusters")
        )
        (note := work.folder / _NOTE).write_text(json.dumps(array))
        results = [job.paths.result_pickle for job in jobs]
        try:
            # A job that has failed may only have been pre-empted, and then Slurm still lists it and runs it again.
            while not work.stop_reason and any(map(_fate, results)) and array.states() != []:
                for _ in range(6):
                    time.sleep(0.5)
                    work.meanwhile()
            late = time.monotonic() + _LATE_SECONDS
            while not work.stop_reason and not all(map(_has_come, results)) and time.monotonic() < late:
                time.sleep(0.5)
        finally:
            array.cancel()
            note.unlink()
        return [
            f"Slurm job {job.job_id} {fate}; its log is {job.paths.stderr}"
            for job in jobs
            if (fate := _fate(job.paths.result_pickle))
        ]


class Array(NamedTuple):
    """A job array that was submitted."""

    id: str
    cluster: str | None = None

    def states(self) -> list[str] | None:
        """The states of its queued and running jobs, or None if Slurm does not answer.

        submitit asks sacct, which knows nothing on a cluster without accounting, and would then wait for ever.
        """
        answer = self._run("squeue", "--noheader", "--array", "--format=%T", "--jobs")
        if answer.returncode:
            return [] if "Invalid job id" in answer.stderr else None
        return [line for line in answer.stdout.splitlines() if line.strip() and not line.startswith("CLUSTER:")]

    def cancel(self) -> None:
        self._run("scancel", "--quiet")

    def _run(self, program: str, *options: str) -> subprocess.CompletedProcess[str]:
        where = [f"--clusters={self.cluster}"] if self.cluster else []
        command = [program, *where, *options, self.id]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=False, timeout=_ANSWER_SECONDS)
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(command, 1, "", "")


def submitted(study_folder: Path) -> list[Array]:
    """A study's job arrays that have not been seen to end."""
    notes = study_folder.glob(f"jobs/*/{_NOTE}") if shutil.which("squeue") else ()
    return [Array(*json.loads(note.read_text())) for note in notes]


def _has_come(result: Path) -> bool:
    return result in result.parent.iterdir()  # a listing makes NFS look again


def _fate(result: Path) -> str | None:
    """How a job went wrong, or None if it succeeded."""
    try:
        outcome, value = pickle.loads(result.read_bytes())
    except FileNotFoundError:
        return "died"
    return None if outcome == "success" else f"failed ({str(value).strip().splitlines()[-1]})"
