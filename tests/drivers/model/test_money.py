"""What each request reserves, and what it is billed."""

import json

import pytest

from tests.drivers.model.trials import build_driver, converse
from tests.support.model_servers import DROP, Fail, ModelServer, Raw, Say, call, script

PRICES = {"input": 1, "output": 10, "cache_write": 2}
LIMITS = {"anthropic": "max_tokens", "openai": "max_output_tokens", "compatible": "max_completion_tokens"}


def test_the_reservation_covers_a_token_a_byte_at_the_dearest_price_and_the_longest_reply(provider):
    settings = {LIMITS[provider]: 500}
    with ModelServer(provider, script(Say("done"))) as server:
        _, trial, _ = converse(server, task={"system": "語" * 3000}, prices=PRICES, settings=settings)
        assert build_driver(server, settings=settings).output_limit == 500
    sent = len(json.dumps(server.requests[0].body, ensure_ascii=False, separators=(",", ":")).encode())
    assert trial.meter.reserved == [pytest.approx(((sent + 1000) * 2 + 500 * 10) / 1e6)]
    assert trial.usage.first_input_tokens == 1000


@pytest.mark.parametrize(
    ("provider", "fields", "limit"),
    [
        ("anthropic", {}, 16_000),
        ("openai", {}, None),
        ("compatible", {"settings": {"max_tokens": -1}}, None),
        ("compatible", {"settings": {"max_tokens": 100, "n": 3}}, 300),
        ("compatible", {"settings": {"max_tokens": 100}, "base_url": "https://api.x.ai/v1"}, None),
        ("openai", {"settings": {"max_output_tokens": 100}, "base_url": "https://eu-west-1.api.x.ai/v1"}, None),
    ],
)
def test_an_output_limit_is_claimed_only_where_it_bounds_the_bill(provider, fields, limit):
    with ModelServer(provider, script()) as server:
        assert build_driver(server, **fields).output_limit == limit


def test_a_refused_request_is_free_and_a_lost_one_unknown():
    first = [Fail(429), Fail(529), DROP, Fail(504)]
    with ModelServer("compatible", script(call("act"), Say("done", tokens=None)), first=first) as server:
        _, trial, _ = converse(server, prices=PRICES)
    assert trial.meter.bills == [0, 0, None, None, pytest.approx(0.0015), None]


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 20, "total_tokens": 5120, "completion_tokens_details": {"reasoning_tokens": 5000}},
        {"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 5000}},
        {"completion_tokens": 20, "total_tokens": 5120},
        {"completion_tokens": 5020, "total_tokens": 5120, "completion_tokens_details": {"reasoning_tokens": 5000}},
    ],
)
def test_reasoning_is_counted_once_wherever_it_is_reported(usage):
    choice = {"message": {"content": "done"}, "finish_reason": "stop"}
    with ModelServer(
        "compatible", script(Raw({"choices": [choice], "usage": usage | {"prompt_tokens": 100}}))
    ) as server:
        _, trial, charged = converse(server, prices=PRICES)
    assert (trial.usage.output_tokens, charged) == (5020, [pytest.approx(0.0503)])
