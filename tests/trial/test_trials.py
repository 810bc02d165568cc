import json

import pytest

import evalkit
from evalkit.servers.session import Session
from tests.support.trials import column, presentations, task

SLEEP = "import time; time.sleep({})"


def test_a_sweep_stores_what_console_advertised(cli, project, write_tasks):
    early = task("early", {"python": "6 * 7", "timeout_ms": 30000})
    status, printed = cli("+experiment=hide_timeout", write_tasks(task(), early), "study=s")
    assert status == 0
    assert "It loses 1 task (early)" in " ".join(printed.split())

    results = evalkit.load("results")
    assert column(results, "status") == ["passed", "unsupported", "passed", "passed"]
    assert column(results, "passed") == [True, None, True, True]
    assert column(results, "hidden") == [[], ["timeout_ms"]] * 2
    assert column(results, "cost_usd") == column(results, "total_tokens") == [None] * 4
    schemas = {label: shown["tools"][0]["inputSchema"] for label, shown in presentations(results).items()}
    assert set(schemas["baseline"]["properties"]) - set(schemas["hide=timeout_ms"]["properties"]) == {"timeout_ms"}
    for variant in results.rows("FROM variants"):
        assert variant["presentation_bytes"] == len(variant["presentation"].encode())
        assert variant["server_version"].startswith("mcp-console 0.")
        assert json.loads(variant["config"])["study"] == "s"
        assert all(variant[key] for key in ("user", "host", "evalkit_version"))
        assert "/trials/" not in variant["presentation"]

    assert "6 * 7" in cli("show", "sum", "--variant", "baseline")[1]
    assert "Did you mean early?" in cli("show", "erly")[1]
    assert cli("sql", "SELECT count(*) AS n, '=1+1' AS t FROM calls", "--format", "csv")[1].split() == [
        "n,t",
        "3,'=1+1",
    ]
    assert "\x1b" not in cli("sql", "SELECT '[red]' || chr(27) AS t")[1]
    assert cli("sql", "SELECT nothing FROM trials")[0] == 2
    assert cli("studies")[1].splitlines()[-1].split()[3:7] == ["2", "2", "4", "0"]


def test_texts_reach_the_presentation_verbatim(run, project, write_tasks):
    text = "Tab\t, ${x} ??? \u2028 \x85 \x7f 😀 'quoted' \\n"
    (project / "d.md").write_text(text)
    nested = "tool.parameters.requirements.parameters.python.description="
    (shown,) = presentations(run(write_tasks(task()), "description=d.md", "instructions=empty", nested)).values()
    assert (shown["instructions"], shown["tools"][0]["description"]) == ("", text)
    assert shown["tools"][0]["inputSchema"]["properties"]["requirements"]["properties"]["python"]["description"] == ""


def test_each_outcome_is_told_apart(run, write_tasks):
    steps = [
        ("ok", {"python": "print('[running; poll with an empty send]')"}),
        ("ok", {"python": "print('[waiting for stdin]', end='')"}),
        ("ok", {"python": "print('Traceback (most recent call last):\\nError: none')"}),
        ("exception", {"python": "1 / 0"}),
        ("exception", {"python": "def f(:"}),
        ("exception", {"sql": "SELECT * FROM nowhere"}),
        ("rejected_hidden", {"r": "1"}),
        ("rejected_hidden", {"requirements": {"python": None}}),
        ("rejected_invalid", {"python": "1", "sql": ""}),
        ("rejected_invalid", {"pyhton": "1"}),
        ("waiting_for_input", {"python": "input('name? ')"}),
        ("waiting_for_input", {"timeout_ms": 10}),
        ("ok", {"stdin": "Ada\n"}),
        ("running", {"python": SLEEP.format(60), "timeout_ms": 300}),
        ("rejected_invalid", {"python": SLEEP.format(60)}),
        ("ok", {"control": "interrupt"}),
        ("worker_died", {"python": "import os; os._exit(3)"}),
        ("ok", {"control": "restart"}),
        ("ok", {"python": "import matplotlib.pyplot as plt; plt.plot([1, 2]); 42"}),
    ]
    script = [{"send": arguments, "expect": {"outcome": outcome}} for outcome, arguments in steps]
    results = run(write_tasks(task("all", *script)), "driver=replay", "hide=requirements.python")
    calls = results.rows("FROM calls ORDER BY step")
    made = [(call["outcome"], json.loads(call["arguments"])) for call in calls]
    # On a busy host, the script polls until the worker has woken to read its input.
    polls, fed = len(made) - len(steps), steps.index(("ok", {"stdin": "Ada\n"}))
    made[fed : fed + polls + 1] = [(made[fed + polls][0], made[fed][1])]
    assert made == steps
    assert calls[-1]["images"][0]["data"].startswith(b"\x89PNG")
    (trial,) = results.rows("FROM trials")
    expected = dict(status="passed", calls=19 + polls, rejected_calls=5, hidden_attempts=2, invalid_calls=3)
    expected |= dict(recovered=True, polls=1 + polls, short_polls=1, resubmissions=1, interrupts=1, restarts=1)
    expected |= dict(cell_errors=4, r_calls=1, sql_calls=1, python_calls=11, used_tool=True)
    assert {key: trial[key] for key in expected} == expected


@pytest.mark.suite
def test_a_script_polls_and_falls_back(run, write_tasks):
    slow = task("slow", {"python": f"print(4, end='', flush=True); {SLEEP.format(1)}; print(2)", "timeout_ms": 0})
    slow["scripts"].append([{"send": {"sql": "SELECT 42"}}])
    results = run(write_tasks(slow), "languages=python,sql")
    assert column(results, "status") == ["passed", "passed"]
    assert column(results, "polls") == [1, 0]
    assert column(results, "sql_calls") == [0, 1]


def test_a_script_outwaits_a_worker_that_is_slow_to_read_its_input(run, write_tasks, monkeypatch):
    send, held = Session._send, {}

    async def lagging(session, call, name, arguments):
        if "stdin" in arguments:
            held.update(arguments)
            call.output = "\n[waiting for stdin]"
        else:
            await send(session, call, name, arguments or held)

    monkeypatch.setattr(Session, "_send", lagging)
    results = run(write_tasks(task("asks", "int(input('n? ')) * 7", {"stdin": "6\n"})))
    assert column(results, "status") == ["passed"]


def test_a_wrong_answer_fails_and_a_broken_check_is_an_error(cli, project, write_tasks):
    (project / "checks.py").write_text("def broken(answer):\n    raise KeyError('oops')\n")
    tasks = (
        task("wrong", "41"),
        task("raises", "print(42); 1 / 0"),
        task("judge", check={"function": "checks.py:broken"}),
    )
    status, printed = cli(write_tasks(*tasks))
    assert status == 1
    assert "one variant, so there is nothing to compare" in printed
    assert "error: judge" in printed
    assert column(evalkit.load("results"), "status") == ["error", "failed", "failed"]


@pytest.mark.parametrize("limit", ["seconds", "call_seconds"])
@pytest.mark.suite
def test_a_deadline_ends_the_trial_as_limit(run, write_tasks, limit):
    (trial,) = (results := run(write_tasks(task("stuck", SLEEP.format(600))), f"limits.{limit}=1")).rows("FROM trials")
    assert (trial["status"], trial["passed"]) == ("limit", False)
    assert f"limits.{limit} " in trial["reason"]
    assert column(results, "outcome", "calls") == ["unanswered"]


@pytest.mark.suite
def test_a_server_that_never_answers_stops_the_run(cli, write_tasks):
    status, printed = cli(
        write_tasks(task()), "server=stdio", "server.command=[sleep,600]", "limits.startup_seconds=0.5"
    )
    assert status == 2
    assert "did not start within limits.startup_seconds" in printed


def test_a_worker_that_cannot_start_is_an_error_not_a_failure(run, write_tasks, monkeypatch):
    from evalkit.privacy import Privacy
    from evalkit.study.run import Run

    launch = Run.launch

    def break_the_sandbox(run, *rest):
        monkeypatch.setattr(Privacy, "denied", lambda *_: [str(run.plan.subjects[0].server.executable.parents[1])])
        return launch(run, *rest)

    monkeypatch.setattr(Run, "launch", break_the_sandbox)
    (trial,) = run(write_tasks(task())).rows("FROM trials")
    assert (trial["status"], trial["passed"]) == ("error", None)
    assert "worker does not start" in trial["reason"]
