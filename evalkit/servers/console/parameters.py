"""The names in Console's one tool."""

from typing import Any

from evalkit.support.json_data import Json
from evalkit.variants.settings import LANGUAGES

TOOL = "send"


def hiding(path: str) -> Json:
    """The `tool` mapping that hides one parameter, such as `requirements.python`."""
    mapping: Json = {"enabled": False}
    for name in reversed(path.split(".")):
        mapping = {"parameters": {name: mapping}}
    return mapping


def language_of(arguments: dict[str, Any] | str) -> str | None:
    """The language of the cell that a call carries, if it carries one."""
    cells = [name for name in LANGUAGES if isinstance(arguments, dict) and arguments.get(name) is not None]
    return max(cells, key=lambda name: isinstance(arguments, dict) and bool(arguments[name]), default=None)


def is_poll(arguments: dict[str, Any] | str) -> bool:
    """A call that only waits for output."""
    acts = language_of(arguments) or isinstance(arguments, str)
    return not acts and isinstance(arguments, dict) and not any(v for k, v in arguments.items() if k != "timeout_ms")
