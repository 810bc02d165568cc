"""The two headline commands, from an unrelated directory, after each way of installing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from tests.support.trials import column, reading, task

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """One project for both installs, since installing the dependencies is slow. Trials are denied all of it."""
    folder = tmp_path_factory.mktemp("project")
    subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_evalkit_runs_anywhere(project, tmp_path, monkeypatch, write_tasks, source):
    monkeypatch.chdir(project)
    shutil.rmtree("results", ignore_errors=True)
    package = f"git+file://{CHECKOUT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT], check=True)
        (package,) = tmp_path.glob("evalkit-*.whl")
    python = project / ".venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "uninstall", "-qy", "evalkit"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-c", CHECKOUT / "constraints.txt", package], check=True)

    def run(*arguments):
        return subprocess.run([python, "-m", "evalkit", *arguments], capture_output=True, text=True)

    done = run("+experiment=hide_timeout", "select.limit=2", "study=two")
    assert (done.returncode, done.stderr) == (0, "")
    assert "hide=timeout_ms" in done.stdout
    sweep = "-m", "languages=python,sql", "hide=none,timeout_ms", "description=generated,minimal"
    assert run(*sweep, "select.limit=2", "study=eight").returncode == 0
    assert evalkit.load("results", "eight").trials.variant.nunique() == 8
    assert (
        "pip install '.[openai]'"
        in run("driver=model", "model=compatible", "model.name=m", "model.base_url=http://127.0.0.1:1").stderr
    )

    shipped = next((project / ".venv").glob("lib/*/site-packages/evalkit/_shipped/experiments/suites/core/*.yaml"))
    answers = [shipped, project / "tasks.yaml"]
    answers += [CHECKOUT / shipped.relative_to(shipped.parents[3])] * (source == "git")  # a wheel names no checkout
    assert run(write_tasks(task("snoop", reading(*answers))), "study=snoop").returncode == 0
    assert json.loads(column(evalkit.load("results", "snoop"), "answer")[0]) == []
