"""The writer is a loopback stand-in; the server is the shipped help desk."""

import json
import re
from pathlib import Path

import pytest

from evalkit.draft.briefs import Brief, look_alikes
from evalkit.draft.review import Rejected, Review, drafts_in
from evalkit.tasks.loading import load_tasks
from evalkit.variants.presentation import Presentation
from tests.support.drafts import as_writer, writes_requests
from tests.support.model_servers import KEY, Fail, ModelServer, Say

SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "note": {"type": "string", "description": "What to tell the customer"}},
    "required": ["id"],
}


def tool(name, description):
    return {"name": name, "description": description, "inputSchema": SCHEMA}


SERVER = Presentation(
    None,
    [
        tool("getTicket", "Fetch one ticket with all of its comments."),
        tool("get_user", "Look up a person."),
        tool("list_tickets", "Fetch every ticket with all of its comments."),
        tool("close", "Finish it."),
    ],
)
REWORDED = Presentation(None, [tool("resolve", "Marks the problem as solved for good.")])
CLOSE = Brief("close", ("close",), 4)


def reviewed(prompt, review=None, **changes):
    draft = {"prompt": prompt, "tool": "close", "arguments": {"id": 7}} | changes
    return (review or Review(SERVER, [REWORDED], [])).task(draft, CLOSE)


@pytest.mark.parametrize(
    ("prompt", "changes", "reason"),
    [
        ("Please CLOSE number 7.", {}, "names a tool: close"),
        ("Get ticket 7 off my list.", {}, "names a tool: getTicket"),
        ("Resolve 7.", {}, "names a tool: resolve"),
        ("7 is fixed, finish it!", {}, "copies a description"),
        ("Treat the problem as solved, for 7.", {}, "copies a description"),
        ("7 is done; you know what to tell the customer.", {}, "copies a description"),
        ("7 is done.", {"arguments": {"id": "seven"}}, "does not fit the schema"),
        ("7 is done.", {"arguments": {}}, "does not fit the schema"),
        ("7 is done.", {"arguments": {"id": 7, "force": True}}, "does not fit the schema"),
        ("17 is done.", {}, "leaves out what the call needs: id"),
        ("7 is done.", {"tool": "get_user"}, "is for another tool"),
        ("7 is done.", {"tool": None}, "is for another tool"),
        (["7 is done."], {}, "is malformed"),
        ("7 is done \ud800", {}, "is malformed"),
    ],
)
def test_a_draft_that_is_unfair_or_wrong_is_rejected(prompt, changes, reason):
    with pytest.raises(Rejected, match=reason):
        reviewed(prompt, **changes)


def test_only_values_that_the_prompt_spells_out_are_checked():
    task = reviewed("The enclosed case, 7, is done. Say thanks.", arguments={"id": 7, "note": "thanks"})
    assert task["check"] == {"first_call": {"tool": "close", "arguments": {"id": 7}}}
    assert task["scripts"] == [[{"close": {"id": 7, "note": "thanks"}}]]


def test_a_template_or_a_situation_makes_a_cluster():
    review = Review(SERVER, [], [])
    first = reviewed("The jam in case 7 is over now.", review, situation="printer")
    same_template = reviewed("The leak in case 7 is over now.", review, situation="roof")
    same_situation = reviewed("It prints again, so 7 is history.", review, situation="Printer")
    other = reviewed("She got her refund (7).", review)
    assert first["cluster"] == same_template["cluster"] == same_situation["cluster"] != other["cluster"]
    with pytest.raises(Rejected, match="repeats"):
        reviewed("she got her refund: 7", review)


def test_the_most_alike_pair_comes_first():
    assert look_alikes(SERVER) == [("getTicket", "list_tickets"), ("getTicket", "get_user")]


def test_whole_drafts_are_found_in_a_broken_reply():
    reply = 'Sure {ok}:\n```json\n{"tasks": [{"prompt": "a {b}"}, {"prompt": oops}, {"prompt": "c"}, {"prompt": "cut'
    assert drafts_in(reply) == [{"prompt": "a {b}"}, {"prompt": "c"}]


def test_a_fault_loses_nothing_and_a_second_draft_asks_only_for_the_rest(cli):
    arguments = ["draft", "server=helpdesk", "--each", "2", "--pairs", "1", "concurrency=1"]
    first = [writes_requests, Say(f"No, {KEY}."), Say("[", ending="cut_off"), Fail(500)]
    with ModelServer("anthropic", lambda request: _reply(first.pop(0), request)) as model:
        status, printed = cli(*arguments, *as_writer(model), "writer.retries=0")
    assert status == 1, printed
    assert "Stopped early" in printed
    folder = Path("experiments/suites/drafted")
    before = (folder / "drafted.yaml").read_text()
    assert len(load_tasks(["drafted"])) == 2
    assert json.loads((folder / "drafted.rejected.jsonl").read_text().splitlines()[0])["draft"] == "No, [secret]."

    with ModelServer("compatible", writes_requests) as model:
        status, printed = cli(*arguments, *model.settings[1:])  # model= alone serves too
    assert status == 0, printed
    assert len(model.requests) == 6
    assert not any(request.tools for request in model.requests)
    assert (folder / "drafted.yaml").read_text() == before
    tasks = load_tasks(["drafted"])
    assert len(tasks) == 14
    assert all(task.ends_at_first_call and task.cluster for task in tasks)
    assert {tuple(task.tags) for task in tasks} == {
        ("model-written", kind) for kind in ("one-tool", "look-alike", "no-tool")
    }


def _reply(step, request):
    return step(request) if callable(step) else step


def test_the_budget_is_a_cap(cli):
    prices = ["writer.prices.input=1", "writer.prices.output=1000", "writer.settings.max_tokens=100"]
    with ModelServer("anthropic", writes_requests) as model:  # a reply costs $0.051, and could cost over $0.10
        status, printed = cli("draft", "server=helpdesk", *as_writer(model), *prices, "budget_usd=0.25")
    assert (status, len(model.requests)) == (1, 3)
    assert float(re.search(r"Spent \$(\d\.\d+)", printed)[1]) == pytest.approx(0.153)
    assert len(load_tasks(["drafted"])) == 12


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["-o", "taken.yaml"], "exists already"),
        (["-o", "taken.yaml/new.yaml"], "Cannot write"),
        (["budget_usd=1"], "prices of the writer loopback-model are unknown"),
        (["repeats=3"], "does not take repeats"),
    ],
)
def test_bad_input_is_refused_before_anything_is_paid_for(cli, project, more, message):
    (project / "taken.yaml").write_text("mine")
    with ModelServer("compatible", writes_requests) as model:
        status, printed = cli("draft", "server=helpdesk", *as_writer(model), *more)
    assert (status, model.requests, (project / "taken.yaml").read_text()) == (2, [], "mine")
    assert message in printed
