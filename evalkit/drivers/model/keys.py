"""Which API key may go to an endpoint, and the variables that a request's settings name."""

import os
import re
from dataclasses import dataclass, field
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
