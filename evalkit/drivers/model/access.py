"""The SDK's own client for a provider, or for the cloud platform that hosts its model."""

import os
import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from evalkit.drivers.model.settings import FROM_VARIABLE, HOSTED, ModelSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import REDACTED, keep_secret, redact

_MASKED = re.compile(r"(?<![\w-])[\w-]+\*{4,}[\w-]*")  # OpenAI echoes a wrong key's two ends
_AZURE_VARIABLES = {"anthropic": "ANTHROPIC_FOUNDRY_API_KEY", "openai": "AZURE_OPENAI_API_KEY"}
_DOMAINS = {"bedrock": (".amazonaws.com", ".api.aws"), "vertex": (".googleapis.com",), "azure": (".azure.com",)}


@dataclass(frozen=True)
class Key:
    variable: str | None = None
    value: str = field(default="", repr=False)

    def redact_error(self, message: str) -> str:
        """An error may quote a key that is too short to be redacted everywhere, or only its ends."""
        message = redact(message)
        if self.value:
            message = re.sub(rf"(?<!\w){re.escape(self.value)}(?!\w)", REDACTED, message)
        return _MASKED.sub(REDACTED, message)


def is_home(model: ModelSettings) -> bool:
    """Whether the endpoint is one that the provider's or the platform's own environment variables are meant for."""
    url = urlsplit(model.endpoint)
    if model.platform:
        return not model.base_url or (url.scheme == "https" and str(url.hostname).endswith(_DOMAINS[model.platform]))
    return url[:2] == urlsplit(model.home)[:2]


def find_key(model: ModelSettings, group: str = "model") -> Key:
    variable = model.api_key_env or _usual_variable(model, group)
    if variable is None:
        return Key()
    value = os.environ.get(variable, "").strip()
    # A name in lower case may be a key that was pasted in the wrong place.
    name = variable if variable.isupper() else f"the variable that {group}.api_key_env names"
    if not value:
        raise EvalkitError(
            f"{group}={model.provider} needs an API key, but {name} is not set. "
            f"Export it, or give another variable's name as {group}.api_key_env=NAME."
        )
    if not re.fullmatch(r"[!-~]+", value):
        raise EvalkitError(f"The API key in {name} holds a space, a line break or a non-ASCII sign. Copy it again.")
    # Local servers take a word such as "ollama" for a key. Without the name, so short a value is no secret.
    return Key(variable, keep_secret(value, "" if model.is_local else "api_key"))


def _usual_variable(model: ModelSettings, group: str) -> str | None:
    if model.provider not in HOSTED:
        return None
    variable = None  # Bedrock's and Vertex's clients find credentials themselves
    if model.platform == "azure":
        variable = _AZURE_VARIABLES[model.provider]
    elif model.platform is None:
        variable = f"{model.provider.upper()}_API_KEY"
    if not (is_home(model) or model.is_local):
        raise EvalkitError(
            f"{variable or 'Your cloud login'} is not sent to {model.endpoint} unless you say so. "
            f"Add {group}.api_key_env=NAME, with the name of the variable that holds that server's key."
        )
    return variable


def with_variables(value: Any, key: str) -> Any:
    """The settings under `key`, with each env:NAME replaced by that variable's value."""
    if isinstance(value, dict):
        return {name: with_variables(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, key) for item in value]
    if not (isinstance(value, str) and (named := FROM_VARIABLE.fullmatch(value))):
        return value
    if not os.environ.get(named[1]):
        raise EvalkitError(f"{key} names the variable {named[1]}, which is not set. Export it.")
    return keep_secret(os.environ[named[1]], key)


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
