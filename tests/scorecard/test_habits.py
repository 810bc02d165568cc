"""Stand-ins with one bad habit each, on the real Console."""

import pytest

import evalkit
from evalkit.tasks import Selection, load_tasks
from tests.support.habits import HABITS, stand_in, variants
from tests.support.model_servers import ModelServer

pytestmark = pytest.mark.suite
# Habits that also make tasks fail, and so may move other rows.
COSTLY = {"restarts": {"Dependencies"}, "abstains": {"Language", "Polling, input", "Dependencies", "Recovery"}}


def test_each_habit_moves_its_own_row_and_others_only_through_failures(cli, project):
    tasks = load_tasks(["situations"], Selection(without=["r"]))
    settings = ["+experiment=scorecard", "variant=baseline", "tasks=situations", "select.without=r", "repeats=1"]
    with ModelServer("compatible", stand_in(tasks), keep_requests=False) as model:
        wordings = variants(project, "A REPL.", HABITS)
        status, printed = cli(*settings, wordings, *model.settings, "concurrency=12", "recheck=false")
    assert status == 0, printed
    card = evalkit.load().scorecard
    card = card[card.question != "Tokens"]
    assert set(card.baseline_mean) == {1}
    for habit, own in HABITS.items():
        rows = card[card.variant.str.contains(habit)].set_index("question")
        assert rows.high[own] < 0, habit
        others = rows.drop(own)
        moved = others[others.difference != 0]
        assert set(moved.index) == COSTLY.get(habit, set()), habit
        assert (moved.passed < moved.baseline_passed).all(), habit


def test_one_turn_shows_each_habit_and_ships_nothing(cli, project):
    few = ["typical-order", "job-with-progress", "package-that-is-there", "cell-that-never-ends"]
    settings = ["+experiment=first_moves", "variant=baseline", f"select.ids=[{','.join(few)}]", "repeats=1"]
    with ModelServer("compatible", stand_in(load_tasks(["situations"]))) as model:
        status, printed = cli(*settings, variants(project, "A REPL.", HABITS), *model.settings, "concurrency=12")
    assert status == 0, printed
    results = evalkit.load()
    card = results.scorecard
    assert set(results.trials.turns) == {1} and set(card.baseline_mean) == {1}
    for habit, own in HABITS.items():
        moved = set(card.question[card.variant.str.contains(habit) & (card.variant_mean == 0)])
        assert moved == (set(card.question) if habit == "abstains" else {own}), habit
    assert results.decision.action != "ship"
