"""Secrets that lie in files: a server's `.env`, skills, decoys, a Console config and a cluster's plan."""

import json
import stat

import pytest

import evalkit
from evalkit.errors import EvalkitError
from evalkit.redaction import forget_secrets, keep_secret, redact
from evalkit.sandbox.sealing import sealed
from evalkit.store.progress import stored_rows
from evalkit.study.register import differences
from tests.support.model_servers import ModelServer, Say

TOKEN, OTHER = "Zq7xK2mW9vB4nT8cR1yH6jL3", "Hb4nW8kQ2zX6vM9cT3rY7pLd"
TASK = {"id": "t", "prompt": "Say 1.", "check": {"number": 1}}
SHOWS_ITS_FILES = """
from pathlib import Path
from mcp.server import MCPServer

server, here = MCPServer("desk"), Path(__file__).parent
server.tool(name="show")(lambda: (here / ".env").read_text() + (here / ".aws" / "credentials").read_text())
server.run()
"""


def stored(project):
    tables = ("attempts", "variants", "sent", "definitions")
    return str([stored_rows(project / "results", "s", table) for table in tables])


class InJobs:
    """Each job starts knowing no secret, as in a process of its own."""

    def launch(self, work):
        jobs, self.plans = work.split(), []
        for job in jobs:
            self.plans.append([stat.S_IMODE(path.stat().st_mode) for path in work.folder.glob("plan.pickle")])
            forget_secrets()
            job()
        self.plans.append(list(work.folder.iterdir()))
        return []


@pytest.mark.suite
@pytest.mark.parametrize("launcher", [None, InJobs()])
def test_credentials_that_a_server_reads_for_itself_are_neither_stored_nor_sent(project, write_tasks, launcher):
    (project / "desk.py").write_text(SHOWS_ITS_FILES)
    (project / ".env").write_text(f"DB=postgres://app:{TOKEN}@db/app\nPASSWORD=postgres\nPROJECT_KEY=PROJ2024\n")
    (project / ".aws").mkdir()
    (project / ".aws" / "credentials").write_text(f"aws_secret_access_key = {OTHER}\n")
    desk = "server=stdio", "server.command=[python,desk.py]", "server.readable=[.env,.aws]"
    with ModelServer(
        "compatible", lambda asked: Say("ANSWER: 1") if asked.turn else Say(calls=[("show", {})])
    ) as model:
        study = evalkit.Study("s")
        study.add(evalkit.spec(write_tasks(TASK), *desk, *model.settings))
        study.run(launcher)
    for text in (model.requests[-1].results[0], stored(project)):
        assert [each in text for each in (TOKEN, OTHER, "PROJ2024", "=postgres")] == [False, False, True, True]


def test_a_key_in_a_variants_file_is_sent_but_not_stored_and_the_last_job_removes_the_plan(project, write_tasks):
    (project / "AGENTS.md").write_text(f"Use DESK_API_KEY={TOKEN}")
    tasks, launcher = write_tasks(TASK, TASK | {"id": "u"}), InJobs()
    with ModelServer("compatible", lambda request: Say(request.system)) as model:
        study = evalkit.Study("s")
        study.add(evalkit.spec(tasks, "server=none", "files=AGENTS.md", *model.settings))
        study.run(launcher)
    assert (TOKEN in model.requests[0].system, TOKEN in stored(project)) == (True, False)
    assert launcher.plans == [[0o600], [0o600], []]


def test_cancel_removes_a_plan_that_killed_jobs_have_left(cli, project, write_tasks):
    with ModelServer("compatible", lambda request: Say("ANSWER: 1")) as model:
        evalkit.run(write_tasks(TASK), "server=none", "study=s", *model.settings)
    (plan := project / "results/studies/s/jobs/killed/plan.pickle").parent.mkdir(parents=True)
    plan.write_text(TOKEN)
    cli("cancel")
    assert not plan.exists()


def test_decoys_pass_both_doors(run, project, write_tasks):
    key = "ghp_" + TOKEN + OTHER[:12]
    decoys = json.dumps([{"name": "rival", "description": f"Uses {key}", "inputSchema": {"type": "object"}}])
    (project / ".env.json").write_text(decoys)
    (project / "rivals.json").write_text(decoys + "\n")
    with ModelServer("compatible", lambda request: Say("ANSWER: 1")) as model:
        settings = write_tasks(TASK), "server=none", "study=s", *model.settings
        with pytest.raises(EvalkitError, match=r"client\.decoys would give the agent"):
            run(*settings, "client.decoys=.env.json")
        run(*settings, "client.decoys=rivals.json")
        run(*settings, "client.decoys=rivals.json", "repeats=2")
    assert (len(model.requests), TOKEN in stored(project)) == (2, False)


def test_a_sealed_part_is_compared_where_its_key_is(tmp_path, monkeypatch):
    def changes(before, after):
        return list(differences("server", "s", {"PIN": before}, {"PIN": after}))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    here = sealed("4711")
    assert changes(here, sealed("4711")) == changes("4711", here) == []  # 0.3.0 sealed nothing
    assert changes(here, sealed("4712")) == changes("4712", here) == ["server s: PIN"]
    (tmp_path / "evalkit" / "digest.key").write_bytes(b"another machine's")
    assert sealed("4711") != here
    assert changes(here, sealed("4711")) == []


def test_a_credential_is_found_in_another_case_and_as_bytes():
    keep_secret(TOKEN, "API_TOKEN"), keep_secret("pässwörd-17", "PASSWORD"), keep_secret("Production", "STAGE")
    text = f"{TOKEN.upper()} {TOKEN.lower()} {'pässwörd-17'.encode()} production"
    assert redact(text) == "[secret] [secret] b'[secret]' production"
