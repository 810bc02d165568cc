"""Which values are secrets, judging by their names and their looks."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

_SECRET_WORD = re.compile(
    r"(?:^|[^a-z])(?:api.?key|access.?key|private.?key|key|token|secret|passw(?:or)?d|auth|authorization|credentials?)$"
)
_SECRET_ENDING = re.compile(r"(?:token|secret|passw(?:or)?d|secretkey|passphrase|[^a-z]pass)$")  # as in PGPASSWORD
_NO_SECRET_NAME = re.compile(r"prompt_cache_key|(bos|eos|pad|stop)_token")
NO_SECRET_VALUE = re.compile(
    r"(?i)|true|false|none|on|off|(\.{1,2}|~|\{workspace\})/.*|--?[a-z][a-z-]*|(?-i:\$\{?[A-Z_]+\b.*)"
)
LOGIN = re.compile(r"://[^/\s:@]*:([^/\s]+)@|https?://([^/\s:@]+)@")
_ASSIGNED = re.compile(r"""(?:^|(?<=[;?&"=])|(?<=export ))([\w.-]+)(?=(?:=|: |": ?")([^;&"]*))""")
_PLAIN = re.compile(r"[A-Za-z_/ .:,-]{0,24}|[~.]?/\S*/\S*|https?://[^/@]+[A-Za-z/]*")  # words, a path, an address
RANDOM = re.compile(r"(?=[\w-]*\d)[\w-]{20,}")
_WORDS = re.compile(r"[A-Z]?[a-z_ .-]{0,16}|[~.]?/\S*/\S*")


def is_secret_name(name: str, *, by_last_word: bool = False) -> bool:
    """Whether a name suggests a secret, as `api_key`, `PGPASSWORD` and `clientSecret` do, but not `max_tokens`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    found = _SECRET_WORD.search(words) or (not by_last_word and _SECRET_ENDING.search(words))
    return bool(found) and not _NO_SECRET_NAME.fullmatch(words)


def holds_secret(name: str, value: str) -> bool:
    """Whether the value is a secret by its name, or has one inside: a URL's login, `?token=…`, `Authorization: …`."""
    return bool(secrets_in(name, value))


def may_be_secret(name: str, value: str, *, is_variable: bool) -> bool:
    """Whether to redact a value of a client's config. A variable counts as secret unless it is plainly harmless."""
    return holds_secret(name, value) or bool(RANDOM.fullmatch(value)) or (is_variable and not _PLAIN.fullmatch(value))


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


def secrets_in(name: str, value: str) -> list[str]:
    named = [(name, value), *_ASSIGNED.findall(value)]
    secrets = [text for key, text in named if is_secret_name(key) and not NO_SECRET_VALUE.fullmatch(text)]
    return secrets + [password or user for password, user in LOGIN.findall(value)]


def is_ordinary(value: str) -> bool:
    """Whether the value is a word or a path, which a text may hold by chance. Test passwords often are."""
    return bool(_WORDS.fullmatch(value))
