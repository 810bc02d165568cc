import pytest

from evalkit.tasks.checks.finding import stated_value


@pytest.mark.parametrize("remark", ["Sorry, I made a mistake: it is 43.", "However, the true total is 43."])
def test_a_remark_that_takes_the_value_back_stays_in_the_answer(remark):
    assert stated_value(f"ANSWER: 42\n\n{remark}") == f"42\n\n{remark}"


@pytest.mark.parametrize("remark", ["Sorry, that took 3 tries.", "I made a mistake in step 2, and mended it."])
def test_an_apology_alone_takes_nothing_back(remark):
    assert stated_value(f"ANSWER: 42\n\n{remark}") == "42"
