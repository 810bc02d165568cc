"""A server that silently cuts the prompt stops the study. Tokenisers, caches and templates raise no alarm."""

import json

import pytest

from evalkit.drivers.base import Answer
from evalkit.errors import EvalkitError
from tests.drivers.model.trials import Tools, converse
from tests.support.model_servers import ModelServer, Say

PROSE = "the quick brown fox jumps over a lazy dog " * 150  # about 1500 tokens


def size(value, characters_per_token=4):
    return len(json.dumps(value)) // characters_per_token


def counting(count, reasoning=""):
    """Four calls and an answer, with `count` of each request's body as its input tokens."""

    def policy(request):
        calls = [("act", {})] if request.turn < 4 else []
        return Say("done", calls, reasoning, tokens=(count(request.body), 0, 10 + len(reasoning) // 4))

    return policy


def test_dropping_the_oldest_messages_stops_the_study_with_the_mend():
    def kept(body):
        system, *rest = body["messages"]
        while size([system, body["tools"], rest]) > 4096:
            del rest[0]
        return size([system, body["tools"], rest])

    with ModelServer("compatible", counting(kept)) as server, pytest.raises(EvalkitError, match="CONTEXT_LENGTH"):
        converse(server, Tools("act", output=PROSE))
    assert server.requests[-1].turn == 3  # the first request that did not fit


@pytest.mark.parametrize("kept", [4096, 2050, 3000])
def test_a_first_prompt_that_is_cut_stops_the_study(kept):
    with ModelServer("compatible", counting(lambda body: kept)) as server, pytest.raises(EvalkitError, match="drops"):
        converse(server, Tools("act", description=PROSE * 5))
    assert server.requests[-1].turn == 0


@pytest.mark.parametrize(
    ("count", "output"),
    [
        (lambda body: size(body, 5), PROSE),
        (lambda body: 300 + 20 * len(body["messages"]), " " * 5000 + "=" * 5000),
        (lambda body: 1000, PROSE),
    ],
    ids=["a thrifty tokeniser", "long runs in few tokens", "a server that does not count"],
)
def test_other_ways_to_count_raise_no_alarm(count, output):
    with ModelServer("compatible", counting(count)) as server:
        end, _, _ = converse(server, Tools("act", output=output))
    assert (end, len(server.requests)) == (Answer("done"), 5)


def test_a_template_that_forgets_earlier_reasoning_raises_no_alarm():
    def count(body):
        return 300 + 30 * len(body["messages"]) + (1500 if body["messages"][-1]["role"] == "tool" else 0)

    with ModelServer("compatible", counting(count, reasoning=PROSE)) as server:
        end, _, _ = converse(server, task={"followups": ["Sure?"]})
    assert (end, len(server.requests)) == (Answer("done"), 6)


def test_a_server_that_counts_only_what_its_cache_lacks_raises_no_alarm():
    seen = [0]

    def uncached(body):
        seen.append(size(body))
        return max(1, seen[-1] - seen[-2])

    with ModelServer("compatible", counting(uncached)) as server:
        end, _, _ = converse(server, Tools("act", description=PROSE, output=PROSE[:2000]))
    assert (end, len(server.requests)) == (Answer("done"), 6)  # one was sent twice, to tell
