"""Decides whether a model stands by the value that was read from its reply.

A value that it takes back, or names while giving up, never passes. An unreadable reply may have been right, so it holds
up a verdict. A reply in which nothing could be right is graded as no answer instead.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from evalkit.blame import Failure
from evalkit.tasks.checks import numbers
from evalkit.tasks.checks.evidence import Grade, compared, quoted
from evalkit.tasks.checks.finding import Statement, without_programs
from evalkit.tasks.checks.wrapping import chosen_letter, plain_typography

IsClose = Callable[[Decimal | None, Decimal], bool]

_CANNOT = r"(?:can ?not|can't|could ?n[o']t|(?:am|'m|was|are|were) (?:unable|not able) to|failed to)"
_GIVES_UP = re.compile(
    rf"""(?ix)\b(?:I|we)(?:\ (?:am|have|had\ to|must|will|really|still|just)|'m|'ve|'ll)*\ ?
    (?:(?:give|gave|given|giving)\ up | (?:do|did)\ ?n[o']t\ know | no\ idea
      | {_CANNOT}\ (?:answer|say|tell(?!\ you)|determine|solve|work\ out|(?:give|provide|find)\ (?:an|the)\ answer))\b
    (?![^.\n]*\bbut\b)"""
)
_DISOWNS = r"(?:is|was|seems|looks|may be|might be|must be)(?:n't| not| probably| likely)?"
_TAKES_BACK = re.compile(
    r"(?im)^\W{0,4}(?:or|wait|actually|correction|no[,.!]|oops|hmm+|alternatively|maybe|perhaps)(?!\w)"
    r"|^\W{0,4}(?:no wait|on second thought|(?:sorry\W{1,3})?(?:my mistake|I made a mistake|I was wrong)[:,.!])"
    r"|\b(?:correct|right|real|actual|true|better) (?:answer|value|total|count|number|result) is\b"
    r"|\b(?:that|it) should be\b|\bI meant?\b|\b(?:scratch|make|ignore|disregard) that\b|\bI take (?:it|that) back\b"
    r"|\b(?:but|however|though|although),? I (?:\w+ )?(?:think|believe|suspect|prefer|doubt|lean)\b"
    rf"|(?:\b(?:that|this|it|answer|which)|\A\W*) {_DISOWNS} (?:wrong|incorrect|a mistake|an error)\b"
    r"|(?:\b(?:that|this|it|which)|\A\W*) (?:is|was) ?n[o']t (?:right|correct|it|the (?:right |correct )?answer)\b"
)
_TROUBLE = re.compile(
    r"(?i)n't\b|\b(?:not|never|cannot|unable|fail\w*|errors?|crash\w*|exception|timed out|stop\w*|abort\w*|sorry"
    r"|unknown|unclear|impossible|unfortunately)\b"
)
# What stands before a number that is the point of its sentence.
_ASSERTS = re.compile(r"(?i)(?:\A|[:=≈]|\b(?:is|are|was|were|it's|found|counted|has|have|had|so|are only))\W*\Z")
_EQUATES = re.compile(r"(?i)\b(?:is|are|equals)(?: indeed| exactly| equal to)?[\s:*`$]*\Z")
_HEDGES = re.compile(r"(?i)\b(?:or|if|unless|maybe|perhaps|possibly|probably|either|whether|but|not|than)\b|n't\b")
_LABELS = re.compile(
    r"(?i)\b(?:of|in|on|at|by|from|and|with|has|had|than|step|row|line|column|table|page|version)\W*\Z"
)
_ENDS_CLAUSE = re.compile(r"\W*(?:\Z|\n)|[.,;!?]|\W* (?:is|instead|rather)\b")
_PREFERRED_LETTER = re.compile(r"\b([A-HJ])\b\W? (?:is|seems|would be) (?:also |the |a )*(?:better|best|right|correct)")
_LARGE_NUMBER_WORD = re.compile(r"(?i)\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|\w+illion)\b")


def held_to(grade: Grade, statement: Statement, expected: Any, is_close: IsClose) -> Grade:
    """The grade of a value, corrected for what the rest of the reply says. `expected` is the check's value."""
    text = plain_typography(statement.whole)
    is_number = isinstance(expected, list) and isinstance(expected[0], Decimal)
    rest = _after_number(text, expected, is_close) if is_number else _after_text(statement)
    if _GIVES_UP.search(text if is_number or not grade.passed else rest):
        return Grade(False, f"no answer: it gave up, saying {quoted(statement.whole)}", Failure.NO_ANSWER)
    if grade.passed:
        in_doubt = _doubts_number(statement, expected, is_close) if is_number else _prefers_another_letter(statement)
        if not (in_doubt or _TAKES_BACK.search(rest)):
            return grade
        return Grade(False, f"{grade.reason}, but it does not stand by that: {quoted(text)}", Failure.UNREAD_ANSWER)
    could_be_right = _mentions(text, expected, is_close)
    if could_be_right and takes_back(statement):
        return Grade(False, f"ambiguous: it changed its answer, saying {quoted(text)}", Failure.UNREAD_ANSWER)
    last = _concluded(statement.value) if is_number and grade.failure is Failure.UNREAD_ANSWER else None
    if not could_be_right and last and _ENDS_CLAUSE.match(last.after):
        return compared(False, " or ".join(map(str, expected)), last.text)
    if not could_be_right and _offers_no_value(grade, statement, is_number):
        return Grade(False, f"no answer in {quoted(statement.whole)}", Failure.NO_ANSWER)
    return grade


def beyond_the_question(text: str, prompt: str) -> str:
    """The result in a sentence such as "6 times 7 is 42", if its other numbers are all in the prompt. Else ""."""
    if (last := _concluded(text)) is None or _HEDGES.search(plain_typography(text)):
        return ""
    asked = set(map(abs, numbers.written_numbers(prompt)))
    *others, own = [set(map(abs, numbers.written_numbers(each.text))) for each in numbers.stated_numbers(text)]
    return last.text if own.isdisjoint(asked) and all(each and each <= asked for each in others) else ""


def _concluded(text: str) -> numbers.Stated | None:
    """The text's last number, if it is a conclusion, as in "the total is 42". None if the text holds a program."""
    stated = numbers.stated_numbers(text) if without_programs(text) == text else []
    return stated[-1] if stated and stated[-1].value is not None and _EQUATES.search(stated[-1].before) else None


def takes_back(statement: Statement) -> bool:
    return bool(_TAKES_BACK.search(plain_typography(statement.remark)))


def _offers_no_value(grade: Grade, statement: Statement, is_number: bool) -> bool:
    """Whether the reply gives no answer at all. A marked answer may be right in other words, as 2^5 is for 32."""
    if statement.is_marked:
        return not statement.value or (is_number and not numbers.stated_numbers(without_programs(statement.value)))
    return grade.failure is Failure.UNREAD_ANSWER or without_programs(statement.value) != statement.value


def _after_text(statement: Statement) -> str:
    """All that follows a value other than a number: the remark, and the label of a choice such as `C. Lisbon`."""
    label = statement.value.partition(" ")[2] if chosen_letter(statement.value) else ""
    return plain_typography(f"{label}\n{statement.remark}")


def _after_number(text: str, expected: list[Decimal], is_close: IsClose) -> str:
    """All that follows the last place where the expected number stands free."""
    named = [each for each in numbers.stated_numbers(text) if any(is_close(each.value, one) for one in expected)]
    return named[-1].after if named else ""


def _prefers_another_letter(statement: Statement) -> bool:
    letter = chosen_letter(statement.value)
    return letter is not None and any(other != letter for other in _PREFERRED_LETTER.findall(_after_text(statement)))


def _doubts_number(statement: Statement, expected: list[Decimal], is_close: IsClose) -> bool:
    stated = numbers.stated_numbers(without_programs(statement.value))
    if not stated:  # it was found in what looked like a remark
        return False
    last = stated[-1]
    if last.after.startswith("?") or (last.after.startswith("!") and not last.before.strip()):  # a factorial
        return True
    # In a report of trouble, a number is more often an exit code or a count of tries than the answer.
    if _TROUBLE.search(plain_typography(statement.value)) and not any(_ASSERTS.search(each.before) for each in stated):
        return True
    in_remark = numbers.stated_numbers(statement.remark.partition("```")[0])
    if any(each.text.lower() == f"not {last.text}" for each in in_remark):
        return True
    # One other number that counts nothing and labels nothing can only be another answer.
    return len(in_remark) == 1 and _is_rival(in_remark[0], expected, is_close)


def _is_rival(number: numbers.Stated, expected: list[Decimal], is_close: IsClose) -> bool:
    is_other = number.value is not None and not any(is_close(number.value, one) for one in expected)
    return is_other and bool(_ENDS_CLAUSE.match(number.after)) and not _LABELS.search(number.before)


def _mentions(text: str, expected: Any, is_close: IsClose) -> bool:
    """Whether the text holds any part of the expected value. Code is searched only for parts of several words."""
    prose = without_programs(text)
    written = numbers.written_numbers(prose)
    for part in _parts(expected):
        if (number := numbers.parse(part)) is not None:
            if any(is_close(value, number) or is_close(-value, number) for value in written):
                return True
            if abs(number) > 20 and _LARGE_NUMBER_WORD.search(prose):
                return True
        elif re.search(
            rf"(?<!\w){re.escape(plain_typography(part))}(?!\w)",
            text if " " in part else prose,
            re.IGNORECASE if len(part) > 1 else 0,
        ):
            return True
    return False


def _parts(expected: Any) -> Iterator[str]:
    if isinstance(expected, dict | list):
        for item in expected.values() if isinstance(expected, dict) else expected:
            yield from _parts(item)
    else:
        yield str(expected).strip()
