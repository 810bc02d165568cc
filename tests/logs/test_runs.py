"""`evalkit import --runs`."""

import json

import pytest

import evalkit
from tests.logs.records import CODEX_START, assistant, call, event, item, result, session, user, write

TOKEN = "ghp_" + "a1B2" * 9
TABLE = "variant,task,repeat,passed\nold,a,1,true\nold,a,2,FALSE\nold,b,1,1\nnew,a,1,pass\nnew,a,2,0\nnew,b,1,\n"


@pytest.fixture
def imported(cli, project):
    def imported(text, *options):
        (project / "runs.csv").write_text(text)
        status, imported.said = cli("import", "--runs", "runs.csv", *options)
        return evalkit.load(study="runs") if status == 0 else None

    return imported


def test_a_table_alone_makes_a_study_that_waits_for_nothing_more(imported, cli):
    results = imported(TABLE)
    trials = results.rows("SELECT variant, task, repeat, status FROM trials WHERE variant = 'new' ORDER BY ALL")
    assert [tuple(row.values())[1:] for row in trials] == [("a", 0, "passed"), ("a", 1, "failed"), ("b", 0, "error")]
    assert [row["status"] for row in results.rows("FROM unfinished")] == ["error"]
    for command in ("compare", "explain", "report", "show"):
        assert cli(command)[0] in (0, 1), command


def test_measures_tags_and_models(imported):
    text = (
        "Variant;Task;Passed;Model;Tags;cost_usd;Score;Note\nold;a;yes;m1;x, y;0,25;3;fine\nold;a;no;m2;;1.234,5;;odd\n"
    )
    first, second = imported(text).rows("SELECT model, tags, cost_usd, metrics FROM trials ORDER BY model")
    assert first == {"model": "m1", "tags": ["x", "y"], "cost_usd": 0.25, "metrics": {"score": 3}}
    assert second == {"model": "m2", "tags": ["x", "y"], "cost_usd": 1234.5, "metrics": None}
    assert "hold no numbers: note" in imported.said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variant,task\na,b\n", "has no column passed"),
        ("variant,task,passed\na,b,0.7\n", "line 2: passed is '0.7'"),
        ("variant,task,passed\n,b,1\n", "line 2: its variant is empty"),
        ("variant,task,passed,repeat\na,b,1,1\na,b,0,1\n", "line 3 has the same variant, task and repeat as"),
        ("variant,task,passed,log\na,b,1,gone.jsonl\n", "gone.jsonl: no such file"),
        ("variant,task,passed,log\na,b,1,runs.csv\n", "is not a log of Claude Code or Codex"),
        ("variant,task,passed,seconds\na,b,1,2\na,c,1,3\na,d,1,long\n", "line 4: seconds is 'long'"),
        ("variant,task,passed,cluster\na,b,1,x\nc,b,1,y\n", "task b is in cluster y, but in x"),
    ],
)
def test_a_bad_table_is_refused_and_stores_nothing(imported, project, text, message):
    assert (imported(text), message in imported.said, (project / "results").exists()) == (None, True, False)


def test_a_study_holds_one_table_and_cannot_be_run(imported, cli):
    imported(TABLE)
    assert len(imported(TABLE).attempts) == 6
    assert imported(TABLE.replace("FALSE", "true")) is None
    assert "under a new --study" in imported.said
    for arguments in (["study=runs"], ["study=runs", "tasks=core"], ["regrade"]):
        status, said = cli(*arguments)
        assert (status, "was imported" in said) == (2, True)


def test_a_variant_that_lacks_runs_is_named(imported):
    imported(TABLE.replace("new,a,2,0\n", ""))
    assert "less often than another: 1, such as a under new" in imported.said


def test_tokens_are_split_by_what_each_request_carried(imported, project, cli):
    records = [
        user("Close it."),
        *call("find", "x" * 2000, tokens=1000, output=20),
        *call("close", tokens=1520, output=30, cached=1000),
        assistant("Done.", tokens=1560, output=5, cached=1520),
    ]
    write(project / "logs/a.jsonl", session(*records))
    imported("variant,task,passed,log\nold,a,1,logs/a.jsonl\n")
    sources = {each["source"]: each["tokens"] for each in json.loads(cli("explain", "--json", "-")[1])["token_sources"]}
    carried_output = 20 * 2 + 30
    assert sources == pytest.approx(
        {
            "definitions and prompt": 1000 * 3,
            "results of find": 500 * 2,
            "results of close": 10,
            "the model's output": 55 + carried_output,
        },
        abs=0.5,
    )


def test_a_request_on_a_torn_line_is_made_up_from_the_totals(imported, project):
    records = [*call("find", tokens=1000), *call("peek", tokens=1500), assistant("Done.", tokens=1600)]
    records[2] = json.dumps(records[2])[:60]
    write(project / "a.jsonl", [*records, result(4100, 30)])
    results = imported("variant,task,passed,log\nold,a,1,a.jsonl\n")
    sources = {row["tool"] or row["kind"]: row["input_tokens"] for row in results.rows("FROM token_sources")}
    assert (sources["start"], sum(sources.values()), "unknown" in sources) == (3000, pytest.approx(4100), False)
    assert "Skipped lines that cannot be read: 1." in imported.said


def test_no_secret_of_a_log_is_stored(imported, project):
    asked = call("log_in", f"Welcome, {TOKEN} of ACME-77", arguments={"password": "opensesame"})
    write(project / "a.jsonl", [user(f"Use {TOKEN}."), *asked, result(100, 10, result=TOKEN, is_error=True)])
    results = imported("variant,task,passed,log\nold,a,0,a.jsonl\n", "--redact", r"ACME-\d+")
    stored = str([results.rows(f"FROM {view}") for view in ("_latest", "definitions", "runs")]) + imported.said
    assert ("Welcome" in stored, [each for each in (TOKEN, "opensesame", "ACME-77") if each in stored]) == (True, [])


def test_consoles_replies_are_read_as_in_a_trial(imported, project):
    raised = 'Traceback (most recent call last):\n  File "<mcp-console:python:e1>", line 1\nNameError: x\n'
    running = "\n[elapsed: 1s]\n[running; poll with an empty send]"
    cells = [call("send", raised, arguments={"python": "x"}), call("send", running, arguments={"sql": "FROM t"})]
    write(project / "a.jsonl", [user("Go."), *cells[0], *cells[1], *call("send", "Error: no table t")])
    write(project / "b.jsonl", [user("Go."), *call("send", "Error: is what I mailed", arguments={"to": "Ann"})])
    results = imported("variant,task,passed,log\nold,a,0,a.jsonl\nold,b,0,b.jsonl\n")
    outcomes = [row["outcome"] for row in results.rows("SELECT outcome FROM calls ORDER BY task, step")]
    assert outcomes == ["exception", "running", "exception", "ok"]
    counts = results.rows("SELECT cell_errors, polls FROM trials ORDER BY task")
    assert counts == [{"cell_errors": 2, "polls": 1}, {"cell_errors": 0, "polls": 0}]
    assert "polls a running cell" in results.behaviours.text.tolist()


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize("client", ["claude_code", "codex"])
def test_a_session_that_ends_in_the_providers_error_is_pointed_out(imported, project, client, goes_on):
    *records, reply = {
        "claude_code": [user("Go."), assistant("Limit reached") | {"isApiErrorMessage": True}, assistant("No.")],
        "codex": [
            CODEX_START,
            event("error", message="Limit reached"),
            item("message", role="assistant", content="No."),
        ],
    }[client]
    write(project / "a.jsonl", records + [reply] * goes_on)
    imported("variant,task,passed,log\nold,a,0,a.jsonl\n")
    assert ("(Limit reached)" in imported.said) is not goes_on


def test_a_call_in_which_codex_was_killed_is_kept(imported, project):
    asked = {"type": "mcp_tool_call", "server": "desk", "tool": "find", "arguments": {}, "status": "in_progress"}
    records = [
        {"type": "thread.started"},
        {"type": "item.started", "item": asked | {"id": "1"}},
        {"type": "item.completed", "item": asked | {"id": "1", "status": "completed", "result": {"content": "x"}}},
        {"type": "item.started", "item": asked | {"id": "2"}},
    ]
    write(project / "a.jsonl", records)
    results = imported("variant,task,passed,log\nold,a,0,a.jsonl\n")
    assert [row["outcome"] for row in results.rows("FROM calls ORDER BY step")] == ["ok", "unanswered"]


def test_the_tables_tokens_replace_the_logs_in_the_total_and_its_sources(imported, project):
    write(project / "a.jsonl", [user("Go."), *call("find", tokens=1000), assistant("Done.", tokens=1500)])
    results = imported("variant,task,passed,log,input_tokens,output_tokens\nold,a,1,a.jsonl,5000,70\n")
    assert results.trials.total_tokens[0] == pytest.approx(results.token_sources.tokens.sum()) == 5070


def test_an_explanation_counts_the_runs_that_it_has_no_calls_of(imported, project, cli):
    write(project / "a.jsonl", [user("Go."), *call("find")])
    imported("variant,task,passed,log\nold,a,1,a.jsonl\nnew,a,0,\n")
    assert "with no calls on record: 1 trial." in cli("explain")[1]
