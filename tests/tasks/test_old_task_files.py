"""Release 0.1.0 gave a trial no dotfiles or empty folders, so its studies go on without them."""

import pytest

import evalkit
from evalkit.errors import EvalkitError
from evalkit.store.progress import stored_rows
from evalkit.store.writer import StudyWriter
from evalkit.study.workload import load_workload
from tests.support.quick import QUICK
from tests.support.trials import column, task


@pytest.fixture
def old_study(run, project, write_tasks):
    """Its folder has a dotfile and an empty folder that its trials never got."""
    (data := project / "data").mkdir()
    (data / "a.csv").write_text("1")
    (project / "1.md").write_text("1")
    run(write_tasks(task("0", files=["data"], check={"number": 41})), *QUICK, "instructions=1.md", "study=s")
    (data / ".hidden").write_text("2")
    (data / "empty").mkdir()

    writer = StudyWriter(project / "results", "s")
    rows = stored_rows(writer.root, "s", "runs")
    for path in list((writer.folder / "runs").iterdir()):
        writer.remove(path)
    writer.add("runs", [row | {"spec": None} for row in rows])
    return evalkit.Study("s")


def names(task):
    return [file.name for file in task.inputs]


def test_it_is_resumed_and_graded_again_with_the_files_that_it_had(old_study, project, write_tasks):
    write_tasks(task("0", files=["data"], check={"number": 42}))
    old_study.regrade()
    assert column(old_study.results(), "status") == ["passed"]
    (briefing,) = old_study.resume(dry_run=True, repeats=2)
    assert names(briefing.plan.tasks[0]) == ["data/a.csv"]

    (project / "data" / "b.csv").write_text("3")
    with pytest.raises(EvalkitError, match=r"file data/b\.csv"):
        old_study.resume(dry_run=True)


def test_its_calls_are_replayed_with_the_files_that_it_had(old_study, monkeypatch):
    monkeypatch.setattr("evalkit.study.workload.study_recordings", lambda results, variant: {"0": [[]]})
    workload = load_workload(evalkit.spec("driver=replay", "replay.study=s"), old_study.root)
    assert names(workload.tasks[0]) == ["data/a.csv"]
