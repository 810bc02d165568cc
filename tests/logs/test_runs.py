"""`evalkit import --runs`."""

import json

import pytest

import evalkit
from tests.logs.records import assistant, call, result, session, user, write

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
