import csv
import io
import json

import pytest
import toon_format
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.calls import Call
from evalkit.errors import EvalkitError
from evalkit.variants import functions
from evalkit.variants.output import shape
from evalkit.variants.settings import Output
from tests.support.model_servers import ModelServer, Say, call, script

ROWS = [{"id": 1, "name": "a, b", "tags": ["x"]}, {"id": 2, "name": "c|d\ne", "open": None}]
SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from('\n\t\r\x85\\|",'), max_size=8)
VALUES = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e9, 1e9) | TEXTS
DATA = st.recursive(VALUES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3))


def shaped(output, sources=None, is_error=False, **settings):
    made = Call("find", {"n": 1}, server_tool="find", is_error=is_error)
    made.output = output if isinstance(output, str) else json.dumps(output)
    shape(made, Output(**settings), sources or {}, made.arguments)
    return made


@SEEDED
@given(st.dictionaries(TEXTS, DATA, min_size=1, max_size=3))
@pytest.mark.parametrize(
    ("form", "read"),
    [("json", json.loads), ("compact_json", json.loads), ("yaml", yaml.safe_load), ("toon", toon_format.decode)],
)
def test_lossless_formats_lose_no_value(form, read, data):
    assert read(shaped(data, format=form).for_model) == data


@SEEDED
@given(st.lists(st.fixed_dictionaries({"a": TEXTS, "b": TEXTS}), min_size=1, max_size=4))
def test_a_table_keeps_every_text(rows):
    assert list(csv.DictReader(io.StringIO(shaped(rows, format="csv").for_model, newline=""))) == rows


@pytest.mark.parametrize(
    ("data", "output", "text"),
    [
        (ROWS, {"format": "csv"}, 'id,name,tags,open\n1,"a, b","[""x""]",\n2,"c|d\ne",,null'),
        (ROWS[1:], {"format": "markdown"}, "| id | name | open |\n| --- | --- | --- |\n| 2 | c\\|d<br>e | null |"),
        ({"total": 2, "rows": [{"id": 1}]}, {"format": "csv"}, "total\n2\n\nrows:\nid\n1"),
        (ROWS, {"select": "[].{id: id}", "format": "csv"}, "id\n1\n2"),
        (ROWS, {"select": "[0].name"}, '"a, b"'),
        ([{"a": "x\ry"}], {"format": "csv"}, 'a\n"x\ry"'),
        ([{"a": r"c:\d\|e"}], {"format": "markdown"}, "| a |\n| --- |\n| c:\\d\\\\\\|e |"),
        ({"rows": [], "error": None}, {"select": "{ids: rows[].id}"}, '{"ids":[]}'),
        ({"n": 0, "error": "late", "x": 1}, {"select": "{n: n, why: error}"}, '{"n":0,"why":"late"}'),
        ("abcdef", {"max_chars": 4}, "abcd\n[cut: these are the first 4 of 6 characters]"),
        ("[running; poll] 12 s", {"replace": {"[running; poll]": "Wait.", r"/(\d+) s/": r"\1"}}, "Wait. 12"),
    ],
)
def test_forms(data, output, text):
    assert (shaped(data, **output).given, shaped(data, **output).is_unfit) == (text, False)


@pytest.mark.parametrize(
    "text", ["No rows.", "42", "[1, 2]", "[]", '[{"a": 0.12345678901234567890123}]', '[{"a": NaN}]']
)
def test_a_result_that_does_not_fit_passes_unchanged_and_is_counted(text):
    made = shaped(text, format="csv")
    assert (made.for_model, made.given, made.is_unfit) == (text, None, True)


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ({"error": "quota used up"}, {"select": "{ids: rows[].id}"}),
        ({"message": "Not Found"}, {"select": "{ids: rows[].id || `[]`, from: 'db'}"}),
        ({"rows": [], "errors": [{"message": "denied"}]}, {"select": "rows[].id"}),
        ({"rows": [], "ok": False, "more": False}, {"select": "{ids: rows, more: more}"}),
        ([{"id": 1}, {"error": "denied"}], {"select": "[].id"}),
        ([{"message": "denied"}], {"select": "[].{id: id}"}),
        ([{"n": 2}, {"n": "n/a"}], {"select": "[?n > `1`]"}),
        ('{"a": 1, "a": 2}', {"format": "yaml"}),
        ('{"a": "\\ud83d"}', {"format": "csv"}),
        ("[" * 5000 + "]" * 5000, {"format": "json"}),
        ("x" * 5000, {"replace": {"x": "a", "/(a|aa)+$(?<!a)/": ""}}),
        ("ab", {"replace": {"/a/": r"\2"}}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_reshaping_never_hides_an_error_or_changes_a_value(data, output, monkeypatch):
    monkeypatch.setattr("evalkit.variants.output._PATTERN_SECONDS", 0.05)
    made = shaped(data, **output)
    assert (made.given, made.is_unfit) == (None, True)


def test_a_function_that_hangs_prints_or_exits_harms_only_its_own_call(monkeypatch, capfd):
    source = "import os, re\ndef f(text):\n    print(text, flush=True)\n    return str(eval(text))"
    assert shaped("1 + 1", {"f.py:f": source}, function="f.py:f").given == "2"
    monkeypatch.setattr(functions, "SECONDS", 0.3)
    for text, problem in {"re.match('(a*)*b', 'a' * 99)": "took more than 0.3 s", "os._exit(0)": "ended"}.items():
        with pytest.raises(EvalkitError, match=problem):
            shaped(text, {"f.py:f": source}, function="f.py:f")
    monkeypatch.undo()
    assert (shaped("2 + 1", {"f.py:f": source}, function="f.py:f").given, capfd.readouterr().out) == ("3", "")


def test_an_error_keeps_its_form_and_gets_its_replacements():
    made = shaped('{"error": "E42"}', is_error=True, select="rows", replace={"E42": "No such id"})
    assert (made.given, made.is_unfit) == ('{"error": "No such id"}', False)


def test_a_function_gets_what_it_names_and_its_fault_stops_the_study():
    sources = {"f.py:f": "def f(text, tool): return f'{tool}: {1 / len(text)}'"}
    assert shaped("ab", sources, function="f.py:f").given == "find: 0.5"
    with pytest.raises(EvalkitError, match=r"f\.py:f raised ZeroDivisionError"):
        shaped("", sources, function="f.py:f")


@pytest.mark.suite
def test_a_study_stores_both_forms_and_exports_a_real_example(run, cli, write_tasks):
    task = {"id": "t", "prompt": "Go.", "check": {"contains": '"status": "open"'}, "scripts": [[{"peek": {"id": 1}}]]}
    settings = (
        "server=helpdesk",
        write_tasks(task),
        "output.format=null,csv",
        "output.select=null,{s: status, p: priority}",
    )
    results = run(*settings, "study=s")
    calls = results.calls.set_index("variant")
    assert (results.trials.passed.all(), calls.output.nunique()) == (True, 1)
    label = "output.select={s: status, p: priority} output.format=csv"
    assert calls.given[label] == "s,p\nopen,normal"
    assert results.trials.set_index("variant").result_bytes[["baseline", label]].tolist() == [68, 15]
    assert "−77.9%" in cli("compare")[1]
    for source in (["--study=s"], settings):
        exported = cli("export", *source, f"--variant={label}")[1]
        assert ('-{"subject": "Cannot log in"' in exported, "+open,normal" in exported) == (True, True)
    assert "baseline → output.format=csv: results change" in cli("diff", "study=s")[1]


@pytest.mark.suite
def test_a_model_gets_the_changed_form_and_one_that_changed_nothing_is_not_shipped(run, write_tasks, capsys):
    task = {"id": "t", "prompt": "Go.", "check": {"contains": "Done"}}
    with ModelServer("compatible", script(call("purge", id=1), Say("Done"))) as server:
        common = "server=helpdesk", write_tasks(task), *server.settings
        run(*common, "output.replace={deleted: gone}")
        assert server.requests[-1].results == ["Ticket 1 is gone."]
        decision = run(*common, "output.format=null,csv").decision
    assert decision.headline == "Keep baseline: output.format=csv changed no result."
    assert "1 did not fit its format" in capsys.readouterr().out
