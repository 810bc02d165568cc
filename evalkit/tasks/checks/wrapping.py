"""The second step of reading: taking off the printing, quotes, emphasis and LaTeX around a value."""

import re
import unicodedata
from functools import cache
from typing import Any

from evalkit.tasks.checks.printed import unfenced, values_only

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


_WRAPPERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?:np\.\w++|Decimal)\(([^()]*)\)",
        r"\\(?:boxed|text)\{((?:[^{}]|\{[^{}]*\})*+)\}",
        r"\\\(((?:(?!\\\)).)*+)\\\)",
        r"\\\[((?:(?!\\\]).)*+)\\\]",
        r"\*\*((?:(?!\*\*).)*+)\*\*",
        r"\*\*(\*[^*]*\*)\*\*",
        r"\*([^*]*)\*",
        r"`([^`]*)`",
        r"'([^']*)'",
        r'"([^"]*)"',
        r"“([^”]*)”",
        r"‘(.*)’",
        r"np\.(True|False)_",
        r"\$\$([^$]*)\$\$",
        r"\$([^$]*)\$",
        r"(.*[^.])\.",
        r"(.*[^\W\d])!",
    )
]
_MOST_LAYERS = 8
_TYPOGRAPHY = str.maketrans("‐‑‒–−﹣－‘’“”\u00a0\u2009\u202f", "-------''\"\"   ")
_CHOICE = re.compile(r"(?:(?i:option|choice) )?(?:\(([A-Za-z])\)|([A-Za-z])(?:[).:](?= )|\)?\Z))(?P<label>.*)")
_ANOTHER_CHOICE = re.compile(
    r"(?<!\w)[A-Za-z]\)|(?:\bor|\band|[,/&]) ?[A-Z]\b|\A [A-Z] is\b|\A\W*(?:or|and|is (?:not|wrong|incorrect))\b"
)


def spellings(text: str) -> list[str]:
    """The text, then what is left as each layer comes off."""
    found = [text.strip(), unfenced(text).strip(), values_only(text)]
    for _ in range(_MOST_LAYERS):
        match = next(filter(None, (wrapper.fullmatch(found[-1]) for wrapper in _WRAPPERS)), None)
        inner = match[1].strip() if match else without_latex(found[-1])
        if inner == found[-1]:
            break
        if not found[-1].startswith("-"):  # inside a wrapper, `- 7` is no bullet
            inner = re.sub(r"\A- +(?=[\d\\])", "-", inner)
        found.append(inner)
    return found


def bare(text: str) -> str:
    return spellings(text)[-1]


def plain_typography(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)


def chosen_letter(text: str) -> str | None:
    """The C of `(C)`, `C)` or `C. Lisbon`, unless the text offers a second choice."""
    match = _CHOICE.fullmatch(bare(text).replace("**", ""))
    if match is None or _ANOTHER_CHOICE.search(match["label"]):
        return None
    return match[1] or match[2]
