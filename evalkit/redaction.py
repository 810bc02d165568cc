"""The secrets that evalkit was given, and how they are kept out of everything that it stores or prints.

Whatever reads a key, a header or a server's variable passes it through `keep_secret`. Grading sees the true text.
"""

import json
import re
from base64 import b64encode
from typing import Any
from urllib.parse import quote

REDACTED = "[secret]"
_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:api.?key|access.?key|private.?key|key|token|secret|passw(?:or)?d|auth|authorization|credentials?)$"
)
_SHORTEST = 8  # a shorter value, such as DEBUG=true, counts only under a name that says it is a secret

_patterns: dict[str, str] = {}  # by the text that each one finds
_any_secret: re.Pattern[str] | None = None


def is_secret_name(name: str) -> bool:
    """As `api_key`, `GITHUB_TOKEN` and `clientSecret` are, and `max_tokens` is not."""
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def keep_secret(value: str, name: str = "") -> str:
    """Have `value` redacted from now on, in this process. Returns it."""
    global _any_secret
    whole = value.strip()
    token = re.sub(r"(?i)^(bearer|basic|token) +", "", whole)
    for secret in (whole, token):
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
