"""A task's answers to a server's forms."""

import pytest

from evalkit.blame import Incident
from evalkit.study.register import as_study_has_it, task_parts
from evalkit.support.yaml_files import parse_yaml
from tests.support.attempts import make_task

FORM = {
    "type": "object",
    "properties": {
        "ok": {"type": "boolean"},
        "zip": {"type": "string"},
        "copies": {"type": "integer", "default": 1},
        "tags": {"type": "array"},
    },
}


def answer(written):
    return make_task(elicitation=parse_yaml(written, "test", literals=True)).user()(FORM)


@pytest.mark.parametrize(
    ("written", "content"),
    [
        ("{ok: yes, zip: 10115}", {"ok": True, "zip": "10115", "copies": 1}),
        ("{ok: false, zip: 1.10, copies: '2', tags: 7}", {"ok": False, "zip": "1.10", "copies": 2, "tags": ["7"]}),
        ("{ok: No, for_another_form: x}", {"ok": False, "copies": 1}),
    ],
)
def test_an_answer_is_fitted_to_the_form(written, content):
    assert answer(written) == {"action": "accept", "content": content}


def test_a_study_that_sent_answers_as_written_goes_on_so():
    task = make_task(elicitation=parse_yaml("{ok: yes, zip: 10115}", "test", literals=True))
    older = as_study_has_it(task, task.parts())
    assert (older.user()(FORM)["content"], task_parts(older)) == ({"ok": "yes", "zip": 10115}, task.parts())
    assert as_study_has_it(task, task_parts(task)).user()(FORM)["content"]["ok"] is True


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("{ok: yes, zpi: 1}", "Did you mean zip?"),
        ("{sure: yes}", "has no field 'sure'"),
        ("{ok: maybe}", "does not fit"),
    ],
)
def test_an_answer_that_cannot_be_meant_is_an_error(written, said):
    with pytest.raises(Incident, match=said):
        answer(written)
