"""Each provider's wire format. These modules only translate; `endpoint.py` sends."""

from evalkit.drivers.model.wire.anthropic import Messages
from evalkit.drivers.model.wire.base import Wire
from evalkit.drivers.model.wire.chat import ChatCompletions
from evalkit.drivers.model.wire.responses import Responses

WIRES: dict[str, type[Wire]] = {"anthropic": Messages, "openai": Responses, "compatible": ChatCompletions}
