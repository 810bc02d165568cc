import pytest

import evalkit
from evalkit.cli.variants import observed_variants
from evalkit.optimize.rules import DraftRules
from evalkit.optimize.wording import Wording
from evalkit.optimize.writer import text_in
from evalkit.study.plan import variants_of
from evalkit.tasks import load_tasks
from tests.optimize.worlds import desk, wording_of


@pytest.mark.parametrize(
    ("draft", "objection"),
    [
        ("Pays an order back.", None),
        ("Pays 1 order back in Euro, yes.", None),
        ("refund", "fewer than two words"),
        ("handles an ORDER in euro", "changes nothing"),
        ("Pays back. " * 70, "too long"),
        ("For 'How much did the shop, pay back' questions.", "copies"),
        ("It comes to 1,234.5 in all.", "an answer"),
        ("Mostly in new york.", "an answer"),
    ],
)
def test_a_draft_may_copy_no_prompt_or_answer(write_tasks, draft, objection):
    checks = [{"number": 1234.5}, {"equals": ["New York", "euro", "yes"]}, {"number": 1}]
    write_tasks({"id": "one", "prompt": "How much did the shop pay back in May?", "check": checks})
    wording = wording_of("Handles an order in Euro.")
    found = DraftRules(wording, load_tasks(["tasks.yaml"]), shorter=False).objection(
        wording.texts, "refund.description", draft
    )
    assert objection in found if objection else found is None


def test_a_draft_may_add_no_finding_of_lint():
    wording = wording_of("Long words. " * 300, parameters={"a": {}, "b.c": {"properties": {"d": {}}}})
    rules = DraftRules(wording, [], shorter=False)
    assert "lint" in rules.objection(wording.texts, "refund.description", "Long words. " * 400)
    assert rules.objection(wording.texts, "refund.parameters.b.c.d", "Now described.") is None


@pytest.mark.parametrize(
    "reply",
    [
        "Pays back: all of it.",
        "<think>Hm.</think>\nI suggest <text>\nPays back: all of it.\n</text> Hope it helps.",
        "Here is the new description:\n\n```text\nPays back: all of it.\n```",
        'New description: "Pays back: all of it."',
        "```\nPays back: all of it.\n```\n\nLet me know if you want more.",
        '"Pays back: all of it."\n\nThis is shorter.',
        "Pays back: all of it.\n\nLet me know if you want more.",
    ],
)
def test_the_text_is_taken_from_a_chatty_reply(reply):
    assert text_in(reply) == "Pays back: all of it."


def test_an_unclosed_thought_is_refused():
    wording, draft = wording_of("Handles an order."), text_in("<think>The tool pays back, so")
    assert "fewer than" in DraftRules(wording, [], shorter=False).objection(wording.texts, "refund.description", draft)


def assert_served(settings, server, changes, project):
    """The variant's file and its arm give the baseline with these changes, and no other."""
    wording = Wording(observed_variants([*server, *settings])[0], ["*"])
    wording.write_variant("new", changes, project)
    served = observed_variants([*server, "variant=new"])[0]
    assert served.presentation == wording.presentation(changes)
    assert Wording(served, ["*"]).texts == wording.texts | changes
    spec = evalkit.spec(*server).replace(arms=[wording.arm("new", changes, project)])
    assert variants_of(spec)[0].settings == served.variant.settings
    return served


def test_console_serves_its_changed_texts_itself(project):
    changes = {
        "instructions": "Use ${oc.env:HOME} well.",
        "send.description": "",
        "send.parameters.sql": "",
        "send.parameters.requirements.python": "Packages to add.",
    }
    served = assert_served(["variant=terse", "hide=stdin"], [], changes, project)
    assert served.presentation == served.advertised


def test_another_server_gets_them_on_top_of_its_overrides(project):
    settings = ["overrides.refund.name=repay", "overrides.refund.instructions=Think first."]
    with desk(project, None):
        changes = {"instructions": "Be kind.", "refund.description": "Think first. Pay."}
        assert_served(settings, ["server=desk"], changes, project)
