"""Whether prose refers to a parameter or a language."""

import re
from collections.abc import Iterable

_LANGUAGE_WORDS = {"r": r"\bR\b(?![&-])|`r`", "python": r"(?i)(?<![.\w])python\b", "sql": r"(?i)\bsql\b"}


def mentions(text: str, parameters: Iterable[str], languages: Iterable[str] = ()) -> list[str]:
    found = [path for path in parameters if re.search(_pattern(path), text)]
    return found + [name for name in languages if name not in found and re.search(_LANGUAGE_WORDS[name], text)]


def _pattern(path: str) -> str:
    word = re.escape(path)
    if not re.fullmatch("[A-Za-z][a-z]*", path):  # `timeout_ms`, `perPage` and `requirements.python` are no words
        return rf"(?<!\w){word}(?!\w)"
    # `control` is an ordinary word, so it counts only when written as code or called a parameter.
    return rf"""[`'"]{word}[`'".=]|(?<![\w.]){word}(=|\.\w| (parameter|argument|field)\b)"""
