import pytest

from tests.support.stores import help_desk


@pytest.fixture(autouse=True)
def study(project):
    study = help_desk(project / "results")
    study.pending[0]["grades"].append(
        {"number": 2, "check": "rubric", "passed": True, "reason": "Polite.", "judge": "big"}
    )
    study.save()


def test_filters_combine(cli):
    for filters, trials in {
        "--status=not_passed": 16,
        "--failure=wrong_arguments --variant=clear": 1,
        "--tag=chat --status=failed": 3,
        "--tool=find_ticket --variant=baseline": 12,
        "--expected=find_ticket --called=search_articles": 9,
        "--expected=close_ticket --argument=reason": 4,
        "--search=GOT_SEARCH": 0,
        "--search=HOW-to": 6,
        "--search=wrong_arguments": 4,
    }.items():
        status, text = cli("show", "--list", *filters.split())
        assert (status, text.count(", repeat ")) == (0 if trials else 2, trials), filters


def test_a_listed_failure_has_its_reason_and_is_found_by_its_id(cli):
    line = cli("show", "--list", "--failure=wrong_tool")[1].splitlines()[0]
    assert line.endswith("failed, wrong_tool (expected find_ticket, got search_articles)")
    assert cli("show", "--list", f"--search={line[:8]}")[1].splitlines() == [line]


def test_an_unknown_value_gets_a_suggestion(cli):
    assert "Did you mean tickets?" in cli("show", "--tag", "ticket")[1]


def test_every_check_is_shown_and_a_judged_one_is_called_so(cli):
    text = cli("show", "find-0", "--variant", "baseline")[1]
    assert "check 1, first_call: passed\n" in text
    assert "check 2, rubric: passed, model-judged by big\n  Polite." in text
