"""What each provider needs. A new provider is one entry here, and a file in conf/model/ that names it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from typing import Literal
from urllib.parse import urlsplit


class Need(Enum):
    """Something that a model wants in a Chat Completions request. wire/needs.py adds it."""

    CACHE_MARKS = auto()  # Claude caches nothing unless asked
    REASONING_FIELD = auto()  # every earlier reply must have `reasoning_content`
    SIGNATURE = auto()  # every earlier call must have a thought signature
    ROUTED_SIGNATURE = auto()  # the same, in OpenRouter's form
    COMPLETION_LIMIT = auto()  # the output limit is called `max_completion_tokens`


@dataclass(frozen=True)
class Preset:
    url: str = ""
    key_variable: str | None = None
    api: Literal["messages", "responses", "chat"] = "chat"
    seller: str | None = None  # its id in genai-prices
    has_own_sdk: bool = False  # which brings batches, cloud platforms, and settings from the environment
    azure_key_variable: str | None = None
    longest_name: int = 64  # of a tool
    refuses_long_prompts: bool = False  # others may cut them silently
    limit_covers_reasoning: bool | None = None  # None leaves it to what the replies show
    needs: Mapping[Need, str] = field(default_factory=dict)  # each applies to models whose name contains its text


PRESETS = {
    "anthropic": Preset(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        api="messages",
        seller="anthropic",
        has_own_sdk=True,
        azure_key_variable="ANTHROPIC_FOUNDRY_API_KEY",
        longest_name=128,
        refuses_long_prompts=True,
    ),
    "openai": Preset(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        api="responses",
        seller="openai",
        has_own_sdk=True,
        azure_key_variable="AZURE_OPENAI_API_KEY",
        refuses_long_prompts=True,
        needs={Need.COMPLETION_LIMIT: ""},
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        seller="google",
        refuses_long_prompts=True,
        limit_covers_reasoning=True,
        needs={Need.SIGNATURE: ""},
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        seller="openrouter",
        needs={Need.CACHE_MARKS: "anthropic/", Need.ROUTED_SIGNATURE: "google/gemini"},
    ),
    "deepseek": Preset(
        "https://api.deepseek.com", "DEEPSEEK_API_KEY", seller="deepseek", needs={Need.REASONING_FIELD: ""}
    ),
    "xai": Preset("https://api.x.ai/v1", "XAI_API_KEY", seller="x-ai", limit_covers_reasoning=False),
    "compatible": Preset(),
}


@cache
def preset_at(url: str) -> Preset | None:
    """The provider that owns this address, or a region of it such as eu-west-1.api.x.ai."""
    host = f".{urlsplit(url).hostname}"
    return next((each for each in PRESETS.values() if host.endswith(f".{urlsplit(each.url).hostname or ' '}")), None)
