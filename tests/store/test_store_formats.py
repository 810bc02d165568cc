import json
import os
import platform
import re
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import evalkit
from evalkit.store import schema, upgrade
from evalkit.store.compaction import compact
from evalkit.store.files import open_file
from evalkit.store.folders import table_files
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.spending import Spending, balances
from evalkit.store.writer import StudyWriter, create_store
from tests.support.model_servers import ModelServer, Say, script
from tests.support.store_fixtures import FIXTURES, FORMAT_1, changed_views, write_fixture
from tests.support.stores import Study, step
from tests.support.trials import task

pytestmark = pytest.mark.filterwarnings("error::evalkit.errors.StoreWarning")

DOCS = (Path(__file__).parents[2] / "docs" / "store.md").read_text().partition("## Without evalkit")[2]
# As release 0.1.0 printed them.
SQL_RECIPE = """SELECT DISTINCT ON (trial_id) * FROM 'results/studies/*/attempts/*.parquet'
ORDER BY trial_id, status = 'error', CASE WHEN status = 'error' THEN -attempt END, finished_at;"""
PANDAS_RECIPE = """import pandas as pd

attempts = pd.read_parquet("results/studies/NAME/attempts")
scored = attempts[attempts.status != "error"].sort_values("finished_at").drop_duplicates("trial_id")"""


@pytest.fixture
def root(project):
    return shutil.copytree(FORMAT_1, project / "results")


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def statuses(query):
    with duckdb.connect() as database:
        return sorted(database.sql(query).project("trial_id, status").fetchall())


def assert_recipes_agree(root):
    results = evalkit.load(root)
    assert statuses(SQL_RECIPE) == sorted(zip(results.trials.trial_id, results.trials.status, strict=True))
    for study in results.studies:
        exec(PANDAS_RECIPE.replace("NAME", study), names := {})
        own = results.trials.query("study == @study and status != 'error'")
        assert sorted(names["scored"].attempt_id) == sorted(own.attempt_id)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_every_format_opens_whole_without_being_written_to(cli, project, fixture):
    before = contents(root := shutil.copytree(fixture, project / "results"))
    assert changed_views(root, fixture) == []
    assert StoredProgress(root, "fixture").finished
    assert [cli(command)[0] for command in ("compare", "show", "history", "studies", "repair")] == [0] * 5
    assert cli("report", "-o", "report.html")[0] == 0
    assert contents(root) == before
    create_store(root)
    assert changed_views(root, fixture) == []


def test_a_study_of_0_3_0_resumes_and_extends(project, write_tasks):
    """It fails when a fingerprint, a digest or a stored setting no longer matches what 0.3.0 wrote."""
    root = shutil.copytree(FIXTURES / "format-3", project / "results")
    tasks = write_tasks(task("right"), task("wrong", check={"number": 48}))
    adopt_this_python(root)
    before = evalkit.load(root).trials

    study = evalkit.Study("fixture")
    study.resume()
    assert study.run().unfinished == 0
    assert evalkit.load(root).attempts.attempt_id.tolist() == before.attempt_id.tolist()

    with ModelServer("compatible", script(Say("ANSWER: 42"))) as server:
        prices = "model.prices.input=1", "model.prices.output=5"
        study.add(evalkit.spec(tasks, "select.ids=right", "repeats=2", *server.settings, *prices))
        assert study.run().unfinished == 0
    after = evalkit.load(root)
    new = after.trials[~after.trials.attempt_id.isin(before.attempt_id)]
    assert new[["variant", "model", "repeat", "passed"]].values.tolist() == [
        [variant, "loopback-model", 1, True] for variant in ("baseline", "hide=timeout_ms")
    ]
    assert (len(after.trials), len(after.variants)) == (len(before) + 2, 2)
    assert after.trials.set_index("attempt_id").passed[before.attempt_id].tolist() == before.passed.tolist()


@pytest.mark.parametrize(("fixture", "release"), [("format-1", "0.1.0"), ("format-2", "0.2.0")])
def test_an_older_study_takes_no_more_trials(cli, project, fixture, release):
    before = contents(root := shutil.copytree(FIXTURES / fixture, project / "results"))
    for arguments in (["study=fixture"], ["study=fixture", "hide=stdin"], ["regrade"]):
        status, said = cli(*arguments)
        assert (status, f"begun by evalkit {release}" in said, "Start a new study" in said) == (2, True, True), said
    assert contents(root).items() >= before.items()


def test_two_stores_of_0_2_0_with_the_same_study_merge_to_further_repeats(cli, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(StudyWriter, "_origin", lambda self: None)  # as that release wrote its runs
        for name in "ab":
            study = Study(project / name, "s")
            for task_id in ("t0", "t1"):
                study.trial("baseline", task_id, trial_id=task_id, run_id=name)
            study.save(run_id=name)
    for _ in range(2):
        assert cli("merge", "b", "--results=a")[0] == 0
        assert sorted(evalkit.load("a").trials.repeat) == [0, 0, 1, 1]


def adopt_this_python(root):
    """A study must go on under the Python that it began with, and the fixture's may not be this host's."""
    writer = StudyWriter(root, "fixture")
    for path in table_files(root, "fixture", "definitions"):
        rows = open_file(path).read().to_pylist()
        if any(json.loads(row["parts"]).get("Python") not in (None, platform.python_version()) for row in rows):
            writer.add(
                "definitions",
                [row | {"parts": row["parts"].replace("3.11.7", platform.python_version())} for row in rows],
            )
            writer.remove(path)


def test_old_rows_get_their_evident_values(root):
    for _ in ("as written", "upgraded"):
        results = evalkit.load(root)
        assert results.rows("SELECT DISTINCT status, failure FROM trials WHERE failure NOT NULL ORDER BY 1") == [
            {"status": "failed", "failure": "unknown"},
            {"status": "unsupported", "failure": "unsupported"},
        ]
        assert [row["driver"] for row in results.rows("FROM sent") + stored_rows(root, "fixture", "sent")] == [
            "model"
        ] * 4
        create_store(root)
    assert set(duckdb.sql(SQL_RECIPE).project("failure").fetchall()) == {(None,), ("unknown",), ("unsupported",)}


def test_the_recipes_of_0_1_0_read_old_and_new_studies_and_runs_together(root):
    assert SQL_RECIPE in DOCS
    assert PANDAS_RECIPE in DOCS
    assert_recipes_agree(root)
    for name in ("before", "fixture", "later"):
        Study(root, name).trial("v", "new", steps=[step(is_error=True)], grades=[{"number": 1}]).save()
    assert_recipes_agree(root)
    compact(StudyWriter(root, "fixture"))
    assert_recipes_agree(root)


def test_the_recipe_for_regrades_agrees_with_trials(root):
    study = Study(root, "new").trial("v", "a", "failed", trial_id="a", attempt_id="a1")
    study.trial("v", "b", "error", trial_id="b", attempt_id="b1", grader="g")
    study.trial("v", "b", "error", trial_id="b", attempt=2).save()
    for day, attempt, status in ((2, "a1", "passed"), (1, "a1", "error"), (1, "b1", "failed")):
        row = {"attempt_id": attempt, "trial_id": attempt[0], "status": status, "graded_at": datetime(2026, 2, day)}
        study.writer.add("regrades", [row])
    trials = evalkit.load(root).trials
    query = re.findall(r"```sql\n(.*?)```", DOCS, re.DOTALL)[1]
    assert statuses(query) == sorted(zip(trials.trial_id, trials.status, strict=True))
    assert {("a", "passed"), ("b", "failed")} <= set(statuses(query))


class Killed(BaseException):
    pass


@pytest.mark.suite
def test_an_upgrade_stopped_at_any_step_loses_nothing_and_is_finished_later(project, monkeypatch):
    root = shutil.copytree(FORMAT_1, project / "results")
    settings = {table: stored_rows(root, "fixture", table) for table in ("runs", "variants", "definitions", "sent")}
    for steps in count():
        shutil.rmtree(root)
        shutil.copytree(FORMAT_1, root)
        left = iter(range(steps))

        def or_die(real, left=left):
            def call(*arguments):
                if next(left, None) is None:
                    raise Killed
                return real(*arguments)

            return call

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "replace", or_die(os.replace))
                patch.setattr(os, "unlink", or_die(os.unlink))
                create_store(root)
            break
        except Killed:
            assert {table: stored_rows(root, "fixture", table) for table in settings} == settings
            assert len(statuses(SQL_RECIPE)) == 16
        create_store(root)
        assert {table: stored_rows(root, "fixture", table) for table in settings} == settings
        assert len(StoredProgress(root, "fixture")) == 24
        assert Spending.of(balances(root, "fixture")).spent_usd == pytest.approx(0.03)
        for table, columns in schema.TABLES.items():
            assert all(open_file(path).schema_arrow == columns for path in table_files(root, "fixture", table))
    assert steps > 20


def test_a_new_column_or_nested_field_needs_only_its_declaration(root, monkeypatch):
    create_store(root)
    steps = schema.ATTEMPTS.field("steps").type.value_type
    grown = schema.ATTEMPTS.append(pa.field("mood", pa.string()))
    grown = grown.set(
        grown.get_field_index("steps"), pa.field("steps", pa.list_(pa.struct([("tone", pa.int64()), *steps])))
    )
    monkeypatch.setitem(schema.TABLES, "attempts", grown)
    monkeypatch.setattr(upgrade, "_MARK", ".schema-grown")  # as importing that schema would
    assert evalkit.load(root).rows("SELECT count(tone) AS n FROM calls") == [{"n": 0}]
    Study(root, "another").trial("v", "t", mood="calm", steps=[step(tone=3)]).save()
    assert evalkit.load(root).rows("SELECT mood, tone FROM trials JOIN calls USING (trial_id) WHERE tone > 0") == [
        {"mood": "calm", "tone": 3}
    ]
    assert changed_views(root, FORMAT_1) == []
    assert_recipes_agree(root)


@pytest.mark.suite
def test_a_fixture_of_todays_format_can_be_written(tmp_path):
    write_fixture(target := tmp_path / "fixture")
    assert changed_views(target, target) == []
    assert evalkit.load(target).rows("SELECT count(*) AS n FROM gradings WHERE is_regrade") == [{"n": 1}]
