import os

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.trials import task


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


@pytest.mark.suite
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
