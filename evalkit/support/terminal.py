"""Terminal output in which users' text stays text: no markup, no emoji codes, no control sequences."""

import re
import sys
from textwrap import TextWrapper

from rich.console import Console

from evalkit.redaction import redact

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Redact secrets, and spell out control characters, which could otherwise rewrite the screen."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", redact(str(text)))


def screen(*, stderr: bool = False) -> Console:
    """A console for tables. Piped output is wide, so that labels and numbers stay on one line."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, force_jupyter=False, width=width)


def say(text: object = "", *, style: str | None = None, stderr: bool = False, wrap: bool = False) -> None:
    """Print a text unwrapped, so that it can be copied. `wrap` is for prose, whose indented lines are commands."""
    console, lines = screen(stderr=stderr), plain(text).split("\n")
    if wrap and console.is_terminal:
        fill = TextWrapper(console.width, break_long_words=False, break_on_hyphens=False).fill
        lines = [line if line.startswith(" ") else fill(line) for line in lines]
    console.print("\n".join(lines), style=style, soft_wrap=True)
