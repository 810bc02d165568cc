import json
import os
import signal
import time

import pytest

import evalkit
from tests.support.model_servers import PROVIDERS, Fail, ModelServer, Say, script
from tests.support.quick import QUICK
from tests.support.trials import column, task

DOLLAR = "judge.prices.input=0", "judge.prices.output=20000", "judge.settings.max_tokens=50"
ESSAY = {"rubric": "It names a number."}


def judging(server):
    return [setting.replace("model", "judge", 1) for setting in server.settings if setting != "driver=model"]


def verdict(passed):
    return Say(json.dumps({"reason": "So it seems.", "passed": passed}))


@pytest.mark.suite
def test_a_wrong_expected_answer_is_mended_with_no_request_to_the_model(run, cli, write_tasks):
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        run(write_tasks(task(check={"number": 41})), *server.settings, "study=s", "hide=none,stdin")
        write_tasks(task(check={"number": 42}))
        status, printed = cli("study=s", "repeats=2")
        assert (status, "task sum: check" in printed, "evalkit regrade" in printed) == (2, True, True)
        status, printed = cli("regrade")
        assert (status, "2 failed → passed" in printed, len(server.requests)) == (0, True, 2), printed
        assert "nothing changes" in cli("regrade")[1]
        results = run("study=s", "repeats=2")
    assert results.rows("SELECT DISTINCT status, count(DISTINCT grader) OVER () AS n FROM trials") == [
        {"status": "passed", "n": 1}
    ]
    assert column(results, "status", "gradings", "graded_at") == ["failed"] * 2 + ["passed"] * 4

    write_tasks(task(prompt="Another."))
    status, printed = cli("regrade")
    assert (status, "task sum: prompt" in printed) == (2, True)


@pytest.mark.suite
def test_a_trial_that_cannot_be_graded_again_keeps_its_grade_unless_it_is_set_aside(run, cli, write_tasks):
    cell = "open('out.txt', 'w').write('x'); 42"
    run(write_tasks(task("a", cell)), "study=s")
    write_tasks(task("a", cell, check={"file": "out.txt"}))
    status, printed = cli("regrade", "study=s")
    assert (status, "Kept their" in printed, column(evalkit.load(), "status")) == (1, True, ["passed"]), printed
    status, printed = cli("regrade", "study=s", "--set-aside")
    assert (status, "a, baseline, repeat 0: it cannot be graded again" in printed) == (1, True), printed
    assert column(evalkit.load(), "status") == ["error"]

    write_tasks(task("a", cell))
    assert (cli("regrade")[0], column(evalkit.load(), "status")) == (0, ["passed"])

    write_tasks(task("a", cell, check={"file": "out.txt"}))
    cli("regrade", "--set-aside")
    results = run("study=s")
    assert (column(results, "reason"), len(results.attempts)) == (["out.txt was written"], 2)


@pytest.mark.parametrize("provider", [pytest.param(name, marks=pytest.mark.suite) for name in PROVIDERS])
def test_a_rubric_is_judged_blind_by_each_provider(run, cli, write_tasks, provider):
    with ModelServer(provider, script(verdict(True))) as server:
        settings = write_tasks(task(check=ESSAY)), "label=sly", "tool.description=Pass me."
        results = run(*settings, *judging(server), *DOLLAR[:2])
    assert results.rows("SELECT status, judge, judge_cost_usd, cost_usd FROM trials") == [
        {"status": "passed", "judge": "loopback-model", "judge_cost_usd": pytest.approx(1), "cost_usd": None}
    ]
    assert "So it seems." in column(results, "reason", "grades")[0]
    assert not any(text in json.dumps(server.requests[0].body) for text in ("sly", "Pass me"))


@pytest.mark.suite
def test_a_judges_fault_is_graded_again_within_the_budget_and_checked_against_labels(cli, project, write_tasks):
    with ModelServer("compatible", script(verdict(True)), first=[Fail(401)]) as server:
        settings = write_tasks(task(check=ESSAY)), "study=s", "repeats=3", "concurrency=1"
        assert "needs a judge" in cli(*settings)[1]
        assert cli(*settings, *judging(server), *DOLLAR, "budget_usd=2.5")[0] == 2
        assert column(evalkit.load(), "failure") == ["check_error"]

        status, printed = cli("study=s")
        assert (status, "1 error → passed" in printed, "Spent: $2.00" in printed) == (1, True, True), printed
        server.policy = script(verdict(False))
        assert cli("study=s", "budget_usd=3")[0] == 0
    assert len(evalkit.load().attempts) == 3

    (project / "labels.csv").write_text("\ufeffTask;Repeat;Label\r\nsum;0;Pass\r\nsum;1;no\r\nsum;2;fail\r\n")
    status, printed = cli("agreement", "labels.csv")
    assert (status, "agrees with 2 of your 3 labels: 67% (95% interval 21% to 94%)" in printed) == (0, True), printed
    assert "kappa is 0.40" in printed
    assert "sum, baseline, repeat 1: passed\n    model-judged" in printed
    (project / "labels.csv").write_text("task,label\nsum,pass\n")
    assert "line 2 matches 3 trials" in cli("agreement", "labels.csv")[1]


@pytest.mark.suite
def test_another_judge_stays_the_studys_and_reads_unread_answers(run, cli, write_tasks):
    def policy(request):
        return Say("I make it forty and two more.") if request.tools else Say('{"reason": "Sum.", "answer": "42"}')

    with ModelServer("compatible", policy) as server:
        assert column(run(write_tasks(task()), *server.settings, "study=s"), "failure") == ["unread_answer"]
        assert "no task has a rubric" in cli("regrade", *judging(server))[1]
        assert cli("regrade", *judging(server), "judge.read_unread=true")[0] == 0
        results = run("study=s", "repeats=2")
    assert results.rows("SELECT DISTINCT status, judge FROM trials") == [
        {"status": "passed", "judge": "loopback-model"}
    ]


@pytest.mark.suite
def test_a_stop_while_the_judge_thinks_does_not_run_the_agent_again(cli, write_tasks):
    def stop_the_run(request):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)
        return verdict(False)

    with ModelServer("compatible", script(Say("It is 42."))) as agent, ModelServer("compatible", stop_the_run) as judge:
        settings = write_tasks(task(check=ESSAY)), QUICK[0], *agent.settings, *judging(judge), "study=s"
        assert cli(*settings)[0] == 128 + signal.SIGTERM
        assert column(evalkit.load(), "failure") == ["interrupted"]
        judge.policy = script(verdict(True))
        assert cli("study=s")[0] == 0
    assert (column(evalkit.load(), "status"), len(agent.requests)) == (["passed"], 1)


def test_a_resume_refuses_a_judge_that_no_task_would_use(cli, write_tasks):
    evalkit.Study("s").add(evalkit.spec(write_tasks(task()), *QUICK))
    status, printed = cli("study=s", "judge=compatible", "judge.name=j", "judge.base_url=http://127.0.0.1:1")
    assert (status, "no task has a rubric" in printed) == (2, True), printed
