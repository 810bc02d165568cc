"""Every import of a provider's packages. They are optional and slow to import, so none is imported early."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import keep_secret

_CONNECT_SECONDS = 10.0
_PLATFORM_MODULES = {"bedrock": "boto3", "vertex": "google.auth"}
_AWS_SECRETS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def _import(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise EvalkitError(
            f"This model needs the package {module}. In evalkit's folder: pip install '.[{extra}]'"
        ) from None


def import_sdk(model: ModelSettings) -> Any:
    if model.platform in _PLATFORM_MODULES:
        _import(_PLATFORM_MODULES[model.platform], model.platform)
    return _import(model.sdk, model.sdk)


def import_prices(model: ModelSettings) -> Any:
    return _import("genai_prices", model.sdk)


def import_http(model: ModelSettings) -> Any:
    """The library whose errors and responses the SDKs pass on."""
    return _import("httpx2", model.sdk)


def connect(model: ModelSettings, key: str) -> Any:
    """The SDK's client. Without a key, those for Bedrock and Vertex find the user's credentials."""
    sdk = import_sdk(model)
    # No read timeout, since keep-alives would reset it. The endpoint times the reply's progress instead.
    common = {"max_retries": 0, "timeout": sdk.Timeout(None, connect=min(model.timeout / 2, _CONNECT_SECONDS))}
    if model.sdk == "anthropic" or model.platform == "azure":
        common["http_client"] = sdk.DefaultAsyncHttpxClient(event_hooks={"response": [_stay_on_host]})
    if model.platform == "bedrock":
        for name in _AWS_SECRETS:
            keep_secret(os.environ.get(name, ""), name)
    return _CLIENTS[model.sdk](sdk, model, key, common)


async def _stay_on_host(response: Any) -> None:
    """Turn a redirect to another host into an error. A key outside the header Authorization would follow it."""
    if response.has_redirect_location and response.url.join(response.headers["location"]).netloc != response.url.netloc:
        del response.headers["location"]


def _anthropic(sdk: Any, model: ModelSettings, key: str, common: dict[str, Any]) -> Any:
    url = model.base_url
    match model.platform:
        case "bedrock":
            return sdk.AsyncAnthropicBedrock(aws_region=model.region, api_key=key or None, base_url=url, **common)
        case "vertex":
            place = {"region": model.region, "project_id": model.project}
            return sdk.AsyncAnthropicVertex(access_token=key or None, base_url=url, **place, **common)
        case "azure":
            return sdk.AsyncAnthropicFoundry(api_key=key, base_url=url, **common)
    # Given no key, an SDK looks for credentials of its own.
    return sdk.AsyncAnthropic(api_key=key or "none", base_url=model.endpoint, **common)


def _openai(sdk: Any, model: ModelSettings, key: str, common: dict[str, Any]) -> Any:
    url = model.base_url
    match model.platform:
        case "bedrock":
            given = {name: value for name, value in [("api_key", key), ("base_url", url)] if value}
            bedrock = _import("openai.providers", "openai").bedrock(region=model.region, **given)
            return sdk.AsyncOpenAI(provider=bedrock, **common)
        case "vertex":
            vertex = _import("openai.providers", "openai").vertex(
                project=model.project,
                location=model.region,
                base_url=url,
                token_provider=(lambda: key) if key else None,
            )
            return sdk.AsyncOpenAI(provider=vertex, **common)
        case "azure":
            return sdk.AsyncAzureOpenAI(api_key=key, base_url=url, api_version="preview", **common)
    return sdk.AsyncOpenAI(api_key=key or "none", base_url=model.endpoint, **common)


_CLIENTS: dict[str, Callable[[Any, ModelSettings, str, dict[str, Any]], Any]] = {
    "anthropic": _anthropic,
    "openai": _openai,
}
