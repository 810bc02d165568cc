"""How a model is told to mark its answer, and how the answer is read back."""

import re

INSTRUCTION = (
    "Complete the user's task on your own; nobody can reply to questions. "
    'End your final message with "ANSWER:" followed by the answer alone.'
)

_AFTER = r"(?P<inner>[*_`]*)[ \t]*[:：](?P<outer>[*_`]*)"
_AS_TOLD = re.compile(rf"(?P<opening>[*_`]*)(?<![A-Za-z0-9])(?:FINAL |Final )?ANSWER{_AFTER}")
_AS_HEADING = re.compile(rf"^[#> \t]*(?P<opening>[*_`]*)(?:final )?answer{_AFTER}", re.IGNORECASE | re.MULTILINE)
# Underscores are left alone: `__main__` is more often an answer than bold type.
_WRAPPED = re.compile(r"```(?:\w*\n)?(?P<block>[^`]+)```|(?P<mark>\*{1,3}|`)(?P<span>[^\n]+?)(?P=mark)\.?")


def final_answer(message: str) -> str:
    """What follows the last marker, without the Markdown around it; the whole message if it has no marker."""
    markers = list(_AS_TOLD.finditer(message)) or list(_AS_HEADING.finditer(message))
    if not markers:
        return message.strip()
    marker = markers[-1]
    closing = "" if marker["inner"] else marker["opening"][::-1]
    answer = marker["outer"] + message[marker.end() :]
    if closing:  # right after the colon in `**ANSWER:** 4`, later in `**ANSWER: 4**`
        before, found, after = answer.partition(closing) if answer.startswith(closing) else answer.rpartition(closing)
        answer = before + after if found else answer
    if message.count("```", 0, marker.start()) % 2:
        answer = answer.partition("```")[0]
    return _unwrap(answer.strip())


def _unwrap(text: str) -> str:
    match = _WRAPPED.fullmatch(text)
    if match is None or (match["mark"] and match["mark"] in match["span"]):
        return text
    return match["block"].strip() if match["block"] else _unwrap(match["span"].strip())
