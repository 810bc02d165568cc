"""The values in what Python, pandas, R, SQL and Markdown print, without the headers and indices around them."""

import re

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
    """The text less table headers, row indices, type footers and warnings, any of which may hold digits."""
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
