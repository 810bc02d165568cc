"""First contact with each provider. Its refusals and odd replies are modelled on recorded ones."""

import pytest

from evalkit.config.sweep import compose
from evalkit.drivers.base import Answer
from evalkit.drivers.model.endpoint import find_key
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import find_pricer
from evalkit.drivers.model.settings import ModelSettings
from evalkit.drivers.model.wire import ChatCompletions
from evalkit.errors import EvalkitError
from evalkit.support.paths import SHIPPED
from evalkit.tasks.history import Turn
from tests.drivers.model.trials import Tools, build_driver, converse
from tests.support.model_servers import KEY, KEY_VARIABLE, Events, Fail, ModelServer, Raw, Say, call, script

DONE = Say("done")
HISTORY = {"history": [Turn(user="Hello."), Turn(call="act", result="ok"), Turn(assistant="Done.")]}
PRICES = {"input": 1, "output": 10}


def chunk(delta=None, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields}


def with_usage(**usage):
    return Raw({"choices": [{"message": {"content": "done"}, "finish_reason": "stop"}], "usage": usage})


@pytest.mark.parametrize(
    ("provider", "name", "url"),
    [
        ("gemini", "gemini-2.5-flash", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("openrouter", "anthropic/claude-haiku-4.5", "https://openrouter.ai/api/v1"),
    ],
)
def test_a_preset_knows_its_address_key_and_prices(monkeypatch, provider, name, url):
    model = compose(["driver=model", f"model={provider}", f"model.name={name}"], SHIPPED).spec.arms[0].model
    assert (model.endpoint, find_pricer(model)(Tokens(1000, 10)) > 0) == (url, True)
    with pytest.raises(EvalkitError, match=f"{provider.upper()}_API_KEY is not set"):
        find_key(model)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    assert find_key(model).value == KEY
    with pytest.raises(EvalkitError, match="is not sent to"):
        find_key(model.model_copy(update={"base_url": "https://example.invalid/v1"}))


def test_openais_headers_do_not_go_to_a_preset(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    with ModelServer("compatible", script(DONE)) as server:
        driver = build_driver(server, provider="gemini", base_url=None, api_key_env=KEY_VARIABLE)
        headers = driver._provider.endpoint.headers
    assert "OpenAI-Organization" in headers
    assert not headers["OpenAI-Organization"]  # the SDK's mark for a header to leave out


def test_a_key_does_not_follow_a_redirect_to_another_host():
    with ModelServer("anthropic", script(DONE)) as other:
        moved = Fail(307, headers={"location": f"{other.base_url}/v1/messages"})
        with ModelServer("anthropic", script(moved)) as server, pytest.raises(EvalkitError, match="HTTP 307"):
            converse(server)
    assert not other.requests


@pytest.mark.parametrize("provider", ["openai", "compatible"])
def test_a_tool_without_parameters_gets_empty_properties(provider):
    session = Tools("act")
    with ModelServer(provider, script(DONE)) as server:
        converse(server, session)
        sent = build_driver(server).sent(session.presentation)
    assert server.requests[0].tools[0]["inputSchema"] == {"type": "object", "properties": {}}
    assert sent["tools"] == server.requests[0].body["tools"]


def has_reasoning(body):
    return all("reasoning_content" in each for each in body["messages"] if each["role"] == "assistant")


def is_signed(body):
    signature = body["messages"][2]["tool_calls"][0].get("extra_content")
    return signature == {"google": {"thought_signature": "skip_thought_signature_validator"}}


def is_signed_for_openrouter(body):
    message = body["messages"][2]
    return [(each["type"], each["id"]) for each in message.get("reasoning_details", ())] == [
        ("reasoning.encrypted", message["tool_calls"][0]["id"])
    ]


@pytest.mark.parametrize(
    ("provider", "name", "is_met"),
    [
        ("deepseek", "deepseek-v4-pro", has_reasoning),
        ("gemini", "gemini-3-pro", is_signed),
        ("openrouter", "google/gemini-3-pro", is_signed_for_openrouter),
    ],
)
def test_a_history_has_what_the_provider_requires_from_the_start(provider, name, is_met):
    with ModelServer("compatible", script(DONE), models=[name]) as server:
        converse(server, task=HISTORY, provider=provider, api_key_env=KEY_VARIABLE)
        converse(server, task=HISTORY)
    assert [is_met(request.body) for request in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("refusal", "is_met"),
    [
        ("The `reasoning_content` in the thinking mode must be passed back to the API.", has_reasoning),
        ("Missing `reasoning_content` field in the assistant message at message index 2.", has_reasoning),
        ("Function call is missing a thought_signature in functionCall parts.", is_signed),
    ],
)
def test_behind_a_gateway_the_refusal_says_what_a_history_needs(refusal, is_met):
    with ModelServer("compatible", lambda request: DONE if is_met(request.body) else Fail(400, refusal)) as server:
        assert (converse(server, task=HISTORY)[0], len(server.requests)) == (Answer("done"), 2)


@pytest.mark.parametrize(
    ("refusal", "limits"),
    [
        (
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            {"max_completion_tokens": 16_000},
        ),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", {"max_tokens": 8192}),
        ("`max_tokens` must be less than or equal to `8,192`", {"max_tokens": 8192}),
        ("max_tokens is out of range", {"max_tokens": 8000}),
    ],
)
@pytest.mark.suite
def test_a_limit_that_the_budget_set_is_renamed_or_lowered(run, write_tasks, refusal, limits):
    def policy(request):
        if request.body.get("max_tokens", 0) > limits.get("max_tokens", 0):
            return Fail(400, refusal)
        return Say("Yes", ending="cut_off", tokens=(100, 0, 8192)) if "max_tokens" in limits else Say("No.")

    with ModelServer("compatible", policy) as server:
        task = write_tasks({"id": "t", "prompt": "Hi.", "check": {"equals": "No."}})
        prices = "model.prices.input=1", "model.prices.output=10"
        trials = run(
            "server=none", task, "repeats=2", "concurrency=1", *server.settings, *prices, "budget_usd=5"
        ).trials
    sent = [{key: value for key, value in each.body.items() if key.startswith("max_")} for each in server.requests]
    assert sent == [{"max_tokens": 16_000}, limits, limits]
    assert "error" not in set(trials.status)  # a reply that reaches the model's own cap is scored


def test_mistrals_streamed_thinking_is_kept_and_sent_back():
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    made = {"id": "abcdefghi", "index": 0, "function": {"name": "act", "arguments": "{}"}}
    events = [chunk({"content": [thinking("I should ")]}), chunk({"content": [thinking("act.")]})]
    events += [chunk({"content": "On it."}), chunk({"tool_calls": [made]}, "tool_calls")]
    with ModelServer("compatible", script(Events(events), DONE)) as server:
        _, trial, _ = converse(server)
    assert (trial.transcript[2]["reasoning"], trial.transcript[2]["text"]) == ("I should act.", "On it.")
    echoed = server.requests[1].body["messages"][2]["content"]
    assert echoed == [thinking("I should act."), {"type": "text", "text": "On it."}]


def test_openrouters_error_after_the_limit_is_a_limit_with_its_cost():
    usage = {"prompt_tokens": 43, "completion_tokens": 10, "total_tokens": 53, "cost": 0.002}
    last = chunk(error={"code": 400, "message": "Token limit reached"}, usage=usage)
    with ModelServer("compatible", script(Events([chunk({"reasoning": "We need"}, "length"), last]))) as server:
        end, trial, _ = converse(server)
    assert (end.status, trial.usage.output_tokens, trial.usage.cost_usd) == ("limit", 10, 0.002)


def test_perplexitys_full_context_is_a_limit():
    full = Fail(400, "The total length of all messages is too long.", "too_many_prompt_tokens")
    with ModelServer("compatible", script(full)) as server:
        assert converse(server)[0].status == "limit"


def test_llama_cpp_without_jinja_stops_the_study():
    policy = script(Fail(500, "tools param requires --jinja flag"))
    with ModelServer("compatible", policy) as server, pytest.raises(EvalkitError, match=r"without support for tools"):
        converse(server)
    assert len(server.requests) == 1


@pytest.mark.parametrize("written", ['{"name": "close", "arguments": {"n": 7}}', '<function=close>{"n": 7}</function>'])
def test_a_call_whose_arguments_groq_rejects_has_wrong_arguments(run, write_tasks, written):
    message = "tool call validation failed: parameters for tool close did not match schema: errors: [missing 'id']"
    error = {"message": message, "code": "tool_use_failed", "failed_generation": written}
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    check = {"first_call": {"tool": "close", "arguments": {"id": 7}}}
    task = {"id": "t", "prompt": "Close 7.", "tools": [{"name": "close", "inputSchema": schema}], "check": check}
    with ModelServer("compatible", script(Events([{"error": error}]))) as server:
        assert run("server=none", write_tasks(task), *server.settings).trials.failure.tolist() == ["wrong_arguments"]


@pytest.mark.parametrize(
    ("reported", "usd"),
    [
        ({}, 0.0002),
        ({"cost": 0.001, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.001}}, 0.001),
        ({"cost": 0}, 0),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, 0.0021),
        ({"cost": {"request_cost": 0.005, "total_cost": 0.00512}}, 0.00512),
        ({"cost_in_usd_ticks": 37_756_000}, 0.0037756),
        ({"cost": -1}, 0.0002),
    ],
)
def test_the_cost_that_a_reply_reports_is_used(reported, usd):
    with ModelServer("compatible", script(with_usage(prompt_tokens=100, completion_tokens=10, **reported))) as server:
        _, trial, _ = converse(server, prices=PRICES)
    assert (trial.usage.cost_usd, trial.meter.bills) == (pytest.approx(usd), [pytest.approx(usd)])


@pytest.mark.parametrize(
    ("details", "tokens"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 2161, "cache_write_tokens": 2161}}, Tokens(2168, 20, 2161)),
        ({"completion_tokens_details": {"reasoning_tokens": 300}}, Tokens(2168, 20)),
        ({"num_cached_tokens": 2000}, Tokens(2168, 20, 2000)),
    ],
)
def test_counts_that_add_up_are_taken_as_reported(details, tokens):
    wire = ChatCompletions(ModelSettings(provider="openrouter", name="m"))
    usage = {"prompt_tokens": 2168, "completion_tokens": 20, "total_tokens": 2188}
    assert wire.tokens({"usage": usage | details}) == tokens


@pytest.mark.parametrize(
    ("api", "model", "marks"),
    [
        ("anthropic", {}, [False, True]),
        ("anthropic", {"cache": False}, [False, False]),
        ("compatible", {"provider": "openrouter", "name": "anthropic/claude"}, [False, True]),
        ("compatible", {"provider": "openrouter", "name": "openai/gpt"}, [False, False]),
    ],
)
def test_claudes_last_tool_is_marked_for_the_cache(api, model, marks):
    with ModelServer(api, script(call("a"), DONE), models=[model.get("name", "m")]) as server:
        converse(server, Tools("a", "b"), api_key_env=KEY_VARIABLE, **model)
    assert [["cache_control" in tool for tool in each.body["tools"]] for each in server.requests] == [marks] * 2
