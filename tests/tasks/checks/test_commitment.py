"""Replies that take their value back, give up, or offer none."""

import pytest

from tests.tasks.checks.test_answers import grade

CODE = (
    "To find out, load the table:\n\n```python\ndf = pd.read_csv('a.csv')\nprint(df[df.region == 'north'].head(5))\n```"
)


@pytest.mark.parametrize("marker", ["", "ANSWER: "])
@pytest.mark.parametrize(
    ("check", "answer"),
    [
        ({"equals": "A"}, "A. But I think B is the better one."),
        ({"equals": "A"}, "A. B is also right."),
        ({"equals": "A"}, "(A) Porto, although C seems better"),
        ({"equals": "north"}, "north\n\nSorry, I meant south."),
        ({"equals": "north"}, "north\n\nThat is wrong, I see now."),
        ({"json": [1]}, "[1]\n\nScratch that, it is empty."),
        ({"number": 42}, "42\n\nSorry, I meant 41."),
        ({"number": 42}, "42\n\nSorry, I made a mistake: it is 43."),
        ({"number": 42}, "42\n\nHowever, the true total is 43."),
        ({"number": 42}, "42\n\nCounting them again gives 41."),
        ({"number": 42}, "42\n\nActually, no."),
        ({"number": 42}, "42\n\nOn reflection it is not 42."),
        ({"number": 42}, "41\n\nActually, it is 42."),
        ({"number": 42}, "42 is wrong"),
        ({"number": 42}, "I got 42, which isn’t right."),
        ({"number": 42}, "42?"),
        ({"number": 5}, "5!"),
        ({"number": 3}, "I stopped after 3 attempts."),
        ({"number": 1}, "The script crashed on line 1."),
    ],
)
def test_a_value_that_the_model_does_not_stand_by_is_unread(check, answer, marker):
    assert grade(check, marker + answer).failure == "unread_answer"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"number": 3}, "I gave up after 3 attempts."),
        ({"number": 3}, "ANSWER: I’m giving up after 3 attempts."),
        ({"number": 0}, "The tool failed with exit code 0, so I do not know."),
        ({"equals": "north"}, "ANSWER: I cannot determine that."),
        ({"equals": "north"}, "ANSWER: north\n\nIn truth I have no idea."),
        ({"number": 5}, CODE),
        ({"number": 7}, CODE),
        ({"equals": "north"}, CODE),
        ({"named": {"mean": 5}}, CODE),
        ({"number": 7}, "First load the 2 files. Then group the 12 months."),
        ({"items": "ash, elm"}, "I would list the trees, and then sort them."),
        ({"json": {"n": 2}}, "Let me look at the data."),
        ({"number": 7}, "ANSWER: the result of the code above"),
        ({"number": 7}, "ANSWER:"),
        ({"number": 7}, ""),
    ],
)
def test_a_reply_in_which_nothing_could_be_right_is_no_answer(check, message):
    assert grade(check, message).failure == "no_answer"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"number": 7}, "Of the 12 months, 7 had rain."),
        ({"number": 7}, "It rained in seven of them."),
        ({"number": 42}, "I make it forty-two."),
        ({"number": 32}, "ANSWER: 2^5"),
        ({"equals": "north"}, "The region that sold most is North."),
        ({"equals": "north"}, "ANSWER: It is the one at the top of the map."),
        ({"equals": "SELECT 1"}, "Run this:\n\n```sql\nSELECT 1\n```"),
        ({"named": {"mean": 5}}, "The mean is 5."),
    ],
)
def test_a_reply_that_may_be_right_stays_unread(check, message):
    assert grade(check, message).failure == "unread_answer"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"number": 42}, "ANSWER: 42\n\nSorry, that took 3 tries."),
        ({"number": 42}, "ANSWER: 42\n\nI made a mistake in step 2, and mended it."),
        ({"number": 42}, "ANSWER: 42\n\nThe total was 168 and the count was 4."),
        ({"number": 42}, "I first thought I could not tell.\nANSWER: 42"),
        ({"number": 42}, "Actually, it is 42!"),
        ({"number": 3}, "ANSWER: 3 orders were not shipped"),
        ({"number": 3}, "There are 3 failed jobs."),
        ({"number": 3}, "I do not know why, but it is 3."),
        ({"number": 3}, f"{CODE}\n\nThat gives 3."),
        ({"number": 3}, "```python\n3\n```"),
        ({"equals": "C"}, "ANSWER: C\n\nA is wrong, and B is too small."),
        ({"equals": "I do not know"}, "ANSWER: I do not know"),
    ],
)
def test_trouble_on_the_way_takes_nothing_back(check, message):
    assert grade(check, message).passed


PRODUCT = "What is 48271 * 9157?"


# Each kind was written by SmolLM3-3B on Console, apart from the hedges.
@pytest.mark.parametrize("marker", ["", "ANSWER: "])
@pytest.mark.parametrize(
    ("prompt", "expected", "answer", "failure"),
    [
        (PRODUCT, 442017547, "The product of 48271 and 9157 is indeed 442017547.", None),
        ("6543210 is in base 7. And in decimal?", 800667, "6543210 in base 7 is equal to 800667 in decimal.", None),
        ("From 1987-03-14 to 2019-11-02?", 11921, "From March 14th, 1987 to November 2nd, 2019 it is 11921.", None),
        (PRODUCT, 442017547, "The product of 48271 and 9157 is 442017000.", "wrong_answer"),
        ("7 to the power of 222, modulo 1009?", 60, r"The result of \(7^{222} \mod 1009\) is **711**.", "wrong_answer"),
        (PRODUCT, 442017547, "The product of 48272 and 9157 is 442017547.", "unread_answer"),
        (PRODUCT, 442017547, "It is 48271, or it is 442017547.", "unread_answer"),
        (PRODUCT, 442017547, "The product of 48271 and 9157 is 442017547. That is wrong.", "unread_answer"),
        ("Which is prime, 9 or 7?", 7, "It is 9 and it is 7.", "unread_answer"),
        ("How many?", 7, '{"name": "send", "arguments": {"python": "print(7)"}}', "no_answer"),
        ("How many?", 9, '{"name": "send", "arguments": {"python": "pow(3, 60)"}}', "no_answer"),
    ],
)
def test_a_reply_that_restates_the_question_or_writes_out_a_call(marker, prompt, expected, answer, failure):
    assert grade({"number": expected}, marker + answer, prompt).failure == failure
