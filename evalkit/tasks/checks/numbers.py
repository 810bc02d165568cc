"""Reads numbers such as `-$1,234.50` or `2 3/4`, and finds which ones an answer states.

The answer is cut into tokens, and the working before each `=` is dropped. A remaining number counts only if it stands
free: not in an expression, not as a bound, and not denied.
"""

import re
from dataclasses import dataclass
from decimal import Decimal

from evalkit.tasks.checks.wrapping import bare

_DIGITS = r"(?:[1-9]\d{0,2}(?:[,_'’\u00a0\u2009\u202f]\d{3})+(?!\d)|\d++)"
_UNSIGNED = rf"(?:{_DIGITS}(?:\.\d++|\.(?=[eE][-+]\d))?|\.\d++)(?:[eE][-+]?\d{{1,4}}(?!\d))?"
_CURRENCY = r"(?:(?:US)?\$|[€£¥₹]|USD|EUR|GBP|Rs\.?)"
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SUFFIXES = {"k": 10**3, "M": 10**6, "bn": 10**9}
_MONEY_SUFFIXES = {**_SUFFIXES, "K": 10**3, "m": 10**6, "B": 10**9}  # otherwise kelvins, metres and bytes
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_VARIABLES = re.compile(r"[abceijnxyz]|[abc]?[xyz]+|ab|abc|pi")
_LONGEST = 5000  # characters

# For a verbose pattern. `rest` makes it something else: 1.2.3, 5-7, 12:30, 2², 0x1f.
_QUANTITY = rf"""
    (?P<sign>(?<![\w%)-])[-+])? (?P<money>{_CURRENCY}\ ?)? (?P<inner_sign>(?<=[$€£¥₹])-)?
    (?:(?P<whole>\d++)\ +(?=\d++/\d))?
    (?P<digits>{_UNSIGNED})
    (?:\ ?/\ ?(?P<denominator>{_UNSIGNED})
      | \ *+[×x*·⋅]\ *+10(?P<power>\^[-+]?\d{{1,4}}|\^\{{[-+]?\d{{1,4}}\}}|⁻?[⁰¹²³⁴-⁹]{{1,4}}))?
    (?P<rest>(?:[.,:/_-]?\d++)++|[⁰¹²³⁴-⁹¼½¾⅓⅔]|[A-Za-z]++\d\w*)?
    (?:(?:\ (?=bn\b|(?(money)[MBKk]\b|(?!))))?(?P<suffix>[A-Za-z]++)(?:\^[23]|[²³])?
      | \ ++(?P<scale>(?i:{"|".join(_SCALES)}))s?\b)?
"""


def _value_of(quantity: re.Match[str]) -> Decimal | None:
    """The value of a match of _QUANTITY; None where it has none, as `1/0`, `5-7` and `7i` have none."""
    if quantity["rest"] or _VARIABLES.fullmatch(quantity["suffix"] or "") or len(quantity[0]) > _LONGEST:
        return None
    value = _decimal(quantity["digits"])
    if quantity["denominator"]:
        if not (denominator := _decimal(quantity["denominator"])):
            return None
        value /= denominator
    if quantity["whole"]:
        if value >= 1:
            return None
        value += _decimal(quantity["whole"])
    if quantity["power"]:
        value = value.scaleb(int(quantity["power"].translate(_SUPERSCRIPTS).strip("^{}")))
    suffixes = _MONEY_SUFFIXES if quantity["money"] else _SUFFIXES
    if scale := _SCALES.get((quantity["scale"] or "").lower()) or suffixes.get(quantity["suffix"]):
        value *= scale
    return value.copy_negate() if "-" in (quantity["sign"], quantity["inner_sign"]) else value


def parse(text: str) -> Decimal | None:
    """The value of a text that is one decimal number and nothing else, such as `-$1,234.50` or `12%`."""
    plain = re.sub(r"(?<=\d)\s(?=\d{3}\b)", ",", text.strip().replace("−", "-"))
    plain = re.sub(rf"\A({_CURRENCY}) ?-", r"-\1", plain)
    match = re.fullmatch(rf"([-+]?){_CURRENCY}? ?({_UNSIGNED})\.?\s?(?:%|{_CURRENCY})?", plain)
    return _decimal(match[1] + match[2]) if match and len(plain) <= _LONGEST else None


def parse_fraction(text: str) -> Decimal | None:
    match = re.fullmatch(r"([-+]?\d{1,30}) ?/ ?([1-9]\d{0,30})", text.strip())
    return Decimal(match[1]) / Decimal(match[2]) if match else None


def close(value: Decimal, expected: Decimal, tolerance: Decimal) -> bool:
    """Whether two numbers agree within the tolerance plus floating-point noise. Whole numbers get no noise."""
    if value.as_tuple().exponent == 0 and expected == expected.to_integral_value():
        noise = Decimal(0)
    elif expected == 0:
        noise = Decimal("1e-12")
    else:
        noise = max(min(abs(expected) * Decimal("1e-9"), Decimal("1e-4")), abs(expected) * Decimal("1e-14"))
    return abs(value - expected) <= tolerance + noise


def _decimal(digits: str) -> Decimal:
    return Decimal(re.sub(r"[,_'’\s]", "", digits))


# A whole answer.
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_LETTER = r"[^\W\d\u3040-\u9fff\uac00-\ud7afπ]"  # not of the scripts that put no space before a number
_TOKEN = re.compile(
    rf"""
    (?P<number>{_QUANTITY})
    | (?P<arrow>[-=]>)
    | (?P<path>(?<![\w)<])/[A-Za-z][\w.-]*+/\S*+)
    | (?P<operator>\*\*|[-+*/×÷·⋅^√∛π±∓]|\\[A-Za-z]{{2,}}+
        | (?i:sqrt|sin|cos|tan|log|ln|exp|pi|squared|cubed|factorial|plus)\b(?!\ [a-z]{{2}}|[-.]\w))
    | (?P<application>[A-Za-z]'?\([^()\n]{{1,20}}\))  # g(2), P(X=2)
    | (?P<word>{_LETTER}(?:{_LETTER}|\d|[-.](?:{_LETTER}|\d)|['’]{_LETTER})*+   # float64, A-17
        (?:(?<=[mtn])\^[23])?)                                                     # cm^2
    | (?P<equals>(?<![<>!])[=≈])
    | (?P<mark>\S|\n)
    """,
    re.VERBOSE,
)
_MARKDOWN = re.compile(
    r"(?m)^ {0,8}(?:[->*•] )+|(?<![\w*)])(\*{1,3}|_{1,2}|`)(?=\S)([^*_`\n]{1,200})(?<=\S)\1(?![\w*])"
)
_MINUS = re.compile(
    r"(?:^|(?<=[=:] )|(?<=\bis ))− (?=[\d$])|[−‐‑‒－﹣]|(?<![\w%])–(?=[\d$])|\b(?i:minus|negative) (?=[\d$])"
)
_DENIAL = re.compile(
    r"(?:(?:\bnot|n['’]t|\bnever|\b(?:more|less|greater|fewer) than|\b(?:(?<!left )over|under|above|below)"
    r"|\bat (?:least|most)|\Aup to|\b(?:half|root|square|cube) of|\btwice|~~"
    r"|!=|≠|[<≤≥]=?|(?<![-=\w])>=?)(?: be| equal(?: to)?| exactly)? ?"
    r"|(?:\b(?:I|we) (?:cannot|can['’]t|could ?n[o'’]t|do ?n[o'’]t (?:know|think))|\bunable to)"
    r"(?:(?!\bbut\b)[^,;:.\n])*)\Z",
    re.IGNORECASE,
)
_LATEX = re.compile(r"\\[A-Za-z]++\{")
_REACH = 80  # characters before a number that can bear on it
_QUALIFIER = re.compile(r" ?(?:[<>≤≥] ?\w|[α-κξ-ω](?!\w))| (?:or (?:more|less|fewer)|and a half)\b")


@dataclass(frozen=True)
class Stated:
    text: str
    value: Decimal | None  # None for digits that state no one value: a date, a range, `y + 5`, `not 5`
    before: str = ""  # the answer's text on either side
    after: str = ""


@dataclass(frozen=True)
class _Token:
    match: re.Match[str]
    kind: str
    text: str

    @property
    def is_variable(self) -> bool:
        return self.kind == "application" or (self.kind == "word" and len(self.text) == 1)


def stated_numbers(answer: str) -> list[Stated]:
    """Every number in an answer, apart from its working."""
    text = bare(answer)
    if text.lower() in (words := _WORDS.split()):
        return [Stated(text, Decimal(words.index(text.lower())))]
    if _LATEX.search(text):  # notation that could not be turned into text
        return [Stated(text, None)]
    text = _MINUS.sub("-", _MARKDOWN.sub(r"\2", text))
    tokens = _without_working([_Token(match, match.lastgroup or "", match[0]) for match in _TOKEN.finditer(text)])
    tokens = [token for token in tokens if token.text not in "(){}"]
    stated = []
    for at, token in enumerate(tokens):
        if token.text == "∞":
            stated.append(Stated(token.text, None))
        if token.kind != "number":
            continue
        start, end = token.match.span()
        before, after = text[max(0, start - _REACH) : start], text[end : end + _LONGEST]
        if denial := _DENIAL.search(text, max(0, start - _REACH), start):
            stated.append(Stated(denial[0] + token.text, None, before, after))
        elif (
            _QUALIFIER.match(text, end)
            or _follows_operator(tokens[max(0, at - 2) : at], token)
            or _precedes_operator(tokens[at + 1 : at + 3])
        ):
            stated.append(Stated(token.text, None, before, after))
        else:
            stated.append(Stated(token.text, _value_of(token.match), before, after))
    return stated


def written_numbers(text: str) -> set[Decimal]:
    """Every number in a text, in digits or as a word up to twenty, whether or not it is stated as the answer."""
    words = _WORDS.split()
    found = {_value_of(token) for token in _TOKEN.finditer(bare(text)) if token["number"]}
    found |= {_decimal(digits) for digits in re.findall(_UNSIGNED, text) if len(digits) <= _LONGEST}
    found |= {Decimal(words.index(word)) for word in re.findall(r"[a-z]+", text.lower()) if word in words}
    return {value for value in found if value is not None}


def _without_working(tokens: list[_Token]) -> list[_Token]:
    """Drop calculations: `€50 - €20 = €30` becomes `= €30`. An equation such as `2x + y = 5` stays whole."""
    kept: list[_Token] = []
    for token in tokens:
        if token.kind == "equals":
            start = len(kept)
            while start and _continues_working(kept, start - 1):
                start -= 1
            if _is_calculation(kept[start:], after_variable=start > 0 and kept[start - 1].is_variable):
                del kept[start:]
        kept.append(token)
    return kept


def _continues_working(tokens: list[_Token], at: int) -> bool:
    """Whether a token can be part of a calculation: a number, its unit, an operator or a bracket."""
    token = tokens[at]
    if token.kind == "word":
        is_unit = at > 0 and (tokens[at - 1].kind == "number" or tokens[at - 1].text == "/")
        return is_unit and token.text not in ("or", "and", "to", "but")
    return token.kind in ("number", "operator") or token.text in "()%°$€£¥₹"


def _is_calculation(working: list[_Token], *, after_variable: bool) -> bool:
    """Whether the tokens combine numbers, and hold no variable."""
    if not working or (after_variable and working[0].text[0] in "+-*/^"):
        return False
    has_operator = any(each.kind == "operator" for each in working)
    if has_operator and any(each.match["suffix"] in ("x", "y", "z") for each in working):
        return False
    quantities = [each.match for each in working if each.kind == "number"]
    return has_operator or len(quantities) > 1 or any(each["denominator"] or each["rest"] for each in quantities)


def _follows_operator(before: list[_Token], number: _Token) -> bool:
    if not before:
        return False
    if before[-1].text == "-":  # after a word or a colon it is a dash
        return len(before) == 1 or before[0].is_variable or before[0].kind in ("number", "operator")
    return before[-1].kind == "operator" or (bool(number.match["sign"]) and before[-1].text in ("x", "y", "z", "n"))


def _precedes_operator(after: list[_Token]) -> bool:
    if not after or [token.text for token in after] == ["*"]:  # a footnote's star
        return False
    if after[0].text in ("-", "/"):  # before a word they are a dash, and a rate such as $5/month
        is_rate = after[0].text == "/" and after[-1].text in ("s", "h", "m", "g", "l", "L", "d")
        return not is_rate and (after[-1].kind != "word" or after[-1].is_variable)
    if after[0].is_variable and after[-1].text in ("+", "-", "*"):
        return True
    return after[0].kind == "operator" or after[0].text in ("x", "y", "z", "i")
