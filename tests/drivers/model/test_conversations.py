"""What reaches the provider: names, images, a task's own messages, secret settings and plain exchanges."""

import base64
import json
import random
from io import BytesIO
from itertools import pairwise

import anyio
import pytest
from PIL import Image as pillow

from evalkit.blame import Event, Incident
from evalkit.calls import Image
from evalkit.drivers.base import Answer
from evalkit.drivers.model.adapt import stand_ins
from evalkit.drivers.model.assistant import Assistant, Response
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from tests.drivers.model.trials import Meter, Tools, build_driver, converse
from tests.support.model_servers import PROVIDERS, Fail, ModelServer, Raw, Say, call, script

DONE = Say("done")


def png(picture):
    picture.save(encoded := BytesIO(), "png", compress_level=0)
    return Image("image/png", encoded.getvalue())


def test_a_refused_name_is_mapped_both_ways_and_recorded(provider):
    session = Tools("db.query", "db_query")
    with ModelServer(provider, script(call("db_query_2"), call("db_query"), DONE)) as server:
        end, trial, _ = converse(server, session)
        sent = build_driver(server).sent(session.presentation)
    assert (end, [made.tool for made in session.calls]) == (Answer("done"), ["db.query", "db_query"])
    assert (sent["names"], sent["tools"]) == ({"db.query": "db_query_2"}, server.requests[0].unmarked_tools)
    assert trial.transcript[2]["calls"][0]["tool"] == "db.query"


def test_a_search_finds_a_tool_under_the_name_that_can_be_called():
    with ModelServer("compatible", script(call("search_tools", query="query"), call("db_query"), DONE)) as server:
        _, trial, _ = converse(server, Tools("db.query"), client={"name": "deferred"})
    assert (server.requests[1].results, trial.session.calls[0].tool) == (["Loaded: db_query"], "db.query")


def test_long_names_stay_distinct():
    assert list(stand_ins(["abcdefg", "abcdefh", "ok"], longest=5).values()) == ["abcde", "abc_2"]


def test_an_errors_image_reaches_the_model(provider):
    session = Tools("act", is_error=True, images=[png(pillow.new("RGB", (4, 4)))])
    with ModelServer(provider, script(call("act"), DONE)) as server:
        end, trial, _ = converse(server, session, prices={"input": 1, "output": 0})
    assert (end, server.requests[-1].images) == (Answer("done"), 1)
    assert trial.meter.reserved[1] - trial.meter.reserved[0] > 0.005


def test_an_image_reaches_a_model_that_must_speak_after_a_tool():
    def mistral(request):
        if ("tool", "user") in pairwise(message["role"] for message in request.body["messages"]):
            return Fail(400, "Unexpected role 'user' after role 'tool'")
        return Say("done") if len(request.results) == 2 else call("act")

    with ModelServer("compatible", mistral) as server:
        end, trial, _ = converse(server, Tools("act", images=[png(pillow.new("RGB", (4, 4)))]))
    assert (end, server.requests[-1].images, trial.usage.turns) == (Answer("done"), 2, 3)


def test_the_served_model_is_the_one_that_the_provider_names(provider):
    with ModelServer(provider, script(call("act"), Say("done"))) as server:
        versions, reply = ["v2", "v1"], server.api.reply
        server.api.reply = lambda say, asked: reply(say, asked) | {"model": versions.pop(0) if versions else "v1"}
        first, second = (converse(server)[1].usage for _ in range(2))
    assert (first.served_model, second.served_model) == ("v1, v2", "v1")
    assert first.replies_digest != second.replies_digest


def test_only_replies_with_the_same_id_and_content_have_the_same_digest():
    def digest(id_, text):
        body = {"id": id_, "choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
        with ModelServer("compatible", script(Raw(body))) as server:
            return converse(server)[1].usage.replies_digest

    assert digest("a", "yes") == digest("a", "yes") not in (digest("b", "yes"), digest("a", "no"), None)
    assert digest(None, "yes") is None


def test_images_that_are_too_large_are_shrunk():
    noise = pillow.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(3 * 1200**2))
    images = [png(noise), png(pillow.new("L", (9000, 90))), Image("image/png", bytes(6_000_000))]
    with ModelServer("anthropic", script(call("act"), DONE)) as server:
        end, trial, _ = converse(server, Tools("act", images=images))
    text, *shown = server.requests[-1].body["messages"][-1]["content"][0]["content"]
    sizes = [pillow.open(BytesIO(base64.b64decode(block["source"]["data"]))).size for block in shown]
    assert (end, sizes, text["text"]) == (Answer("done"), [(1200, 1200), (2000, 20)], "ok\n[image/png image not shown]")
    assert trial.session.calls[0].images == images


def test_a_task_has_its_own_system_prompt_and_followups(provider):
    policy = script(Say("first", reasoning="Hm."), call("act"), Say("second"), Say("third"))
    with ModelServer(provider, policy) as server:
        end, trial, _ = converse(server, task={"system": "Be a clerk.", "followups": ["And?", "Sure?"]})
        sent = build_driver(server).sent(trial.session.presentation)
    assert (end, trial.usage.turns) == (Answer("third"), 4)
    assert server.requests[0].system == f"Be a clerk.\n\n{sent['system']}"
    assert [str(request.body).count("And?") + str(request.body).count("Sure?") for request in server.requests] == [
        0,
        1,
        1,
        2,
    ]
    assert [message["text"] for message in trial.transcript if message["role"] == "user"][1:] == ["And?", "Sure?"]


def test_a_decoy_is_a_first_call_and_a_search_is_not():
    searches = Say(calls=[("search_tools", "{oops"), ("search_tools", {}), ("search_tools", {"query": "calculator"})])
    with ModelServer("compatible", script(searches, call("calculator", expression="1"), DONE)) as server:
        _, trial, _ = converse(server, client={"name": "deferred", "decoys": 1}, task={"ends_at_first_call": True})
    assert [(made.tool, made.arguments) for made in trial.session.calls] == [("calculator", {"expression": "1"})]


def test_a_variable_in_the_settings_is_read_for_the_request_and_kept_secret(monkeypatch):
    settings = {"extra_body": {"routes": [{"api_key": "env:ROUTE_KEY"}]}}
    with ModelServer("compatible", script(DONE)) as server:
        with pytest.raises(EvalkitError, match="ROUTE_KEY, which is not set"):
            converse(server, settings=settings)
        monkeypatch.setenv("ROUTE_KEY", "route-0123456789")
        converse(server, settings=settings)
    assert server.requests[0].body["extra_body"] == {"routes": [{"api_key": "route-0123456789"}]}
    assert redact("route-0123456789") == "[secret]"
    assert "route-0" not in repr(ModelSettings(**server.model, settings=settings).parts())


def ask(server, meter=None, schema=None):
    async def run():
        assistant = Assistant(ModelSettings(**server.model, prices={"input": 1, "output": 0}), group="judge")
        try:
            return await assistant.ask("Judge.", "Is it right?", meter, schema=schema)
        finally:
            await assistant.aclose()

    return anyio.run(run)


def test_an_assistant_is_retried_and_metered_as_a_trial_is(provider):
    with ModelServer(provider, script(Say("Yes.")), first=[Fail(429)]) as server:
        assert ask(server, meter := Meter()) == Response("Yes.", 0.001, 1000, 50)
    assert (meter.bills, server.requests[1].system, server.requests[1].prompt) == ([0, 0.001], "Judge.", "Is it right?")


def test_an_assistant_raises_what_kept_it_from_a_whole_reply():
    with ModelServer("compatible", script(Fail(404)), first=[Say("Ye", ending="cut_off")]) as server:
        with pytest.raises(Incident) as incident:
            ask(server)
        with pytest.raises(EvalkitError, match=r"Check judge\.name"):
            ask(server)
    assert incident.value.event is Event.LIMIT


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_reply_is_held_to_a_schema_only_where_the_provider_can(provider):
    schema, verdict = {"type": "object", "title": "Verdict"}, '{"reason": "It ends in </think>."}'
    with ModelServer(provider, script(Say(verdict)), first=[Fail(400, "Some words that are new")]) as server:
        assert ask(server, schema=schema).text == verdict
        assert ask(server, schema=schema).text == verdict
    assert ["Verdict" in json.dumps(request.body) for request in server.requests] == [True, False, True]
