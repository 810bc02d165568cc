"""Cloud platforms through the SDKs' own clients, and a wire of the user's own. Credentials are dummies, and given."""

import shutil
import sys
from pathlib import Path

import pytest

from evalkit.drivers.base import Answer
from evalkit.drivers.model.endpoint import find_key
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import find_pricer
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from tests.drivers.model.trials import build_driver, converse
from tests.support.model_servers import KEY, MODEL, ModelServer, Raw, Say, call, script

PLACES = {"bedrock": {"region": "us-east-1"}, "vertex": {"region": "global", "project": "p"}, "azure": {}}


class AnyPath(ModelServer):
    def decide(self, path, request):
        request.turn = len(self.requests) - 1
        request.body.setdefault("model", MODEL)  # Bedrock and Vertex take these two from the path
        if path.endswith("-stream"):
            request.body["stream"] = True
        return self.policy(request)


@pytest.mark.parametrize(
    ("provider", "platform", "path", "header"),
    [
        ("anthropic", "bedrock", f"/model/{MODEL}/invoke-with-response-stream", "authorization"),
        (
            "anthropic",
            "vertex",
            f"/projects/p/locations/global/publishers/anthropic/models/{MODEL}:streamRawPredict",
            "authorization",
        ),
        ("anthropic", "azure", "/v1/messages", "x-api-key"),
        ("openai", "bedrock", "/v1/responses", "authorization"),
        ("openai", "vertex", "/v1/responses", "authorization"),
        ("openai", "azure", "/v1/responses?api-version=preview", "api-key"),
    ],
)
def test_a_platform_is_reached_through_its_own_client(provider, platform, path, header):
    with AnyPath(provider, script(call("act", n=1), Say("done"))) as server:
        end, trial, _ = converse(server, platform=platform, **PLACES[platform])
    assert (end, trial.session.calls[0].arguments, trial.usage.input_tokens) == (Answer("done"), {"n": 1}, 2000)
    assert (server.requests[0].path, server.requests[0].headers[header].removeprefix("Bearer ")) == (path, KEY)


def test_bedrock_requests_are_signed_with_aws_credentials_which_are_kept_secret(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, f"DUMMY_{name}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with AnyPath("anthropic", script(Say("done"))) as server:
        end, _, _ = converse(server, platform="bedrock", region="us-east-1", api_key_env=None)
    assert end == Answer("done")
    assert redact(server.requests[0].headers["authorization"]).startswith("AWS4-HMAC-SHA256 Credential=[secret]/")


def test_a_platform_is_part_of_the_model_and_has_its_own_prices():
    name = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    model = ModelSettings(provider="anthropic", name=name, platform="bedrock", region="us-east-1")
    assert (model.parts()["platform"], model.parts()["region"]) == ("bedrock", "us-east-1")
    assert find_pricer(model)(Tokens(1_000, 0)) == pytest.approx(0.0011)


@pytest.mark.parametrize("platform", PLACES)
def test_cloud_credentials_go_to_no_other_host(platform):
    model = ModelSettings(
        provider="openai", name="m", platform=platform, base_url="https://example.invalid", **PLACES[platform]
    )
    with pytest.raises(EvalkitError, match="is not sent to"):
        find_key(model)


@pytest.fixture
def own_wire(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(Path(__file__).with_name("my_wire.py"), tmp_path / "copied_wire.py")
    yield {"wire": "copied_wire.MyWire", "folder": tmp_path}
    sys.modules.pop("copied_wire", None)


def generated(text, *calls, delay=0.0):
    return Raw({"text": text, "calls": calls, "tokens_in": 100, "tokens_out": 5}, delay)


def test_a_wire_of_the_users_own_drives_a_trial_and_its_source_is_recorded(own_wire):
    policy = script(generated("", {"id": "1", "name": "act", "arguments": "{}"}), generated("done"))
    with AnyPath("compatible", policy) as server:
        end, trial, _ = converse(server, **own_wire)
        model, folder = ModelSettings(**server.model, wire=own_wire["wire"]), own_wire["folder"]
        before = model.wire_parts(folder)
        with (folder / "copied_wire.py").open("a") as source:
            source.write("# edited\n")
        assert model.wire_parts(folder) != before
    assert (end, trial.usage.input_tokens, server.requests[1].path) == (Answer("done"), 200, "/v1/generate")
    assert server.requests[1].body["messages"][-1] == {"role": "tool", "id": "1", "content": "ok"}


def test_a_slow_reply_that_is_not_streamed_is_not_drawn_again(own_wire):
    with AnyPath("compatible", script(generated("late", delay=60))) as server:
        end, _, _ = converse(server, timeout=0.4, **own_wire)
    assert (end.status, len(server.requests)) == ("error", 1)
    assert "model.timeout" in end.reason


@pytest.mark.parametrize(
    ("wire", "message"),
    [("nowhere.Wire", "Cannot load"), ("pathlib.Path", "must be a subclass"), ("copied_wire.Wire", "lacks read")],
)
def test_what_is_no_wire_is_refused(own_wire, wire, message):
    with AnyPath("compatible", script()) as server, pytest.raises(EvalkitError, match=message):
        build_driver(server, **own_wire | {"wire": wire})
