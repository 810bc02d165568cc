"""Redaction. What is stored, printed or exported passes `redact`, and what a model is sent passes `withheld`.

Whatever reads a key, a header or a server's variable calls `keep_secret`. Checks see the true text.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from evalkit.redaction.known import SHORTEST, Extent, KnownSecrets
from evalkit.redaction.names import RANDOM, is_ordinary, is_secret_name, secrets_in
from evalkit.redaction.patterns import SecretPattern
from evalkit.redaction.spans import in_data, in_strings, in_text

FROM_VARIABLE = "env:"  # before a variable's name, where that stands for its value
SEALED = "sealed:"  # before a keyed digest that is stored in place of a secret

# The commonest keys, in forms that no ordinary id has. Foreign logs get a full scanner as well, which is slow to load.
# Each starts with a letter and only then looks behind, which is several times faster to search for.
KEY_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?=\r?\n|\\[nr]| ?[\w+/]{20})(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
    r"|sk(?<![a-z]{3})(?:-(?:ant|proj|or|svcacct|admin)-(?=[a-z-]{0,40}[A-Z\d])[\w-]{20,}|-[A-Za-z\d]{32,})"
    r"|sk(?<![a-z]{3})_(?:live|test)_[A-Za-z\d]{16,}|rk(?<![a-z]{3})_live_[A-Za-z\d]{16,}"
    r"|gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-\d[\w-]{16,}"
    r"|hf_[A-Za-z\d]{34}\b|npm_[A-Za-z\d]{36}\b|pypi-AgE[\w-]{40,}"
    r"|A[KS]IA(?<![A-Za-z\d+/]{5})[A-Z\d]{16}\b(?<!EXAMPLE)|AIza(?<![A-Za-z\d+/]{5})[\w-]{35}"
    r"|eyJ(?<![\w-]{4})[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*"
)


class _Door:
    """The secrets and patterns that this process redacts."""

    def __init__(self) -> None:
        self.given: set[tuple[str, str]] = set()
        self.secrets = KnownSecrets()
        self.credentials = KnownSecrets()  # those of the secrets that no model is sent
        self.patterns: dict[str, SecretPattern] = {}
        self.holders: set[object] = set()  # one for each `redacting` that has not ended

    def spans(self, text: str) -> Iterator[Extent]:
        if self.secrets:
            yield from self.secrets.spans(text)
        yield from self.matches(text)

    def matches(self, text: str) -> Iterator[Extent]:
        yield from (found.span() for found in KEY_SHAPES.finditer(text))
        for pattern in self.patterns.values():
            yield from pattern.spans(text)


_door = _Door()


def keep_secret(value: str, name: str = "") -> str:
    """Have `value` redacted from now on, in this process, and return it. `name` is its variable or header.

    A value under a name such as `API_TOKEN`, or one in the form of a known key, is a credential: no model is sent it.
    Each line is redacted alone too, since a text is often quoted or read line by line.
    """
    if (value, name) in _door.given:
        return value
    _door.given.add((value, name))
    whole = value.strip()
    token = re.sub(r"(?i)^(bearer|basic|token) +", "", whole)
    is_named = is_secret_name(name) or token != whole or name.lower() == "cookie"
    lines = [line for line in map(str.strip, whole.splitlines()) if len(line) >= SHORTEST]
    inner = [part for part in secrets_in("", whole) if not is_ordinary(part)]  # such as the password in a URL
    for secret in dict.fromkeys([token, whole, *lines, *inner]):
        is_credential = is_named or secret in inner or bool(KEY_SHAPES.fullmatch(secret))
        if len(secret) >= (4 if is_credential else SHORTEST):
            _door.secrets.add(secret, in_pieces=is_credential or bool(RANDOM.fullmatch(secret)))
        if is_credential and len(secret) >= SHORTEST and not is_ordinary(secret):
            _door.credentials.add(secret, in_pieces=True)
    return value


def redact_matches(patterns: Iterable[str]) -> None:
    """Redact the matches of these regular expressions from now on. They replace those of studies that have ended."""
    kept = _door.patterns if _door.holders else {}
    _door.patterns = kept | {pattern: SecretPattern(pattern) for pattern in patterns}


@contextmanager
def redacting(patterns: Iterable[str]) -> Iterator[None]:
    """Like `redact_matches`, but no other study of the process can remove the patterns within this context."""
    redact_matches(patterns)
    holders, holder = _door.holders, object()
    holders.add(holder)
    try:
        yield
    finally:
        holders.remove(holder)


def forget_secrets() -> None:
    global _door
    _door = _Door()


class Converted(str):
    """A text that was cut or converted from one with a secret, which can no longer be recognised in it."""

    from_redacted: str  # what the same conversion made of the redacted original


def redact(text: str) -> str:
    """The text as it may be stored or printed. Redact before you cut or convert a text, which can hide a secret."""
    if isinstance(text, Converted):
        text = text.from_redacted
    return in_text(text, _door.spans, in_each_string=bool(_door.patterns))


def redacted(value: Any) -> Any:
    """JSON data, or bytes, as it may be stored or printed."""
    return in_data(value, redact, without_known_secrets)


def redact_definition(text: str) -> str:
    """Like `redact`, for the JSON text of tools or of a variant, which evalkit reads again to resume a study.

    Numbers stay. So does an ordinary word that is a variable's value, since it may be the name of a tool.
    """

    def spans(part: str) -> Iterator[Extent]:
        yield from _door.credentials.spans(part)
        yield from _door.matches(part)
        yield from ((start, end) for start, end in _door.secrets.spans(part) if not is_ordinary(part[start:end]))

    return in_strings(text, spans, in_each_string=True)


def has_credential(text: str) -> bool:
    return bool(KEY_SHAPES.search(text)) or any(_door.credentials.spans(text))


def has_match(text: str) -> bool:
    """Whether the user's patterns, or the shapes of keys, find anything in it."""
    return any(start < end for start, end in _door.matches(text))


def without_known_secrets(value: Any) -> Any:
    """JSON data without the values given to `keep_secret`. Patterns and the shapes of keys are not applied."""
    return _without(_door.secrets, value)


def withheld(value: Any) -> Any:
    """JSON data without credentials, for sending to a model. Other secrets, such as a project's id, stay."""
    return _without(_door.credentials, value)


def withheld_tools(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Like `withheld`. Every request repeats its tools, so each is searched only once for the known credentials."""
    if not (credentials := _door.credentials):
        return tools
    is_clean = partial(_is_clean, credentials, credentials.additions)
    return [tool if is_clean(json.dumps(tool)) else withheld(tool) for tool in tools]


@lru_cache(1024)
def _is_clean(secrets: KnownSecrets, additions: int, json_text: str) -> bool:
    return bool(_without(secrets, value := json.loads(json_text)) == value)


def disclose(*shown: object) -> None:
    """Let models see any credential that these parts of a task contain, since the task must be about it."""
    if _door.credentials:
        text = repr(shown)
        for start, end in list(_door.credentials.spans(text)):
            _door.credentials.discard(text[start:end])


def _without(secrets: KnownSecrets, value: Any) -> Any:
    change = partial(in_text, find=secrets.spans)
    return in_data(value, change, change) if secrets else value


def setting_with_secret(settings: Any, key: str = "") -> str | None:
    """The key of the first of these settings that holds a secret. A list of texts is read as a command's words."""
    if isinstance(settings, dict):
        inner = (setting_with_secret(value, f"{key}.{name}".lstrip(".")) for name, value in settings.items())
        return next(filter(None, inner), None)
    items = settings if isinstance(settings, list) else [settings]
    words = ["" if re.fullmatch(rf"{FROM_VARIABLE}\w+", item) else item for item in items if isinstance(item, str)]
    pairs = [(key.rpartition(".")[2], word) for word in words]
    pairs += [(flag, word) for flag, word in pairwise(" ".join(words).split(" ")) if re.fullmatch(r"--?[\w-]+", flag)]
    secrets = [secret for pair in pairs for secret in secrets_in(*pair)]
    if secrets := secrets + KEY_SHAPES.findall(" ".join(words)):
        for secret in secrets:  # so that no message repeats it
            keep_secret(secret, "secret")
        return key
    return next(filter(None, (setting_with_secret(item, key) for item in items if isinstance(item, dict))), None)
