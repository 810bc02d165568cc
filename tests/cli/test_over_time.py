"""Studies that outlive the terminal, stores from several machines, and one suite over time."""

import re
import shutil
import signal
import threading
from pathlib import Path
from random import Random

import pytest

import evalkit
from evalkit.cli import run as run_command
from evalkit.store.activity import activities
from tests.support.model_servers import ModelServer, call
from tests.support.stores import Study, presentation
from tests.support.trials import wait_until


@pytest.fixture
def slow(write_tasks):
    """A study whose second repeat waits until `go` is set."""

    def policy(request):
        if server.requests[4:]:
            server.go.wait(60)
        return call("peek" if int(request.prompt) or request.tools[0]["name"] == "peek" else "bump", id=1)

    tasks = write_tasks(*({"id": str(n), "prompt": str(n), "check": {"first_call": "peek"}} for n in range(2)))
    with ModelServer("compatible", policy) as server:
        server.go = threading.Event()
        server.study = "server=helpdesk", tasks, "tool_order=advertised,reversed", "repeats=2", *server.settings
        yield server
        server.go.set()


@pytest.mark.suite
def test_a_detached_study_is_watched_cancelled_and_resumed(cli, slow, project):
    status, said = cli(*slow.study, "study=s", "concurrency=1", "--detach")
    assert (status, "evalkit status --study=s" in said) == (0, True), said
    wait_until(lambda: "Study s is running. 4 of 8 planned trials have finished." in cli("status")[1])
    said = cli("compare")[1] + cli("studies")[1]
    assert ("still running" in said, "Resume" in said, "missing" in said) == (True, False, False)
    assert (cli("cancel")[0], activities(project / "results"), cli("cancel")[0]) == (0, [], 2)
    slow.go.set()
    assert cli("study=s")[0] == 0
    assert "is not running. 8 of 8" in cli("status", "--study=s")[1]


@pytest.mark.suite
def test_a_hang_up_cancels_nothing(start, slow):
    process = start(*slow.study)
    wait_until(lambda: slow.requests[4:])
    process.send_signal(signal.SIGHUP)
    slow.go.set()
    assert process.wait() == 0


def test_redirected_output_gets_lines_of_progress(cli, slow, monkeypatch):
    monkeypatch.setattr(run_command, "PROGRESS_SECONDS", 0)
    slow.go.set()
    assert re.search(r"\d:\d\d  \d of 8 trials", cli(*slow.study)[1])


@pytest.mark.suite
def test_two_stores_merge_to_the_verdict_of_one_run(run, cli, slow, project):
    slow.go.set()
    for store, seed in {"a": 1, "b": 2}.items():
        run(*slow.study, "study=s", f"results={store}", f"seed={seed}")
    shutil.copytree(project / "b/studies/s", project / "sent-by-mail")
    assert cli("merge", "a", "sent-by-mail")[1] == "Study s: 16 new attempts.\n"
    assert cli("merge", "a", "b")[1] == "Study s: nothing new.\n"
    merged, whole = evalkit.load(), run(*slow.study[:3], *slow.study[4:], "repeats=4", "results=whole")
    assert sorted(set(merged.trials.repeat)) == [0, 1, 2, 3]
    columns = ["difference", "suite_low", "suite_high", "suite_verdict", "trials"]
    assert evalkit.compare(merged)[columns].equals(evalkit.compare(whole)[columns])

    run(*slow.study, "study=s", "results=other", "limits.turns=3")
    status, said = cli("merge", "other")
    assert (status, "Study s" in said, "setting limits" in said, len(evalkit.load().trials)) == (2, True, True, 16)


@pytest.fixture
def weeks(project):
    random = Random(0)
    for week, rate in enumerate([0.8, 0.8, 0.8, 0.3, 0.3]):
        study = Study(project / "results", f"week{week}").variant("baseline", presentation(str(week // 3)))
        study.look = 1 + 7 * week
        for repeat in range(3):
            study.outcomes("baseline", "".join("P" if random.random() < rate else "F" for _ in range(20)), repeat)
        study.save()


def test_trend_names_the_point_of_change(cli, weeks):
    status, said = cli("trend", "-o", "trend.png")
    assert (status, re.findall(r"It changed at (\w+)", said), Path("trend.png").stat().st_size > 1000) == (
        0,
        ["week3"],
        True,
    )
    assert evalkit.load().trend().change.notna().tolist() == [False, False, False, True, False]


def test_two_studies_or_two_models_as_the_sides(cli, weeks, project):
    assert re.search(r"week4 +worse", cli("compare", "--study=week0", "--study=week4")[1])
    assert evalkit.load(study=["week4", "week0"]).studies == ["week4", "week0"]
    Study(project / "results", "models").outcomes("baseline", "F" * 12).outcomes(
        "baseline", "P" * 12, model="big"
    ).save()
    assert re.search(r"some-model +worse|big +better", cli("compare", "--study=models", "--sides=model")[1])
