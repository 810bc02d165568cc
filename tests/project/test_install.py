"""The two headline commands, from an unrelated directory, after each way of installing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from tests.support.trials import column, reading, task

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[2]


def test_an_installed_evalkit_runs_anywhere(project, tmp_path, write_tasks):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT], check=True)
    (wheel,) = tmp_path.glob("evalkit-*.whl")
    subprocess.run([sys.executable, "-m", "venv", ".venv"], check=True)  # inside the project, which trials are denied
    python = project / ".venv" / "bin" / "python"

    def pip(*arguments):
        subprocess.run([python, "-m", "pip", "-q", *arguments], check=True)

    def run(*arguments):
        return subprocess.run([python, "-m", "evalkit", *arguments], capture_output=True, text=True)

    pip("install", "-c", CHECKOUT / "constraints.txt", wheel)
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

    def readable(study, *answers):
        assert run(write_tasks(task("snoop", reading(*answers))), f"study={study}").returncode == 0
        return json.loads(column(evalkit.load("results", study), "answer")[0])

    shipped = next((project / ".venv").glob("lib/*/site-packages/evalkit/_shipped/experiments/suites/core/*.yaml"))
    assert readable("wheel", shipped, project / "tasks.yaml") == []

    # Unlike a wheel, an install from Git names its checkout, which holds the answers too.
    pip("uninstall", "-y", "evalkit")
    pip("install", "-c", CHECKOUT / "constraints.txt", f"git+file://{CHECKOUT}")
    assert run("+experiment=hide_timeout", "select.limit=2", "study=two-from-git").returncode == 0
    assert shipped.exists()
    assert readable("git", shipped, project / "tasks.yaml", CHECKOUT / shipped.relative_to(shipped.parents[3])) == []
