import os
import pickle

import pytest

from evalkit.calls import Call, Image, Outcome
from evalkit.errors import EvalkitError
from evalkit.tasks import Evidence, Expectation, Grade
from evalkit.tasks.checks.isolation import CheckFault


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("{equals: north}", ["north\n", "'north'", '[1] "north"', "r\n-------\n'north'", "**north**."], ["North"]),
        ("{equals: north}", ["np.str_('north')", "0    north\ndtype: str"], ["not north", "north, south", ""]),
        ("{equals: north, ignore_case: true}", ["North."], ["northern"]),
        ("{equals: north}", ["‘north’", "[1] north\nLevels: north south"], ["[1] south\nLevels: north south"]),
        ("{equals: New York}", ["       city\n0  New York"], ["0  New York"]),
        ("{equals: True}", ["np.True_"], ["np.False_"]),
        ("{items: [7]}", ["[7]", "[1] 7"], ["[7] 1"]),
        ("\n  lacks: >\n    secret\n", ["safe"], ["the secret is out"]),
        ("\n  regex: |\n    ^a.c\n", ["abcd"], ["ab"]),
        ("{json: '{\"a\": 1}'}", ['{"a": 1}'], ['{"a": 2}']),
        ("{json: '[draft] x'}", ['"[draft] x"'], ['"x"']),
        ("{rows: [[k], [1]]}", ["```csv\nk\n1\n```"], ["k"]),
        ("{equals: no}", ["no"], ["False"]),
        ("{equals: true}", ["true"], ["1"]),
        ("{equals: 007}", ["007"], ["7"]),
        ("{equals: 1.10}", ["1.10"], ["1.1"]),
        ("{equals: 12:30}", ["12:30"], ["750"]),
        ("{equals: 2024-01-05}", ["2024-01-05", "d\n-------------------------\ndatetime.date(2024, 1, 5)"], ["2024"]),
        ("{equals: Malmö}", ["Malmo\u0308"], ["Malmo"]),
        ("{equals: '${x} ???'}", ["${x} ???"], ["x"]),
        ("{contains: [a, 007], lacks: c}", ["007 a"], ["a", "7 a", "007 a c"]),
        (r"{regex: '^\d{3}$'}", ["123\n"], ["1234", "1\n123"]),
        ("{items: [a, 1234]}", ["a, 1,234", "['a', 1234.0]", "- a\n- 1234", "a,1234"], ["1234, a", "a", "a, 1234, b"]),
        ("{items: [a, b], any_order: true}", ['[1] "b" "a"', "x\n---\n'a'\n'b'", "b and a"], ["a, a"]),
        ("{named: {x: 1.5, y: 'a, b'}}", ["@y[a,b] @x[1.50]"], ["@x[1.5]", "@x[2] @x[1.5] @y[a, b]", "@x[1.5] @y[a]"]),
        ("{named: [[x, '\"Yes\"']], ignore_case: true}", ["@x[yes]", '@x["Yes"]'], ["@x[no]", "@xx[yes]"]),
        ("{json: {a: [1, true]}}", ['{"a": [1.0, true]}'], ['{"a": [true, 1]}', '{"a": [1, true], "b": 0}', "{"]),
        ("{rows: [[k, v], [007, 2]], tolerance: 0.1}", ['k,v\r\n"007",2.05\r\n'], ["k,v\n7,2", "k,v", "v,k\n2,007"]),
        ("[{contains: kg}, {number: 5}]", ["5 kg"], ["5", "6 kg"]),
    ],
)
def test_text_checks(judge, check, right, wrong):
    assert [answer for answer in right if not judge(check, answer).passed] == []
    assert [answer for answer in wrong if judge(check, answer).passed] == []


def test_a_word_boundary_that_yaml_made_a_backspace_is_refused(judge):
    with pytest.raises(EvalkitError, match="single quotes"):
        judge(r'{regex: "\b42\b"}')


def test_a_failure_says_what_was_expected_and_what_came(judge):
    assert judge({"number": 60.5}, "It is 61.").reason == "expected 60.5, got '61'"


def test_checks_beside_file_read_the_file(judge, workspace):
    check = {"file": "out.txt", "number": 5}
    assert judge(check, "5") == Grade(False, "out.txt was not written", "wrong_result")
    (workspace / "out.txt").write_text("6")
    assert not judge(check, "5").passed
    (workspace / "out.txt").write_bytes(b"\xff")
    assert judge({"file": "out.txt"}).passed
    assert "not UTF-8" in judge(check).reason
    (workspace / "out.txt").write_bytes(b"\xef\xbb\xbf5\r\n")
    assert judge(check).passed


def test_file_check_follows_no_link_out_and_opens_no_pipe(judge, workspace, tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    (workspace / "link").symlink_to(tmp_path / "outside.txt")
    (workspace / "up").symlink_to(tmp_path)
    (workspace / "loop").symlink_to("loop")
    os.mkfifo(workspace / "pipe")
    for name in ("link", "up/outside.txt", "loop", "pipe"):
        grade = judge({"file": name, "contains": "priv"})
        assert not grade.passed
        assert "private" not in grade.reason


CALLS = [
    Call("clock", {"zone": "UTC", "style": {"hours": 24, "short": True}}, Outcome.OK, "get_time"),
    Call("clock", {"zone": "Asia/Tokyo"}, Outcome.OK, "get_time", images=[Image("image/png", b"")]),
    Call("convert", "not JSON", Outcome.INVALID, "convert"),
]


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ("{called: get_time}", True),
        ("{called: {tool: get_time, arguments: {style: {hours: 24}}}}", True),
        ("{called: {tool: get_time, arguments: {style: {short: 1}}}}", False),
        ("{called: {tool: get_time, arguments: {zone: Asia/Tokyo, style: {hours: 24}}}}", False),
        ("{called: {tool: get_time, matching: {zone: ^Asia/}, times: 1}}", True),
        ("{called: {tool: get_time, matching: {style: '\"short\": true'}}}", True),
        ("{called: {tool: get_time, times: 1}}", False),
        ("{called: [get_time, convert]}", False),
        ("{called: {tool: convert, outcome: rejected_invalid}}", True),
        ("{not_called: convert}", False),
        ("{not_called: {tool: get_time, matching: {zone: Europe}}}", True),
        ("{max_calls: 3}", True),
        ("{max_calls: 0}", False),
        ("{images: 1}", True),
        ("{images: 2}", False),
    ],
)
def test_checks_on_calls(judge, check, passed):
    assert judge(check, calls=CALLS).passed is passed


def test_an_expectation_reads_the_last_poll_and_every_image():
    calls = [Call("send", {}, Outcome.RUNNING, images=[Image("image/png", b"")]), Call("send", {}, Outcome.OK)]
    assert Expectation(outcome="ok", images=1, contains="a").grade("a", calls).passed
    assert not Expectation(outcome="running").grade("a", calls).passed
    assert not Expectation(images=2).grade("a", calls).passed
    assert not Expectation(contains="b").grade("a", calls).passed


FUNCTIONS = """
import numpy
def longer(answer, than): return len(answer) > than, f"{len(answer)} long"
def whole(evidence): return numpy.bool_(evidence.workspace.is_dir() and evidence.calls == [])
def forgetful(answer): answer == "a"
def wordy(answer): return "wrong"
def leaves(answer): raise SystemExit(0)
def misnamed(output): return True
"""


def test_own_function(judge, tmp_path):
    (tmp_path / "own.py").write_text(FUNCTIONS)
    assert judge("{function: 'own.py:longer', arguments: {than: 2}}", "ab") == Grade(False, "2 long", "wrong_result")
    assert judge("{function: 'own.py:whole'}").passed is True
    for name in ("forgetful", "wordy", "leaves"):
        with pytest.raises(CheckFault, match=name):
            judge({"function": f"own.py:{name}"})
    with pytest.raises(EvalkitError, match="Did you mean longer"):
        judge({"function": "own.py:longr"})
    with pytest.raises(EvalkitError, match="Its parameters can be answer"):
        judge({"function": "own.py:misnamed"})


def test_a_pickled_task_judges_as_it_was_loaded(load, tmp_path, workspace):
    (tmp_path / "own.py").write_text("def check(answer): return answer == 'a'")
    text = "{id: t, prompt: p, check: {function: 'own.py:check'}}"
    (task,) = pickle.loads(pickle.dumps(load(text)))
    (tmp_path / "own.py").write_text("def check(answer): return False")
    assert task.judge(Evidence("a", [], workspace)).passed
    assert task.parts()["check"] != load(text)[0].parts()["check"]
    assert tmp_path / "own.py" in task.private_paths()
