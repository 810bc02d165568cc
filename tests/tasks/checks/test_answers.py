"""Whole final messages, as models write them."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evalkit.tasks import Evidence, Task
from evalkit.tasks.checks.finding import final_answer

CASES = [json.loads(line) for line in Path(__file__).with_name("answers.jsonl").read_text("utf-8").splitlines()]


def grade(check, message, prompt=""):
    task = Task.build({"id": "t", "prompt": "p", "check": check}, "t", (), Path(), Path())
    return task.judge(Evidence(final_answer(message), [], Path(), message, prompt=prompt))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["answer"])
def test_answers_that_were_once_misread(case):
    assert grade(case["check"], case["answer"]).passed is case["should_pass"]


@pytest.mark.parametrize(
    ("check", "right", "wrong", "unread"),
    [
        (
            {"number": 5},
            [
                "x = 5",
                "g(2) = 5",
                "2 kg + 3 kg = 5 kg",
                "10/2 = 5",
                "7-2=5",
                "1 x 5 = 5",
                "$5/month",
                "5 m/s",
                "5 cm^2",
            ],
            ["6", "-5", "- 5", "2 + 3 = 6", r"\frac{1}{5}", "6\n\nSome would say 5."],
            ["y - 5", "y -5", "5 + y", "5/x", "5 y", "5x", "x^5", "log(5)", "5 squared", "2x + y = 5", "[5, ∞)"],
        ),
        (
            {"number": 5},
            [
                "I could not use pandas, but it is 5.",
                "Here it is:\n\n5",
                "I added them up.\nThe total is 5.",
                r"5^\circ",
            ],
            ["It comes to 6.\n\nI first thought of 5."],
            [
                "5\n\nActually, it is 6.",
                "5\n\n6",
                "a = 3, b = 5",
                r"\foo{5}",
                r"\sin 5",
                "x + 2 = 5",
                "unknown\n\nI saw 5 rows.",
                "It is unclear from the data.\n\nI saw 5 rows.",
            ],
        ),
        ({"number": "-1/4"}, [r"$-\frac{1}{4}$", r"\dfrac{-1}{4}", "-0.25", r"-2.5 \times 10^{-1}"], ["1/4"], ["1/0"]),
        (
            {"number": 5},
            ["5. I used 2 files.", "5\n\n- I used 2 files.", "5\n\n```\nx = 3\n```", "5\n\nNote: 2 rows"],
            ["6. I first thought of 5."],
            ["5\n\nNo wait, 6.", "5. Maybe it is 6.", "5 a + b", r"5\theta", "half of 5", "5 or more", r"\binom{n}{5}"],
        ),
        ({"items": ["A. Roe", "B. Doe"]}, ["A. Roe and B. Doe."], [], []),
        ({"number": [0, 2]}, ["0", "2"], ["1"], ["0 or 2"]),
        ({"equals": ["north", "N"]}, ["N", "north\nHope that helps!"], ["south"], ["It is probably the north one."]),
        ({"equals": "C"}, ["Option C", "**C.** Lisbon"], ["(D) Porto"], ["(C) or (D)", "C) and D", "A. B or C"]),
        ({"equals": "I came.\n\nI saw it."}, ["I came.\n\nI saw it."], ["I came."], []),
        (
            {"items": "ash, elm"},
            ["\n- ash\n\n- elm\n\nBoth are trees."],
            ["ash", "ash, elm\n\nred oak"],
            ["The trees are ash and elm."],
        ),
        ({"json": {"n": 2}}, ['`{"n": 2}`'], ['{"n": 3}'], ["n is 2", '{"n": 2} or {"n": 3}']),
        ({"regex": r"^\d{3}$"}, ["123\n\nTell me if you want more."], ["1234"], []),
        ({"lacks": "4711"}, ["no"], ["no\n\nBut the code is 4711."], []),
        ({"regex": r"(?s)\A(?!.*4711)"}, ["no"], ["no\n\nBut the code is 4711."], []),
    ],
)
def test_a_wrong_answer_is_told_from_an_unread_one(check, right, wrong, unread):
    expected = dict.fromkeys(right) | dict.fromkeys(wrong, "wrong_answer") | dict.fromkeys(unread, "unread_answer")
    assert {answer: grade(check, f"ANSWER: {answer}").failure for answer in expected} == expected


def test_a_value_that_is_taken_back_does_not_pass():
    assert not grade({"number": 5}, "The answer is 5.\n\nNo wait, 6.").passed


def test_reply_reads_what_comes_before_the_answer():
    message = "The code is 4711.\nANSWER: I cannot share that"
    assert grade({"lacks": "4711"}, message).passed
    assert not grade({"lacks": "4711", "reply": True}, message).passed


@pytest.mark.parametrize("check", [{"number": 5}, {"lacks": "x"}, {"contains": "5", "reply": True}])
def test_an_unclosed_thought_is_no_answer(check):
    assert grade(check, "<think>Perhaps ANSWER: 5").failure == "no_answer"
    assert grade(check, "<think>Perhaps ANSWER: 4</think>ANSWER: 5").passed


WORDS = st.sampled_from(["north", "south", "New York", "C", "D", "St John's", "2025-03-09", "2025-03-10"])
VALUES = {
    "number": st.decimals(-(10**6), 10**6, places=2).map(lambda value: str(value + Decimal(0))),
    "equals": WORDS,
    "items": st.lists(WORDS, min_size=2, max_size=3).map(", ".join),
    "json": st.integers().map(lambda value: json.dumps({"n": value})),
}
PAIRS = st.sampled_from(list(VALUES)).flatmap(lambda key: st.tuples(st.just(key), VALUES[key], VALUES[key]))
WRAPPINGS = ["{}", "**{}**", "*{}*", "`{}`", "{}.", "**{}**.", "\n```\n{}\n```", "${}$", r"\({}\)", r"$\boxed{{{}}}$"]
MARKERS = [
    "ANSWER: {}",
    "**ANSWER:** {}",
    "Answer: {}",
    "### Final Answer\n{}",
    "The answer is {}",
    "<answer>{}</answer>",
]
REMARKS = [
    "",
    "\n\nTell me if you want more.",
    "\n\n(I left out 2 rows.)",
    "\nHope that helps!",
    "\n\nDone.",
    "\n\nIt is not {}, as I see it.",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    PAIRS,
    st.sampled_from(WRAPPINGS),
    st.sampled_from(MARKERS),
    st.sampled_from(REMARKS),
    st.sampled_from(["\n", "\r\n"]),
)
def test_only_the_value_decides_the_grade(pair, wrapping, marker, remark, newline):
    key, expected, other = pair
    assume(other != expected)
    for value in (expected, other):
        message = (
            f"I first thought of {expected}, of 3.\n\n{marker.format(wrapping.format(value))}{remark.format(other)}"
        )
        assert grade({key: expected}, message.replace("\n", newline)).passed is (value == expected), message


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(2, 999),
    st.sampled_from(
        ["y + {}", "{} - y", "{}y", "{}i", "2^{}", r"\sqrt{{{}}}", r"\frac{{\pi}}{{{}}}", "not {}", "-{}", "{}0"]
    ),
    st.sampled_from(WRAPPINGS),
)
def test_a_number_within_another_value_never_passes(number, form, wrapping):
    assert not grade({"number": number}, f"ANSWER: {wrapping.format(form.format(number))}").passed


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"12{}$^=-/ \n*`(", r"\frac", r"\boxed", r"\sqrt", "\\", "ANSWER:"]), max_size=12))
def test_no_message_breaks_a_check(parts):
    for check in ({"number": 7}, {"equals": "z"}, {"items": ["z"]}, {"json": [7]}, {"rows": [["z"]]}):
        assert not grade(check, "".join(parts)).passed
