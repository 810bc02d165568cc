import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.tasks.checks.finding import final_answer


@pytest.mark.parametrize(
    "message",
    [
        "42",
        "I first got 41.\nANSWER: 42",
        "So ANSWER:42",
        "ANSWER: 41\nWait, no.\nANSWER: 42\n",
        "**ANSWER:** 42",
        "**ANSWER**: 42",
        "**ANSWER: 42**",
        "__ANSWER:__ 42",
        "ANSWER: **42**",
        "ANSWER:**42**",
        "ANSWER: **42**.",
        "**ANSWER:** **`42`**",
        "**ANSWER: `42`**",
        "`ANSWER: 42`",
        "**FINAL ANSWER: 42**",
        "### ANSWER:\n\n42",
        "```\nANSWER: 42\n```",
        "ANSWER:\n```text\n42\n```",
        "```python\nx = 41\n```\nANSWER: 42",
        "It is not 41.\n**Final answer:** 42",
        "It is not 41.\nAnswer: 42",
    ],
)
def test_the_answer_is_read_however_it_is_marked(message):
    assert final_answer(message) == "42"


@pytest.mark.parametrize("answer", ["__main__", "2**3", "*", "a*b*c", "-4.5", "a: 1\nb: 2", "`a` and `b`", "*.csv", ""])
def test_signs_that_belong_to_the_answer_stay(answer):
    assert final_answer(f"Of 7 rows…\nANSWER: {answer}") == answer
    assert final_answer(f"Of 7 rows…\n**ANSWER:** {answer}") == answer


def test_the_word_in_passing_is_no_marker():
    assert final_answer("41 is not the answer: 42 is.") == "41 is not the answer: 42 is."
    assert final_answer("ANSWER: 42\nanswer: checked") == "42\nanswer: checked"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(exclude_characters="`")), st.integers())
def test_nothing_before_the_marker_reaches_the_check(reasoning, number):
    assert final_answer(f"{reasoning}\nANSWER: {number}") == str(number)
