"""`{NAME}` in a task or in a server's settings: a value that belongs to one trial. Other braces stay text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from evalkit.support.json_data import to_json

Values = Mapping[str, str]

PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")  # `${NAME}` is the shell's
TRIAL, PORT, WORKSPACE = "trial", "port", "workspace"  # the names that evalkit fills itself
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_GENERATED = re.compile(r"(?=.*\d)(.{5,}|(?=.*\D).{3,})")  # an id or an address, unlike "staging" or 100


def names_in(data: Any) -> set[str]:
    """The names in braces, in a text or anywhere in JSON data."""
    if isinstance(data, str):
        return set(PLACEHOLDER.findall(data)) if "{" in data else set()
    if isinstance(data, dict):
        data = [*data, *data.values()]
    return set().union(*map(names_in, data)) if isinstance(data, list | tuple) else set()


def fill(text: str, values: Values) -> str:
    """Replace each `{NAME}` with its value. Braces inside a value stay text."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def without_placeholders(data: Any) -> Any:
    """JSON data with its placeholders left out, so that `TOKEN={token}` is not taken for a secret."""
    if isinstance(data, dict):
        return {key: without_placeholders(item) for key, item in data.items()}
    if isinstance(data, list):
        return [without_placeholders(item) for item in data]
    return PLACEHOLDER.sub("", data) if isinstance(data, str) else data


def with_placeholders(json_text: str, values: Values) -> str:
    """The reverse of `fill`, for generated values such as ids. It makes the texts of two trials comparable."""
    names = {to_json(value)[1:-1]: name for name, value in sorted(values.items()) if _GENERATED.fullmatch(value)}
    if not names:
        return json_text
    value = re.compile(rf"(?:{_longest_first(names)})(?!\d)")
    return _JSON_STRING.sub(lambda text: value.sub(lambda found: f"{{{names[found[0]]}}}", text[0]), json_text)


def as_template(data: Any, values: Values) -> Any:
    """JSON data with a placeholder wherever one of the values stands as a whole word or number."""
    if isinstance(data, dict):
        return {key: as_template(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [as_template(item, values) for item in data]
    names = {value: f"{{{name}}}" for name, value in sorted(values.items()) if value}
    if not isinstance(data, str) or not names:
        return names.get(str(data), data) if type(data) is int else data
    return re.sub(rf"(?<![^\W_])(?:{_longest_first(names)})(?![^\W_])", lambda found: names[found[0]], data)


def _longest_first(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
