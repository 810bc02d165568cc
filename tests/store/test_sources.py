"""Which files are no longer what a study tested."""

import json
import shutil

import pytest

import evalkit
from evalkit.store.folders import table_files
from evalkit.store.progress import stored_rows
from evalkit.store.sources import edited_files
from evalkit.store.writer import StudyWriter
from tests.support.quick import QUICK
from tests.support.trials import task

FILES = {
    "new.md": "1",
    "system.md": "Be brief.",
    "shape.py": "def cut(text):\n    return text",
    "conf/variant/mine.yaml": "tool_order: sorted",
}
EDITS = {
    "new.md": "2",
    "shape.py": "def cut(text):\n    return text[:9]",
    "conf/variant/mine.yaml": "tool_order: reversed",
}


@pytest.fixture
def label(project, write_tasks):
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    settings = "instructions=new.md", "system.file=system.md", "output.function=shape.py:cut", "variant=mine"
    briefing = evalkit.Study("s").add(evalkit.spec(write_tasks(task()), *QUICK, *settings))
    return briefing.plan.subjects[0].label


def edit(project):
    for name, text in EDITS.items():
        (project / name).write_text(text)
    (project / "system.md").unlink()


def test_edited_files_are_named_wherever_the_project_has_moved(project, label, monkeypatch, tmp_path):
    (project / "new.md").write_bytes(b"\xef\xbb\xbf1\r\n")
    (project / "conf/variant/mine.yaml").write_text("# A comment\ntool_order:   sorted\n")
    assert edited_files(project / "results", "s") == {}
    edit(project)
    monkeypatch.chdir(tmp_path)
    moved = shutil.move(project, tmp_path / "moved")
    assert edited_files(moved / "results", "s") == {label: sorted(EDITS)}
    assert edited_files(moved / "results", "no such study") == {}


def test_a_store_of_0_3_0_is_compared_by_its_stored_texts(project, label):
    root = project / "results"
    writer, (row,), (path,) = (
        StudyWriter(root, "s"),
        stored_rows(root, "s", "variants"),
        table_files(root, "s", "variants"),
    )
    assert json.loads(row["sources"]).keys() == FILES.keys()
    writer.remove(path)
    writer.add("variants", [row | {"sources": None}])
    assert edited_files(root, "s") == {}
    edit(project)
    assert edited_files(root, "s") == {label: ["new.md", "shape.py"]}
