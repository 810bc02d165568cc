"""Views are declared on first use, and a small study's trials are kept in memory. Neither may show."""

import pytest

from evalkit.errors import EvalkitError
from evalkit.store import views
from evalkit.store.results import load
from tests.report import studies


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return studies.margin(tmp_path_factory.mktemp("store")).root


@pytest.mark.parametrize("query", ['FROM "TRIALS"', "FROM runs, trials", "FROM query_table('tri' || 'als')"])
def test_a_view_is_found_however_a_query_names_it(root, query):
    assert len(load(root).rows(query)) == 160


def test_every_view_is_listed_and_opens_alone(root):
    names = {row["name"] for row in load(root).rows("SHOW TABLES") if not row["name"].startswith("_")}
    assert {"trials", "calls", "spending", "unfinished"} <= names
    for name in names:
        assert load(root).rows(f"SELECT count(*) AS n FROM {name}")[0]["n"] >= 0


def test_a_misspelt_view_gets_a_suggestion(root):
    with pytest.raises(EvalkitError, match=r'Did you mean "(temp\.)?trials'):
        load(root).rows("FROM trails")


def test_sql_cannot_change_the_trials(root):
    results = load(root)
    with pytest.raises(EvalkitError):
        results.rows("DELETE FROM trials")
    assert len(results.trials) == 160


def test_a_large_study_has_the_same_trials_as_a_small_one(root, monkeypatch):
    kept = load(root).rows("FROM trials")
    monkeypatch.setattr(views, "_MOST_IN_MEMORY", 0)
    assert load(root).rows("FROM trials") == kept


@pytest.mark.parametrize(
    ("query", "status", "printed"),
    [
        ("SELECT 'nan'::DOUBLE AS n, 'hi'::BLOB AS b", 0, '{"n": null, "b": "aGk="}'),
        ("SELECT 1 AS a, 2 AS a", 2, "Two columns are called 'a'"),
        ("SELECT 'infinity'::DATE", 2, "cannot be printed"),
    ],
)
def test_odd_values_give_sound_json_or_a_clear_error(root, cli, query, status, printed):
    result = cli("sql", f"--results={root}", "--format=json", query)
    assert (result[0], printed in result[1]) == (status, True), result
