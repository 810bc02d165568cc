"""Redacting a provider's error, which may quote the key that it was sent."""

import re

from evalkit.redaction.door import redact
from evalkit.redaction.spans import REDACTED

# A key of which only the ends are shown: sk-ab***wxyz, sk-ab***, ****wxyz or sk-...wxyz.
_MASKED_KEY = re.compile(r"(?<![\w-])(?:[\w-]++\*{3,}[\w-]*|[\w-]*+(?:(?<!\*)\*{3,}+|\.{3}|…)[\w-]+)")


def redact_error(message: str, key: str) -> str:
    """Like `redact`. It also removes masked keys, and `key` even if that is too short to redact everywhere."""
    message = redact(message)
    if key:
        message = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", REDACTED, message)
    return _MASKED_KEY.sub(REDACTED, message)
