"""One written number and its value: `-$1,234.50`, `1.2e5`, `2 3/4`, `12k`."""

import re
from decimal import Decimal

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
QUANTITY = rf"""
    (?P<sign>(?<![\w%)-])[-+])? (?P<money>{_CURRENCY}\ ?)? (?P<inner_sign>(?<=[$€£¥₹])-)?
    (?:(?P<whole>\d++)\ +(?=\d++/\d))?
    (?P<digits>{_UNSIGNED})
    (?:\ ?/\ ?(?P<denominator>{_UNSIGNED})
      | \ *+[×x*·⋅]\ *+10(?P<power>\^[-+]?\d{{1,4}}|\^\{{[-+]?\d{{1,4}}\}}|⁻?[⁰¹²³⁴-⁹]{{1,4}}))?
    (?P<rest>(?:[.,:/_-]?\d++)++|[⁰¹²³⁴-⁹¼½¾⅓⅔]|[A-Za-z]++\d\w*)?
    (?:(?:\ (?=bn\b|(?(money)[MBKk]\b|(?!))))?(?P<suffix>[A-Za-z]++)(?:\^[23]|[²³])?
      | \ ++(?P<scale>(?i:{"|".join(_SCALES)}))s?\b)?
"""


def value_of(quantity: re.Match[str]) -> Decimal | None:
    """The value of a match of QUANTITY; None where it has none, as `1/0`, `5-7` and `7i` have none."""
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
    match = re.fullmatch(rf"([-+]?){_CURRENCY}? ?({_UNSIGNED})\.?\s?(?:%|{_CURRENCY})?", plain)
    return _decimal(match[1] + match[2]) if match and len(plain) <= _LONGEST else None


def parse_fraction(text: str) -> Decimal | None:
    match = re.fullmatch(r"([-+]?\d{1,30}) ?/ ?([1-9]\d{0,30})", text.strip())
    return Decimal(match[1]) / Decimal(match[2]) if match else None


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
    return Decimal(re.sub(r"[,_'’\s]", "", digits))
