"""Each provider's real SDK, against a loopback server, on the real Console."""

import json
from unittest.mock import ANY

import pytest

from evalkit.blame import Stop
from evalkit.drivers.base import Answer, Usage
from tests.drivers.model.trials import drive
from tests.support.model_servers import MODEL, ModelServer, Raw, Say, answer_with_last_result, call, script

DONE = Say("ANSWER: done")
# Console shows open figures as images; the Figure alone is several times quicker than a plot.
PLOT = "import matplotlib.pyplot as plt; figure = plt.figure(figsize=(1, 1))"


def test_a_trial_of_several_turns(provider):
    both = Say("Two steps.", [("send", {"python": "x = 6"}), ("send", {"python": "x *= 7"})], reasoning="Try 41 first.")
    policy = script(both, call("send", python="x"), answer_with_last_result)
    with ModelServer(provider, policy) as server:
        end, trial, charged = drive(server, prices={"input": 2, "cached": 1, "output": 10})

    assert end == Answer("ANSWER: 42\n")
    assert [made.arguments["python"] for made in trial.session.calls] == ["x = 6", "x *= 7", "x"]
    assert server.requests[-1].results == [made.output for made in trial.session.calls]
    assert [request.refused for request in server.requests] == [None] * 3  # so the reasoning came back intact
    assert charged == pytest.approx([0.0021] * 3)
    assert trial.usage == Usage(3, 3000, 1200, 150, pytest.approx(0.0063), 0, 0, 1000, MODEL, ANY)
    roles = " ".join(message["role"] for message in trial.transcript)
    assert roles == "system user assistant tool tool assistant tool assistant"
    assert [message["step"] for message in trial.transcript if message["role"] == "tool"] == [1, 2, 3]
    assert trial.transcript[2]["reasoning"] == "Try 41 first."
    assert json.loads(trial.transcript[2]["calls"][1]["arguments"]) == {"python": "x *= 7"}


def test_images_reach_the_model(provider):
    with ModelServer(
        provider, script(Say(calls=[("send", {"python": PLOT}), ("send", {"python": "1"})]), DONE)
    ) as server:
        end, _, _ = drive(server)
    assert (end, server.requests[-1].images) == (Answer("ANSWER: done"), 1)


def test_images_can_be_dropped_for_an_endpoint_without_vision():
    with ModelServer("compatible", script(call("send", python=PLOT), DONE)) as server:
        _, trial, _ = drive(server, adapt={"drop_images": True})
    assert (server.requests[-1].images, len(trial.session.calls[0].images)) == (0, 1)
    assert "[image/png image not shown]" in server.requests[-1].results[0]


def test_the_model_is_told_of_its_mistakes_and_goes_on(provider):
    mistakes = [("send", '{"python": "1+'), ("send", "[1]"), ("run code!", {"python": "1"}), ("send", {"code": "1"})]
    with ModelServer(provider, script(Say(calls=mistakes), DONE)) as server:
        end, trial, _ = drive(server)
    assert end == Answer("ANSWER: done")
    assert [made.outcome for made in trial.session.calls] == ["rejected_invalid"] * 4
    told = server.requests[-1].results
    assert "valid JSON object" in told[0] and "1+" in told[0]
    assert told[2] == "Unknown tool: run code!"
    assert "code" in told[3]


@pytest.mark.parametrize(
    "written", ['{"timeout_ms": NaN}', '{"timeout_ms": 1e999}', r'{"python": "\ud83d"}', "[" * 5000]
)
def test_arguments_that_only_a_lax_parser_takes_are_malformed(written):
    with ModelServer("compatible", script(Say(calls=[("send", written)]), DONE)) as server:
        end, trial, _ = drive(server)
    assert end == Answer("ANSWER: done")
    assert (trial.session.calls[0].outcome, trial.session.calls[0].arguments) == ("rejected_invalid", written)


def test_a_running_cell_is_not_polled_for_the_model():
    with ModelServer(
        "compatible", script(call("send", python="import time; time.sleep(30)", timeout_ms=0), DONE)
    ) as server:
        _, trial, _ = drive(server)
    assert [made.outcome for made in trial.session.calls] == ["running"]


def test_a_refusal_fails_the_trial(provider):
    with ModelServer(provider, script(Say("I can't. ANSWER: 42", ending="refused"))) as server:
        end, trial, _ = drive(server)
    assert end == Stop("failed", "the model refused", "refused")
    assert trial.transcript[-1]["text"] == "I can't. ANSWER: 42"


def test_a_cut_off_reply_is_neither_run_nor_judged(provider):
    with ModelServer(provider, script(Say("ANSWER: 4", [("send", {"python": "1"})], ending="cut_off"))) as server:
        end, trial, _ = drive(server)
    assert (end.status, trial.session.calls, trial.usage.output_tokens) == ("limit", [], 50)
    assert "cut off" in end.reason


def test_turns_are_limited():
    with ModelServer("compatible", script(call("send"))) as server:
        end, trial, _ = drive(server, turns=3)
    assert end == Stop("limit", "no answer within limits.turns=3", "limit")
    assert len(server.requests) == trial.usage.turns == 3


def test_a_cancelled_trial_keeps_what_it_used():
    with ModelServer("compatible", script(call("nothing"), Say(delay=60))) as server:
        end, trial, _ = drive(server, seconds=1.5, prices={"input": 1, "output": 0})
    assert end is None
    assert (trial.usage.turns, trial.usage.cost_usd, trial.transcript[-1]["role"]) == (1, 0.001, "tool")


def test_what_is_not_reported_is_unknown(provider):
    with ModelServer(provider, script(call("nothing"), Say(calls=[("nothing", {})], tokens=None), DONE)) as server:
        _, trial, _ = drive(server, prices={"input": 1, "output": 1})
    assert trial.usage == Usage(3, None, None, None, None, 0, 0, 1000, MODEL, ANY)


def test_an_unknown_price_is_not_zero():
    with ModelServer("compatible", script(DONE)) as server:
        _, trial, charged = drive(server)
    assert (trial.usage.input_tokens, trial.usage.cost_usd, charged) == (1000, None, [])


def test_settings_pass_through(provider):
    settings = {
        "anthropic": {"temperature": 0, "max_tokens": 64_000, "thinking": {"type": "adaptive"}},
        "openai": {"temperature": 0, "reasoning": {"effort": "low"}},
        "compatible": {"temperature": 0, "min_p": 0.1, "chat_template_kwargs": {"enable_thinking": False}},
    }[provider]
    with ModelServer(provider, script(DONE)) as server:
        assert drive(server, settings=settings)[0] == Answer("ANSWER: done")
    assert {key: server.requests[0].body[key] for key in settings} == settings


def test_anthropic_is_asked_to_cache_and_its_writes_are_counted():
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 3000,
        "output_tokens": 5,
    }
    with ModelServer("anthropic", script(Raw({"content": [], "stop_reason": "end_turn", "usage": usage}))) as server:
        _, trial, _ = drive(server, prices={"input": 1, "cached": 0, "cache_write": 2, "output": 0})
        drive(server, cache=False)
    cached, uncached = (request.body for request in server.requests)
    assert cached["cache_control"] == cached["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in json.dumps(uncached)
    assert (trial.usage.input_tokens, trial.usage.cached_tokens, trial.usage.cost_usd) == (3210, 200, 0.00601)


def chat(**message):
    return Raw({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]})


def test_the_habits_of_compatible_servers():
    calls = [{"id": "", "function": {"name": "send", "arguments": arguments}} for arguments in ("", {"python": "7"})]
    policy = script(chat(content=None, tool_calls=calls), chat(content="<think>ANSWER: 41?</think>42 \ud83d"))
    with ModelServer("compatible", policy) as server:
        end, trial, _ = drive(server)
    assert [made.arguments for made in trial.session.calls] == [{}, {"python": "7"}]
    assert (end, trial.transcript[-1]["reasoning"]) == (Answer("42 ?"), "ANSWER: 41?")


def test_commentary_is_no_part_of_the_answer():
    output = [
        {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in [("commentary", "Perhaps 41."), ("final_answer", "42")]
    ]
    with ModelServer("openai", script(Raw({"status": "completed", "output": output}))) as server:
        end, trial, _ = drive(server)
    assert (end, trial.transcript[-1]["reasoning"]) == (Answer("42"), "Perhaps 41.")
