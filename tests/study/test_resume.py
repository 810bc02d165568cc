import errno
import os

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import Fail, ModelServer, Say, script
from tests.support.trials import column, task


@pytest.mark.suite
def test_a_study_is_extended_without_running_anything_twice(run, cli, project, write_tasks):
    (project / "d.md").write_text("First wording.")
    arguments = write_tasks(task("a")), "description=generated,d.md", "study=s"
    first = run(*arguments).rows("FROM attempts")
    assert run(*arguments).rows("FROM attempts ORDER BY attempt_id") == sorted(first, key=lambda row: row["attempt_id"])

    (project / "d.md").write_text("Second wording.")
    labels = column(run(*arguments), "variant", "attempts", "finished_at")
    assert sorted(labels[:2]) == ["baseline", "description=d.md"]
    assert [label[:17] for label in labels[2:]] == ["description=d.md@"]
    assert "changed prose: send description, 14 → 15 bytes" in cli("history", "description=d.md")[1]

    results = run("study=s", "repeats=2")  # alone, it goes on with the last settings
    assert results.rows("FROM unfinished") == []
    assert results.rows("SELECT variant, look FROM attempts WHERE repeat = 1 ORDER BY 1") == [
        {"variant": "baseline", "look": 3},
        {"variant": labels[2], "look": 3},
    ]

    (project / "d.md").write_text("First wording.")
    results = run(write_tasks(task("a"), task("b")), "description=d.md", "study=s", "repeats=1")
    assert results.rows("SELECT variant FROM attempts WHERE task = 'b'") == [{"variant": "description=d.md"}]
    assert column(results, "baseline", "runs", "started_at")[-1] == "baseline"


@pytest.mark.suite
def test_a_new_variant_takes_over_the_studys_tasks(run, cli, write_tasks):
    run(write_tasks(task("a"), task("b"), name="my tasks.yaml"), "select.ids=b", "limits.turns=7", "study=s")
    assert column(run("study=s", "hide=stdin"), "task") == ["b", "b"]
    printed = cli("--dry-run", "study=s", "hide=control", write_tasks(task("c")))[1]
    assert "baseline has none of these tasks under driver=scripted" in printed
    run("study=s", "tasks=tasks.yaml")
    assert "Tasks: b, c" in cli("--dry-run", "driver=replay", "replay.study=s")[1]


@pytest.mark.suite
def test_changes_under_the_same_name_are_refused_by_name(run, project, write_tasks):
    (project / "data.txt").write_text("1")
    original = task(files=["data.txt"])
    run(write_tasks(original), "study=s")
    for changed, extra, message in [
        ({"prompt": "Other."}, [], "task sum: prompt"),
        ({"check": {"number": 41}}, [], "task sum: check"),
        ({}, ["limits.seconds=5"], "limits: seconds was 600, now 5"),
        ({}, ["server.sandbox=false"], "server console: sandbox was on, now off"),
    ]:
        with pytest.raises(EvalkitError, match=message):
            run(write_tasks(original | changed), "study=s", "repeats=2", *extra)
    (project / "data.txt").write_text("2")
    with pytest.raises(EvalkitError, match=r"task sum: file data\.txt"):
        run("tasks=tasks.yaml", "study=s", "repeats=2")
    assert len(evalkit.load("results").attempts) == len(evalkit.load("results").rows("FROM runs")) == 1


@pytest.mark.suite
def test_a_models_changed_settings_are_refused(run, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        arguments = write_tasks(task()), *server.settings, "study=s"
        run(*arguments, "model.settings.temperature=0")
        with pytest.raises(EvalkitError, match=r"temperature was 0, now 1"):
            run(*arguments, "model.settings.temperature=1")
        run(*arguments, "model.settings.temperature=0,1")
        assert len(server.requests) == 2


@pytest.mark.suite
def test_a_mended_model_setting_takes_the_place_of_a_refused_one(cli, write_tasks):
    def policy(request):
        return Fail(404) if request.body["temperature"] == 9 else Say("ANSWER: 42")

    with ModelServer("compatible", policy) as server:
        arguments = write_tasks(task()), *server.settings, "study=s"
        assert cli(*arguments, "model.settings.temperature=9")[0] == 2
        assert cli(*arguments, "model.settings.temperature=1")[0] == 0
    assert column(evalkit.load("results"), "status", "attempts") == ["passed"]


@pytest.mark.suite
def test_a_checks_error_is_graded_again_and_stays_visible(run, project, tmp_path, write_tasks):
    mended = tmp_path / "helper.py"  # a regrade may read new code, but no new data
    (project / "checks.py").write_text(f"def flaky(answer):\n    return bool(open({str(mended)!r}))\n")
    arguments = write_tasks(task(check={"function": "checks.py:flaky"})), "study=s"
    assert column(run(*arguments), "status", "unfinished") == ["error"]
    mended.touch()
    results = run(*arguments)
    assert column(results, "status", "gradings", "grading") == ["error", "passed"]
    assert (column(results, "status"), len(results.attempts)) == (["passed"], 1)
    assert len(results.calls) == 1


@pytest.mark.suite
def test_a_study_that_several_commands_built_resumes_and_grows_whole(run, tmp_path, write_tasks):
    mended = tmp_path / "mended"
    run(write_tasks(task(setup=f"test -e {mended}")), "study=s")
    mended.touch()
    assert column(run("study=s", "hide=stdin"), "variant", "unfinished") == ["baseline"]
    assert column(run("study=s"), "status") == ["passed", "passed"]
    added = run("study=s", "repeats=2").rows("SELECT variant, look FROM attempts WHERE repeat = 1 ORDER BY 1")
    assert added == [{"variant": "baseline", "look": 3}, {"variant": "hide=stdin", "look": 3}]


@pytest.mark.suite
def test_a_new_variant_takes_over_the_studys_client(run, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        run(write_tasks(task()), *server.settings, "client=tools_only", "client.decoys=2", "study=s")
        results = run(*server.settings, "description=minimal", "study=s")
    assert column(results, "client") == ["tools_only decoys=2"] * 3  # the baseline runs a fresh round


@pytest.mark.suite
def test_a_command_given_again_takes_over_nothing_from_later_ones(run, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        first = write_tasks(task()), *server.settings, "study=s"
        run(*first)
        run(*first, "hide=stdin", "client=deferred", "repeats=2")
        run(*first)
        assert len(server.requests) == 1 + 2 * 2  # the baseline runs beside the new variant


@pytest.mark.suite
def test_an_experiments_budget_holds_for_every_resumed_run_of_a_moved_store(run, project, write_tasks):
    (project / "conf" / "experiment").mkdir(parents=True)
    (project / "conf" / "experiment" / "e.yaml").write_text("budget_usd: 1.5\nhide: stdin")
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        prices = "model.prices.input=0", "model.prices.output=20000", "model.settings.max_tokens=50"  # a dollar a trial
        common = *server.settings, *prices, "study=s", "results=pilot"
        run(write_tasks(task()), *common, "repeats=3", "budget_usd=1.5")
        run(*common, "+experiment=e")
        (project / "pilot").rename(project / "results")
        assert len(run("study=s").rows("FROM unfinished")) == 6
        assert len(server.requests) == 1


@pytest.mark.suite
def test_an_earlier_run_that_cannot_be_built_holds_up_no_other(run, cli, project, write_tasks):
    (project / "a.md").write_text("Soon gone.")
    run(write_tasks(task()), "description=a.md", "study=s")
    run("hide=stdin", "study=s")
    (project / "a.md").unlink()
    assert "no longer work" in cli("study=s", "repeats=2")[1]
    assert column(evalkit.load("results"), "variant") == ["description=a.md", "hide=stdin", "hide=stdin"]


@pytest.mark.suite
def test_no_resume_is_offered_for_a_task_that_is_gone(run, cli, project, write_tasks):
    (project / "checks.py").write_text("def broken(answer):\n    raise OSError\n")
    run(write_tasks(task("a"), task("b", check={"function": "checks.py:broken"})), "study=s")
    write_tasks(task("a"))
    status, printed = cli("study=s")
    assert (status, "Restore their tasks" in printed, "Resume with" in printed) == (1, True, False)


@pytest.mark.suite
def test_a_full_disk_stops_the_run_and_loses_no_stored_trial(cli, project, write_tasks, monkeypatch):
    replace = os.replace
    monkeypatch.setenv("HOME", str(project.parent / "home"))

    def fill_up(source, target):
        if target.parent.name == "attempts" and list(target.parent.glob("*.parquet")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fill_up)
        status, printed = cli(write_tasks(task()), "study=s", "repeats=3", "concurrency=1")
    assert status == 2
    assert "No space left on device" in printed
    assert printed.rstrip().endswith("study=s")
    assert column(evalkit.load("results"), "repeat") == [0, 1]
    assert cli("study=s")[0] == 0
    assert column(evalkit.load("results"), "repeat", "attempts") == [0, 1, 2]


@pytest.mark.suite
def test_a_budget_holds_across_two_runs_at_once(start, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42")), delay=0.3) as server:
        prices = "model.prices.input=0", "model.prices.output=20000", "model.settings.max_tokens=50"  # a dollar a trial
        arguments = write_tasks(task()), *server.settings, *prices, "study=s", "repeats=12", "concurrency=4"
        runs = [start(*arguments, "budget_usd=5.5") for _ in range(2)]
        printed = [process.communicate(timeout=120)[0] for process in runs]
        assert [process.returncode for process in runs] == [1, 1], printed
        assert len(server.requests) == 5
    assert all("budget_usd=5.5 may not cover them" in text for text in printed)
    assert column(evalkit.load("results"), "cost_usd", "attempts") == pytest.approx([1] * 5)


def test_a_mistyped_name_does_not_start_the_default_study(cli):
    settings = "server=helpdesk", "tasks=helpdesk", "select.limit=1"
    assert cli(*settings, "study=killed1")[0] == 0
    status, said = cli("study=kiled1", "--dry-run")
    assert (status, "Did you mean killed1?" in said) == (2, True)
    assert cli("study=killed2", "--dry-run")[0] == cli(*settings, "study=kiled1", "--dry-run")[0] == 0
