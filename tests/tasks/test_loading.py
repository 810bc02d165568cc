import json
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from evalkit.errors import EvalkitError
from evalkit.support.paths import SHIPPED
from evalkit.support.yaml_files import read_yaml
from evalkit.tasks import Selection, load_tasks
from evalkit.tasks.loading import task_schema

TASK = """\
id: total
prompt: |
  Add up ${x} ???
files: [data/a b é.csv]
check: {number: 60.5}
scripts:
  - - send: {python: "1", timeout_ms: 5000}
      expect: {outcome: running}
    - send:
"""


def write(folder, text=TASK):
    (folder / "data").mkdir(parents=True)
    (folder / "data/a b é.csv").write_text("1\n")
    (folder / "t.yaml").write_bytes(text.encode())
    return load_tasks([str(folder)])[0]


def test_a_task_is_read_as_written(tmp_path, workspace):
    task = write(tmp_path / "suite")
    task.populate(workspace)
    assert task.prompt == "Add up ${x} ???\n"
    assert [step.arguments for step in task.scripts[0]] == [{"python": "1", "timeout_ms": 5000}, {}]
    assert task.scripts[0][0].expect.outcome == "running"
    assert (workspace / "data/a b é.csv").read_text() == "1\n"
    assert task.private_paths() == [tmp_path / "suite/t.yaml", tmp_path / "suite"]


def test_identity_ignores_place_and_line_ends_but_names_a_change(tmp_path):
    parts = write(tmp_path / "a").parts()
    assert write(tmp_path / "b", "\ufeff" + TASK.replace("\n", "\r\n")).parts() == parts
    for part, (old, new) in {"check": ("60.5", "61"), "scripts": ("5000", "1"), "prompt": ("Add", "Sum")}.items():
        changed = write(tmp_path / part, TASK.replace(old, new)).parts()
        assert [name for name in parts if changed[name] != parts[name]] == [part]


def test_a_file_that_changes_after_loading_is_refused(tmp_path, workspace):
    task = write(tmp_path / "suite")
    (tmp_path / "suite/data/a b é.csv").write_text("2\n")
    with pytest.raises(EvalkitError, match="changed while the study ran"):
        task.populate(workspace)
    assert load_tasks([str(tmp_path / "suite")])[0].parts() != task.parts()


def test_folders_renames_and_yaml_data(tmp_path, workspace):
    task = "{id: t, prompt: p, check: {equals: a}, files: [data, ../far.txt, {b.yaml: app.yaml}]}"
    (tmp_path / "far.txt").touch()
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/app.yaml").write_text("port: 80")
    write(tmp_path / "suite", task).populate(workspace)
    assert {str(path.relative_to(workspace)) for path in workspace.rglob("*.*")} == {
        "data/a b é.csv",
        "far.txt",
        "b.yaml",
    }


BASE = "id: t\nprompt: p\n"
CHECKED = BASE + "check: {equals: a}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No tasks"),
        ("just words", "a task must be a mapping"),
        (BASE, "check: Field required"),
        (BASE + "check: 5", "must say how to compare"),
        (BASE + "check: {}", "checks nothing"),
        (BASE + "check: {numbr: 5}", "Did you mean number?"),
        (BASE + "check: {number: five}", "'five' is not a number"),
        (BASE + "check: {number: .nan}", "is not a number"),
        (BASE + "check: {number: 1,234}", "Quote a value that holds a comma"),
        (BASE + "check: {number: 5, tolerance: -1}", "0 or more"),
        (BASE + "check: {equals: 5, tolerance: 1}", "a tolerance needs number"),
        (BASE + "check: {equals: }", "equals has no value"),
        (BASE + "check: {contains: ''}", "is empty"),
        (BASE + "check: {regex: '('}", "not a regular expression"),
        (BASE + "check: {file: ../x}", "outside the workspace"),
        (BASE + "check: {function: 'none.py:f'}", "none.py: no such file"),
        (CHECKED + "promt: x", "Did you mean prompt?"),
        (CHECKED + "check: {equals: b}", "line 4: the key 'check' appears twice"),
        (CHECKED + "files: [none.csv]", "none.csv: no such file"),
        (CHECKED + "files: [.]", "which holds answers"),
        (CHECKED + "files: [{../x: tasks.yaml}]", "outside the workspace"),
        (CHECKED + "scripts: [{send: {}}]", "each a list of steps"),
        (CHECKED + "scripts: [[{send: {}, expects: {}}]]", "one tool's name"),
        (CHECKED + "scripts: [[{send: {}, expect: {outcome: slow}}]]", "'running'"),
        ("[&t {id: t, prompt: p, check: {equals: a}}, *t]", "Duplicate task id 't'"),
        ("id: t\nprompt: a: b", "line 2"),
        ("include: none.yaml", "none.yaml: no such file"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(EvalkitError) as caught:
        load(text)
    assert message in str(caught.value)
    assert ".yaml" in str(caught.value)


def test_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EvalkitError, match="Did you mean console"):
        load_tasks(["consol"])
    with pytest.raises(EvalkitError, match="only read by a table mapping"):
        load_tasks(["core"], data=tmp_path)
    assert len(load_tasks(["core", "console"])) == len(load_tasks(["console"]))
    write(tmp_path / "experiments/suites/core")
    assert [task.id for task in load_tasks(["core"])] == ["total"]
    write(tmp_path / "core")
    with pytest.raises(EvalkitError, match="both a suite and a folder"):
        load_tasks(["core"])


@pytest.fixture
def select(load):
    def select(count=60, **selection):
        tags = [["a"], ["b"], ["a", "slow"]]
        tasks = [
            {"id": f"t{n}", "prompt": "p", "check": {"equals": "a"}, "tags": tags[n % 3], "cluster": f"c{n // 2}"}
            for n in range(count)
        ]
        return {int(task.id[1:]) for task in load(json.dumps(tasks), selection=Selection(**selection))}

    return select


def test_selection_by_tag_and_id(select):
    assert select(6) == {0, 1, 3, 4}
    assert select(6, tags="a") == {0, 3}
    assert select(6, tags="a", slow=True) == {0, 2, 3, 5}
    assert select(6, tags="slow") == {2, 5}
    assert select(6, without="a") == {1, 4}
    assert select(6, ids=["t2", "t[345]"]) == {2, 3, 4}
    for bad in ({"tags": "c"}, {"ids": "u*"}, {"tags": "a", "ids": "t1"}):
        with pytest.raises(EvalkitError, match=r"select\."):
            select(**bad)


def test_a_split_keeps_clusters_whole_and_is_stable(select):
    tune, holdout = (select(split=part, slow=True) for part in ("tune", "holdout"))
    assert tune | holdout == set(range(60))
    assert not {n // 2 for n in tune} & {n // 2 for n in holdout}
    assert select(90, split="tune", slow=True) & set(range(60)) == tune


def test_a_higher_limit_keeps_the_tasks_of_a_lower(select):
    assert len(select(limit=5)) == 5
    assert select(limit=5) < select(limit=9)


def test_the_published_schema_is_current_and_agrees_with_the_loader():
    assert (SHIPPED / "docs/task.schema.json").read_text() == task_schema(), "run: evalkit init --schema"
    validator = Draft202012Validator(json.loads(task_schema()))
    for path in (SHIPPED / "experiments/suites").rglob("*.yaml"):
        validator.validate(read_yaml(path))
    task = {"id": 7, "prompt": "p", "tags": "a", "check": {"called": "send"}}
    assert validator.is_valid(task)
    for fault in ({"promt": "p"}, {"check": {"numbr": 1}}, {"scripts": [[{"send": {}, "expect": {"outcome": "x"}}]]}):
        assert not validator.is_valid(task | fault)


def test_loading_imports_nothing_heavy():
    code = "import sys, evalkit.tasks as t; t.load_tasks(['console']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "duckdb", "mcp", "matplotlib"} & set(modules)
