"""A conversation's parts, in no provider's form."""

import json
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from pydantic_core import from_json

from evalkit.calls import Image
from evalkit.support.json_data import Json

Ending = Literal["finished", "refused", "cut_off", "context_full", "malformed_call"]
UNREADABLE_CALL = "(unreadable call)"  # stands for the tool's name in a call that the provider could not parse


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    written: str  # the arguments, as the model wrote them

    @classmethod
    def with_new_id(cls, name: str, written: str) -> Self:
        return cls(secrets.token_hex(5)[:9], name, written)  # the only length that Mistral's templates take

    @cached_property
    def arguments(self) -> Json | None:
        """The parsed arguments, or None if they are not a JSON object. An empty text counts as no arguments."""
        try:
            value = from_json(self.written or "{}")
            json.dumps(value, allow_nan=False)  # NaN and 1e999 parse, but cannot be sent on
        except ValueError:
            return None
        return value if isinstance(value, dict) else None

    @property
    def recorded(self) -> Json | str:
        """The arguments as a `Call` holds them: the object, or else the text."""
        return self.written if self.arguments is None else self.arguments


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    is_error: bool = False
    images: list[Image] = field(default_factory=list)
    step: int | None = None  # its place among the session's calls, from 1


@dataclass(frozen=True)
class Tokens:
    input: int  # all of them, cache reads and writes included
    output: int  # reasoning included
    cached: int | None = None
    cache_write: int = 0
    cache_write_long: int = 0  # those of `cache_write` that are kept for an hour or more, at a higher price
    reasoning: int = field(default=0, compare=False)  # the most of `output` that may be reasoning
    has_reasoning_apart: bool = field(default=False, compare=False)  # the provider left it out of its output count

    def __post_init__(self) -> None:
        uncached = self.input - (self.cached or 0) - self.cache_write
        short = self.cache_write - self.cache_write_long
        if min(uncached, self.cached or 0, short, self.cache_write_long, self.output) < 0:
            raise ValueError("these cannot be counts of tokens")  # some servers write -1 for unknown


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[ToolCall] = field(default_factory=list)
    echo: list[Json] = field(default_factory=list)  # the reply as the next request must repeat it
    reasoning: str = ""
    ending: Ending = "finished"  # after `malformed_call`, the text is what the provider said of the call

    @property
    def is_blank(self) -> bool:
        """Whether it is finished, and holds nothing for the user or for a tool."""
        return self.ending == "finished" and not self.calls and not self.text.strip()
