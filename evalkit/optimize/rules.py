"""What a draft must meet before any trial is spent on it."""

import re
from collections.abc import Iterator, Sequence

from evalkit.optimize.wording import Texts, Wording
from evalkit.tasks import Task

_COPIED_WORDS = 6  # so many words of a prompt in a row are a copy
_ROOM_TO_GROW = 600  # characters; a long text may double
_COMMON_ANSWERS = {"yes", "no", "true", "false", "none", "null"}


class DraftRules:
    """Checks drafts. The writer sees the objections, so they never quote a task, which might be a held-out one."""

    def __init__(self, wording: Wording, tasks: Sequence[Task], *, shorter: bool) -> None:
        self._wording, self._shorter = wording, shorter
        presentation = wording.baseline.presentation
        said = _plain(" ".join([presentation.to_json(), *wording.texts.values()]))  # the baseline's own words are fine
        self._passages = {each for task in tasks for each in _passages(task) if each not in said}
        self._answers = {each for task in tasks for each in _answers(task) if each not in said}

    def objection(self, texts: Texts, name: str, draft: str) -> str | None:
        """Why `draft` may not replace `texts[name]`, or None if it may."""
        original, plain = self._wording.texts[name], _plain(draft)
        if len(draft.split()) < 2 and draft.isascii():
            return "it has fewer than two words"
        if plain == _plain(texts[name]):
            return "it changes nothing"
        if self._shorter and len(draft) >= len(texts[name]):
            return "it is not shorter"
        if len(draft) > len(original) + max(len(original), _ROOM_TO_GROW):
            return "it is too long"
        if any(passage in plain for passage in self._passages):
            return "it copies a user's request"
        if any(answer in plain for answer in self._answers):
            return "it gives away an answer"
        if findings := self._wording.new_findings(self._wording.changes(texts | {name: draft})):
            return f"lint finds that {findings[0].rstrip('.')}"
        return None


def _plain(text: str) -> str:
    """The text's words and numbers in lower case, with a space on both sides of each."""
    ungrouped = re.sub(r"(?<=\d),(?=\d{3})", "", text.casefold())
    words = re.findall(r"\d+\.\d+|\w+", ungrouped)
    return f" {' '.join(words)} "


def _passages(task: Task) -> Iterator[str]:
    for message in (task.prompt, *task.followups):
        words = _plain(message).split()
        for start in range(max(len(words) - _COPIED_WORDS, 0) + 1):
            if words:
                yield _plain(" ".join(words[start : start + _COPIED_WORDS]))


def _answers(task: Task) -> Iterator[str]:
    """The task's expected answers, except those that any text may hold by chance, such as `no` or one digit."""
    for check in task.checks:
        expected = [check.equals, check.number, check.contains, check.items, check.named, check.rows[1:], check.json_]
        for answer in map(_plain, _values(expected)):
            if len(answer.strip()) > 1 and answer.strip() not in _COMMON_ANSWERS:
                yield answer


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)
