from pathlib import Path

from evalkit.blame import RULES, Event
from tests.support.trials import task


def test_the_docs_give_every_rule():
    page = (Path(__file__).parents[1] / "docs" / "running.md").read_text()
    for event in Event:
        rule = RULES[event]
        assert f"| {event.value} | {rule.party} | `{rule.status}` | `{rule.failure}` |" in page


def test_an_unknown_exception_is_an_error_and_never_an_answer(run, project, write_tasks):
    (project / "faulty.py").write_text(
        "from evalkit.drivers.base import Driver\n"
        "class Faulty(Driver):\n    async def drive(self, trial):\n        raise KeyError('odd')\n"
    )
    results = run(write_tasks(task()), "driver._target_=faulty.Faulty")
    assert results.rows("SELECT driver, status, failure, reason FROM trials") == [
        {"driver": "Faulty", "status": "error", "failure": "harness_error", "reason": "KeyError: 'odd'"}
    ]
