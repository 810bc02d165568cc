"""LaTeX as plain text, by pylatexenc, which is imported only for an answer that holds a command."""

import re
from functools import cache
from typing import Any

_COMMAND = re.compile(r"\\([A-Za-z]+|.)")
_LONGEST = 2000  # characters; a longer text is no single value
_TEXTS = {
    "boxed": "%s",
    "fbox": "%s",
    "mbox": "%s",
    "displaystyle": "",
    "left": "",
    "right": "",
    "circ": "°",
    ",": "\u202f",
    "!": "",
}
_FRACTIONS = ("frac", "dfrac", "tfrac")
_LAYOUT = re.compile(r"[][()]|text(?:bf|it|rm)?|math(?:rm|bf|it)")


def without_latex(text: str) -> str:
    """A text with a command that would be lost, as `\\binom` would, stays as it is."""
    commands = _COMMAND.findall(text) if len(text) <= _LONGEST else []
    if not commands:
        return text
    converter, parsing = _converter()
    if not all(_keeps_its_meaning(name, converter) for name in commands):
        return text
    escaped = re.sub(r"(?<!\\)([%&])", r"\\\1", text)
    try:
        plain: str = converter.latex_to_text(escaped, latex_context=parsing)
    except Exception:  # malformed LaTeX fails in many ways
        return text
    return re.sub(r"\A- +", "-", plain.strip()).replace("^°", "°")  # a fraction starts with a space


def _keeps_its_meaning(command: str, converter: Any) -> bool:
    if command in _TEXTS or command in _FRACTIONS or _LAYOUT.fullmatch(command):
        return True
    symbol = getattr(converter.latex_context.get_macro_spec(command), "simplify_repl", None)
    return isinstance(symbol, str) and symbol != ""


@cache
def _converter() -> tuple[Any, Any]:
    from pylatexenc import latex2text, latexwalker, macrospec

    def fraction(node: Any, l2tobj: Any) -> str:
        above, below = (l2tobj.nodelist_to_text([part]).strip() for part in node.nodeargd.argnlist)
        return f" {above}/{below}" if (above.lstrip("-") + below).isdigit() else f"({above})/({below})"

    parsing = latexwalker.get_default_latex_context_db()
    arguments = {"boxed": "{", "fbox": "{", "mbox": "{"} | dict.fromkeys(_FRACTIONS, "{{")
    parsing.add_context_category("answers", [macrospec.MacroSpec(*each) for each in arguments.items()], prepend=True)
    writing = latex2text.get_default_latex_context_db()
    texts = _TEXTS | dict.fromkeys(_FRACTIONS, fraction)
    writing.add_context_category("answers", [latex2text.MacroTextSpec(*each) for each in texts.items()], prepend=True)
    return latex2text.LatexNodes2Text(writing, strict_latex_spaces=True), parsing
