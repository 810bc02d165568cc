"""Checks on a text: an answer, a reply or a written file."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from evalkit.blame import Failure
from evalkit.support.strict import Strict
from evalkit.tasks.checks import numbers
from evalkit.tasks.checks.commitment import beyond_the_question, held_to, takes_back
from evalkit.tasks.checks.evidence import Grade, compared, quoted
from evalkit.tasks.checks.finding import Statement, is_sentence
from evalkit.tasks.checks.isolation import has_match
from evalkit.tasks.checks.values import ValueComparison
from evalkit.tasks.fields import Filled, JsonData, Pattern, Phrases, Text, decoded, listed, one_or_several

MODIFIERS = {"tolerance", "relative_tolerance", "ignore_case", "any_order", "reply", "transcript", "state", "critical"}
VALUE_KEYS = {"equals", "number", "items", "named", "rows", "json"}  # the checks whose answer can be unread
_NEGATION = re.compile(r"\(\?<?!|\[\^")


@dataclass(frozen=True)
class Passage:
    """A text to check."""

    whole: str
    statement: Statement | None = None  # of a model's answer
    verbatim: bool = False  # the text comes from a file or from `state`
    prompt: str = ""  # the question that the model answered

    @property
    def value(self) -> str:
        """The part of the text that states the answer."""
        return self.statement.value if self.statement else self.whole


def _number(value: Any) -> Decimal:
    text = re.sub(r"\A([^\d(]*)\(([^-+−]*)\)\Z", r"-\1\2", str(value).strip())  # accountants write -8.75 as (8.75)
    if (number := numbers.parse_fraction(text) or numbers.parse(text)) is None:
        raise ValueError(f"{quoted(value)} is not a number. Write it like 1234.5; a tolerance is a key beside it")
    return number


def _margin(value: Any) -> Decimal:
    if "%" in str(value) or (margin := _number(value)) < 0:
        raise ValueError("must be a plain number, 0 or more. For 1%, write relative_tolerance: 0.01")
    return margin


def _items(value: Any) -> Any:
    """Split a table cell such as "a, b; c" into a list."""
    value = decoded(value)
    return (
        [item.strip() for item in re.split(r",\s|,(?!\d{3}\b)|[;\n]", value.strip())]
        if isinstance(value, str)
        else value
    )


def _pairs(value: Any) -> Any:
    """Turn a list of [name, value] pairs, as tables often hold them, into a mapping."""
    value = decoded(value)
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

    equals: Annotated[Text | list[Text], one_or_several(Text)] | None = Field(
        None, description="The whole text, ignoring quotes. Given a list, any one of them passes."
    )
    number: Annotated[Number | list[Number], one_or_several(Number)] | None = Field(
        None, description="The one number that the text states. Given a list, any one passes."
    )
    contains: Phrases = Field([], description="Text that must appear. Given a list, all of them must.")
    lacks: Phrases = Field([], description="Text that must not appear.")
    regex: Pattern | None = Field(None, description="A Python regular expression to find.")
    items: Annotated[list[Filled], BeforeValidator(_items, json_schema_input_type=str | list[Filled])] = Field(
        [], description="The values of a list, separated by commas or lines."
    )
    named: Annotated[dict[str, Text], BeforeValidator(_pairs)] = Field({}, description="Answers as @name[value].")
    rows: Annotated[list[list[Text]], BeforeValidator(decoded)] = Field(
        [], description="The rows of a CSV text, header first."
    )
    json_: JsonData = Field(None, alias="json", description="The value of a JSON text.")
    tolerance: Margin = Field(Decimal(0), description="The absolute error allowed in a number.")
    relative_tolerance: Margin = Field(Decimal(0), description="The error allowed, as a fraction of the number.")
    ignore_case: bool = False
    any_order: bool = Field(False, description="Ignore the order of items, rows, and lists in a call's arguments.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_split_values(cls, data: Any) -> Any:
        """YAML reads `{number: 1,234}` as two keys."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if value is None and key not in cls.model_fields and key != "json":
                raise ValueError(f"{key!r} was read as a key with no value. Quote a value that holds a comma")
        return data

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        for name in sorted(self.model_fields_set):
            if (value := getattr(self, name)) in (None, [], {}) and name != "arguments":
                mend = ". Quote the word null, and text that starts with #" if value is None else ""
                raise ValueError(f"{name.rstrip('_')} has no value{mend}")
        if not self.model_fields_set - MODIFIERS:
            raise ValueError("checks nothing. Give a key such as equals, number, contains or regex")
        numeric = {"number", "items", "named", "rows", "json_"}
        if self.model_fields_set & {"tolerance", "relative_tolerance"} and not self.model_fields_set & numeric:
            raise ValueError("a tolerance needs number, items, named, rows or json beside it")
        return self

    def grades(self, text: str) -> Iterator[Grade]:
        """Grade a program's output by each text check."""
        return (test(Passage(text)) for _, test in self.text_tests())

    def text_tests(self) -> Iterator[tuple[str, Callable[[Passage], Grade]]]:
        """Each test that the text must pass, with the key that asks for it."""
        if self.equals is not None:
            yield "equals", partial(self._value, ValueComparison.equals, listed(self.equals))
        if self.number is not None:
            yield "number", partial(self._value, ValueComparison.number, listed(self.number))
        for part in self.contains:
            yield "contains", partial(self._holds, part, True)
        for part in self.lacks:
            yield "lacks", partial(self._holds, part, False)
        if self.regex is not None:
            yield "regex", partial(self._matches, self.regex)
        if self.items:
            yield "items", partial(self._value, ValueComparison.items, self.items)
        for name, expected in self.named.items():
            yield "named", partial(self._named, name, expected)
        if self.rows:
            yield "rows", partial(self._value, ValueComparison.rows, self.rows)
        if self.json_ is not None:
            yield "json", partial(self._value, ValueComparison.json, self.json_)

    def _comparison(self, passage: Passage) -> ValueComparison:
        return ValueComparison(
            self.tolerance, self.relative_tolerance, self.ignore_case, self.any_order, passage.verbatim
        )

    def _value(self, compare: Callable[[ValueComparison, Any, str], Grade], expected: Any, passage: Passage) -> Grade:
        comparison = self._comparison(passage)
        grade = compare(comparison, expected, _unix(passage.value))
        if passage.statement is None:
            return grade
        if compare is ValueComparison.number and grade.failure is Failure.UNREAD_ANSWER:
            restated = comparison.number(expected, beyond_the_question(passage.value, passage.prompt))
            grade = restated if restated.passed else grade
        if not grade.passed and passage.value != passage.whole:
            # What looked like a closing remark may be part of the answer, so try again with more of the text.
            paragraph = passage.whole.partition("\n\n")[0]
            if compare is not ValueComparison.number:
                if (longer := compare(comparison, expected, passage.whole)).passed:
                    return longer
            elif grade.failure is Failure.UNREAD_ANSWER and is_sentence(passage.value) and passage.value in paragraph:
                longer = compare(comparison, expected, paragraph)
                grade = longer if longer.passed else grade
        return held_to(grade, passage.statement, expected, comparison.is_close)

    def _holds(self, part: str, wanted: bool, passage: Passage) -> Grade:
        fold = self._comparison(passage).fold
        found = fold(part) in fold(_unix(passage.whole))
        return compared(found == wanted, f"text {'with' if wanted else 'without'} {quoted(part)}", passage.whole)

    def _matches(self, pattern: str, passage: Passage) -> Grade:
        texts = [passage.whole]
        is_settled = passage.statement and not takes_back(passage.statement)
        if is_settled and not _NEGATION.search(pattern):  # forbidden text could be in the closing remark
            texts.append(passage.value)
        found = any(has_match(pattern, _unix(text).strip(), ignore_case=self.ignore_case) for text in texts)
        return compared(found, f"a match for /{pattern}/", passage.whole)

    def _named(self, name: str, expected: str, passage: Passage) -> Grade:
        comparison = self._comparison(passage)
        grade = comparison.named(name, expected, passage.whole)
        if passage.statement and grade.failure is Failure.UNREAD_ANSWER:
            return held_to(grade, passage.statement, expected, comparison.is_close)
        return grade


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")
