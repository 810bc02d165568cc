"""The model that drives a trial, and the client through which it sees the presentation. Imports no SDK."""

import json
import os
import re
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from evalkit.drivers.model.presets import PRESETS, Need, Preset, preset_at
from evalkit.redaction import redact_definition, setting_with_secret
from evalkit.support.components import Component
from evalkit.support.strict import Names, Strict

LOOPBACK = ("localhost", "127.0.0.1", "::1")
FROM_VARIABLE = re.compile(r"env:([A-Za-z_]\w*)")

# Request fields that carry the presentation or the conversation, and so are not the user's to set.
_OURS = {"model", "messages", "input", "system", "instructions", "tools", "functions", "stream", "background"}
_OURS |= {"previous_response_id", "conversation"}
_SAMPLING = {"temperature", "top_p", "seed", "max_tokens", "max_output_tokens", "thinking", "reasoning"}
_FLEX_SECONDS = 900  # as OpenAI advises
_HEADERS = {"headers", "extra_headers"}


class Prices(Strict):
    """US dollars per million tokens. Cache reads and writes cost as much as other input unless given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Adaptations(Strict):
    """Departures from the advertised tools, for endpoints that refuse them. All are off by default."""

    max_description: PositiveInt | None = None
    empty_description: str | None = None
    drop_null_types: bool = False
    drop_keywords: Names = Field(default_factory=list)
    drop_images: bool = False
    merge_root_union: bool = False
    rename_parameters: bool = False


class ModelSettings(Strict):
    provider: str
    name: str = ""
    base_url: str | None = None
    api_key_env: str | None = None
    platform: Literal["bedrock", "vertex", "azure"] | None = None
    region: str | None = None
    project: str | None = None
    wire: str | None = None  # the dotted path of a Wire of the user's own
    settings: dict[str, Any] = Field(default_factory=dict)  # fields of the provider's request, passed through
    adapt: Adaptations = Field(default_factory=Adaptations)
    cache: bool = True
    batch: bool = False  # for work of one request: first calls, judges and drafts
    prices: Prices | None = None
    retries: NonNegativeInt = 6
    timeout: PositiveFloat = 240

    @model_validator(mode="before")
    @classmethod
    def _points_to_settings(cls, data: Any) -> Any:
        for key in _SAMPLING.intersection(data if isinstance(data, dict) else ()):
            raise ValueError(f"{key} is a field of the request; write it under settings, as settings.{key}")
        return data

    @field_validator("provider")
    @classmethod
    def _is_known(cls, provider: str) -> str:
        if provider not in PRESETS:
            raise ValueError(f"choose one of {', '.join(PRESETS)}")
        return provider

    @field_validator("name", mode="before")
    @classmethod
    def _unset_name(cls, name: object) -> object:
        return "" if name is None else name

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable_name(cls, name: str | None) -> str | None:
        # Not echoed: a value that fails here is most likely the key itself.
        if name is not None and (not re.fullmatch(r"[A-Za-z_]\w*", name) or (len(name) > 30 and not name.isupper())):
            raise ValueError("give the name of the environment variable that holds the key (MY_API_KEY), not the key")
        return name

    @field_validator("settings")
    @classmethod
    def _leaves_the_conversation_alone(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for key in settings:
            if key in _OURS:
                raise ValueError(f"evalkit sets {key!r} itself; remove it")
            if key.lower() in _HEADERS:
                raise ValueError(f"{key!r} would be stored, and sent in the body; name a key's variable in api_key_env")
        if secret := setting_with_secret(settings):
            raise ValueError(
                f"{secret} would be stored with the results; write env:NAME, with the variable that holds it"
            )
        try:
            json.dumps(settings, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("values are sent as JSON, and numbers must be finite") from None
        return {key: value for key, value in settings.items() if value is not None}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.name.strip():
            raise ValueError("name is missing. Add it as the provider spells it, as in model.name=NAME")
        self._check_platform()
        if self.batch and (self.platform or self.wire or not self.preset.has_own_sdk):
            raise ValueError("batch is for the providers anthropic and openai, without platform or wire")
        if not self.endpoint:
            if self.platform in ("bedrock", "vertex"):  # their clients know the address
                return self
            example = "https://RESOURCE.openai.azure.com/openai/v1" if self.platform else "http://localhost:8080/v1"
            raise ValueError(f"base_url is missing. Add the server's, such as {example}")
        url = urlsplit(self.endpoint)
        if url.username or url.password or url.query:
            raise ValueError("base_url is stored, so it may hold no password or query; use api_key_env")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError(f"base_url {self.endpoint!r} must look like http://HOST:PORT/PATH or https://…")
        return self

    def _check_platform(self) -> None:
        if self.platform and not self.preset.has_own_sdk:
            raise ValueError("platform is for the providers anthropic and openai")
        for key, platforms in (("region", ["bedrock", "vertex"]), ("project", ["vertex"])):
            if self.platform in platforms and not getattr(self, key):
                raise ValueError(f"platform={self.platform} needs {key}")
            if self.platform not in platforms and getattr(self, key):
                raise ValueError(f"{key} takes effect only with platform={' or '.join(platforms)}")

    @property
    def preset(self) -> Preset:
        """The preset of the chosen provider, which decides the API and the key."""
        return PRESETS[self.provider]

    @property
    def serving_preset(self) -> Preset:
        """The preset of the provider at this address, such as DeepSeek's for `compatible` with its `base_url`."""
        return preset_at(self.endpoint) or self.preset

    @property
    def needs(self) -> set[Need]:
        return {need for need, text in self.serving_preset.needs.items() if text in self.name}

    @property
    def home(self) -> str:
        """The URL to which the provider's own SDK sends its key. Empty for a compatible server or a platform."""
        if self.platform:
            return ""
        moved = self.preset.has_own_sdk and os.environ.get(f"{self.provider.upper()}_BASE_URL")
        return moved or self.preset.url

    @property
    def endpoint(self) -> str:
        """The URL for requests, or "" if a platform's client chooses it."""
        return (self.base_url or self.home).rstrip("/")

    @property
    def sdk(self) -> str:
        return "anthropic" if self.preset.api == "messages" else "openai"

    @property
    def is_queued(self) -> bool:
        """Whether requests wait in a queue for a lower price. The wait is kept off the trial's clock."""
        return self.settings.get("service_tier") == "flex"

    @property
    def patience(self) -> float:
        """How many seconds a reply may make no progress."""
        return _FLEX_SECONDS if self.is_queued and "timeout" not in self.model_fields_set else self.timeout

    @property
    def is_local(self) -> bool:
        return urlsplit(self.endpoint).hostname in LOOPBACK

    def parts(self) -> dict[str, str]:
        """The settings that affect results. The port is left out, since a restarted server often has another."""
        host = "localhost" if self.is_local else str(urlsplit(self.endpoint).hostname or self.platform)
        chosen = {f"settings.{key}": value for key, value in self.settings.items()}
        chosen |= {f"adapt.{key}": value for key, value in self.adapt.model_dump(exclude_defaults=True).items()}
        chosen |= {} if self.cache else {"cache": False}
        parts = {key: json.dumps(value, sort_keys=True, ensure_ascii=False) for key, value in sorted(chosen.items())}
        route = self.model_dump(include={"platform", "region", "wire"}, exclude_none=True)
        return {"provider": self.provider, "name": self.name, "host": host, **route, **parts}

    def wire_parts(self, folder: Path) -> dict[str, str]:
        """What identifies the code of a wire that is the user's own."""
        source = Component(name="wire", target=self.wire).parts(folder).get("source") if self.wire else None
        return {"wire source": source} if source else {}


class ClientSettings(Strict):
    name: Literal["plain", "tools_only", "deferred"] = "plain"
    cut: PositiveInt | None = None  # characters kept of the instructions and of each tool's description
    summary: NonNegativeInt = 250  # characters of the instructions' first line that `deferred` shows at first
    decoys: NonNegativeInt | str = 0  # how many of the shipped decoy tools, or a JSON file of the user's own

    @field_validator("decoys", mode="before")
    @classmethod
    def _count_or_file(cls, decoys: object) -> object:
        if isinstance(decoys, bool) or not isinstance(decoys, int | str) or str(decoys).startswith("-"):
            raise ValueError("give how many of the shipped decoys to add (client.decoys=4), or a JSON file of tools")
        return int(decoys) if str(decoys).isdecimal() else decoys

    @property
    def label(self) -> str:
        chosen = self.model_dump(exclude_defaults=True, exclude={"name"})
        return " ".join([self.name, *(f"{key}={value}" for key, value in chosen.items())])

    def parts(self, folder: Path) -> dict[str, str]:
        from evalkit.drivers.model.decoys import load_decoys
        from evalkit.sandbox.sealing import sealed

        decoys = json.dumps(load_decoys(self.decoys, folder), ensure_ascii=False)  # a file may change under its name
        decoys = decoys if redact_definition(decoys) == decoys else sealed(decoys)
        return {key: str(value) for key, value in self.model_dump().items()} | {"decoys": decoys}
