"""Each provider's wire format. These modules only translate; `endpoint.py` sends.

A wire of the user's own needs only the names here.
"""

import inspect
from pathlib import Path

from evalkit.drivers.model.messages import Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.settings import ModelSettings
from evalkit.drivers.model.wire.anthropic import Messages
from evalkit.drivers.model.wire.base import Wire
from evalkit.drivers.model.wire.chat import ChatCompletions
from evalkit.drivers.model.wire.responses import Responses
from evalkit.errors import EvalkitError
from evalkit.support.components import load_target

__all__ = ["ChatCompletions", "Messages", "Reply", "Responses", "Tokens", "ToolCall", "ToolResult", "Wire", "load_wire"]

_SHIPPED: dict[str, type[Wire]] = {"messages": Messages, "responses": Responses, "chat": ChatCompletions}


def load_wire(model: ModelSettings, folder: Path) -> Wire:
    if model.wire is None:
        return _SHIPPED[model.preset.api](model)
    chosen = load_target(model.wire, folder)
    if not (inspect.isclass(chosen) and issubclass(chosen, Wire)):
        raise EvalkitError(f"{model.wire} must be a subclass of evalkit.drivers.model.wire.Wire.")
    missing = sorted(chosen.__abstractmethods__)
    if not hasattr(chosen, "path"):
        missing.append("path")
    if missing:
        raise EvalkitError(f"The wire {model.wire} lacks {', '.join(missing)}.")
    return chosen(model)
