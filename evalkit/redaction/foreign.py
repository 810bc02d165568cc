"""Secrets that evalkit was never told of, in data from elsewhere such as a client's session log.

Kingfisher's rules find the keys of several hundred services, offline. A password has no form of its own, so the rules
here find it by what stands before it.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from evalkit.redaction.door import KEY_SHAPES, keep_secret, redact, redacted
from evalkit.redaction.known import SHORTEST, Extent
from evalkit.redaction.names import LOGIN, NO_SECRET_VALUE, RANDOM, is_ordinary, is_secret_name, secrets_in
from evalkit.redaction.spans import REDACTED, in_text

_VALUE = r"""(?:\\*"(?P<double>[^"\\\n]*+)|'(?P<single>[^'\n]*+)|(?P<bare>[^\s"'`,;&\\]++))"""
_SCHEME = r"""(?:\\*["']?(?i:bearer|basic|token) +)?"""
_NAMED = re.compile(r"""(?<![\w.-])(?P<name>[\w.-]++)(?:\\*["']? ?[=:][ \t]*|(?P<space> +))""")
_VALUE_AFTER_NAME = re.compile(_SCHEME + _VALUE)
_IN_COMMANDS = re.compile(
    r"""(?:(?<![\w-])(?:-u ?|--user[ =]|--proxy-user[ =])\\*["']?[A-Za-z][\w.@+-]*:(?!\d{1,5}\b)"""
    r"|\b(?:mysql\w*|mariadb[\w-]*)\b[^\n|;&]{0,200}? -p"
    r"|\b(?:sshpass|mongo\w*|(?:docker|podman|az|oc|helm registry) login)\b[^\n|;&]{0,200}? -p ?"
    r"|\bredis-cli\b[^\n|;&]{0,200}? -a "
    r"|(?i:\bpass(?:word|phrase) is:? )(?=\S{0,40}\d)"
    r"|(?i:\bbearer )(?=[\w.~+/=-]{12})(?![a-z]+\b))" + _VALUE
)
_COOKIES = re.compile(r"""(?i)\bcookies?\\*["']?(?:: ?| )\\*["']?(?=[\w.-]+=)([^\n"'\\]+)""")
_COOKIE = re.compile(r"(?i)(?:^|; ?)(?!path=|domain=|expires=|max-age=|samesite=)[\w.-]+=([^;\s]+)")
_CODE = re.compile(  # what stands for a value: a call, a type, a placeholder
    r"[\w.]+[(\[].*|(?i:bearer|basic|str|string|int|bool|null|nil|undefined)\W*|<[^>]*>|\*+|[{\[(=].*"
)
# Names such as `key`, `issue_key` and `next_page_token` hold ordinary ids.
_ID_NAME = re.compile(
    r"(?i)(?!.*(?:api|access|private|secret|signing|encryption|master|license|account|subscription|ssh|auth).?key$).*key"
    r"|.*(?:page|next|cursor|continuation|pagination|sync|resume|progress).?token"
)
_HOLDS_A_VALUE = ("default", "const", "enum", "example", "examples", "value")  # of what the mapping describes
_LETTERS_AND_DIGITS = re.compile(r"(?=.*\d).*[A-Za-z]")
_LONGEST_NAME = 80
_SEARCHED_FOR_KEYS = 200_000  # characters; a longer text is data
_secrets_of_variable = cache(secrets_in)


def scrubbed(value: Any) -> Any:
    """JSON data from elsewhere, redacted, and without whatever else looks like a secret.

    Give it the whole of a log at once: a secret that is recognised in one place is then removed from all.
    """
    for variable, text in os.environ.items():
        for secret in _secrets_of_variable(variable, text):
            keep_secret(secret, variable)
    return redacted(_scrubbed(value, ""))


def holds_credential(text: str) -> bool:
    """Whether a file of settings holds a real key or a login, and not only values such as `API_KEY=changeme`."""
    return bool(KEY_SHAPES.search(text) or _keys_in(text) or re.search(r"https?://[^/\s@]+:[^/\s]+@", text))


def keep_credentials_in(settings: str) -> None:
    """Have the passwords and keys in a file such as `.env` redacted, and withheld from models."""
    logins = (login.span(login.lastindex or 0) for login in LOGIN.finditer(settings))
    for start, end in (*_after_names(settings), *logins):
        if not NO_SECRET_VALUE.fullmatch(settings[start:end]):
            _remember(settings[start:end])


def keep_keys_in(text: str) -> None:
    """Register the real-looking keys in a text for the agent. They are redacted, but the agent still gets them."""
    for key in _keys_in(text[:_SEARCHED_FOR_KEYS]):
        keep_secret(key)


def _keys_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _after_names(text) if RANDOM.search(text[start:end])]


def _scrubbed(value: Any, name: str) -> Any:
    """Replace the secrets in a value. `name` is the key or the flag that it stands under."""
    if isinstance(value, dict):
        own = next((value[key] for key in ("name", "key") if isinstance(value.get(key), str)), name)
        return {key: _scrubbed(item, own if key in _HOLDS_A_VALUE else str(key)) for key, item in value.items()}
    if isinstance(value, list):
        flags = [item if isinstance(item, str) and item.startswith("-") else name for item in value]
        return [_scrubbed(item, flag) for item, flag in zip(value, [name, *flags], strict=False)]
    if type(value) in (str, int) and _is_secret(name, str(value)) and (isinstance(value, str) or value >= 1000):
        _remember(str(value))
        return REDACTED
    return in_text(redact(value), _guesses) if isinstance(value, str) else value


def _is_secret(name: str, value: str) -> bool:
    if not _names_a_secret(name) or NO_SECRET_VALUE.fullmatch(value):
        return name in ("-u", "--user") and ":" in value and not value[0].isdigit()
    if name == "token":  # which may also be a word of a text, or a coin
        return len(value) >= SHORTEST
    return not _names_an_id(name) or (name.isupper() and bool(RANDOM.search(value[:200])))


@lru_cache(maxsize=4096)
def _names_a_secret(name: str) -> bool:
    return len(name) <= _LONGEST_NAME and (is_secret_name(name) or name.lower() in ("cookie", "set-cookie"))


@lru_cache(maxsize=4096)
def _names_an_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _guesses(text: str) -> Iterator[Extent]:
    spans = [*_after_names(text), *map(_span_of_value, _IN_COMMANDS.finditer(text)), *_in_cookies(text)]
    spans += [login.span(login.lastindex or 0) for login in LOGIN.finditer(text)]
    for start, end in spans:
        if not NO_SECRET_VALUE.fullmatch(text[start:end]):
            _remember(text[start:end])
            yield start, end
    if len(text) >= 2 * SHORTEST:
        for secret in _scanner()(text):
            keep_secret(secret, "secret")


def _remember(secret: str) -> None:
    """Redact this secret everywhere else too, unless it may be a word or a name in code."""
    if SHORTEST <= len(secret) <= 4096 and _LETTERS_AND_DIGITS.match(secret) and not is_ordinary(secret):
        keep_secret(secret, "secret")


def _after_names(text: str) -> Iterator[Extent]:
    """The values in `PASSWORD=…`, `"api_key": "…"`, `--token …` and `authorization: bearer …`."""
    covered = 0
    for named in _NAMED.finditer(text):
        name = named["name"]
        if named.end() < covered or (named["space"] and not name.startswith("-")) or not _names_a_secret(name):
            continue
        if "cookie" in name.lower():  # its values are found one by one
            continue
        if text[named.start() - 1 : named.start()] in ("?", "&"):  # in a URL, `key` is an API key's usual name
            name = name.upper() if name == "key" else name
        if (_names_an_id(name) and not name.isupper()) or not (found := _VALUE_AFTER_NAME.match(text, named.end())):
            continue
        start, covered = _span_of_value(found)
        if _is_secret(name, text[start:covered]) and not (found["bare"] and _CODE.fullmatch(found["bare"])):
            yield start, covered


def _span_of_value(found: re.Match[str]) -> Extent:
    return found.span(found.lastgroup or 0)


def _in_cookies(text: str) -> Iterator[Extent]:
    for header in _COOKIES.finditer(text):
        for cookie in _COOKIE.finditer(header[1]):
            yield header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)


@cache
def _scanner() -> Callable[[str], list[str]]:
    """Kingfisher's scanner. It takes a few seconds to compile its rules once, and caches them."""
    from kingfisher_sdk import Scanner

    scanner = Scanner()
    return lambda text: [found.secret for found in scanner.scan(text.encode(errors="replace")) if found.visible]
