"""Finding the numbers that an answer offers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from evalkit.tasks.checks.printed import bare, values_only

_DIGITS = r"(?:[1-9]\d{0,2}(?:[,_'’]\d{3})+(?!\d)|\d+)"
_UNSIGNED = rf"(?:{_DIGITS}(?:\.\d+|\.(?=[eE][-+]\d))?|\.\d+)(?:[eE][-+]?\d{{1,4}}(?!\d))?"
_CURRENCY = r"(?:(?:US)?\$|[€£¥₹])"
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SUFFIXES = {"k": 10**3, "M": 10**6, "bn": 10**9}
_MONEY_SUFFIXES = {**_SUFFIXES, "K": 10**3, "m": 10**6, "B": 10**9}  # otherwise kelvins, metres and bytes
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)

_TOKEN = re.compile(
    rf"""
    [^\W\d]\w*(?:[-.]\w+)*                               # a name, whose digits are no number: float64, Q3, A-17
    | (?P<sign>(?<![\w%)-])[-+])? (?P<money>{_CURRENCY}\ ?)? (?P<inner_sign>(?<=[$€£¥₹])-)?
      (?P<digits>{_UNSIGNED})
      (?:\ ?/\ ?(?P<denominator>{_UNSIGNED}))?
      (?P<rest>(?:(?:[.,:/_-]|\ ?(?:[+^×]|\*\*?)\ ?)\d+)+|[²³¼½¾⅓⅔!](?<!!)|[A-Za-z]+\d\w*)?  # 1.2.3, 5-7, 2^8, 0x1f
      (?:(?:\ (?=bn\b|(?(money)[MBKk]\b|(?!))))?(?P<suffix>[A-Za-z]+)|\ (?P<scale>(?i:{"|".join(_SCALES)}))s?\b)?
    """,
    re.VERBOSE,
)
_OPERAND = r"(?:-?\({1,3})?-?\$?\d[\d.,]{0,30}\){0,3}"
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_REWRITES: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=10)[⁻⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(_SUPERSCRIPTS)),
        (
            r"(?:^|(?<=[=:] )|(?<=\bis ))− (?=[\d$])|[−‐‑‒－﹣]|(?<![\w%])–(?=[\d$])|\b(?i:minus|negative) (?=[\d$])",
            "-",
        ),
        (r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=\d{3}\b)", ","),
        (r"\\([$%])", r"\1"),
        (r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2"),
        (r"(?<=\d) ?(?:[×x*·]|\\times|\\cdot) ?10\^\{?([-+]?\d+)\}?", r"e\1"),
        (r"(?<=[a-z])(?:\^[23]|[²³])", ""),  # m², cm^3
        (r"(?<![\w*])(?:\*\*?|__?|`)(?=[-+$\d])", ""),  # emphasis
        (r"(?<![\w)<])/[A-Za-z][\w.-]*/\S*", ""),  # a path
        (r"\b(?:USD|EUR|GBP|Rs\.?) ?(?=\d)", "$"),
        (r"(?<=[\u3040-\u9fff\uac00-\ud7af])(?=[-\d])", " "),  # scripts that put no space before a number
        (r"(?:√|\\?\bsqrt)[({ ]?(?=\d)", "1^"),  # no plain number, as 2^8 is none
        (r"(?<=\d) ?(?:π|\\?pi\b)", "^1"),
        (rf"(?<![\d.,]){_OPERAND}(?: ?[-+*/×x÷] ?{_OPERAND}){{1,30}} ?= ?", ""),  # the working in 9 * 2 = 18
    )
]
_NOT_A_VALUE = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\b(?:more|less|greater|fewer) than|\b(?:(?<!left )over|under|above|below)"
    r"|!=|≠|[<≤≥]=?|(?<![-=\w])>=?)"
    r"(?: be| equal(?: to)?| exactly)? ?\Z",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    text: str
    value: Decimal | None  # None for digits that state no one value: a date, a range, "not 5"


def candidates(answer: str) -> list[Candidate]:
    if (word := bare(answer).lower()) in (words := _WORDS.split()):
        return [Candidate(word, Decimal(words.index(word)))]
    text = re.sub(r"(?m)^> ", "", values_only(answer))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    found = []
    for match in _TOKEN.finditer(text):
        if match["digits"]:
            denial = _NOT_A_VALUE.search(text, max(0, match.start() - 30), match.start())
            found.append(Candidate(denial[0] + match[0], None) if denial else Candidate(match[0], _value(match)))
    return found


def parse(text: str) -> Decimal | None:
    """The value of a text that is one number and nothing else, such as `-$1,234.50` or `12%`."""
    plain = re.sub(r"(?<=\d)[\s](?=\d{3}\b)", ",", text.strip().replace("−", "-"))
    match = re.fullmatch(rf"([-+]?){_CURRENCY}? ?({_UNSIGNED})\.?\s?(?:%|{_CURRENCY})?", plain)
    return _decimal(match[1] + match[2]) if match else None


def close(value: Decimal, expected: Decimal, tolerance: Decimal) -> bool:
    """Within the tolerance, or within floating-point noise. Whole numbers have no noise, however large."""
    if value.as_tuple().exponent == 0 and expected == expected.to_integral_value():
        noise = Decimal(0)
    elif expected == 0:
        noise = Decimal("1e-12")
    else:
        noise = max(min(abs(expected) * Decimal("1e-9"), Decimal("1e-4")), abs(expected) * Decimal("1e-14"))
    return abs(value - expected) <= tolerance + noise


def _decimal(digits: str) -> Decimal:
    return Decimal(re.sub(r"[,_'’]", "", digits))


def _value(match: re.Match[str]) -> Decimal | None:
    if match["rest"] or (match["denominator"] and not _decimal(match["denominator"])):
        return None
    value = _decimal(match["digits"])
    if match["denominator"]:
        value /= _decimal(match["denominator"])
    suffixes = _MONEY_SUFFIXES if match["money"] else _SUFFIXES
    if scale := _SCALES.get((match["scale"] or "").lower()) or suffixes.get(match["suffix"]):
        value *= scale
    return value.copy_negate() if "-" in (match["sign"], match["inner_sign"]) else value
