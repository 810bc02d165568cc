"""What a column measures: which direction is better, and how its values read."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self

from evalkit.errors import EvalkitError

Direction = Literal["higher", "lower"]
Values = Literal["boolean", "0 or 1", "0 to 1", "any"]

# A column's name is read word by word, so that the user's own `latency_ms` or `f1_score` is understood too.
_GOOD = re.compile(r"pass(ed)?|correct|success|solved|accuracy|score|reward|precision|recall|f1|recovered|used_tool")
_CONTINUOUS = re.compile(r"seconds|ms|time|latency|duration|cost|usd|price|tokens|bytes")
_COUNTS = re.compile(
    r"(call|poll|turn|step|error|attempt|restart|interrupt|resubmission|failure)s?|searches|failed|changed_outputs"
)
# Any other word may turn the meaning round, as in `time_saved` or `toxicity_score`.
_NEUTRAL = re.compile(
    r"is|n|num|count|rate|total|mean|avg|s|wall|first|judge|waited|input|output|cached|prompt|completion|tool|python|sql|r|cell"
    r"|short|hidden|invalid|rejected|decoy"
)
OCCASIONAL = ("recovered", "changed_outputs")  # null means that there was no occasion, not that it is unknown
_LABELS = {"passed": "pass rate", "seconds": "time", "cost_usd": "cost"}


@dataclass(frozen=True)
class Metric:
    name: str
    better: Direction
    proportion: bool = False  # known to lie between 0 and 1

    @classmethod
    def named(cls, name: str, better: str | None = None, values: Values = "any") -> Self:
        good, bad = _mentions(name, _GOOD), _mentions(name, _CONTINUOUS) or _mentions(name, _COUNTS)
        if better is None and (good == bad or not _is_plain(name)):
            raise EvalkitError(f'Is a higher {name} better? Say so with better="higher" or "lower" (--better).')
        if better not in (None, "higher", "lower"):
            raise EvalkitError(f'better must be "higher" or "lower", not {better!r}.')
        if better is None:
            better = "higher" if good or name == "cached_tokens" else "lower"
        proportion = {"boolean": True, "0 or 1": not bad, "0 to 1": good and not bad, "any": False}[values]
        return cls(name, "higher" if better == "higher" else "lower", proportion)

    @property
    def sign(self) -> int:
        """A difference times this is positive when it is a gain."""
        return 1 if self.better == "higher" else -1

    @property
    def continuous(self) -> bool:
        """Its unit is arbitrary, so that 1 is no natural step."""
        return not self.proportion and _mentions(self.name, _CONTINUOUS)

    @property
    def whole_unit(self) -> str | None:
        """The unit, where a fraction of one means nothing."""
        if self.proportion:
            return None
        return next((word for word in _words(self.name) if word in ("tokens", "bytes")), None)

    @property
    def label(self) -> str:
        return _LABELS.get(self.name, self.name.replace("_", " "))

    @property
    def unit(self) -> str:
        """Of a difference."""
        return " points" if self.proportion else {"seconds": " s", "cost_usd": " USD"}.get(self.name, "")

    def level(self, value: float) -> str:
        if math.isnan(value):
            return "–"
        return f"{value:.1%}" if self.proportion else number(value) + self.unit

    def size(self, value: float) -> str:
        return (f"{100 * value:.1f}".removesuffix(".0") if self.proportion else number(value)) + self.unit

    def change(self, value: float, width: float) -> str:
        """Signed, and no finer than the width of its interval deserves."""
        digits = number(abs(value))
        if self.proportion:
            digits = f"{100 * abs(value):.1f}"
        elif 0 < width < math.inf:
            digits = f"{abs(value):,.{max(0, 1 - math.floor(math.log10(width)))}f}"
        return ("+" if value > 0 else "−" if value < 0 else "") + digits


PASSED = Metric("passed", "higher", proportion=True)


def number(value: float) -> str:
    """Three significant digits or the whole integer, and never an exponent."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text


def _mentions(name: str, words: re.Pattern[str]) -> bool:
    return any(words.fullmatch(word) for word in [name, *_words(name)])


def _is_plain(name: str) -> bool:
    def known(word: str) -> bool:
        return any(words.fullmatch(word) for words in (_GOOD, _CONTINUOUS, _COUNTS, _NEUTRAL))

    return known(name) or all(map(known, _words(name)))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())
