"""A mapping's checks, filled with what one row expects."""

import re
from dataclasses import dataclass
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.tasks.cells import PLACEHOLDER, decoded, fill, placeholders, spelled
from evalkit.tasks.fields import listed
from evalkit.tasks.rows import Row, column_key, is_blank

_SEPARATED = re.compile(r"[-+]?(\d+,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)")
_FRACTION = re.compile(r"[-+]?\d+\s*/\s*\d+")


@dataclass(frozen=True)
class CheckFiller:
    row: Row
    decimal: str | None  # the mapping's decimal mark

    def fill(self, template: Any) -> Any:
        if isinstance(template, list):
            return [self.fill(check) for check in template]
        if not isinstance(template, dict):
            return self._required(template)
        return {key: self._value(key, value) if placeholders(value) else value for key, value in template.items()}

    def _value(self, key: str, template: Any) -> Any:
        if key in ("equals", "number"):
            answers = self._accepted(template, is_number=key == "number")
            return answers[0] if len(answers) == 1 else answers
        if key == "any_of":
            return self.fill(template)
        value = self._required(template)
        if key == "items" and self._may_have_decimal_commas(value):
            value = re.split(r"\s*[;\n]\s*|,(?!\d)\s*", value)
        if key in ("named", "rows"):
            value = decoded(value)
        return self._with_points(value, template) if key in ("named", "items", "rows") else value

    def _may_have_decimal_commas(self, cell: Any) -> bool:
        is_plain_text = type(cell) is str and isinstance(decoded(cell), str)
        uses_commas = self.decimal == "," or (self.decimal is None and self.row.semicolons)
        return is_plain_text and uses_commas and bool(re.search(r"\d[,.]\d", cell))

    def _required(self, template: Any) -> Any:
        for key in sorted(placeholders(template)):
            if is_blank(self.row.cells.get(key)):
                raise self._empty(key)
        return fill(template, self.row.cells)

    def _empty(self, key: str) -> EvalkitError:
        return EvalkitError(f"{self.row.place}: {key!r} is empty, and check needs it. Fill or drop the row.")

    def _accepted(self, template: Any, *, is_number: bool) -> list[Any]:
        """A cell may hold several answers, or none if another cell has one."""
        answers = []
        for item in listed(template):
            if not isinstance(item, str) or not (whole := PLACEHOLDER.fullmatch(item)):
                text = self._required(item)
                answers.append(self._with_points(text, item, is_number=True) if is_number else text)
                continue
            cell = self.row.cells.get(column_key(whole[1]))
            if is_number or isinstance(template, list):  # alone under `equals`, "[1, 2]" is the very text expected
                cell = decoded(cell, list)
            for answer in listed(cell):
                if not is_blank(answer):
                    text = answer if isinstance(answer, list | dict) else spelled(answer)
                    answers.append(self._with_points(text, item, is_number=True) if is_number else text)
        if not answers:
            raise self._empty(min(placeholders(template)))
        return answers

    def _with_points(self, value: Any, template: Any, *, is_number: bool = False) -> Any:
        """With decimal points in the numbers that came from cells. Outside `number`, a cell may as well be text."""
        if isinstance(template, list):
            return [self._with_points(*pair) for pair in zip(value, template, strict=True)]
        if isinstance(template, dict):
            pairs = zip(value.items(), template.values(), strict=False)
            return {name: self._with_points(item, own) for (name, item), own in pairs}
        if isinstance(value, list) and not is_number:
            return [self._with_points(item, template) for item in value]
        if type(value) is str and placeholders(template) and (is_number or _SEPARATED.fullmatch(value)):
            return self._with_point(value, may_be_text=not is_number)
        return value

    def _with_point(self, number: str, *, may_be_text: bool) -> str:
        if _FRACTION.fullmatch(number):
            return number
        row = self.row
        is_ambiguous = may_be_text or re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", number)
        if self.decimal is None and row.semicolons and is_ambiguous:
            mend = 'Add decimal: "," or decimal: "." to the mapping'
            raise EvalkitError(f"{row.place}: {number} reads two ways in a file with semicolons. {mend}.")
        has_decimal_comma = re.fullmatch(r"\D*(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?\D*", number)
        if self.decimal == "," and not has_decimal_comma:
            raise EvalkitError(f'{row.place}: {number} is not a number under decimal: ",". Correct one of them.')
        if self.decimal == "," or (self.decimal is None and row.semicolons and has_decimal_comma):
            return number.replace(".", "").replace(",", ".")
        return number
