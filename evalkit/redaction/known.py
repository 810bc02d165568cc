"""Finding known secrets in a text: whole, encoded, or cut into pieces.

The time is linear in the text, however many secrets there are. Every fourth place of the text is looked up in a set,
and only the surroundings of a hit are compared.
"""

import html
import json
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from evalkit.redaction.names import is_ordinary

Extent = tuple[int, int]

SHORTEST = 8  # a shorter secret is found only where it stands as a whole word
_PIECE = 12  # the shortest part of a credential that is recognised
_STRIDE = 4
_PROBE = SHORTEST - _STRIDE + 1  # so that whatever is `SHORTEST` long holds a whole probe
_PART = re.compile(r"""[^\s"',]+""")


class KnownSecrets:
    def __init__(self) -> None:
        self._forms: set[str] = set()
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the forms, by their first characters
        self._pieces: set[str] = set()
        self._probes: set[str] = set()
        self._words: re.Pattern[str] | None = None
        self.additions = 0  # a text in which nothing was found stays clean until this changes

    def __bool__(self) -> bool:
        return bool(self._probes or self._words)

    def add(self, secret: str, *, in_pieces: bool) -> None:
        """Add a secret. `in_pieces` also finds parts of it, which suits credentials but not URLs or paths."""
        if len(secret) < SHORTEST:
            earlier = f"{self._words.pattern}|" if self._words else ""
            self._words = re.compile(rf"{earlier}(?<!\w){re.escape(secret)}(?!\w)")
        else:
            self._add_long(secret, in_pieces)
        self.additions += 1

    def _add_long(self, secret: str, in_pieces: bool) -> None:
        for form in _forms_of(secret) | (_in_either_case(secret) if in_pieces else set()):
            self._forms.add(form)
            self._lengths[form[:SHORTEST]] = tuple({len(form), *self._lengths.get(form[:SHORTEST], ())})
            self._probes.update(_slices(form[:SHORTEST], _PROBE))
        for part in _PART.findall(secret) if in_pieces else ():
            if len(part) >= _PIECE and not is_ordinary(part) and "://" not in part:
                self._pieces.update(_slices(part, _PIECE))
                self._probes.update(_slices(part, _PROBE))

    def discard(self, secret: str) -> None:
        self._forms -= _forms_of(secret) | _in_either_case(secret)
        self._pieces -= set(_slices(secret, _PIECE))

    def spans(self, text: str) -> Iterator[Extent]:
        """Where the secrets stand in the text. The spans may overlap."""
        if self._words:
            yield from (found.span() for found in self._words.finditer(text))
        if not (probes := self._probes):
            return
        for hit in [at for at in range(0, len(text), _STRIDE) if text[at : at + _PROBE] in probes]:
            for start in range(max(0, hit - _STRIDE + 1), hit + 1):
                if text[start : start + _PIECE] in self._pieces:
                    yield start, start + _PIECE
                for length in self._lengths.get(text[start : start + SHORTEST], ()):
                    if text[start : start + length] in self._forms:
                        yield start, min(start + length, len(text))


def _slices(text: str, length: int) -> Iterator[str]:
    return (text[at : at + length] for at in range(len(text) - length + 1))


def _in_either_case(secret: str) -> set[str]:
    return set() if is_ordinary(secret.lower()) else {secret.lower(), secret.upper()}


def _forms_of(secret: str) -> set[str]:
    """The secret as programs write it."""
    data = secret.encode(errors="replace")
    escaped = {twice for once in _escaped(secret) for twice in (once, *_escaped(once))}  # as a repr inside JSON is
    as_bytes = repr(data)[2:-1]
    in_urls = quote(data), quote(data, safe=""), quote_plus(data)
    encoded = data.hex(), data.hex().upper(), *_in_base64(data)
    return {form for form in (secret, *escaped, as_bytes, *in_urls, *encoded) if len(form) >= SHORTEST}


def _escaped(text: str) -> tuple[str, ...]:
    """The text as escaped in JSON, Python, HTML and CSV. Python escapes ' only in a string that also has a "."""
    in_python = repr(text)[1:-1], repr(f'"{text}')[2:-1]
    return json.dumps(text)[1:-1], *in_python, html.escape(text), text.replace('"', '""')


def _in_base64(data: bytes) -> Iterator[str]:
    """The data in base64: alone, and at each of the three alignments inside longer data, as in HTTP Basic auth."""
    for encode in (b64encode, urlsafe_b64encode):
        yield encode(data).decode().rstrip("=")
        for before, first in enumerate((0, 2, 3)):  # the characters at both ends also depend on their neighbours
            yield encode(bytes(before) + data).decode()[first : (before + len(data)) * 4 // 3]
