"""The SDK's own client for a provider, or for the cloud platform that hosts its model."""

import os
from importlib import import_module
from typing import Any

from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import keep_secret

_CONNECT_SECONDS = 10.0
_PLATFORM_MODULES = {"bedrock": "boto3", "vertex": "google.auth"}
_AWS_SECRETS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise EvalkitError(
            f"This model needs the package {module}. In evalkit's folder: pip install '.[{extra}]'"
        ) from None


def import_sdk(model: ModelSettings) -> Any:
    if model.platform in _PLATFORM_MODULES:
        import_extra(_PLATFORM_MODULES[model.platform], model.platform)
    return import_extra(model.sdk, model.sdk)


def open_client(model: ModelSettings, key: str) -> Any:
    """Without a key, Bedrock's and Vertex's clients find the user's cloud credentials themselves."""
    sdk = import_sdk(model)
    # No limit on reading: a keep-alive would satisfy it. The endpoint times the reply's progress instead.
    common = {"max_retries": 0, "timeout": sdk.Timeout(None, connect=min(model.timeout / 2, _CONNECT_SECONDS))}
    url = model.base_url
    if model.platform == "bedrock":
        for name in _AWS_SECRETS:
            keep_secret(os.environ.get(name, ""), name)
    match model.sdk, model.platform:
        case "anthropic", "bedrock":
            return sdk.AsyncAnthropicBedrock(aws_region=model.region, api_key=key or None, base_url=url, **common)
        case "anthropic", "vertex":
            place = {"region": model.region, "project_id": model.project}
            return sdk.AsyncAnthropicVertex(access_token=key or None, base_url=url, **place, **common)
        case "anthropic", "azure":
            return sdk.AsyncAnthropicFoundry(api_key=key, base_url=url, **common)
        case "openai", "bedrock":
            from openai.providers import bedrock

            given: dict[str, Any] = {name: value for name, value in [("api_key", key), ("base_url", url)] if value}
            return sdk.AsyncOpenAI(provider=bedrock(region=model.region, **given), **common)
        case "openai", "vertex":
            from openai.providers import vertex

            token = (lambda: key) if key else None
            provider = vertex(project=model.project, location=model.region, base_url=url, token_provider=token)
            return sdk.AsyncOpenAI(provider=provider, **common)
        case "openai", "azure":
            return sdk.AsyncAzureOpenAI(api_key=key, base_url=url, api_version="preview", **common)
    client = sdk.AsyncAnthropic if model.sdk == "anthropic" else sdk.AsyncOpenAI
    # Given no key, an SDK looks for credentials of its own.
    return client(api_key=key or "none", base_url=model.endpoint, **common)
