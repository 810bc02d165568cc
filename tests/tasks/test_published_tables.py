import csv
import gzip
import json
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit.errors import EvalkitError
from evalkit.support.files import MB
from evalkit.tasks import load_tasks, parquet, rows, tables

RECORDS = [{"q": "Où?", "meta": {"The Answer": "007"}}, {"q": "Two\nlines", "meta": {"The Answer": "no"}}]
NESTED = "task: {prompt: '{{q}}', check: {equals: '{{meta.the_answer}}'}}"
PLAIN = "task: {prompt: '{{q}}', check: {equals: '{{a}}'}}"


def flat(records):
    return [list(records[0])] + [[c if isinstance(c, str) else json.dumps(c) for c in r.values()] for r in records]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def save(path, records):
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(save(path.with_suffix(""), records).read_bytes()))
    elif path.suffix == ".xlsx":
        workbook(path, tasks=flat(records))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(flat(records))
    else:
        path.write_text(json.dumps(records) if path.suffix == ".json" else "\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("suffix", ["json", "jsonl", "jsonl.gz", "json.gz", "csv", "csv.gz", "xlsx", "parquet"])
def test_every_format_gives_the_same_tasks(load, tmp_path, suffix):
    written = load('[{id: a, prompt: Où?, check: {equals: 007}}, {id: b, prompt: "Two\\nlines", check: {equals: no}}]')
    table = save(tmp_path / f"t.{suffix}", RECORDS)
    assert [task.parts() for task in load(NESTED, data=table)] == [task.parts() for task in written]
    with pytest.raises(EvalkitError, match=r"Did you mean meta\.the_answer"):
        load(NESTED.replace("answer", "anwser"), data=table)
    with pytest.raises(EvalkitError, match="needs a mapping"):
        load_tasks([str(table)])


@pytest.mark.parametrize("text", [json.dumps({"v": 1, "data": RECORDS}), "\n".join(map(json.dumps, RECORDS))])
def test_json_under_a_key_or_in_lines(load, tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    assert [task.prompt for task in load(NESTED, data=tmp_path / "t.json")] == ["Où?", "Two\nlines"]


def test_a_task_file_may_still_be_json(tmp_path):
    path = save(tmp_path / "t.json", [{"id": "t", "prompt": "p", "check": {"equals": "a"}}])
    assert load_tasks([str(path)])[0].id == "t"


def test_fields(load, tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a.b": "column", "a": {"b": "field", "n": 1.10}, "l": [{"x": 1}, {"x": 2}]}')
    (task,) = load("{table: t.jsonl, task: {prompt: '{{a.b}} {{a.n}} {{l.1.x}} {{l.x}} {{a}}', check: {equals: a}}}")
    assert task.prompt == 'column 1.10 2 [1, 2] {"b": "field", "n": 1.1}'
    kind = pa.struct({"n": pa.float32(), "m": pa.map_(pa.string(), pa.string())})
    pq.write_table(pa.table({"a": pa.array([{"n": 39.21, "m": [("k", "v")]}], kind)}), tmp_path / "t.parquet")
    assert load("{table: t.parquet, task: {prompt: '{{a.n}} {{a.m.k}}', check: {equals: a}}}")[0].prompt == "39.21 v"


def test_a_workbook_as_people_keep_it(load, tmp_path):
    cells = [0.1 + 0.2, 7.0, datetime(2024, 1, 5), True, " 007 "]
    lines = [["My questions"], [], [None, "Q", "A"], [], *([None, cell, "a"] for cell in cells)]
    table = workbook(tmp_path / "t.xlsx", notes=[["About q"]], dev=lines)
    assert [task.prompt for task in load(PLAIN, data=table)] == ["0.3", "7", "2024-01-05", "true", "007"]
    workbook(table, dev=lines, test=[["q", "a"], ["Q", "#DIV/0!"]], formula=[["q", "a"], ["Q", "=1+1"]])
    assert len(load(f"sheet: dev\n{PLAIN}", data=table)) == 5
    for sheet, message in {
        "null": "the sheets dev, test, formula have the same columns",
        "tset": "Did you mean test",
        "test": "sheet test, row 2: a holds the error #DIV/0!",
        "formula": "row 2 .*'a' is empty",
    }.items():
        with pytest.raises(EvalkitError, match=message):
            load(f"sheet: {sheet}\n{PLAIN}", data=table)
    with pytest.raises(EvalkitError, match="not a workbook"):
        load(f"sheet: dev\n{NESTED}", data=save(tmp_path / "t.csv", RECORDS))


def test_a_merged_cell_counts_for_each_of_its_rows(load, tmp_path):
    table = workbook(tmp_path / "t.xlsx", tasks=[["context", "q", "a"], ["C", 1, "a"], [None, 2, "a"], [None, 3, "a"]])
    book = openpyxl.load_workbook(table)
    book["tasks"].merge_cells("A2:A3")
    book.save(table)
    assert [task.prompt for task in load(PLAIN.replace("{{q", "{{context}}{{q"), data=table)] == ["C1", "C2", "3"]


def say(role, content="text"):
    return {"role": role, "content": content}


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_chat_messages_become_system_prompt_and_followups(load, tmp_path, suffix):
    chats = [
        [say("system", "S"), say("developer", "D"), say("user", [{"type": "text", "text": "U"}]), say("user", "F")],
        [[say("user", "U")], [say("user", "F")]],
        [{"from": "human", "value": "U"}],
        '[1, {"role": 2}]',
    ]
    tasks = load(PLAIN, data=save(tmp_path / f"t.{suffix}", [{"q": chat, "a": "a"} for chat in chats]))
    assert [(task.system, task.prompt, task.followups) for task in tasks] == [
        ("S\n\nD", "U", ["F"]),
        (None, "U", ["F"]),
        (None, "U", []),
        (None, chats[3], []),
    ]


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ([say("user"), say("assistant")], "end with the assistant's reply"),
        ([say("user"), say("tool")], "message 2 is a result that matches no earlier call"),
        ([say("user"), say("critic")], "unknown role 'critic'"),
        ([say("user"), say("system")], "system message in mid-conversation"),
        ([say("user", [{"type": "image_url"}])], "other than text"),
        ([say("system")], "no user message"),
        ([say("system"), say("user")], "both the mapping and the prompt's messages give system"),
        (["a", "b"], "not of chat messages"),
    ],
)
def test_messages_that_a_task_cannot_hold_are_refused(load, tmp_path, chat, message):
    with pytest.raises(EvalkitError, match=f"line 1 .*{message}"):
        load(PLAIN.replace("{prompt", "{system: S, prompt"), data=save(tmp_path / "t.jsonl", [{"q": chat, "a": "a"}]))


@pytest.mark.parametrize("nested", [False, True])
def test_a_tiny_parquet_file_that_stands_for_5_gb_is_refused_unread(load, tmp_path, nested):
    texts = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 5 * MB])
    column = pa.ListArray.from_arrays([0, 1000], texts) if nested else texts
    table = tmp_path / "t.parquet"
    pq.write_table(pa.table({"q": column}), table, compression="zstd", store_schema=False, write_statistics=False)
    assert table.stat().st_size < 1000
    with pytest.raises(EvalkitError, match="expands past the limit of 256 MB"):
        load(PLAIN, data=table)
    assert pa.default_memory_pool().max_memory() < 1000 * MB


@pytest.fixture
def small_limits(monkeypatch):
    for module in (rows, tables, parquet):
        monkeypatch.setattr(module, "MAX_TABLE_BYTES", MB)
    monkeypatch.setattr(rows, "MAX_VALUES", 10_000)


@pytest.mark.parametrize("suffix", ["jsonl.gz", "csv.gz", "xlsx", "parquet"])
def test_no_format_expands_past_the_limits(load, tmp_path, small_limits, suffix):
    with pytest.raises(EvalkitError, match="expands past the limit of 1 MB"):
        load(PLAIN, data=save(tmp_path / f"t.{suffix}", [{"q": "x" * 30_000, "a": "a"}] * 40))
    with pytest.raises(EvalkitError, match="expands past the limit of 10,000 values"):
        load(PLAIN, data=save(tmp_path / f"t.{suffix}", [{"q": "x", "a": "a"}] * 5001))


def test_texts_that_repeat_their_neighbour_count_in_full(load, tmp_path, small_limits):
    table = tmp_path / "t.parquet"
    texts = pa.table({"q": ["x" * 30_000] * 40})
    pq.write_table(texts, table, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    with pytest.raises(EvalkitError, match="expands past the limit of 1 MB"):
        load(PLAIN, data=table)


def test_a_row_far_down_a_sheet_is_not_waited_for(load, tmp_path, small_limits):
    near = workbook(tmp_path / "near.xlsx", tasks=[["q", "a"], ["Q", "A"]])
    with zipfile.ZipFile(near) as source, zipfile.ZipFile(tmp_path / "far.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<row r="2"', b'<row r="99999999999"'))
    with pytest.raises(EvalkitError, match="expands past"):
        load(PLAIN, data=tmp_path / "far.xlsx")
