"""Digests of secrets that are safe to store. Their key stays on this machine, so no value can be guessed from one."""

import hmac
import secrets
from contextlib import suppress

from evalkit.errors import EvalkitError
from evalkit.redaction import SEALED
from evalkit.sandbox.workspace import cache_folder
from evalkit.support.disk import publish

_FALLBACK_KEY = secrets.token_bytes(32)


def keyed_digest(text: str) -> str:
    key = _FALLBACK_KEY
    with suppress(EvalkitError, OSError):  # with nowhere to keep the key, no later run's digest will match
        path = cache_folder() / "digest.key"
        if not path.exists():
            publish(path, secrets.token_bytes(32), replace=False).chmod(0o600)
        key = path.read_bytes()
    return hmac.digest(key, text.encode(errors="replace"), "sha256").hex()


def sealed(part: str) -> str:
    """A keyed digest to store in place of text that holds a secret. Its prefix identifies the key."""
    return part if part.startswith(SEALED) else f"{_own_prefix()}{keyed_digest(part)}"


def is_same_part(one: str | None, other: str | None) -> bool:
    """Compare two parts, sealed or not. One sealed on another machine cannot be compared, and counts as equal."""
    if one is None or other is None or not (one.startswith(SEALED) or other.startswith(SEALED)):
        return one == other
    both = {sealed(one), sealed(other)}
    return len(both) == 1 or not all(each.startswith(_own_prefix()) for each in both)


def _own_prefix() -> str:
    return f"{SEALED}{keyed_digest('')[:8]}:"
