"""The reasoning that a model leaves in its text, between `<think>` tags, where its server does not take it out."""

import re

# The chat template may have opened the first thought. A reply that starts as data has none, and may quote the tag.
_THOUGHTS = re.compile(r"(?!\s*(?:\{|```)).*?</think>(?:.*<think>.*?</think>)?", re.DOTALL)
_OPENING = re.compile(r"(?m)^[ \t]*<think>")


def split_thoughts(text: str) -> tuple[str, str]:
    """The closed thoughts, and what follows them."""
    thoughts = _THOUGHTS.match(text)
    if thoughts is None:
        return "", text
    return thoughts[0].removeprefix("<think>").removesuffix("</think>"), text[thoughts.end() :]


def is_still_thinking(text: str) -> bool:
    return bool(_OPENING.search(split_thoughts(text)[1]))


def after_thinking(text: str) -> str:
    """The text after the model's thoughts, or "" if it never closed a `<think>`."""
    return "" if is_still_thinking(text) else split_thoughts(text)[1].replace("\r\n", "\n").strip()
