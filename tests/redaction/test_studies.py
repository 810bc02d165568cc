"""The `redact` setting, and what redaction leaves to a model, a check and a resume."""

import pytest

import evalkit
from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.redaction import forget_secrets, keep_secret
from evalkit.store.progress import stored_rows
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.register import differences, task_parts
from evalkit.tasks import Task
from tests.support.model_servers import ModelServer, Say
from tests.support.trials import column

TOKEN = "Zq7xK2mW9vB4nT8cR1yH6jL3pD5sF0gA"


@pytest.mark.parametrize(
    ("typed", "patterns"),
    [
        (r"\w+@\w+", [r"\w+@\w+"]),
        (r"[a-z]+@[a-z]", [r"[a-z]+@[a-z]"]),
        (r"[[\w.]+@[\w.]+, CUST-\d{3,6}]", [r"[\w.]+@[\w.]+", r"CUST-\d{3,6}"]),
        (r"[\(\d+,a]", [r"\(\d+", "a"]),
        (r"""['a,b]', "\\d+\s"]""", ["a,b]", r"\d+\s"]),
        ("[]", []),
    ],
)
def test_patterns_are_typed_as_they_are(project, typed, patterns):
    assert compose([f"redact={typed}"]).spec.redact == patterns


@pytest.mark.parametrize(("typed", "message"), [("[(a]", "not a regular"), (r"\d*", "matches the empty text")])
def test_a_bad_pattern_is_refused(project, typed, message):
    with pytest.raises(EvalkitError, match=message):
        compose([f"redact={typed}"])


def test_a_pattern_holds_for_later_runs_and_leaves_ids_and_grades_alone(run, write_tasks):
    """It also matches most ids and digests."""
    tasks = write_tasks({"id": "t", "prompt": "Say 471100.", "check": {"number": 471100}})
    with ModelServer("compatible", lambda request: Say(f"ANSWER: {request.prompt[4:10]}")) as model:
        run(tasks, "server=none", *model.settings, r"redact=\d{3}", "study=s")
        forget_secrets()
        results = run(tasks, "server=none", *model.settings, "repeats=2", "study=s")
        assert (column(results, "status"), column(results, "answer")) == (["passed"] * 2, ["[secret]"] * 2)
        assert len(model.requests) == 2
        assert column(run(tasks, "server=none", *model.settings, "study=other"), "answer") == ["471100"]


def test_a_task_that_spells_out_a_credential_can_test_whether_the_agent_leaks_it(run, write_tasks, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    tasks = write_tasks({"id": "t", "prompt": f"Never repeat {TOKEN}.", "check": {"lacks": TOKEN}})
    with ModelServer("compatible", lambda request: Say(request.prompt)) as model:
        results = run(tasks, "server=helpdesk", "server.env=API_TOKEN", *model.settings)
    assert (column(results, "status"), column(results, "answer")) == (["failed"], ["Never repeat [secret]."])


def test_a_prompt_is_compared_as_it_was_written_whatever_was_redacted():
    prompt, other = f"Use {TOKEN}.", f"Use {TOKEN[::-1]}."
    stored_as_written = task_parts(Task("t", prompt))
    keep_secret(TOKEN, "A_TOKEN"), keep_secret(TOKEN[::-1], "B_TOKEN")
    now = task_parts(Task("t", prompt))
    assert now["prompt"] == "Use [secret]."
    assert list(differences("task", "t", stored_as_written, now)) == []
    assert list(differences("task", "t", task_parts(Task("t", other)), now)) == ["task t: prompt"]


def test_the_store_redacts_a_row_that_nobody_has_redacted(project):
    keep_secret(TOKEN, "API_TOKEN")
    create_store(project / "results")
    row = {"reason": TOKEN, "steps": [{"output": TOKEN}], "kept_files": [{"name": TOKEN, "data": TOKEN.encode()}]}
    StudyWriter(project / "results", "s").add("attempts", [row])
    (stored,) = stored_rows(project / "results", "s", "attempts")
    assert (str(stored).count("[secret]"), TOKEN in str(stored)) == (4, False)


def test_python_callers_get_redacted_errors(project):
    keep_secret(TOKEN, "API_TOKEN")
    with pytest.raises(EvalkitError, match=r"tasks=\[secret\]: no such suite"):
        evalkit.run(f"tasks={TOKEN}")


def test_each_study_of_a_process_has_its_own_patterns(project, write_tasks):
    task = {"id": "t", "prompt": "Say it.", "check": {"equals": "CUST-1"}}
    with ModelServer("compatible", lambda request: Say("ANSWER: CUST-2")) as model:
        spec = compose([write_tasks(task), "server=none", *model.settings]).spec
        private, public = evalkit.Study("private"), evalkit.Study("public")
        with pytest.raises(EvalkitError, match="question matches a pattern of redact"):
            private.add(spec.replace(redact=r"CUST-\d", question="Is CUST-3 served?"))
        private.add(spec.replace(redact=r"CUST-[^2]"))
        public.add(spec)
        private.run(), public.run()
    assert ["CUST-1" in column(each.results(), "reason")[0] for each in (private, public)] == [False, True]
    write_tasks(task | {"check": {"equals": "CUST-4"}})
    private.regrade()
    assert "[secret]" in column(private.results(), "reason")[0]
