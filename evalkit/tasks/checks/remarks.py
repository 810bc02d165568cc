"""Telling an answer's value from the closing remark after it."""

import re

_BULLET = re.compile(r"[-*•] |\d+[.)] ")
_DATA = re.compile(r"""[|"'\[\]{}@]""")
_OPENER = re.compile(r"#|---|```|(?:Note|Explanation|Reason(?:ing)?|Source)s?\W{0,2}:|(?:Thanks|Done)\W{0,2}\Z")
_SECOND_THOUGHT = re.compile(
    r"(?im)^\W{0,4}(?:or|wait|actually|correction|no,|no wait|oops|alternatively|maybe|perhaps|on second thought)(?!\w)"
    r"|^\W{0,4}(?:sorry\W{1,3})?(?:my mistake|I made a mistake|I was wrong)[:,.!]"
    r"|\b(?:correct|right|real|actual|true) (?:answer|value|total|count|number|result) is\b|\b(?:that|it) should be\b"
)
_FULL_STOP = re.compile(r"(?<!\A1)\. (?=[A-Z])")  # "1. " starts a numbered list


def without_remark(answer: str) -> str:
    """A remark starts at the first prose after the value. One that takes the value back is kept."""
    value = _before_prose_lines(answer)
    head, *tail = _FULL_STOP.split(value, maxsplit=1)
    if tail and "\n" not in value and not _DATA.match(value) and _is_whole_sentence(tail[0]):
        value = head
    return answer if _SECOND_THOUGHT.search(answer[len(value) :]) else value


def is_sentence(line: str) -> bool:
    words = sum(word.strip("*_()!?.,:;").replace("'", "").replace("’", "").isalpha() for word in line.split())
    return words >= 4 or (words >= 2 and line.rstrip("*_ ").endswith((".", "!", "?", ":", ")")))


def _is_whole_sentence(text: str) -> bool:
    is_closed = text.endswith((".", "!", "?", ")")) or (len(text.split()) >= 7 and "," not in text)
    return is_sentence(text) and is_closed and not text[0].islower()


def _before_prose_lines(answer: str) -> str:
    lines = answer.split("\n")
    in_block, has_value, is_list, after_gap = False, False, False, False
    for number, line in enumerate(lines):
        is_item = bool(_BULLET.match(line))
        if has_value and not in_block and not (is_item and is_list) and _starts_remark(line, after_gap):
            return "\n".join(lines[:number]).rstrip()
        in_block ^= line.count("```") % 2 == 1
        after_gap = not line.strip()
        is_list = is_list or is_item
        has_value = has_value or not (after_gap or line.rstrip("*_ ").endswith(":"))
    return answer


def _starts_remark(line: str, after_gap: bool) -> bool:
    text = line.strip("*_ ")
    if _DATA.match(text):
        return False
    if after_gap:
        return bool(_OPENER.match(text)) or text.endswith((":", "!")) or is_sentence(text)
    return _is_whole_sentence(text)
