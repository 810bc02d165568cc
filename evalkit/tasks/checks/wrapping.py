"""Removes what surrounds a value: printed headers and indices, quotes, emphasis and LaTeX."""

import re
import unicodedata
from functools import cache
from typing import Any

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
        inner = match[1].strip() if match else _without_latex(found[-1])
        if inner == found[-1]:
            break
        if not found[-1].startswith("-"):  # inside a wrapper, `- 7` is no bullet
            inner = re.sub(r"\A- +(?=[\d\\])", "-", inner)
        found.append(inner)
    return found


def bare(text: str) -> str:
    """The value with every layer taken off."""
    return spellings(text)[-1]


def plain_typography(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)


def chosen_letter(text: str) -> str | None:
    """The C of `(C)`, `C)` or `C. Lisbon`, unless the text offers a second choice."""
    match = _CHOICE.fullmatch(bare(text).replace("**", ""))
    if match is None or _ANOTHER_CHOICE.search(match["label"]):
        return None
    return match[1] or match[2]


# What Python, pandas, R, SQL and Markdown print around values.
_RULE = re.compile(r"[-+]+|\|?( *:?-+:? *\|)++( *:?-+:? *)?")
_BOX_HEADER = re.compile(r"^(?:shape: \(\d+, \d+\)\n)?┌[^├╞┌]*[├╞].*$", re.MULTILINE)
_SERIES_FOOTER = re.compile(r"(?:(?:Freq|Name): .*, )?dtype: \S+|Series\(\[\], .*\)")
_R_INDEX = re.compile(r"^ *(?:\[\d+,?\](?= +\S)|\[\[\d+\]\]$|(?:\[,\d+\] *)+$) *", re.MULTILINE)
_R_ASIDES = re.compile(r"^(?:(?:named )?(?:numeric|integer|character|logical|factor)\(0\)|<0 rows> .*)$", re.MULTILINE)
_R_LEVELS = re.compile(r"^(\[\d+\] .*)\n(?:\d+ )?Levels: .*", re.MULTILINE)
_TIBBLE_HEADER = re.compile(r"\A# A tibble: .*\n.*\n *<\w+>.*\n1 ")
_WARNING = re.compile(
    r"^(?:Warning message:\n.*|Warning messages:(?:\n(?:\d+: |  ).*)+|\S+:\d+: \w*Warning: .*)(?:\n  .*)*", re.MULTILINE
)
_FENCED = re.compile(r"```(?:\w*\n|(?:json|csv) )?((?:(?!```).)*?)\n?```\.?", re.DOTALL)
_DATE = re.compile(r"datetime\.date\((\d+), (\d+), (\d+)\)")


def unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text


def values_only(text: str) -> str:
    """The text without table headers, row indices, type footers and warnings, any of which may hold digits."""
    text = _DATE.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", unfenced(text))
    text = _R_LEVELS.sub(r"\1", text)
    for noise in (_WARNING, _R_INDEX, _R_ASIDES, _BOX_HEADER, _TIBBLE_HEADER):
        text = noise.sub("", text)
    lines = [line for line in re.sub(r"[│┆└┴┘─]", " ", text).splitlines() if line.strip()]
    readings = (reader(lines) for reader in (_series, _ruled_table, _one_row_frame))
    return "\n".join(next((values for values in readings if values is not None), lines)).strip()


def _series(lines: list[str]) -> list[str] | None:
    if not lines or not _SERIES_FOOTER.fullmatch(lines[-1]):
        return None
    rows = [re.split(r" {3,}", line.strip()) for line in lines[:-1]]
    if rows and len(rows[0]) == 1 and not re.search(r"\b\d", rows[0][0]):
        del rows[0]  # the index's name
    return [row[-1] for row in rows]


def _ruled_table(lines: list[str]) -> list[str] | None:
    """Console's SQL preview or a Markdown table. A short rule under a sentence is only a rule."""
    for at, line in enumerate(lines[1:-1], start=1):
        if _RULE.fullmatch(line.strip()) and ("|" in line or len(line) >= len(lines[at - 1].rstrip())):
            return lines[: at - 1] + [row.strip(" |") for row in lines[at + 1 :] if row != "[0 rows]"]
    return None


def _one_row_frame(lines: list[str]) -> list[str] | None:
    """A data frame of one row, or one named R value such as a quantile."""
    if len(lines) == 3 and lines[0].startswith(" ") and re.fullmatch(r"[A-Za-z_]\w* +", lines[1]):
        lines = [lines[0], lines[2]]  # pandas gives the index's name a line
    if len(lines) != 2:
        return None
    header, row = lines
    if header.endswith(" ") and len(header.split()) == len(row.split()) == 1 and not _is_number(header):
        return [row]
    cell = re.fullmatch(r"(\d+) +(\S.*)", row)
    if not cell:
        return None
    aligned = header.startswith(" ") and len(header) == len(row)
    named = re.fullmatch(r" *[A-Za-z_][\w.()$]*", header) and (cell[1] in "01" or "  " in row) and " " not in cell[2]
    return [cell[2]] if aligned or named else None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+.,\d]+", text.strip()))


# LaTeX.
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


def _without_latex(text: str) -> str:
    """LaTeX as plain text. It is left unchanged if a command such as `\\binom` would be lost."""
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
