"""`evalkit status`, while Slurm's controller does not answer."""

import os

import pytest

from evalkit.launchers import slurm
from tests.support.quick import QUICK
from tests.support.trials import task


@pytest.mark.parametrize("squeue", ["echo Socket timed out on send/recv operation >&2; exit 1", "exec sleep 60"])
def test_status_says_that_it_cannot_tell(cli, project, write_tasks, tmp_path, monkeypatch, squeue):
    cli(write_tasks(task()), QUICK[0], "study=s")
    (jobs := project / "results/studies/s/jobs/run").mkdir(parents=True)
    (jobs / "slurm.json").write_text('["7", null]')
    (tmp_path / "squeue").write_text(f"#!/bin/sh\n{squeue}\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "_ANSWER_SECONDS", 0.2)
    printed = cli("status")[1]
    assert ("Study s may be running" in printed, "Slurm job 7: cannot tell" in printed) == (True, True), printed
