"""Keeping text as text in a Hydra config, where `${…}` would read a setting or a variable of the user's into it."""

import re
from typing import Any, overload


@overload
def escape_interpolations(value: str) -> str: ...
@overload
def escape_interpolations(value: object) -> Any: ...
def escape_interpolations(value: object) -> Any:
    """Escape `${` in a text, or in every text of nested lists and mappings."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
