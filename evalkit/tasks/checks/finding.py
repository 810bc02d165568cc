"""Finds the answer in a model's message. wrapping.py then unwraps it, and numbers.py reads its numbers."""

import re
from dataclasses import dataclass

from evalkit.support.thinking import after_thinking

_COLON = r"(?P<inner>[*_`]{0,4})[ \t]{0,4}[:：](?P<outer>[*_`]{0,4})"
_OPENING = r"(?P<opening>[*_`]{0,4})"
_AS_TOLD = re.compile(rf"{_OPENING}(?<![A-Za-z0-9])(?:FINAL |Final )?ANSWER{_COLON}")
_AS_LABEL = re.compile(rf"(?im)^[#> \t]{{0,9}}{_OPENING}(?:final )?answer{_COLON}")
# Underscores are left alone: `__main__` is more often an answer than bold type.
_WRAPPED = re.compile(
    r"```(?:\w*\n|(?:json|csv) )?(?P<block>[^`]++)```|(?P<mark>\*{1,3}|`)(?P<span>[^\n]+?)(?P=mark)\.?"
)

# Where a model that ignores its instruction states a value, the surest first.
_OTHER_MARKERS = [
    re.compile(r"(?is)<answer>(?P<value>(?:(?!</?answer>).)*+)</answer>"),
    re.compile(r"(?im)^(?:#{1,6} )?\*{0,2}(?:final )?answer\*{0,2} *\n"),
    re.compile(r"(?im)(?:^|[.,] |\b(?:so|thus|therefore|hence) )(?:the|my) (?:final |correct )?answer is\b:?"),
    re.compile(r"(?m)^(?=.*\\boxed\{)"),
]
_BLOCK = re.compile(r"(?ms)^```\w*+\n(.*?)^```")
_PROGRAM = re.compile(r"(?ms)^ *```(?!(?:text|txt|plain\w*|output|json|csv|math|latex)\n)\w++\n(.*?)(?:^ *```|\Z)")
_WRITTEN_CALL = re.compile(r'(?m)^\{\s*"name": *"[^"\n]+",\s*"(?:arguments|parameters)":(?s:.*?)(?:\}\s*\}|\Z)')

_BULLET = re.compile(r"[-*•] |\d+[.)] ")
_DATA = re.compile(r"""[|"'\[\]{}@]""")
_OPENER = re.compile(r"#|---|```|(?:Note|Explanation|Reason(?:ing)?|Source)s?\W{0,2}:|(?:Thanks|Done)\W{0,2}\Z")
_FULL_STOP = re.compile(r"(?<!\A1)\. (?=[A-Z])")  # "1. " starts a numbered list


@dataclass(frozen=True)
class Statement:
    """The part of a message that states its one value, and the closing remark after it."""

    value: str
    remark: str
    is_marked: bool  # by `ANSWER:` or the like. If not, the value is the whole message

    @property
    def whole(self) -> str:
        return f"{self.value}\n\n{self.remark}".strip()


def final_answer(message: str) -> str:
    """What follows the last `ANSWER:`, without the Markdown around it; the whole message if it has none."""
    marked = _marked(message)
    return after_thinking(message) if marked is None else _unwrapped(marked)


def statement_in(message: str) -> Statement:
    marked = _marked(message)
    if marked is None:
        marked = _otherwise_marked(after_thinking(message))
    if marked is None:
        return Statement(after_thinking(message), "", is_marked=False)
    value = _without_remark(marked)
    return Statement(_unwrapped(value), marked[len(value) :].removeprefix(".").strip(), is_marked=True)


def without_programs(text: str) -> str:
    """The text without code and written-out calls, whose numbers are not answers. A bare value in a block stays."""
    text = _WRITTEN_CALL.sub("", text)
    return _PROGRAM.sub(lambda block: "" if re.search(r"[A-Za-z]\w*[ .(]", block[1]) else block[0], text)


def only_block(text: str) -> str:
    """What is inside the text's code block, if it has exactly one; otherwise the text."""
    block = _BLOCK.search(text) if text.count("```") == 2 else None
    return block[1] if block else text


def _marked(message: str) -> str | None:
    message = after_thinking(message)
    markers = list(_AS_TOLD.finditer(message)) or list(_AS_LABEL.finditer(message))
    if not markers:
        return None
    marker = markers[-1]
    answer = marker["outer"] + message[marker.end() :]
    if marker["opening"] and not marker["inner"]:
        answer = _without_closing(answer, marker["opening"][::-1])
    if message.count("```", 0, marker.start()) % 2:
        answer = answer.partition("```")[0]
    return re.sub(r"\A *- (?=\d[\d.,]* *(?:\n\n|\Z))", "-", answer).strip()  # on the marker's line it is no bullet


def _without_closing(answer: str, closing: str) -> str:
    """Remove the closing emphasis, which follows the colon in `**ANSWER:** 4` and the value in `**ANSWER: 4**`."""
    if answer.startswith(closing):
        return answer.removeprefix(closing)
    line, newline, rest = answer.partition("\n")
    if closing in line:
        return "".join(line.rsplit(closing, 1)) + newline + rest
    return answer.replace(closing, "", 1)


def _otherwise_marked(message: str) -> str | None:
    for pattern in _OTHER_MARKERS:
        if markers := list(pattern.finditer(message)):
            last = markers[-1]
            return (last["value"] if pattern.groupindex else message[last.end() :]).strip()
    return None


def _unwrapped(text: str) -> str:
    for _ in range(4):
        match = _WRAPPED.fullmatch(text)
        if match is None or (match["mark"] and match["mark"] in match["span"]):
            break
        if match["block"]:
            return match["block"].strip()
        text = match["span"].strip()
    return text


def _without_remark(answer: str) -> str:
    """The answer without its closing remark, which starts at the first prose after the value."""
    value = _before_prose_lines(answer)
    head, *tail = _FULL_STOP.split(value, maxsplit=1)
    if tail and "\n" not in value and not _DATA.match(value) and _is_whole_sentence(tail[0]):
        return head
    return value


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
