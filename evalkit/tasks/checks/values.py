"""Comparing an expected value with the one that a text states."""

import csv
import io
import json
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from evalkit.blame import Failure
from evalkit.tasks.checks import numbers
from evalkit.tasks.checks.evidence import Grade, compared, quoted
from evalkit.tasks.checks.finding import is_sentence, only_block, without_programs
from evalkit.tasks.checks.wrapping import bare, chosen_letter, plain_typography, spellings, unfenced, values_only

# Tried in turn. In "a, 1,234" the second comma groups thousands; in "1,234,5" it does not.
_SEPARATORS = (r',\s+(?:and )?| and |[;|\n]\s*|(?<=") +(?=")', r"[,;|\n]\s*", r"[,;|\n]\s*(?:and )?| and ", r"\s+")


@dataclass(frozen=True)
class ValueComparison:
    """A check's modifiers, with a method for each kind of value."""

    tolerance: Decimal
    relative_tolerance: Decimal
    ignore_case: bool
    any_order: bool
    verbatim: bool  # the text is a file's, whose quotes and typography count

    def fold(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text) if self.verbatim else plain_typography(text)
        return text.casefold() if self.ignore_case else text

    def is_close(self, value: Decimal | None, expected: Decimal) -> bool:
        tolerance = max(self.tolerance, self.relative_tolerance * abs(expected))
        return value is not None and numbers.close(value, expected, tolerance)

    def equals(self, accepted: list[str], text: str) -> Grade:
        wanted = [self.fold(each.strip()) for each in accepted]
        offered = [text.strip()] if self.verbatim else [*spellings(text), *filter(None, [chosen_letter(text)])]
        folded = [self.fold(each) for each in offered]
        holds_it = any(re.search(rf"(?<!\w){re.escape(each)}(?!\w)", folded[0]) for each in wanted)
        is_prose = is_sentence(folded[-1]) and not any(map(is_sentence, wanted))
        readable = bool(folded[-1]) and not holds_it and not is_prose
        expected = " or ".join(map(quoted, accepted))
        return compared(any(each in folded for each in wanted), expected, text, readable=readable)

    def number(self, accepted: list[Decimal], text: str) -> Grade:
        expected = " or ".join(map(str, accepted))
        if "Traceback (most recent call last)" in text:  # its line numbers are no answer
            return Grade(False, f"expected {expected}, got a traceback", Failure.WRONG_ANSWER)
        found = numbers.stated_numbers(text if self.verbatim else without_programs(text))
        if found and any(all(self.is_close(each.value, number) for each in found) for number in accepted):
            return Grade(True, f"got {found[0].text}")
        values = {each.value for each in found}
        if len(found) > 1 and (len(values) > 1 or None in values):
            offered = quoted(list(dict.fromkeys(each.text for each in found)))
            reason = f"ambiguous: expected {expected}, got several numbers: {offered}"
        elif not found:
            reason = f"expected {expected}, got no number in {quoted(text)}"
        elif None in values:
            reason = f"expected {expected}, got no plain number in {quoted(text)}"
        else:
            return compared(False, expected, found[0].text)
        return Grade(False, reason, Failure.UNREAD_ANSWER)

    def items(self, expected: list[str], text: str) -> Grade:
        first_item = re.split(r"[,;|\n]", bare(text), maxsplit=1)[0]
        is_prose = (is_sentence(first_item) or first_item.endswith(":")) and not any(map(is_sentence, expected))
        readable = bool(text.strip()) and not is_prose
        return compared(self._same_list(expected, text), quoted(expected), text, readable=readable)

    def named(self, name: str, expected: str, text: str) -> Grade:
        found = re.findall(rf"@{re.escape(name)}\[((?:[^\[\]]|\[[^\[\]]*\])*+)\]", text.replace("\\_", "_"), re.I)
        if not found:
            return Grade(False, f"expected @{name}[{expected}], got no @{name}[…]", Failure.UNREAD_ANSWER)
        parts = re.split(r",\s+", expected.strip("[]"))
        same = all(self._same(expected, value) or self._same_list(parts, value) for value in found)
        return compared(same, f"@{name}[{expected}]", found[0] if len(found) == 1 else found)

    def rows(self, expected: list[list[str]], text: str) -> Grade:
        try:
            rows = [row for row in csv.reader(io.StringIO(self._data(text))) if row]
        except csv.Error as error:
            return Grade(False, f"expected CSV, got {error}", Failure.UNREAD_ANSWER)
        same = self._same_rows(expected[:1], rows[:1]) and self._same_rows(expected[1:], rows[1:])
        is_table = len({len(row) for row in rows}) == 1 and not rows[0][0].startswith("|")
        return compared(same, f"the rows {quoted(expected)}", rows, readable=is_table)

    def json(self, expected: Any, text: str) -> Grade:
        wanted = f"the JSON {quoted(expected)}"
        data = self._data(text)
        for spelling in [data] if self.verbatim else spellings(data):
            try:
                got = json.loads(spelling, parse_int=Decimal, parse_float=Decimal)
                return compared(self._same_json(expected, got), wanted, text)
            except (ValueError, RecursionError, ArithmeticError):
                continue
        return compared(False, wanted, text, readable=False)

    def _data(self, text: str) -> str:
        return unfenced(text if self.verbatim else only_block(text)).strip()

    def _same(self, expected: str, got: str) -> bool:
        """Compare as numbers if a number is expected, or else as text. A code with leading zeros is text."""
        expected, got = bare(expected), bare(got)
        if self.fold(expected) == self.fold(got):
            return True
        if re.match(r"0\d", expected):
            return False
        number = numbers.parse_fraction(expected) or numbers.parse(expected)
        return number is not None and self.is_close(numbers.parse(got), number)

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
        wanted = [[item] for item in expected]
        return any(self._same_rows(wanted, [[item] for item in re.split(each, body)]) for each in _SEPARATORS)

    def _same_json(self, expected: Any, got: Any) -> bool:
        if isinstance(expected, dict):
            keys_agree = isinstance(got, dict) and expected.keys() == got.keys()
            return keys_agree and all(self._same_json(value, got[key]) for key, value in expected.items())
        if isinstance(expected, list):
            return isinstance(got, list) and len(expected) == len(got) and all(map(self._same_json, expected, got))
        if type(expected) in (int, float):
            return isinstance(got, Decimal) and self.is_close(got, Decimal(str(expected)))
        return type(got) is type(expected) and got == expected
