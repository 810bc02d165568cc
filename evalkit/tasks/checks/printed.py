"""The values in what Python, pandas, R, SQL and Markdown print, without the headers and indices around them."""

import re

_RULE = re.compile(r"[-+]+|\|?( *:?-+:? *\|)+( *:?-+:? *)?")
_BOX_HEADER = re.compile(r"^(?:shape: \(\d+, \d+\)\n)?┌[^├╞┌]*[├╞].*$", re.MULTILINE)
_SERIES_FOOTER = re.compile(r"(?:(?:Freq|Name): .*, )?dtype: \S+")
_R_INDEX = re.compile(r"^ *(?:\[\d+,?\]|\[\[\d+\]\]$|(?:\[,\d+\] *)+$) *", re.MULTILINE)
_TIBBLE_HEADER = re.compile(r"\A# A tibble: .*\n.*\n *<\w+>.*\n1 ")
_WRAPPERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"```\w*\n(.*)\n```",
        r"(?:np\.\w+|Decimal)\((.*)\)",
        r"\\(?:boxed|text)\{(.*)\}",
        r"\*\*((?:(?!\*\*).)*)\*\*",
        r"\*([^*]*)\*",
        r"`([^`]*)`",
        r"'([^']*)'",
        r'"([^"]*)"',
        r"“([^”]*)”",
        r"\$([^$]*)\$",
        r"(.*[^.])\.",
    )
]


def values_only(text: str) -> str:
    """The text less table headers, row indices and type footers, any of which may hold digits."""
    text = re.sub(r"\A\s*```\w*\n(.*)\n```\s*\Z", r"\1", text, flags=re.DOTALL)
    text = _TIBBLE_HEADER.sub("", _BOX_HEADER.sub("", _R_INDEX.sub("", text)))
    lines = [line for line in re.sub(r"[│┆└┴┘─]", " ", text).splitlines() if line.strip()]
    return "\n".join(_series(lines) or _ruled_table(lines) or _one_cell_frame(lines) or lines).strip()


def spellings(text: str) -> list[str]:
    """The text, then what is left as each layer of printing, quoting and emphasis comes off."""
    found = [text.strip(), values_only(text)]
    for _ in range(6):
        match = next(filter(None, (wrapper.fullmatch(found[-1]) for wrapper in _WRAPPERS)), None)
        if not match:
            break
        found.append(match[1].strip())
    return found


def bare(text: str) -> str:
    return spellings(text)[-1]


def _series(lines: list[str]) -> list[str]:
    if not lines or not _SERIES_FOOTER.fullmatch(lines[-1]):
        return []
    rows = [re.split(r" {3,}", line.strip()) for line in lines[:-1]]
    if rows and len(rows[0]) == 1 and not re.search(r"\b\d", rows[0][0]):
        del rows[0]  # the index's name
    return [row[-1] for row in rows]


def _ruled_table(lines: list[str]) -> list[str]:
    """Console's SQL preview or a Markdown table. A short rule under a sentence is only a rule."""
    for at, line in enumerate(lines[1:-1], start=1):
        if _RULE.fullmatch(line.strip()) and ("|" in line or len(line) >= len(lines[at - 1].rstrip())):
            return lines[: at - 1] + [row.strip(" |") for row in lines[at + 1 :] if row != "[0 rows]"]
    return []


def _one_cell_frame(lines: list[str]) -> list[str]:
    """A data frame of one row and column, or one named R value such as a quantile."""
    if len(lines) != 2:
        return []
    header, row = lines
    if header.endswith(" ") and len(header.split()) == len(row.split()) == 1 and not _is_number(header):
        return [row]
    cell = re.fullmatch(r"(\d+) +(\S+)", row)
    if not cell:
        return []
    aligned = header.startswith(" ") and len(header) == len(row) and len(header.split()) == 1
    named = re.fullmatch(r" *[A-Za-z_][\w.()$]*", header) and (cell[1] in "01" or "  " in row)
    return [cell[2]] if aligned or named else []


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+.,\d]+", text.strip()))
