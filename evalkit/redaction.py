"""What looks like a secret, and how the secrets that evalkit was given are kept out of all that it stores or prints.

A setting that holds one is refused. Whatever reads a key, a header or a server's variable passes it through
`keep_secret`. Grading sees the true text.
"""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

REDACTED = "[secret]"
FROM_VARIABLE = "env:"  # before a variable's name, where that stands for its value
_SHORTEST = 8  # a shorter value, such as DEBUG=true, counts only under a name that says it is a secret

_SECRET_WORD = re.compile(
    r"(?:^|[^a-z])(?:api.?key|access.?key|private.?key|key|token|secret|passw(?:or)?d|auth|authorization|credentials?)$"
)
_SECRET_ENDING = re.compile(r"(?:token|secret|passw(?:or)?d|secretkey|passphrase|[^a-z]pass)$")  # as in PGPASSWORD
_NO_SECRET_NAME = re.compile(r"prompt_cache_key|(bos|eos|pad|stop)_token")
_NO_SECRET_VALUE = re.compile(
    r"(?i)|true|false|none|on|off|(\.{1,2}|~|\{workspace\})/.*|--?[a-z][a-z-]*|(?-i:\$\{?[A-Z_]+\b.*)"
)
_LOGIN = re.compile(r"://[^/\s:@]*:([^/\s]+)@|https?://([^/\s:@]+)@")
_ASSIGNED = re.compile(r"""(?:^|(?<=[;?&"=])|(?<=export ))([\w.-]+)(?=(?:=|: |": ?")([^;&"]*))""")
_PLAIN = re.compile(r"[A-Za-z_/ .:,-]{0,24}|[~.]?/\S*/\S*|https?://[^/@]+[A-Za-z/]*")  # words, a path, an address
_RANDOM = re.compile(r"(?=[\w-]*\d)[\w-]{20,}")

_KEY_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|pypi)[-_](?=[\w-]*[\dA-Z])[\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\bAIza[\w-]{30,}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?<=Bearer )[\w.~+/=-]{12,}",
    re.DOTALL,
)
_NAMED_IN_TEXT = re.compile(r"""(?<![\w.-])([\w.-]+)(["']?(?:=|: ?| = )["']?)(?=([^\s"',;&]+))""")

_patterns: dict[str, str] = {}  # by the text that each one finds
_any_secret: re.Pattern[str] | None = None


def is_secret_name(name: str, *, by_last_word: bool = False) -> bool:
    """As `api_key`, `PGPASSWORD` and `clientSecret` are, and `max_tokens` is not."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    found = _SECRET_WORD.search(words) or (not by_last_word and _SECRET_ENDING.search(words))
    return bool(found) and not _NO_SECRET_NAME.fullmatch(words)


def holds_secret(name: str, value: str) -> bool:
    """Whether the value is a secret by its name, or has one inside: a URL's login, `?token=…`, `Authorization: …`."""
    return bool(_secrets_in(name, value))


def may_be_secret(name: str, value: str, *, is_variable: bool) -> bool:
    """Enough to redact a value of a client's config, not to refuse it. A variable counts unless plainly harmless."""
    return holds_secret(name, value) or bool(_RANDOM.fullmatch(value)) or (is_variable and not _PLAIN.fullmatch(value))


def setting_with_secret(settings: Any, key: str = "") -> str | None:
    """The key of the first of these settings that holds a secret. A list of texts is read as a command's words."""
    if isinstance(settings, dict):
        inner = (setting_with_secret(value, f"{key}.{name}".lstrip(".")) for name, value in settings.items())
        return next(filter(None, inner), None)
    items = settings if isinstance(settings, list) else [settings]
    words = ["" if re.fullmatch(rf"{FROM_VARIABLE}\w+", item) else item for item in items if isinstance(item, str)]
    pairs = [(key.rpartition(".")[2], word) for word in words]
    pairs += [(flag, word) for flag, word in pairwise(" ".join(words).split(" ")) if re.fullmatch(r"--?[\w-]+", flag)]
    if secrets := [secret for pair in pairs for secret in _secrets_in(*pair)]:
        for secret in secrets:  # so that no message repeats it
            keep_secret(secret, "secret")
        return key
    return next(filter(None, (setting_with_secret(item, key) for item in items if isinstance(item, dict))), None)


def named_values(words: Sequence[str], named: Iterable[tuple[str, str]] = (), url: str = "") -> list[tuple[str, str]]:
    """Each value of a command and of `named`, and each part of the URLs among them, under its name if it has one."""
    pairs = list(named)
    for flag, word in pairwise(words):
        name, *value = re.split("=|: ", word, maxsplit=1)
        pairs.append((name, value[0]) if value else (flag if flag.startswith("-") else "", word))
    for text in [url, *(value for _, value in pairs)]:
        if re.match(r"[\w+]+://[^\[\]]*$", text):
            parts = urlsplit(text)
            pairs += [("password", parts.password or ""), *parse_qsl(parts.query)]
            pairs += [("", step) for step in parts.path.split("/")]
    return pairs


def _secrets_in(name: str, value: str) -> list[str]:
    named = [(name, value), *_ASSIGNED.findall(value)]
    secrets = [text for key, text in named if is_secret_name(key) and not _NO_SECRET_VALUE.fullmatch(text)]
    return secrets + [password or user for password, user in _LOGIN.findall(value)]


def keep_secret(value: str, name: str = "") -> str:
    """Have `value` redacted from now on, in this process. Returns it.

    Each of its lines is redacted too, since a text is often quoted or read line by line.
    """
    global _any_secret
    whole = value.strip()
    token = re.sub(r"(?i)^(bearer|basic|token) +", "", whole)
    lines = [line for line in map(str.strip, whole.splitlines()) if len(line) >= _SHORTEST]
    for secret in dict.fromkeys([whole, token, *lines]):
        if len(secret) >= _SHORTEST:
            escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="")
            encoded = b64encode(secret.encode(errors="replace")).decode().rstrip("=")
            _patterns.update({form: re.escape(form) for form in (secret, *escaped, encoded)})
        elif len(secret) >= 4 and is_secret_name(name):
            _patterns.setdefault(secret, rf"(?<!\w){re.escape(secret)}(?!\w)")
    if _patterns:
        _any_secret = re.compile("|".join(_patterns[text] for text in sorted(_patterns, key=len, reverse=True)))
    return value


def forget_secrets() -> None:
    global _any_secret
    _patterns.clear()
    _any_secret = None


def redact(text: str) -> str:
    """Redact before you cut or quote a text: half a secret is no longer recognised."""
    return _any_secret.sub(REDACTED, text) if _any_secret else text


def redacted(value: Any) -> Any:
    """JSON data, or bytes, with every secret in it redacted."""
    if _any_secret is None:
        return value
    if isinstance(value, dict):
        return {redacted(key): redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, bytes):
        return redact(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if type(value) is int and str(value) in _patterns:
        return REDACTED
    return redact(value) if isinstance(value, str) else value


def scrubbed(value: Any) -> Any:
    """JSON data from elsewhere, such as a session log, without what looks like a secret or is one of the user's."""
    for variable, text in os.environ.items():
        for secret in _secrets_in(variable, text):
            keep_secret(secret, variable)
    return _scrubbed(value, "")


def _scrubbed(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, name) for item in value]
    if not isinstance(value, str):
        return value
    text = _KEY_SHAPES.sub(REDACTED, redact(value))
    named = [(name, text), *((key, found) for key, _, found in _NAMED_IN_TEXT.findall(text))]
    for secret in {secret for pair in named for secret in _secrets_in(*pair)} - {"Bearer", "Basic"}:
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, text)
    return text
