"""A stream tells thinking from stalling, and only a known reason ends a turn."""

import pytest

from evalkit.drivers.base import Answer
from evalkit.drivers.model.wire.chat import ChatAssembler
from tests.drivers.model.trials import converse
from tests.support.model_servers import Events, Fail, ModelServer, Raw, Say, call, script

DONE = Say("done")
PRICES = {"input": 1, "output": 1000}
FOREVER = 600


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def test_keep_alives_are_a_stall_which_is_retried_and_then_an_error(provider):
    with ModelServer(provider, script(call("act"), Say("never", stall=(1, FOREVER)))) as server:
        end, trial, _ = converse(server, timeout=0.4, retries=1)
    assert (end.status, end.failure, len(server.requests)) == ("error", "provider_error", 3)
    assert "no progress" in end.reason
    assert trial.clock.waited >= 0.8


def test_a_deadline_that_falls_in_a_stall_is_the_providers():
    with ModelServer("compatible", script(call("act"), Say("never", stall=(1, FOREVER)))) as server:
        end, trial, _ = converse(server, seconds=1)
    assert (end, trial.usage.turns) == (None, 1)
    assert "no progress" in trial.stalled()


@pytest.mark.suite
def test_a_reply_that_keeps_coming_outlasts_the_timeout_and_its_cost_is_counted(provider):
    with ModelServer(provider, script(Say(reasoning="think " * 9999, pace=0.002))) as server:
        end, trial, _ = converse(server, timeout=1.2, seconds=1.5, prices=PRICES)
    assert (end, trial.stalled(), len(server.requests)) == (None, None, 1)
    assert trial.usage.cost_usd > 0.01
    assert trial.meter.bills[0] is None or trial.meter.bills[0] > trial.meter.reserved[0]


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_reasoning_that_is_announced_but_not_shown_is_no_stall(provider):
    with ModelServer(provider, script(Say("done", reasoning="hidden", stall=(2, 0.7)))) as server:
        end, _, _ = converse(server, timeout=0.5)
    assert (end, len(server.requests)) == (Answer("done"), 1)


def test_a_whole_reply_whose_stream_never_closes_is_kept():
    with ModelServer("compatible", script(Say("done", stall=(4, FOREVER)))) as server:
        end, trial, _ = converse(server, timeout=0.4)
    assert (end, trial.usage.input_tokens, len(server.requests)) == (Answer("done"), 1000, 1)


def finished(reason, content=None):
    return Raw({"choices": [{"message": {"content": content}, "finish_reason": reason}]})


@pytest.mark.parametrize(
    ("provider", "reply", "said"),
    [
        ("compatible", Events([chunk(content="4"), chunk("abort")]), "abort"),
        ("compatible", finished("insufficient_system_resource", "4"), "insufficient_system_resource"),
        ("compatible", finished(None), "null"),
        ("compatible", Events([chunk(content="ANSWER: 4")]), "broke off"),
        ("compatible", Events([chunk(content="4"), {"error": {"message": "upstream died"}}]), "upstream died"),
        ("compatible", Events([chunk(role="assistant"), chunk("stop")]), "the reply is empty"),
        ("openai", Say(tokens=None), "the reply is empty"),
        ("anthropic", Say(tokens=(1000, 0, 0)), "the reply is empty"),
        ("compatible", Events(["{not json"]), "cannot be read"),
        ("compatible", Fail(400, "context deadline exceeded"), "context deadline"),
        ("compatible", Raw({"error": {"message": "context deadline exceeded"}}), "context deadline"),
        ("anthropic", Raw({"content": [], "stop_reason": "pause_turn"}), "pause_turn"),
        ("anthropic", Events([{"type": "error", "error": {"message": "Overloaded"}}]), "Overloaded"),
        ("openai", Raw({"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []}), "steered"),
        ("openai", Events([{"type": "error", "code": "server_error", "message": "Oops"}]), "Oops"),
    ],
)
def test_an_unknown_ending_is_retried_and_then_an_error(provider, reply, said):
    with ModelServer(provider, script(reply)) as server:
        end, _, _ = converse(server, retries=1)
    assert (end.status, len(server.requests)) == ("error", 2)
    assert said in end.reason


@pytest.mark.parametrize(
    "ending",
    [
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
    ],
)
def test_geminis_malformed_call_is_an_invalid_call(ending):
    malformed = Events([{"choices": [ending], "usage": {"prompt_tokens": 1000, "completion_tokens": 5}}])
    with ModelServer("compatible", script(malformed, DONE)) as server:
        end, trial, _ = converse(server)
    assert (end, trial.usage.turns, trial.usage.output_tokens) == (Answer("done"), 2, 55)
    assert [made.outcome for made in trial.session.calls] == ["rejected_invalid"]


def test_tokens_that_show_as_nothing_are_an_invalid_call(provider):
    with ModelServer(provider, script(Say(tokens=(1000, 0, 39)), DONE)) as server:
        end, trial, _ = converse(server)
    assert (end, trial.usage.turns, trial.usage.output_tokens) == (Answer("done"), 2, 89)
    assert [made.outcome for made in trial.session.calls] == ["rejected_invalid"]
    assert "could not be read" in str(server.requests[1].body)


def silence(**usage):
    return Raw(finished("stop").body | {"usage": {"prompt_tokens": 1000} | usage})


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", Say(tokens=(1000, 0, 3))),
        ("anthropic", Say(reasoning="A summary.", tokens=(1000, 0, 900))),
        ("compatible", silence(completion_tokens=900, completion_tokens_details={"reasoning_tokens": 896})),
        ("compatible", silence(completion_tokens=0, total_tokens=1900)),
    ],
)
def test_a_model_that_chooses_to_say_nothing_has_answered(provider, reply):
    with ModelServer(provider, script(reply)) as server:
        assert (converse(server)[0], len(server.requests)) == (Answer(""), 1)


ONE, TWO = '{"n": 1}', '{"n": 2}'


@pytest.mark.parametrize(
    ("pieces", "meant"),
    [
        ([("a", "get_s", ""), (None, "tock", ""), (None, None, ONE)], [("get_stock", ONE)]),
        ([("a", "act", '{"n"'), ("a", "act", ": 1}"), ("a", "act", "")], [("act", ONE)]),
        ([("a", "act", '{"n"'), (None, None, ":1}"), (None, None, ONE)], [("act", ONE)]),
        ([("a", "act", ONE), ("a", "act", ONE)], [("act", ONE)]),
        ([("a", "act", "{}"), (None, None, ONE)], [("act", ONE)]),
        ([(None, "act", ONE), (None, "act", ""), (None, None, TWO)], [("act", ONE), ("act", TWO)]),
        ([(None, "act", "{"), (None, "get", ONE)], [("act", "{"), ("get", ONE)]),
        ([("a", "act", ONE), ("b", "act", ONE)], [("act", ONE), ("act", ONE)]),
        ([("a", "act", '{"n": '), (None, None, "{}"), (None, None, "}")], [("act", '{"n": {}}')]),
        ([("a", "act", ONE), (None, None, TWO)], [("act", ONE + TWO)]),  # the model's own mistake
    ],
)
def test_calls_that_share_an_index_are_those_that_were_meant(pieces, meant):
    assembler = ChatAssembler()
    for id_, name, arguments in pieces:
        assembler.add(chunk(tool_calls=[{"index": 0, "id": id_, "function": {"name": name, "arguments": arguments}}]))
    calls = [entry["function"] for entry in assembler.body()["choices"][0]["message"]["tool_calls"]]
    assert [(each["name"], each["arguments"]) for each in calls] == meant


def test_the_streaming_habits_of_compatible_servers():
    def whole_call(id_, arguments):
        return chunk(tool_calls=[{"index": 0, "id": id_, "function": {"name": "act", "arguments": arguments}}])

    thought = {"type": "reasoning.text", "index": 0}
    events = [
        chunk(reasoning_details=[thought | {"text": "One, "}]),
        chunk(reasoning_details=[thought | {"text": "two.", "signature": "signed"}]),
        chunk(content="\ud83d"),
        chunk(content="\ude00"),
        whole_call("a", '{"n": 1}'),
        whole_call("b", {"n": 2}),
        chunk("stop"),
    ]
    with ModelServer("compatible", script(Events(events), DONE)) as server:
        _, trial, _ = converse(server)
    echo = server.requests[1].body["messages"][2]
    assert [made.arguments for made in trial.session.calls] == [{"n": 1}, {"n": 2}]
    assert echo["content"] == "😀"
    assert echo["reasoning_details"] == [thought | {"text": "One, two.", "signature": "signed"}]


@pytest.mark.parametrize(
    ("provider", "field", "message"),
    [
        ("openai", "include", "Encrypted content is not supported with this model."),
        ("openai", "stream", "Your organization must be verified to stream this model."),
        ("compatible", "stream_options", "stream_options: Extra inputs are not permitted"),
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
    ],
)
def test_a_field_that_the_provider_refuses_and_nobody_set_is_left_out(provider, field, message):
    def policy(request):
        return Fail(400, message) if field in request.body else script(call("act"), DONE)(request)

    with ModelServer(provider, policy) as server:
        end, _, _ = converse(server)
    assert (end, [field in request.body for request in server.requests]) == (Answer("done"), [True, False, False])
