import json

import pytest

from evalkit.errors import EvalkitError


@pytest.fixture
def from_row(load, tmp_path):
    """The task for a row, given as a JSON object or as a line of a CSV with semicolons."""

    def from_row(row, check, options=""):
        name, text = ("t.csv", f"a;b\n{row}") if isinstance(row, str) else ("t.jsonl", json.dumps(row))
        (tmp_path / name).write_text(text)
        return load(f"table: {name}\n{options}\ntask: {{prompt: p, check: {check}}}")[0]

    return from_row


@pytest.mark.parametrize(
    ("row", "check", "options", "written"),
    [
        ({"a": ["NYC", "New York"]}, "{equals: '{{a}}'}", "", "{equals: [NYC, New York]}"),
        ({"a": [{"text": "x"}, {"text": "y"}]}, "{equals: '{{a.text}}'}", "", "{equals: [x, y]}"),
        ({"a": [1, "1/4"]}, "{number: '{{a}}'}", "", "{number: [1, 0.25]}"),
        ("x | y;", "{equals: '{{a}}'}", "split: {a: '|'}", "{equals: [x, y]}"),
        ("[1.10, 2];", "{equals: ['{{a}}']}", "", "{equals: [1.10, 2]}"),
        ("[1.10, 2];", "{equals: '{{a}}'}", "", "{equals: '[1.10, 2]'}"),
        ("x;", "{equals: ['{{a}}', '{{b}}']}", "", "{equals: x}"),
        ("1/4;2,5", "{number: ['{{a}}', '{{b}}']}", "decimal: ','", "{number: [0.25, 2.5]}"),
        ("ash, elm;", "{items: '{{a}}'}", "", "{items: [ash, elm]}"),
        ('["ash", "elm"];', "{items: '{{a}}'}", "", "{items: [ash, elm]}"),
        ("1,5, 2,5;", "{items: '{{a}}'}", "decimal: ','", "{items: [1.5, 2.5]}"),
        ('{"x": 1.10};', "{named: '{{a}}'}", "", "{named: {x: 1.10}}"),
        ('f;{"n": 2}', "{called: {tool: '{{a}}', arguments: '{{b}}'}}", "", "{called: {tool: f, arguments: {n: 2}}}"),
    ],
)
def test_a_cell_gives_the_check_that_one_would_write(from_row, load, row, check, options, written):
    assert from_row(row, check, options).parts() == load(f"{{id: t, prompt: p, check: {written}}}")[0].parts()


@pytest.mark.parametrize(
    ("row", "check", "message"),
    [
        ({"a": []}, "{equals: '{{a}}'}", "'a' is empty"),
        ({"a": ["", None]}, "{equals: '{{a}}'}", "'a' is empty"),
        ({"a": [["x"], ["y"]]}, "{equals: '{{a}}'}", "must be text"),
        ("1,5;", "{items: '{{a}}'}", "is ambiguous"),
    ],
)
def test_a_cell_without_a_clear_answer_is_refused(from_row, row, check, message):
    with pytest.raises(EvalkitError, match=message):
        from_row(row, check)
