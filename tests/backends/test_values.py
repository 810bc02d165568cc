"""Each trial's own piece of a backend: values, credentials, a task's own server, and turns."""

import json
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit
from evalkit.errors import EvalkitError
from evalkit.report.formats import transcripts
from evalkit.study.turns import Turns
from evalkit.support.placeholders import with_placeholders
from evalkit.tasks import load_tasks
from evalkit.tasks.commands import VALUE_PREFIX, with_values
from tests.backends.support import STDIO, at, overlapped, put, task
from tests.support.attempts import make_task
from tests.support.model_servers import ModelServer, answer_with_last_result, call, script
from tests.support.trials import column

NASTY = """it's "a" $(touch gone) `id` \\ * {other} ; # é"""
PLACES = [
    "printf %s {v}",
    'printf %s "{v}"',
    "printf %s '{v}'",
    """: "it's" '"' \\'; printf %s "$(printf %s '{v}')\"""",
    "# it's a comment\nprintf %s {v}",
    "cat <<END | tr -d '\\n'\n{v}\nEND",
    ": <<'END'\nit's\nEND\nprintf %s {v}",
]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.text("a '\"\\$`(){}*;#&|<>~!é-", max_size=12) | st.just(NASTY))
def test_a_value_stays_text_wherever_it_stands_in_a_command(value):
    command = "\necho\n".join(with_values(place, {"v": value}) for place in PLACES)
    printed = subprocess.check_output(["/bin/sh", "-ec", command], env={f"{VALUE_PREFIX}v": value}, text=True)
    assert printed.split("\n") == [value] * len(PLACES)


def test_other_braces_stay_text():
    assert with_values("awk '{print}' ${v} {v}", {"v": "a"}) == "awk '{print}' ${v} a"
    with pytest.raises(ValueError, match="Write <<END"):
        with_values("cat <<'END'\n{v}\nEND", {"v": "a b"})


def test_a_servers_texts_lose_only_generated_values():
    listed = '{"about":"db7 of staging, not db71; 100000","max":100000}'
    steadied = with_placeholders(listed, {"db": "db7", "env": "staging", "n": "100000"})
    assert steadied == '{"about":"{db} of staging, not db71; {n}","max":100000}'


def test_values_fill_a_task_by_the_kind_of_each_place():
    steps = [{"get": {"key": "{n}", "n": "{n}"}, "expect": {"number": "{n}"}}]
    checks = [{"number": "{n}", "regex": "^{dots}x{2}"}, {"json": {"id": "{n}", "at": "/{n}"}}]
    written = make_task(prompt="{n} in /users/{id}", setup="true", check=checks, scripts=[steps])
    schemas = {"get": {"properties": {"key": {"type": "string"}, "n": {"type": "integer"}}}}
    filled = written.filled({"n": "7", "dots": "a.b"}, schemas)
    assert (filled.prompt, filled.checks[0].number, filled.checks[0].regex) == ("7 in /users/{id}", 7, r"^a\.bx{2}")
    assert (filled.checks[1].json_, filled.scripts[0][0].arguments) == ({"id": 7, "at": "/7"}, {"key": "7", "n": 7})
    assert filled.parts() == written.parts()
    renamed = make_task(prompt=written.prompt, setup="true", check=[checks[0] | {"number": "{m}"}, checks[1]])
    assert renamed.parts()["check"] != written.parts()["check"]
    with pytest.raises(ValueError, match="is not a number"):
        written.filled({}, schemas)


def test_setup_hands_values_on_and_the_agent_sees_only_those_in_its_prompt(run, write_tasks, ledger, monkeypatch):
    monkeypatch.setenv("STAGING_TOKEN", "staging-7c1d9e04b2")
    Path("evals").mkdir()
    Path("evals/seed.sh").write_text(
        'test "$STAGING_TOKEN" && echo "piece=p$1" >> $EVALKIT_VALUES\n'
        'printf "answer=$$31\\r\\n\\napi_token=made+$1+9f8e\\n" >> $EVALKIT_VALUES'
    )
    setup = ["sh seed.sh {trial}", f"curl -sX PUT -d {{answer}} {ledger.url}/{{piece}}/k{{trial}}"]
    written = task(prompt="Get k{trial}", setup=setup, check={"number": "{answer}"}, teardown="echo {api_token}; false")
    with ModelServer(
        "compatible", lambda r: script(call("get", key=r.prompt[4:]), answer_with_last_result)(r)
    ) as model:
        tasks = write_tasks(written, name="evals/tasks.yaml")
        results = run(tasks, *at(ledger, "{piece}"), "server.env=STAGING_TOKEN", *model.settings, "repeats=2")
    assert column(results, "status") == ["passed"] * 2, column(results, "reason")
    assert "exited with status 1: [secret]" in column(results, "reason")[0]
    one, other = map(json.loads, column(results, "setup_values", "evidence"))
    assert (one["trial"] != other["trial"], one["piece"], one["api_token"]) == (True, f"p{one['trial']}", "[secret]")
    first = next(json.dumps(request.body) for request in model.requests if one["trial"] in request.prompt)
    assert one["answer"] not in first
    assert one["piece"] not in first  # though the server's descriptions name it


@pytest.mark.suite
@pytest.mark.parametrize(("line", "said"), [("just words", "is not NAME=value"), ("port=1", "evalkit fills itself")])
def test_a_line_that_is_no_value_is_named(run, write_tasks, ledger, line, said):
    with pytest.raises(EvalkitError, match=f"line 1 .* {said}"):
        run(write_tasks(task(put(), setup=f"echo {line} >> $EVALKIT_VALUES")), *at(ledger))


def reset_and_write(ledger, piece, *setup):
    url = f"{ledger.url}/{piece}"
    setup = [*setup, f"curl -sX DELETE {url}; sleep 0.1"]
    return task(put(), put(), setup=setup, state=f"curl -s {url}", check={"state": True, "json": {"a": "11"}})


@pytest.mark.parametrize(
    ("piece", "setup", "more", "overlaps"),
    [
        ("all", [], [], False),
        pytest.param("{db}", ["echo db=all >> $EVALKIT_VALUES"], [], False, marks=pytest.mark.suite),
        pytest.param("{db}", ["echo db=db$$ >> $EVALKIT_VALUES"], [], True, marks=pytest.mark.suite),
        pytest.param("{trial}", [], [], True, marks=pytest.mark.suite),
        pytest.param("{trial}", [], ["server.overlap=false"], False, marks=pytest.mark.suite),
    ],
)
def test_only_trials_with_a_piece_of_their_own_overlap(cli, write_tasks, ledger, piece, setup, more, overlaps):
    tasks = write_tasks(reset_and_write(ledger, piece, *setup))
    status, printed = cli(tasks, *at(ledger, piece), "repeats=4", "concurrency=4", *more)
    results, printed = evalkit.load(), " ".join(printed.split())
    assert (status, column(results, "status"), overlapped(results)) == (0, ["passed"] * 4, overlaps), printed
    assert ("run one at a time" in printed) == (not overlaps and not more)
    assert printed.count("will really execute: put.") == 1


@pytest.mark.suite
def test_a_new_id_in_a_backend_that_setup_resets_is_no_piece_of_ones_own(run, write_tasks, ledger):
    url = f"{ledger.url}/all"
    setup = [f"curl -sX DELETE {url}", "echo id=n$$ >> $EVALKIT_VALUES", f"curl -sX PUT -d 1 {url}/{{id}}"]
    check = {"state": True, "json": {"{id}": "11"}}
    written = task(put("{id}"), prompt="Add to {id}.", setup=setup, state=f"curl -s {url}", check=check)
    results = run(write_tasks(written), *at(ledger, "all"), "repeats=4", "concurrency=4")
    assert (column(results, "status"), overlapped(results)) == (["passed"] * 4, False)


@pytest.mark.suite
def test_the_user_can_let_trials_overlap(run, write_tasks, ledger):
    tasks = write_tasks(reset_and_write(ledger, "all"))
    assert overlapped(run(tasks, *at(ledger, "all"), "repeats=4", "concurrency=4", "server.overlap=true"))


@pytest.mark.suite
def test_a_task_has_its_own_server_settings_and_tools(run, cli, write_tasks, ledger):
    own = {"set_env": {"MODE": "m{trial}"}, "args": ["--admin", "{workspace}/x"]}
    admin = task(
        {"wipe": {}}, id="admin", server=own, check=[{"contains": ['"m{trial}"', "/work/x"]}, {"called": "wipe"}]
    )
    first = task({"wipe": {}}, id="first", server={"args": "--admin"}, check={"first_call": "wipe"})
    narrow = task({"about": {}}, id="narrow", only="about", check={"contains": '"mode": null'})
    hidden = task(put(), id="hidden", only=["about", "get"])
    results = run(write_tasks(admin, first, narrow, hidden), *at(ledger))
    assert column(results, "status") == ["passed", "passed", "unsupported", "passed"], column(results, "reason")

    for keys, settings_, said in [
        ({"only": "abuot"}, STDIO, "Did you mean about?"),
        ({"only": "about", "check": {"called": "put"}}, STDIO, "`only` leaves out"),
        ({"server": {"set_env": {"API_TOKEN": "abc123def456"}}}, STDIO, "must not hold a secret"),
        ({"server": {"args": "x"}}, ["server=shell"], "need a server that a command starts"),
        ({"history": [{"user": "Hi"}, {"call": "Get", "result": "x"}]}, STDIO, "Did you mean get?"),
    ]:
        status, printed = cli(write_tasks(task(**keys)), *settings_, "--dry-run")
        assert (status, said in " ".join(printed.split())) == (2, True), printed


@pytest.mark.suite
def test_export_takes_its_turn_and_never_executes_a_first_call(cli, write_tasks, ledger, project):
    first = task(put("first"), id="first", check={"first_call": "put"})
    tasks = write_tasks(first, task(put("second"), {"about": {}}))
    Path("conf/variant").mkdir(parents=True, exist_ok=True)
    Path("conf/variant/loud.yaml").write_text("output: {replace: {version: VERSION}}")

    def stored():
        return json.loads(subprocess.check_output(["curl", "-s", f"{ledger.url}/all"]))

    async def export_beside_a_trial():
        command = [sys.executable, "-m", "evalkit", "export", tasks, *at(ledger, "all"), "variant=loud"]
        async with Turns(project).take(alone=False):
            export = await anyio.open_process(command)
            said = await export.stderr.receive()
            await anyio.sleep(1.5)
            assert (b"will really execute: put." in said, stored()) == (True, {}), said
        async with export:
            return b"".join([chunk async for chunk in export.stdout])

    assert b"VERSION" in anyio.run(export_beside_a_trial)
    assert stored() == {"second": "1"}


@pytest.mark.suite
def test_the_report_shows_each_scripted_trial_its_own_prompt(run, write_tasks, ledger, monkeypatch):
    packed, compressed = [], transcripts.compressed
    monkeypatch.setattr(transcripts, "compressed", lambda data: packed.append(data) or compressed(data))
    results = run(write_tasks(task(put(), prompt="Fill {trial} at /{id}.")), *at(ledger), "repeats=2")
    ids = [json.loads(each)["trial"] for each in column(results, "setup_values", "evidence")]
    assert [trial["prompt"] for trial in packed[0]["trials"]] == [f"Fill {each} at /{{id}}." for each in ids]
    assert packed[0]["prompt"] is None


def test_a_suite_shares_keys_with_its_tasks(project):
    (project / "mocks.yaml").write_text("get: {result: shared}")
    (project / "suite.yaml").write_text("""
        setup: echo suite
        state: echo state
        server: {set_env: {A: a}}
        mocks: mocks.yaml
        tasks:
          - {id: a, prompt: A, check: {called: get}, setup: echo own, server: {set_env: {B: 1}},
             mocks: {get: {error: own}}}
          - {id: b, prompt: B, check: {first_call: get}}""")
    own, other = load_tasks(["."])
    assert (own.setup, own.state, own.server.set_env) == (
        ["echo suite", "echo own"],
        "echo state",
        {"A": "a", "B": "1"},
    )
    assert ([rule.error or rule.result for rule in own.mocks["get"]], other.mocks) == (["own", "shared"], {})
    assert (project / "mocks.yaml").resolve() in own.private_paths()


@pytest.mark.suite
def test_a_replay_puts_its_own_values_in_the_recorded_calls(run, write_tasks, ledger):
    setup = ["echo n=$$ >> $EVALKIT_VALUES", f"curl -sX PUT -d x {ledger.url}/all/k_{{trial}}"]
    steps = {"get": {"key": "k_{trial}"}}, {"twice": {"n": "{n}"}}
    written = task(*steps, setup=setup, teardown=f"curl -sX DELETE {ledger.url}/all", check={"max_calls": 2})
    run(write_tasks(written), *at(ledger, "all"), "study=first")
    results = run(*at(ledger, "all"), "driver=replay", "replay.study=first")
    new = json.loads(column(results, "setup_values", "evidence")[0])
    assert column(results, "output", "calls", "step") == ["x", f'{{"n": {2 * int(new["n"])}}}']
    assert results.rows("FROM grades") == []
