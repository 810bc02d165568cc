"""Studies that the code of release 0.3.0 began, taken from Git, go on under today's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit.analysis.sources.definitions import task_definitions
from evalkit.store.sources import edited_files
from tests.optimize.worlds import PLANTED, desk
from tests.support.model_servers import Fail, ModelServer, Say, call
from tests.support.trials import column

pytestmark = pytest.mark.suite
RELEASE = "b8300ca"


@pytest.fixture(scope="module")
def old_cli(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "evalkit", "conf", "experiments"]
    subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(archive), check=True)

    def call(*arguments):
        command, env = [sys.executable, "-m", "evalkit", *arguments], os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert '"format": 3' in Path("results/format.json").read_text(), done.stdout
        return done.returncode, done.stdout

    return call


CHECKS = {
    "plain": {"called": "peek"},
    "twice": {"called": ["peek", "peek"]},
    "loops": {"not_called": "peek", "critical": True},
    "faulty": {"not_called": "peek"},
    "later": {"called": "peek"},
}


def test_a_study_resumes_extends_and_is_replayed(old_cli, cli, project, write_tasks):
    is_down = True

    def agent(request):
        if is_down and (request.prompt == "later" or (request.prompt == "faulty" and request.results)):
            return Fail(500, "out of order")
        return Say("Done.") if request.results and request.prompt != "loops" else call("peek", id=1)

    (project / "peek.md").write_text("Look at a ticket.")
    tasks = write_tasks(*({"id": name, "prompt": name, "check": check} for name, check in CHECKS.items()))
    with ModelServer("compatible", agent) as server:
        common = "server=helpdesk", tasks, *server.settings, "model.retries=0", "limits.turns=2", "study=s"
        assert old_cli(*common, "instructions=generated,peek.md")[0] == 1
        replay = "server=helpdesk", "driver=replay", "replay.study=s", "select.ids=plain", "study=r"
        assert old_cli(*replay)[0] == 0
        before = evalkit.load(study="s").rows("SELECT attempt_id, grader FROM trials WHERE task = 'plain' ORDER BY 1")
        is_down, server.requests = False, []
        assert cli("study=r")[0] == 0

        status, said = cli("study=s")
        assert (status, {request.prompt for request in server.requests}) == (0, {"later"}), said
        results = evalkit.load(study="s")
        assert results.rows("SELECT attempt_id, grader FROM trials WHERE task = 'plain' ORDER BY 1") == before
        rows = results.rows("SELECT DISTINCT task, status, failure, critical_failure FROM trials ORDER BY 1")
        assert [tuple(row.values()) for row in rows] == [
            ("faulty", "failed", "forbidden_call", False),
            ("later", "passed", None, False),
            ("loops", "limit", "forbidden_call", True),
            ("plain", "passed", None, False),
            ("twice", "failed", "no_call", False),
        ]
        assert column(
            results, "recheck", "(SELECT started_at, config ->> 'recheck' AS recheck FROM runs)", "started_at"
        )[-1]

        assert cli("study=s", "repeats=2")[0] == cli(*common, "tool_order=reversed")[0] == 0
    assert len(evalkit.load(study="s").variants) == 3
    (project / "peek.md").write_text("Edited.")
    assert edited_files(project / "results", "s") == {"instructions=peek.md": ["peek.md"]}


def test_a_task_with_followups_keeps_the_instruction_that_its_study_began_with(old_cli, cli, project, write_tasks):
    tasks = write_tasks({"id": "t", "prompt": "Hello.", "followups": ["Bye."], "check": {"max_calls": 0}})
    with ModelServer("compatible", lambda request: Say("Done.")) as server:

        def told_to_work_alone():
            told, server.requests = {"nobody can reply" in str(each.body) for each in server.requests}, []
            return told

        common = "server=helpdesk", tasks, *server.settings
        assert (old_cli(*common, "study=s")[0], told_to_work_alone()) == (0, {True})
        assert (cli("study=s", "repeats=2")[0], told_to_work_alone()) == (0, {True})
        assert (cli(*common, "study=s", "tool_order=reversed")[0], told_to_work_alone()) == (0, {True})
        assert cli("regrade", "--study=s")[0] == 0
        assert (cli(*common, "study=new")[0], told_to_work_alone()) == (0, {False})
        assert (cli("study=new", "repeats=2")[0], told_to_work_alone()) == (0, {False})
    asked = task_definitions(evalkit.load(study=["s", "new"]))
    assert asked["s"]["t"] != asked["new"]["t"]  # so neither `reuse` nor `trend` mixes them


def test_a_study_whose_schema_is_now_sent_otherwise_is_refused(old_cli, cli, project, write_tasks, monkeypatch):
    tool = {"name": "count", "inputSchema": {"properties": {"n": {"type": "long"}}}}
    tasks = write_tasks({"id": "t", "prompt": "Count.", "tools": [tool], "check": {"first_call": "count"}})
    with ModelServer("compatible", lambda request: call("count", n=1)) as server:
        old_cli("server=none", tasks, *server.settings, "study=s")
        server.requests = []
        monkeypatch.setattr("evalkit.study.register._own_version", lambda: "9.0")
        status, said = cli("study=s", "repeats=2")
    said = " ".join(said.split())
    assert (status, server.requests, "task t: tools" in said, "evalkit 9.0 sends" in said) == (2, [], True, True), said


def test_a_search_goes_on_from_its_stored_steps(old_cli, cli, project):
    def write(request):
        return Say(f"A {PLANTED}." if "description of the tool refund" in request.prompt else "Never use this.")

    with desk(project, lambda said, _: PLANTED in said, write) as (settings, _, writer):
        command = "optimize", *settings, "optimize.trials=60", "repeats=3", "study=s"
        writer.first = [Say("Pays back."), Say("Ends it all."), Fail(400, "no such thing")]
        assert old_cli(*command)[0] == 2
        status, said = cli(*command)
    assert (status, "Confirmed" in said, "+Never use this." in said, "+Ends it all." in said) == (0, True, False, False)
