"""On a real one-node Slurm, which `.ci/with-slurm` starts."""

import shlex
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import evalkit
from tests.support.model_servers import ModelServer, Say, call, script
from tests.support.pages import blocks
from tests.support.quick import QUICK
from tests.support.trials import column, daemon, running, task, wait_until

pytestmark = pytest.mark.slurm

SLURM = "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.partition=main"


def queue(*options):
    return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i", *options], text=True).split()


def gated(name, gate, *before):
    return task(name, *before, f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.1)\n42")


@pytest.mark.parametrize("launcher", ["ours", "submitit_slurm", "submitit_local"])
def test_a_sweep_ends_with_the_same_comparison_as_a_local_run(cli, project, write_tasks, launcher):
    (presets := project / "conf" / "hydra" / "launcher").mkdir(parents=True)
    (presets / "ours.yaml").write_text("defaults: [slurm]\npartition: main")
    tasks = write_tasks(task("a"), task("b"), task("c", {"python": "42", "timeout_ms": 9000}))
    status, printed = cli("+experiment=hide_timeout", tasks, f"hydra/launcher={launcher}", "jobs=2", "study=s")
    assert status == 0, printed
    assert cli("compare")[1].partition("\n")[2].strip() in printed
    results = evalkit.load("results")
    assert results.studies == ["s"]
    assert column(results, "status") == ["passed"] * 5 + ["unsupported"]
    assert len(list(project.glob("results/studies/s/jobs/**/*_result.pkl"))) == 2
    assert sorted(path.name for path in project.iterdir()) == ["conf", "results", "tasks.yaml"]


def test_a_cancelled_job_shows_as_missing_trials_and_resumes(start, cli, tmp_path, write_tasks):
    gate = tmp_path / "gate"
    cell, marker = daemon()
    tasks = write_tasks(task("quick"), gated("stuck", gate, cell))
    process = start("+experiment=hide_timeout", tasks, *SLURM, "study=s")
    wait_until(lambda: running(marker) and len(queue()) == 1, 180)
    subprocess.run(["scancel", *queue()], check=True)
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 1, printed
    assert "missing: stuck, baseline, repeat 0" in printed
    assert "missing: stuck, hide=timeout_ms, repeat 0" in printed
    assert "Traceback" not in printed

    gate.touch()
    assert cli("study=s")[0] == 0
    assert column(evalkit.load("results"), "status", "attempts") == ["passed"] * 4


def test_a_pre_empted_job_is_left_to_run_again(start, project, tmp_path, write_tasks):
    gate, claims = tmp_path / "gate", project / "results" / "studies" / "s" / "running"
    process = start(write_tasks(gated("stuck", gate)), *SLURM, "study=s")
    wait_until(lambda: claims.is_dir() and list(claims.iterdir()), 180)
    (job,) = queue()
    subprocess.run(["scontrol", "requeue", job], check=True)  # as pre-emption does: SIGTERM, then back to the queue
    wait_until(lambda: queue("--states=PENDING") and list(project.glob("results/studies/s/jobs/*/*_result.pkl")))
    with pytest.raises(subprocess.TimeoutExpired):  # it has seen the failure by now, and still waits
        process.wait(timeout=7)
    gate.touch()
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    printed = process.communicate(timeout=300)[0]
    assert (process.returncode, "Slurm job" in printed) == (0, False), printed


def test_ctrl_c_cancels_the_jobs(start, tmp_path, write_tasks):
    process = start(write_tasks(gated("stuck", tmp_path / "gate")), *SLURM, "study=s")
    wait_until(lambda: queue("--states=RUNNING"), 120)
    process.send_signal(signal.SIGINT)
    assert "Resume with" in process.communicate(timeout=30)[0]
    wait_until(lambda: not queue(), 60)


def test_the_budget_holds_for_the_study(cli, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42")), delay=1) as server:
        prices = "model.prices.input=0", "model.prices.output=20000", "model.settings.max_tokens=50"  # a dollar a trial
        tasks = write_tasks(task("a"), task("b"), task("c"))
        status, printed = cli(tasks, *SLURM, *server.settings, *prices, "repeats=4", "budget_usd=5")
        assert (status, len(server.requests)) == (1, 5), printed


def test_nothing_is_submitted_for_bad_input(cli, write_tasks):
    assert cli(write_tasks(task()), *SLURM, "hide=none,timeout")[0] == 2
    status, printed = cli("tasks=tasks.yaml", "hydra/launcher=slurm", "hydra.launcher.partition=none-such")
    assert status == 2
    assert "partition" in printed
    assert queue() == []


def test_a_detached_study_decides_with_nobody_logged_in(cli, project, write_tasks, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    for passes in (5, 10):
        (project / f"{passes}.md").write_text(str(passes))
    tasks = write_tasks(*(task(str(number)) for number in range(10)))
    settings = tasks, *QUICK, *SLURM, "jobs=2", "instructions=5.md,10.md", "stop=decided", "repeats=10", "study=s"
    submit = shlex.join([sys.executable, "-m", "evalkit", *settings, "--detach"])
    shell = subprocess.run(["sh", "-c", f"{submit} && kill -KILL 0"], start_new_session=True)
    assert shell.returncode == -signal.SIGKILL
    wait_until(lambda: (jobs := queue()) and jobs[0].partition("_")[0] in cli("status")[1], 120)
    wait_until(lambda: "is not running" in cli("status", "--study=s")[1], 300)
    results = evalkit.load()
    assert (len(results.trials), results.rows("FROM unfinished"), results.decision.action) == (40, [], "ship")


def test_the_walk_through_on_a_factorial(cli, capsys, write_tasks):
    asked = Counter()

    def policy(request):
        """Hiding the timeout is 25 points better with SQL, and 25 points worse without."""
        shown = request.tools[0]["inputSchema"]["properties"]
        cell = request.prompt, request.body["model"], *sorted(shown), len(request.tools[0]["description"]) > 200
        asked[cell] += 1
        rate = 0.5 + ("timeout_ms" not in shown) * (0.25 if "sql" in shown else -0.25)
        return call("send", python="1") if Random(f"{cell} {asked[cell]}").random() < rate else Say("No.")

    write_tasks(*({"id": f"t{n}", "prompt": f"Job {n}.", "check": {"first_call": "send"}} for n in range(18)))
    submit, watch = (shlex.split(line)[1:] for line in blocks("factorial.md", "sh")[0].replace("\\\n", "").splitlines())
    with ModelServer("anthropic", policy, models=["A", "B"]) as server:
        printed = cli(*submit, *server.settings[3:], "jobs=2")[1] + cli(*watch)[1]
        wait_until(lambda: "is not running" in cli("status", "--study=big")[1], 300)
    exec(blocks("factorial.md", "python")[0])
    printed += capsys.readouterr().out
    print(printed)
    for line in "".join(blocks("factorial.md", "text")).splitlines():
        assert line in printed
