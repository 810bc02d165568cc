"""Checks on a text: an answer, a reply or a written file."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from evalkit.strict import Strict
from evalkit.tasks.checks import numbers
from evalkit.tasks.checks.evidence import Grade, compared, quoted
from evalkit.tasks.checks.printed import bare, spellings, unfenced, values_only
from evalkit.tasks.fields import Filled, Json, Pattern, Text, Texts

MODIFIERS = {"tolerance", "relative_tolerance", "ignore_case", "any_order"}


def _number(value: Any) -> Decimal:
    if (number := numbers.parse(str(value))) is None:
        raise ValueError(f"{quoted(value)} is not a number. Write it like 1234.5; a tolerance is a key beside it")
    return number


def _margin(value: Any) -> Decimal:
    if "%" in str(value) or (margin := _number(value)) < 0:
        raise ValueError("must be a plain number, 0 or more. For 1%, write relative_tolerance: 0.01")
    return margin


def _pairs(value: Any) -> Any:
    """Tables often hold named answers as a list of [name, value] pairs."""
    if not (isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value)):
        return value
    named = {str(name): answer for name, answer in value}
    if any(named[str(name)] != answer for name, answer in value):
        raise ValueError("gives one name two different answers")
    return named


_NUMERIC = WithJsonSchema({"type": ["number", "string"]})
Number = Annotated[Decimal, BeforeValidator(_number), _NUMERIC]
Margin = Annotated[Decimal, BeforeValidator(_margin), _NUMERIC]


class TextCheck(Strict):
    """Every key that is given must hold."""

    equals: Text | None = Field(None, description="The whole text, printing and quotes aside.")
    number: Number | None = Field(None, description="The one number that the text offers.")
    contains: Texts = Field([], description="Text that must appear; of a list, all of it.")
    lacks: Texts = Field([], description="Text that must not appear.")
    regex: Pattern | None = Field(None, description="A Python regular expression to find.")
    items: list[Filled] = Field([], description="The values of a list, separated by commas or lines.")
    named: Annotated[dict[str, Text], BeforeValidator(_pairs)] = Field({}, description="Answers as @name[value].")
    rows: list[list[Text]] = Field([], description="The rows of a CSV text, header first.")
    json_: Json = Field(None, alias="json", description="The value of a JSON text.")
    tolerance: Margin = Field(Decimal(0), description="The absolute error allowed in a number.")
    relative_tolerance: Margin = Field(Decimal(0), description="The error allowed, as a fraction of the number.")
    ignore_case: bool = False
    any_order: bool = Field(False, description="For items, and for rows below the header.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_split_values(cls, data: Any) -> Any:
        """YAML reads `{number: 1,234}` as two keys."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if value is None and key not in cls.model_fields and key != "json":
                raise ValueError(f"{key!r} stands alone. Quote a value that holds a comma")
        return data

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        for name in sorted(self.model_fields_set):
            if getattr(self, name) in (None, [], {}) and name != "arguments":
                raise ValueError(f"{name.rstrip('_')} has no value. Quote the word null, and text that starts with #")
        if not self.model_fields_set - MODIFIERS:
            raise ValueError("checks nothing. Give a key such as equals, number, contains or regex")
        numeric = {"number", "items", "named", "rows", "json_"}
        if self.model_fields_set & {"tolerance", "relative_tolerance"} and not self.model_fields_set & numeric:
            raise ValueError("a tolerance needs number, items, named, rows or json beside it")
        return self

    def grades(self, text: str, *, printed: bool = True) -> Iterator[Grade]:
        """`printed` is false for a file, whose text has no printing to see through."""
        text = text.replace("\r\n", "\n")
        if self.equals is not None:
            offered = spellings(text) if printed else [text.strip()]
            yield compared(self._fold(self.equals.strip()) in map(self._fold, offered), quoted(self.equals), text)
        if self.number is not None:
            yield self._number(self.number, text)
        for part in self.contains:
            yield compared(self._fold(part) in self._fold(text), f"text with {quoted(part)}", text)
        for part in self.lacks:
            yield compared(self._fold(part) not in self._fold(text), f"text without {quoted(part)}", text)
        if self.regex is not None:
            found = re.search(self.regex, text.strip(), re.IGNORECASE if self.ignore_case else 0)
            yield compared(bool(found), f"a match for /{self.regex}/", text)
        if self.items:
            yield compared(self._same_list(self.items, text), quoted(self.items), text)
        for name, expected in self.named.items():
            yield self._named(name, expected, text)
        if self.rows:
            yield self._rows(text)
        if self.json_ is not None:
            yield self._json(text)

    def _fold(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        return text.casefold() if self.ignore_case else text

    def _close(self, value: Decimal | None, expected: Decimal) -> bool:
        tolerance = max(self.tolerance, self.relative_tolerance * abs(expected))
        return value is not None and numbers.close(value, expected, tolerance)

    def _number(self, expected: Decimal, text: str) -> Grade:
        if "Traceback (most recent call last)" in text:  # its line numbers are no answer
            return Grade(False, f"expected {expected}, got a traceback")
        found = numbers.candidates(text)
        if found and all(self._close(candidate.value, expected) for candidate in found):
            return Grade(True, f"got {found[0].text}")
        if len({candidate.value for candidate in found}) > 1:
            offered = list(dict.fromkeys(candidate.text for candidate in found))
            return Grade(False, f"ambiguous: expected {expected}, got several numbers: {quoted(offered)}")
        got = quoted(found[0].text) if found else f"no number in {quoted(text)}"
        return Grade(False, f"expected {expected}, got {got}")

    def _same(self, expected: str, got: str) -> bool:
        """As numbers if a number is expected, else as text. A code with leading zeros is text."""
        expected = bare(expected)
        if (number := numbers.parse(expected)) is not None and not re.match(r"0\d", expected):
            return self._close(numbers.parse(bare(got)), number)
        return self._fold(expected) == self._fold(bare(got))

    def _same_rows(self, expected: list[list[str]], got: list[list[str]]) -> bool:
        def same(left: list[str], right: list[str]) -> bool:
            return len(left) == len(right) and all(map(self._same, left, right))

        if len(expected) != len(got):
            return False
        if not self.any_order:
            return all(map(same, expected, got))
        unused = list(got)
        for row in expected:
            if (match := next((other for other in unused if same(row, other)), None)) is None:
                return False
            unused.remove(match)
        return True

    def _same_list(self, expected: list[str], text: str) -> bool:
        body = re.sub(r"\A(?:\[(.*)\]|\((.*)\))\Z", r"\1\2", bare(text), flags=re.DOTALL)
        body = re.sub(r"(?m)^(?:[-*•]|\d+[.)]) ", "", values_only(body))
        # In "a, 1,234" the second comma groups thousands; in "1,234,5" it does not.
        for separator in (r',\s+(?:and )?| and |[;|\n]\s*|(?<=") +(?=")', r"[,;|\n]\s*", r"\s+"):
            if self._same_rows([[item] for item in expected], [[item] for item in re.split(separator, body)]):
                return True
        return False

    def _named(self, name: str, expected: str, text: str) -> Grade:
        found = re.findall(rf"@{re.escape(name)}\[((?:[^\[\]]|\[[^\[\]]*\])*)\]", text.replace("\\_", "_"), re.I)
        if not found:
            return Grade(False, f"expected @{name}[{expected}], got no @{name}[…]")
        parts = re.split(r",\s+", expected.strip("[]"))
        same = all(self._same(expected, value) or self._same_list(parts, value) for value in found)
        return compared(same, f"@{name}[{expected}]", found[0] if len(found) == 1 else found)

    def _rows(self, text: str) -> Grade:
        try:
            rows = [row for row in csv.reader(io.StringIO(unfenced(text).strip())) if row]
        except csv.Error as error:
            return Grade(False, f"expected CSV, got {error}")
        same = self._same_rows(self.rows[:1], rows[:1]) and self._same_rows(self.rows[1:], rows[1:])
        return compared(same, f"the rows {quoted(self.rows)}", rows)

    def _json(self, text: str) -> Grade:
        def same(expected: Any, got: Any) -> bool:
            if isinstance(expected, dict):
                keys_agree = isinstance(got, dict) and expected.keys() == got.keys()
                return keys_agree and all(same(value, got[key]) for key, value in expected.items())
            if isinstance(expected, list):
                return isinstance(got, list) and len(expected) == len(got) and all(map(same, expected, got))
            if type(expected) in (int, float):
                return isinstance(got, Decimal) and self._close(got, Decimal(str(expected)))
            return type(got) is type(expected) and got == expected

        try:
            passed = same(self.json_, json.loads(unfenced(text), parse_int=Decimal, parse_float=Decimal))
        except (ValueError, RecursionError, ArithmeticError):
            passed = False
        return compared(passed, f"the JSON {quoted(self.json_)}", text)
