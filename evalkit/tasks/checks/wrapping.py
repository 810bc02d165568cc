"""The second step of reading: taking off the printing, quotes, emphasis and LaTeX around a value."""

import re
import unicodedata

from evalkit.tasks.checks.latex import without_latex
from evalkit.tasks.checks.printed import unfenced, values_only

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
