"""A provider's fault is never the model's failure, and the model's mistake is never an outage."""

import logging
import time
from email.utils import formatdate

import pytest

from evalkit.drivers.base import Answer
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.redaction.errors import redact_error
from tests.drivers.model.trials import converse
from tests.support.model_servers import DROP, KEY, KEY_VARIABLE, Events, Fail, ModelServer, Raw, Say, call, script

DONE = Say("ANSWER: done")
A_TURN = call("act")


def test_passing_faults_are_retried_with_the_same_request(provider):
    faults = [Fail(429), Fail(529), DROP, Raw("<html>Bad gateway</html>"), Raw({}), Raw({"error": {"code": 502}})]
    with ModelServer(provider, script(DONE), first=faults) as server:
        end, trial, _ = converse(server)
    assert (end, trial.usage.turns, trial.usage.input_tokens) == (Answer("ANSWER: done"), 1, 1000)
    assert [request.body for request in server.requests] == [server.requests[0].body] * 7
    assert trial.usage.redraw_causes == ["rate_limit"] * 2 + ["provider_error"] * 4


@pytest.mark.parametrize(
    ("provider", "fault", "cause"),
    [
        ("anthropic", DROP, "provider_error"),
        ("openai", Fail(503, "The engine is currently overloaded"), "rate_limit"),
        ("openai", Fail(503, "Something unheard of"), "provider_error"),
        ("compatible", Fail(429), "rate_limit"),
    ],
)
def test_a_fault_that_outlasts_the_retries_is_an_error(provider, fault, cause):
    with ModelServer(provider, script(fault)) as server:
        end, trial, _ = converse(server, retries=2)
    assert (end.status, end.failure, len(server.requests)) == ("error", cause, 3)
    assert trial.usage.redraw_causes == [cause] * 2
    assert "after 2 retries" in end.reason


def test_retry_after_is_honoured_off_the_clock():
    faults = [Fail(429, headers={"retry-after": 1}), Fail(503, delay=0.2)]
    with ModelServer("compatible", script(DONE), first=faults) as server:
        end, trial, _ = converse(server, seconds=1)
    assert end == Answer("ANSWER: done")
    assert trial.clock.waited >= 1.2


def test_retry_after_in_its_other_forms():
    def asked(headers):
        return ProviderFault.from_response(429, "", headers).retry_after

    assert asked({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert asked({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(100, abs=10)
    assert asked({"retry-after": "soon"}) is None


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "Unknown parameter: 'context_length'", FaultKind.REJECTED),
        (400, "Unknown parameter: 'retention_policy'", FaultKind.REJECTED),
        (400, "Failed to parse input JSON", FaultKind.REJECTED),
        (
            500,
            "Context size has been exceeded",
            FaultKind.TRANSIENT,
        ),  # llama.cpp, when other trials fill its shared cache
        (429, "Rate limit reached on tokens per min; see your usage limits and billing details", FaultKind.TRANSIENT),
        (500, "Failed to parse input at pos 0: \ud83d", FaultKind.MALFORMED_CALL),
    ],
)
def test_similar_words_are_not_confused(status, message, kind):
    fault = ProviderFault.from_response(status, {"error": {"message": message}}, {})
    assert (fault.kind, fault.message.isascii()) == (kind, True)


def test_a_wait_of_hours_is_not_sat_out():
    with ModelServer("compatible", script(Fail(429, headers={"retry-after": 7200}))) as server:
        end, _, _ = converse(server)
    assert (end.status, len(server.requests)) == ("error", 1)
    assert "7200 s" in end.reason


def test_a_request_that_hangs_is_retried_off_the_clock():
    with ModelServer("compatible", script(DONE), first=[Say(delay=60)]) as server:
        end, trial, _ = converse(server, timeout=0.5)
    assert end == Answer("ANSWER: done")
    assert trial.clock.waited >= 0.5


def test_an_error_that_ends_a_stream_is_paid_for_by_the_bill_beside_it():
    begun = {"choices": [{"index": 0, "delta": {"content": "ANS"}}]}
    failed = {"error": {"code": 502, "message": "Oops"}, "usage": {"prompt_tokens": 2000, "completion_tokens": 1}}
    with ModelServer("compatible", script(DONE), first=[Events([begun, failed])]) as server:
        end, _, charged = converse(server, prices={"input": 1, "output": 0})
    assert (end, charged) == (Answer("ANSWER: done"), [0.002, 0.001])


def test_a_failed_response_is_paid_for_and_retried():
    usage = {"input_tokens": 1000, "output_tokens": 0}
    failed = Raw({"status": "failed", "error": {"code": "server_error", "message": "Oops"}, "usage": usage})
    with ModelServer("openai", script(DONE), first=[failed]) as server:
        end, trial, charged = converse(server, prices={"input": 1, "output": 0})
    assert (end, charged, trial.usage.cost_usd, trial.usage.input_tokens) == (
        Answer("ANSWER: done"),
        [0.001] * 2,
        0.002,
        1000,
    )


@pytest.mark.parametrize(
    "fault",
    [
        Fail(500, 'Failed to parse input at pos 0: {"name": "send", "arguments": {"python": "context length'),
        Fail(500, "error parsing tool call: raw='{', err=unexpected end of JSON input"),
        Fail(500, "The model produced output that does not match the expected peg-native format"),
        Fail(400, "Failed to call a function.", "tool_use_failed"),
        Fail(500, "The model produced invalid content. Consider modifying your prompt."),
    ],
)
def test_a_call_that_the_server_cannot_parse_is_the_models_mistake(fault):
    with ModelServer("compatible", script(fault, A_TURN, fault, DONE)) as server:
        end, trial, _ = converse(server, retries=0)
    assert (end, trial.usage.turns, trial.usage.input_tokens) == (Answer("ANSWER: done"), 4, None)
    assert [made.outcome for made in trial.session.calls] == ["rejected_invalid", "ok", "rejected_invalid"]
    assert fault.message in server.requests[1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        ("anthropic", Fail(400, "prompt is too long: 200251 tokens > 200000 maximum")),
        ("anthropic", Raw({"content": [], "stop_reason": "model_context_window_exceeded"})),
        ("openai", Fail(400, "Your input exceeds the context window of this model.", "context_length_exceeded")),
        ("compatible", Fail(400, "request (9000 tokens) exceeds the available context size (8192 tokens)")),
        ("compatible", Fail(400, "This model's maximum context length is 4096 tokens.")),
        ("compatible", Fail(400, "The input token count (150000) exceeds the maximum number of tokens allowed (9).")),
        ("compatible", Fail(400, "This model's maximum prompt length is 131072 but the request contains 537812")),
        ("compatible", Fail(400, "The number of tokens to keep is greater than the context length (n_keep: 13055)")),
        (
            "compatible",
            Raw({"error": "Try to load the model with a larger context length, or a shorter input"}),
        ),
    ],
)
def test_a_full_context_is_a_limit(provider, fault):
    with ModelServer(provider, script(A_TURN, fault)) as server:
        end, _, _ = converse(server)
    assert (end.status, len(server.requests)) == ("limit", 2)
    assert "context is full" in end.reason


OVER_QUOTA = Fail(429, "Request too large for gpt in organization org on tokens per min (TPM): Limit 30, Requested 45.")
FILTERED = "Output blocked by content filtering policy"


def test_a_conversation_that_outgrows_the_quota_is_a_limit():
    with ModelServer("openai", script(A_TURN, OVER_QUOTA)) as server:
        end, _, _ = converse(server)
    assert (end.status, len(server.requests)) == ("limit", 2)


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        ("openai", Fail(400, "Invalid prompt: your prompt was flagged", "invalid_prompt")),
        ("anthropic", Fail(400, FILTERED)),
        ("anthropic", Events([{"type": "error", "error": {"type": "invalid_request_error", "message": FILTERED}}])),
    ],
)
def test_content_that_the_provider_refuses_fails_that_trial_alone(provider, fault):
    with ModelServer(provider, script(fault)) as server:
        end, _, _ = converse(server)
    assert (end.status, end.failure, len(server.requests)) == ("failed", "refused", 1)


def test_a_later_objection_is_an_error_of_that_trial_alone():
    with ModelServer("anthropic", script(A_TURN, Fail(400, "Something odd"))) as server:
        end, _, _ = converse(server)
    assert (end.status, end.reason, len(server.requests)) == (
        "error",
        "the provider failed: HTTP 400: Something odd",
        2,
    )


def test_an_endpoint_without_vision_names_the_setting():
    with ModelServer("compatible", script(A_TURN, Fail(500, "image input is not supported"))) as server:
        end, _, _ = converse(server)
    assert (end.status, len(server.requests)) == ("error", 2)
    assert "model.adapt.drop_images=true" in end.reason


@pytest.mark.parametrize(
    ("provider", "fields", "fault", "message"),
    [
        ("anthropic", {"name": "unheard-of"}, DONE, "does not know the model 'unheard-of'"),
        ("openai", {"name": "unheard-of"}, DONE, "does not know the model 'unheard-of'"),
        ("compatible", {}, Fail(400, "tools.0.description: too long"), r"too long.*model\.adapt"),
        ("openai", {}, Fail(429, "You exceeded your current quota", "insufficient_quota"), "will not bill"),
        ("anthropic", {}, Fail(429, "Over the monthly threshold", "enforced_spend_limit_reached"), "will not bill"),
        ("anthropic", {}, Fail(400, "Your credit balance is too low"), "will not bill"),
        ("openai", {}, OVER_QUOTA, "fewer tokens per minute than one request has"),
    ],
)
def test_what_every_trial_would_meet_stops_the_study_at_once(provider, fields, fault, message):
    with ModelServer(provider, script(fault)) as server, pytest.raises(EvalkitError, match=message):
        converse(server, **fields)
    assert len(server.requests) == 1


TOO_LARGE = "'max_tokens' is too large: {}. This model's maximum context length is 4096 tokens and your request has ..."
OVER_IN_ALL = "maximum context length is 4096 tokens. You requested 4200 (200 in the messages, 4000 in the completion)"


@pytest.mark.parametrize(
    ("provider", "fault", "message"),
    [
        ("compatible", Fail(400, TOO_LARGE.format(4000)), "too large.*Lower the limit"),
        ("compatible", Fail(400, OVER_IN_ALL), "Lower the limit"),
        ("openai", Fail(400, "Invalid Responses API request", "invalid_prompt"), "Invalid Responses API request"),
        ("openai", Raw({"error": {"code": "invalid_prompt", "message": "Invalid input"}}), "Invalid input"),
    ],
)
def test_a_bad_request_stops_the_study_on_a_later_turn_too(provider, fault, message):
    settings = {"max_tokens": 4000} if provider == "compatible" else {}
    with ModelServer(provider, script(A_TURN, fault)) as server, pytest.raises(EvalkitError, match=message):
        converse(server, settings=settings)


def test_no_room_for_a_modest_reply_is_a_full_context():
    with ModelServer("compatible", script(A_TURN, Fail(400, TOO_LARGE.format(256)))) as server:
        assert converse(server, settings={"max_tokens": 256})[0].status == "limit"


def test_openrouters_error_names_the_cause_behind_it():
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": "tools.0.name: too long"}}
    for fault in (ProviderFault.from_response(400, {"error": error}, {}), ProviderFault.from_reply(error)):
        assert fault.message.endswith("Provider returned error: tools.0.name: too long")


def test_a_server_that_is_not_running_stops_the_study():
    with ModelServer("compatible", script(DONE)) as server:
        server.shutdown()
        server.socket.shutdown(2)  # refuses connections, and keeps the port from anyone else
        with pytest.raises(EvalkitError, match="cannot be reached"):
            converse(server)


def test_a_wrong_key_stops_the_study_and_is_not_echoed(provider, monkeypatch):
    with ModelServer(provider, script(DONE)) as server:
        server.key = KEY
        monkeypatch.setenv(KEY_VARIABLE, "wrong-1")
        with pytest.raises(EvalkitError, match=f"refused the key in {KEY_VARIABLE}") as stopped:
            converse(server, api_key_env=KEY_VARIABLE)
    assert "wrong-1" not in str(stopped.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "masked", ["sk-ab***wxyz", "sk-proj-********wxyz", "****wxyz", "sk-ab***", "sk-...wxyz", "s…yz"]
)
def test_a_masked_key_is_redacted_from_an_error(masked):
    assert redact_error(f"Wait... *** Wrong key: {masked}.", "") == "Wait... *** Wrong key: [secret]."


def test_a_key_that_a_provider_echoes_is_known_as_a_secret():
    echo = Say(f"Your key is {KEY}", [("nothing", {"text": KEY})], reasoning=KEY)
    with ModelServer("openai", script(echo, Fail(500, f"Bearer {KEY}, or loopba*****cret"))) as server:
        end, trial, _ = converse(server, retries=0)
    assert redact(trial.transcript[2]["text"]) == "Your key is [secret]"
    assert "loopba" not in end.reason + redact(repr([trial.transcript, trial.session.calls]))


def test_the_sdks_debug_logs_hold_no_key(provider, caplog):
    with ModelServer(provider, script(DONE), first=[Fail(500)]) as server, caplog.at_level(logging.DEBUG):
        converse(server, api_key_env=KEY_VARIABLE)
    assert str(server.server_port) in caplog.text
    assert KEY not in caplog.text


def test_nothing_meant_for_a_provider_goes_to_another_server(provider, monkeypatch):
    for sdk in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{sdk}_{name}", "ambient")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-Token: ambient\nauthorization: Bearer ambient")
    with ModelServer(provider, script(DONE)) as server:
        assert converse(server)[0] == Answer("ANSWER: done")
    headers = server.requests[0].headers
    assert "ambient" not in repr(headers)
    assert ("authorization" in headers) is (provider != "compatible")
