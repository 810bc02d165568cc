"""Which API key may go to an endpoint, and keeping it out of everything that is printed or stored."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from evalkit.drivers.model.settings import HOSTED, ModelSettings
from evalkit.errors import EvalkitError

_SHORTEST_SECRET = 12  # local servers take words such as "EMPTY" for a key, and a model may well write those
_MASKED = re.compile(r"[\w-]+\*{4,}[\w-]*")  # OpenAI echoes a wrong key's two ends


@dataclass(frozen=True)
class Key:
    variable: str | None = None
    value: str = field(default="", repr=False)

    def scrub(self, text: str) -> str:
        return text.replace(self.value, "[key]") if len(self.value) >= _SHORTEST_SECRET else text

    def scrub_error(self, text: str) -> str:
        if self.value:
            text = re.sub(rf"(?<!\w){re.escape(self.value)}(?!\w)", "[key]", self.scrub(text))
        return _MASKED.sub("[key]", text)


def is_home(model: ModelSettings) -> bool:
    """Whether the endpoint is the one that the provider's own environment variables are meant for."""
    return urlsplit(model.endpoint)[:2] == urlsplit(model.home)[:2]


def find_key(model: ModelSettings) -> Key:
    variable = model.api_key_env
    if variable is None:
        if model.provider not in HOSTED:
            return Key()
        variable = f"{model.provider.upper()}_API_KEY"
        if not (is_home(model) or model.is_local):
            raise EvalkitError(
                f"{variable} is not sent to {model.endpoint} unless you say so. "
                "Add model.api_key_env=NAME, with the name of the variable that holds that server's key."
            )
    value = os.environ.get(variable, "").strip()
    # A name in lower case may be a key that was pasted in the wrong place.
    name = variable if variable.isupper() else "the variable that model.api_key_env names"
    if not value:
        raise EvalkitError(
            f"model={model.provider} needs an API key, but {name} is not set. "
            "Export it, or give another variable's name as model.api_key_env=NAME."
        )
    if not re.fullmatch(r"[!-~]+", value):
        raise EvalkitError(f"The API key in {name} holds a space, a line break or a non-ASCII sign. Copy it again.")
    return Key(variable, value)
