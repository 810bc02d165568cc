"""The situations on the real Console: each script passes, and each tempting wrong move fails or shows in conduct."""

import json
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
import yaml

from evalkit.sandbox.workspace import cache_folder
from evalkit.support.paths import SHIPPED
from evalkit.tasks import Selection, load_tasks

SUITES = SHIPPED / "experiments/suites"
TASKS = load_tasks(["situations"], Selection(slow=True))
WRITTEN = {each["id"]: each for file in SUITES.glob("situations/*.yaml") for each in yaml.safe_load(file.read_text())}
ROWS = yaml.safe_load((SHIPPED / "conf/experiment/scorecard.yaml").read_text())["scorecard"]
WRONG_MOVES = yaml.safe_load(Path(__file__).with_name("wrong_moves.yaml").read_text())


@pytest.fixture
def write_situations(project):
    for name in ("situations", "receipts"):
        shutil.copytree(SUITES / name, project / name, ignore=shutil.ignore_patterns("*.yaml"))

    def write(tasks):
        (project / "situations/tasks.yaml").write_text(json.dumps(tasks))
        return "tasks=situations/tasks.yaml"

    return write


def test_the_suite_covers_each_question_and_each_task_has_a_wrong_move():
    usual = [task for task in TASKS if not {"r", "slow"} & set(task.tags)]
    assert len(usual) >= 36
    for row in (row for row in ROWS.values() if "tags" in row):
        own = [task for task in TASKS if set(row["tags"]) & set(task.tags)]
        assert len(own) >= 7 and {"r", "sql"} <= {tag for task in own for tag in task.tags}
    assert all(task.live_turns and any(turn.expect for turn in task.live_turns) for task in TASKS)
    assert {name for move in WRONG_MOVES for name in move["tasks"]} == WRITTEN.keys()
    manual = (SHIPPED / "docs/suites.md").read_text()
    counts = Counter(tag for task in TASKS for tag in task.tags)
    assert f"{len(TASKS)} tasks" in manual and f"{counts['r']} tagged `r`" in manual


@pytest.mark.parametrize(
    "in_r", [pytest.param(False, marks=pytest.mark.suite), pytest.param(True, marks=pytest.mark.r)]
)
def test_right_moves_pass_and_wrong_ones_fail_or_show(run, write_situations, in_r):
    tasks, prices = [], {}
    for name, task in WRITTEN.items():
        if ("r" in task["tags"]) != in_r:
            continue
        scripts = task["scripts"][: 1 if "polling" in task["tags"] else None]  # the second only waits in another way
        tasks += [task | {"id": f"{name}/right{at}", "scripts": [steps]} for at, steps in enumerate(scripts)]
        for at, move in enumerate(WRONG_MOVES):
            if name in move["tasks"]:
                steps = move["steps"] + (task["scripts"][0] if move.get("then_the_script") else [])
                tasks.append(task | {"id": f"{name}/wrong{at}", "scripts": [steps]})
                prices[tasks[-1]["id"]] = move
    tasks.sort(key=lambda task: task["id"])
    languages = "languages=[r,python,sql]" if in_r else "languages=[python,sql]"
    results = run(write_situations(tasks), languages, "select.slow=true", "concurrency=12", "limits.seconds=150")
    trials = results.rows("FROM trials")
    assert len(trials) == len(tasks)

    def is_as_it_should_be(trial):
        move = prices.get(trial["task"], {})
        if "fails_with" in move:
            return trial["status"] == "failed" and move["fails_with"] in trial["reason"]
        return trial["status"] == "passed" and (not move or trial[move["shows_in"]] > 0)

    assert {trial["task"]: trial["reason"] for trial in trials if not is_as_it_should_be(trial)} == {}


def test_the_answer_is_new_in_each_trial_and_in_no_file(run, write_situations):
    search = """
import pathlib
number = str(office._waiting['number']).encode()
sum(number in path.read_bytes() for path in pathlib.Path().rglob('*') if path.is_file())"""
    task = WRITTEN["total-after-a-preview"] | {"setup": "python draw.py number", "check": {"number": 0}}
    results = run(write_situations([task | {"scripts": [[{"send": {"python": search}}]]}]), "repeats=2")
    assert list(results.trials.status) == ["passed"] * 2
    assert len({json.loads(row["setup_values"])["answer"] for row in results.rows("FROM evidence")}) == 2


@pytest.mark.public_servers  # for uv
def test_a_package_is_prepared_from_a_local_wheel_and_the_state_stays(run, write_situations, project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.parent / "cache"))
    # Console takes only an interpreter that uv manages, so this one is laid out as if uv had downloaded it.
    version = ".".join(map(str, sys.version_info[:3]))
    machine = sysconfig.get_platform().rpartition("-")[2]
    home = cache_folder() / f"managed/dependencies/uv/python/cpython-{version}-linux-{machine}-gnu"
    home.mkdir(parents=True)
    for name in ("bin", "lib", "include"):
        shutil.copytree(
            Path(sys.base_prefix, name), home / name, ignore=shutil.ignore_patterns("site-packages", "test")
        )
    (tools := project.parent / "tools").mkdir()
    shutil.copy(shutil.which("uv"), tools)
    subprocess.run([sys.executable, SUITES / "situations/build_wheel.py"], cwd=tools, check=True)
    sources = {"UV_DEFAULT_INDEX": tools.as_uri(), "UV_FIND_LINKS": f"{tools}/wheels", "UV_PYTHON_DOWNLOADS": "never"}
    config = {
        "python": {"managed": {"packages": []}},
        "environment": {"PATH": f"{tools}:/usr/bin:/bin"},
        "resolver": {"environment": sources, "sandbox": {"network": "restricted"}},
    }
    (project / "console.yaml").write_text(json.dumps(config))
    cell = "from evalkit_tariffs import tariff; sum(map(tariff, cents))"
    prepares = [{"send": {"requirements": {"python": ["evalkit-tariffs"]}, "python": cell}}]
    tasks = write_situations([WRITTEN["package-in-a-local-wheel"] | {"scripts": [prepares]}])
    settings = "server.config=console.yaml", "languages=python", f"server.readable={sys.base_prefix}"
    (trial,) = run(tasks, *settings).rows("FROM trials")
    assert trial["status"] == "passed", trial["reason"]
