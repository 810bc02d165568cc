"""Hydra's own Ray and joblib launchers, on one host."""

import socket

import pytest

import evalkit
from tests.support.trials import column, task

pytestmark = pytest.mark.hydra_launchers


@pytest.mark.parametrize("launcher", ["joblib", "ray"])
def test_a_study_runs_as_jobs(start, write_tasks, launcher):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these tests with `make test-launchers`."
    tasks = write_tasks(task("a"), task("b"))
    process = start("+experiment=hide_timeout", tasks, f"hydra/launcher={launcher}", "jobs=2")
    printed = process.communicate(timeout=240)[0]
    assert process.returncode == 0, printed
    assert column(evalkit.load(), "status", "attempts") == ["passed"] * 4
