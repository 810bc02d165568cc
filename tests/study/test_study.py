import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import ModelServer, Say, script
from tests.support.trials import column, task


def test_a_spec_survives_being_stored(project):
    spec = evalkit.spec("+experiment=descriptions", "overrides.send.parameters.stdin.value=null", "limits.turns=3")
    stored = evalkit.StudySpec.model_validate_json(spec.to_json())
    assert stored == spec
    assert stored.arms[0].overrides["send"].parameters["stdin"].is_fixed
    assert "repeats" not in stored.model_fields_set


def test_a_varied_spec_keeps_the_rest_and_refuses_unknown_keys(project):
    spec = evalkit.spec("hide=stdin", "repeats=2").vary({}, {"driver": "replay", "description": "minimal"})
    arms = [(arm.hide, arm.driver.name, arm.description) for arm in spec.arms]
    assert (spec.repeats, arms) == (2, [(["stdin"], "scripted", None), (["stdin"], "replay", "minimal")])
    with pytest.raises(EvalkitError, match="Did you mean hide"):
        spec.vary({"hdie": "stdin"})
    with pytest.raises(EvalkitError, match="repeats"):
        spec.replace(repeats=0)


def test_a_study_resumes_and_grows_from_any_folder(cli, capsys, project, tmp_path, monkeypatch, write_tasks):
    (project / "d.md").write_text("My wording.")
    (project / "data.txt").write_text("42")
    write_tasks(task("read", "int(open('data.txt').read())", files=["data.txt"]))
    study = evalkit.Study("s")
    study.add(evalkit.StudySpec(tasks="tasks.yaml", arms=[{"description": "d.md"}]))
    assert capsys.readouterr() == ("", "")

    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "d.md").write_text("Not this one.")
    monkeypatch.chdir(elsewhere)
    where = "study=s", f"results={project / 'results'}"
    assert cli(*where)[0] == 0
    assert cli(*where, "hide=stdin")[0] == 0
    assert study.results().rows("SELECT variant, passed FROM trials ORDER BY 1") == [
        {"variant": "description=d.md", "passed": True},
        {"variant": "hide=stdin", "passed": True},
    ]
    assert sorted(os.listdir(elsewhere)) == ["d.md"]  # noqa: PTH208


@pytest.mark.suite
def test_a_study_of_release_0_1_0_is_resumed_and_extended(run, cli, project, tmp_path, monkeypatch, write_tasks):
    archive = subprocess.check_output(["git", "archive", "eb43f17"], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(released := tmp_path / "released", filter="data")
    (project / "d.md").write_text("My wording.")
    tasks = write_tasks(task("a"), task("b"))
    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        prices = "model.prices.input=0", "model.prices.output=20000", "model.settings.max_tokens=50"  # a dollar a trial
        settings = [tasks, "description=generated,d.md", *server.settings, *prices, "study=s", "budget_usd=2.5"]
        command = [sys.executable, "-m", "evalkit", *settings]
        made = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(released)}, capture_output=True, text=True)
        assert made.returncode == 1, made.stdout + made.stderr
        assert (project / "results" / "format.json").read_text() == '{"format": 1}'
        before = evalkit.load().rows("SELECT attempt_id FROM trials")

        monkeypatch.chdir(tmp_path)
        where = "study=s", f"results={project / 'results'}"
        assert (cli(*where)[0], len(server.requests)) == (1, 2)  # what 0.1.0 spent still counts
        assert (cli(*where, "budget_usd=20")[0], len(server.requests)) == (0, 4)
        monkeypatch.chdir(project)
        run("study=s", "repeats=2")
        results = run("study=s", "hide=stdin", *server.settings, *prices)
        assert len(server.requests) == 12
    assert column(results, "status") == ["passed"] * 12
    assert [row in results.rows("SELECT attempt_id FROM trials") for row in before] == [True, True]
    compared = evalkit.compare(results.trials)
    assert dict(zip(compared.variant, compared.tasks, strict=True)) == {"description=d.md": 2, "hide=stdin": 2}
