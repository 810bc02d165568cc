"""The user's own regular expressions."""

import re
from collections.abc import Iterator

from evalkit.redaction.known import Extent

_CLASS = r"\[\^?\]?(?:[^\]\\]|\\.)*\]"
_OPENING_RUN = re.compile(rf"(\(\?[aisu]+\))?((?:\\b)?(?:{_CLASS}|\\[wWsSdD]|\.))\+")


class SecretPattern:
    r"""One of the user's patterns, adapted so that it stays fast on long words.

    A search for `[\w.]+@…` restarts at each letter of a word, which takes quadratic time. If it fails at the first
    letter it fails at all of them, so this class then skips the word.
    """

    def __init__(self, written: str) -> None:
        opening = _OPENING_RUN.match(written)
        self._skips = bool(opening) and not _has_alternatives(written)
        self._search = re.compile(f"{written}|(?P<skip_>{opening[2]}+)" if opening and self._skips else written, re.M)

    def spans(self, text: str) -> Iterator[Extent]:
        return (found.span() for found in self._search.finditer(text) if not (self._skips and found["skip_"]))


def _has_alternatives(pattern: str) -> bool:
    """Whether a `|` stands outside all brackets."""
    depth = 0
    for token in re.findall(rf"\\.|{_CLASS}|.", pattern):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            return True
    return False
