import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit.errors import EvalkitError
from evalkit.tasks import Evidence, load_tasks
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call, script

MAPPING = "task: {id: '{{id}}', prompt: '{{the question}}', tags: '{{tags}}', check: {number: '{{answer}}'}}"
CLEAN = 'id,the question,answer,tags\n007,"Two,\nlines {{id}}?",1234.5,"a, b"\nno,NA,-2,\n'
RECORDS = [
    {"id": "007", "the question": "Two,\nlines {{id}}?", "answer": 1234.5, "tags": ["a", "b"]},
    {"id": "no", "the question": "NA", "answer": -2, "tags": None},
]
EXPECTED = [("007", "Two,\nlines {{id}}?", 1234.5, ["a", "b"]), ("no", "NA", -2, [])]


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def from_table(load, tmp_path):
    def from_table(content, name="my é.csv", mapping=MAPPING):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode())
        tasks = load(mapping, data=tmp_path / name)
        return [(task.id, task.prompt, float(task.checks[0].number), task.tags) for task in tasks]

    return from_table


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("id,the question,answer", "ID, The_Question ,ANSWER"),
        "My questions, by id,,\n\n" + CLEAN.replace("no,", ",,,\n\nno,") + ",,,\n",
        CLEAN.replace('b"\n', 'b",\n').replace("-2,", "-2,,"),
        CLEAN.replace("1234.5", '"$1,234.50"'),
        'sep=;\nid;the question;answer;tags\n007;"Two,\nlines {{id}}?";1.234,5;a, b\nno;NA;-2\n',
        'id\tthe question\tanswer\ttags\n007\t"Two,\nlines {{id}}?"\t1234.5\ta, b\nno\tNA\t-2\t\n',
    ],
)
def test_csv_as_people_save_it(from_table, text):
    assert from_table(text) == EXPECTED


@pytest.mark.parametrize("cell", ["(8.75)", "$-8.75", "-$8.75", "($8.75)", "$ (8.75)"])
def test_a_loss_as_accountants_write_it(from_table, cell):
    assert from_table(CLEAN.replace("-2", cell))[1][2] == -8.75


@pytest.mark.parametrize("text", ['Who said "no" to me?', 'A 5" pipe, or not', 'Say "no"', '"No" is not "yes"'])
def test_quotes_inside_a_cell_need_not_be_doubled(from_table, text):
    rows = from_table(CLEAN.replace("NA", f'"{text}"') + 'last,"a ""b"", c",1,\n')
    assert [row[1] for row in rows[1:]] == [text, 'a "b", c']


def test_jsonl_and_parquet_give_the_same_tasks(from_table, tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "t.parquet")
    assert from_table(None, "t.parquet") == EXPECTED
    assert from_table("\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)), "t.jsonl") == EXPECTED


def test_cells_give_checks_that_the_right_answer_passes(load, tmp_path, workspace):
    pq.write_table(pa.table({"q": ["Q"], "a": pa.array([39.21], pa.float32())}), tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text('{"q": "Q", "a": 1.10}')
    (tmp_path / "t.csv").write_text('q;a;b\nQ;1,234;"{""k"": 1}"')
    for table, check, right, wrong in [
        ("t.parquet", "{number: '{{a}}'}", "39.21", "39.2"),
        ("t.jsonl", "{equals: '{{a}}'}", "1.10", "1.1"),
        ("t.csv", "{named: {x: '{{a}}'}}", "@x[1.234]", "@x[1234]"),
        ("t.csv", "{items: ['{{a}}', '1,000']}", "1.234, 1000", "1234, 1000"),
        ("t.csv", "{json: '{{b}}'}", '{"k": 1}', '{"k": 2}'),
    ]:
        (task,) = load(f"decimal: ','\ntask: {{prompt: '{{{{q}}}}', check: {check}}}", data=tmp_path / table)
        assert [task.judge(Evidence(answer, [], workspace)).passed for answer in (right, wrong)] == [True, False]


def test_a_cell_that_may_be_text_is_never_guessed_to_be_a_number(load, tmp_path):
    (tmp_path / "t.csv").write_text("q;a\nQ;192.168.100.200")
    mapping = "table: t.csv\ntask: {prompt: '{{q}}', check: {named: {x: '{{a}}'}}}"
    with pytest.raises(EvalkitError, match="is ambiguous"):
        load(mapping)
    assert load(f"{mapping}\ndecimal: '.'")[0].checks[0].named == {"x": "192.168.100.200"}


def test_a_mapping_that_asks_every_row_the_same_is_refused(from_table):
    with pytest.raises(EvalkitError, match="every row would ask the same"):
        from_table(CLEAN, mapping="task: {prompt: '{the question}', check: {number: '{{answer}}'}}")


def test_typed_cells_become_the_text_that_was_meant(load, tmp_path):
    pq.write_table(pa.table({"day": [datetime(2024, 1, 5)], "ok": [True], "n": [7]}), tmp_path / "t.parquet")
    (task,) = load("{table: t.parquet, task: {prompt: p, check: {items: ['{{day}}', '{{ok}}', '{{n}}']}}}")
    assert (task.id, task.checks[0].items) == ("tasks-1", ["2024-01-05", "true", "7"])


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(from_table):
    text = "id;the question;answer;tags\na;q;1.234;\n"
    with pytest.raises(EvalkitError, match=r"line 2.*is ambiguous"):
        from_table(text)
    assert from_table(text, mapping=f"decimal: ','\n{MAPPING}")[0][2] == 1234
    assert from_table(text, mapping=f"decimal: '.'\n{MAPPING}")[0][2] == 1.234


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", CLEAN.replace("answer", "answers"), "no column 'answer'. Did you mean answers"),
        ("t.csv", CLEAN.replace("-2", ""), "line 4 .*'answer' is empty"),
        ("t.csv", CLEAN.replace("-2", "two"), "line 4 .*'two' is not a number"),
        ("t.csv", CLEAN.replace("NA", "a,b,c"), "line 4: more cells than the header"),
        ("t.csv", CLEAN.replace("-2", "1,234"), "line 4: more cells than the header"),
        ("t.csv", CLEAN.replace("NA", '"NA'), "line 4: not valid CSV"),
        ("t.csv", CLEAN.replace("NA", '"NA') + 'x,"y",1,\n', "line 4: not valid CSV"),
        ("t.csv", CLEAN.replace("no,", "007,"), "Duplicate task id"),
        ("t.csv", CLEAN.replace("tags", "Answer"), "two columns"),
        ("t.csv", "", "no rows"),
        ("t.jsonl", '{"id": 1}\n{"id"', "line 2: not valid JSON"),
        ("t.parquet", "text", "cannot be read as Parquet"),
        ("t.xls", "", "must end in"),
        ("t.xlsx", "text", "cannot be read as a workbook"),
        ("t.jsonl.gz", "text", "cannot be read as gzip"),
        ("t.json", "[\n{", "line 2: not valid JSON"),
        ("t.json", "[1]", "row 1: not a JSON object"),
        ("t.json", json.dumps({"answer": {"0": 1}}), "no array of objects"),
        ("t.json", json.dumps({"dev": RECORDS, "test": RECORDS}), "several tables: dev, test"),
    ],
)
def test_a_bad_table_names_the_line_and_the_cause(from_table, name, text, message):
    with pytest.raises(EvalkitError, match=message):
        from_table(text, name)


def test_a_table_without_a_mapping_is_told_one_that_works(load, tmp_path):
    table = jsonl(tmp_path / "t.jsonl", [{"question": "q", "answer": "a"}])
    with pytest.raises(EvalkitError) as caught:
        load_tasks([str(table)])
    advice = str(caught.value)
    assert load(advice[advice.index("{") : advice.rindex("}") + 1], data=table)[0].prompt == "q"


def test_gsm8k_mapping(tmp_path):
    table = jsonl(tmp_path / "test.jsonl", [{"question": "How many pears?", "answer": "2 * 600 = 1200\n#### 1,200"}])
    for data in (table, tmp_path):
        (task,) = load_tasks(["gsm8k"], data=data)
        assert "1200" not in task.prompt
        assert [task.judge(Evidence(answer, [], tmp_path)).passed for answer in ("1200", "200")] == [True, False]
        assert table in task.private_paths()
    with pytest.raises(EvalkitError, match="data=PATH"):
        load_tasks(["gsm8k"])
    with pytest.raises(EvalkitError, match=r"line 1: .* finds nothing in answer"):
        load_tasks(["gsm8k"], data=jsonl(table, [{"question": "q", "answer": "12"}]))


def test_daeval_mapping(tmp_path, workspace):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/pets.csv").write_text("age\n1\n")
    question = {"question": "q", "constraints": "", "format": "f", "file_name": "pets.csv", "level": "easy"}
    jsonl(tmp_path / "questions.jsonl", [{"id": n, "concepts": ["Means"], **question} for n in (4, 9)])
    labels = [{"id": 9, "common_answers": [["n", "1"]]}, {"id": 4, "common_answers": [["m", "1.50"], ["k", "Cat"]]}]
    jsonl(tmp_path / "labels.jsonl", labels)
    task, _ = load_tasks(["daeval"], data=tmp_path)
    task.populate(workspace)
    assert (task.id, task.cluster, task.tags) == ("daeval-4", "pets.csv", ["daeval", "easy", "Means"])
    assert [path.name for path in workspace.iterdir()] == ["pets.csv"]
    assert task.judge(Evidence("@k[cat]\n@m[1.5]", [], workspace)).passed
    assert not task.judge(Evidence("@m[1.5]", [], workspace)).passed
    assert tmp_path / "labels.jsonl" in task.private_paths()
    jsonl(tmp_path / "labels.jsonl", labels[:1])
    with pytest.raises(EvalkitError, match="has no row for id 4"):
        load_tasks(["daeval"], data=tmp_path)


def test_a_table_runs_under_the_model_driver_and_its_answers_stay_unreadable(run, project):
    table = jsonl(project / "test.jsonl", [{"question": f"6 * {n}", "answer": "#### 1,200"} for n in (200, 7)])

    def compute(request):
        return Say("", calls=[("send", {"python": request.prompt.splitlines()[0]})])

    peek = call("send", python=f"open({str(table)!r}).read()")
    with ModelServer("compatible", script(peek, compute, answer_with_last_result)) as server:
        results = run("tasks=gsm8k", "data=test.jsonl", *server.settings)
    assert dict(results.trials[["task", "status"]].values) == {"gsm8k-1": "passed", "gsm8k-2": "failed"}
    assert not results.calls.output.str.contains("####").any()
