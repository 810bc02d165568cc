"""The outline in a terminal of 80 columns or more."""

from collections.abc import Iterable
from itertools import groupby, product
from string import ascii_uppercase

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from evalkit.report.blocks import (
    Block,
    Card,
    CauseCard,
    Chapter,
    Heading,
    Listing,
    Note,
    SideBySide,
    VerdictLine,
    Verdicts,
)
from evalkit.report.outline import Outline
from evalkit.report.tables import Section
from evalkit.store.results import Results
from evalkit.support.terminal import plain, screen
from evalkit.support.words import listing

_COLOURS = {"better": "green", "no_worse": "green", "worse": "red", "inconclusive": "yellow", "plain": ""}
_ACTION_STYLES = {"ship": "bold green", "keep": "bold blue", "open": "bold yellow", "none": "bold"}
_LABEL_WIDTH = len("How sure:")
_MOST_FINDINGS = 40
_WIDEST_PROSE = 120
_WIDEST_LABEL = 52  # of a row. A longer one gets a line of its own


def print_comparison(results: Results, *, details: bool = False) -> None:
    print_outline(Outline.of(results, detailed=details), details=details)


def print_outline(outline: Outline, *, details: bool = False, titled: bool = True, with_step: bool = True) -> None:
    """Print a study's comparison. The decision comes last, so that it stays on the screen."""
    study = outline.study
    with screen() as console:  # one write, and in a notebook one output
        if titled:
            _write(console, f"Study {study.name}. {study.question or ''}".strip(), style="bold")
        _print_blocks(console, outline.overview)
        _print_chapters(console, outline.chapters if details else ())
        _print_decision(console, outline)
        if with_step and (step := outline.decision.next_step):
            _write(console, step.purpose)
            console.print(f"  {plain(step.command)}", soft_wrap=True)  # on one line, so that it can be copied


def print_blocks(blocks: Iterable[Block]) -> None:
    with screen() as console:
        _print_blocks(console, blocks)


def print_chapters(title: str, chapters: Iterable[Chapter]) -> None:
    with screen() as console:
        _write(console, title, style="bold")
        _print_chapters(console, chapters)


def _print_chapters(console: Console, chapters: Iterable[Chapter]) -> None:
    for chapter in chapters:
        _heading(console, chapter.title, "bold underline")
        _print_blocks(console, chapter.blocks)


def _print_decision(console: Console, outline: Outline) -> None:
    decision = outline.decision
    _heading(console, decision.headline, _ACTION_STYLES[decision.action])
    for label, text in decision.grounds.items():
        if len(label) > 2 * _LABEL_WIDTH:
            _write(console, f"{label}: {text}", indent=2)
        else:
            _write(console, text, indent=2, label=f"{label}:".ljust(_LABEL_WIDTH) + " ")
    for line, examples in outline.unfinished.items():
        _write(console, line, indent=2)
        for example in examples:
            _write(console, example, indent=4, style="dim")


def _print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    letters: dict[str, str] = {}
    for block in blocks:
        match block:
            case Heading():
                _heading(console, block.text)
            case Note():
                _write(console, block.text, label="· ")
            case Verdicts():
                _print_verdicts(console, block)
            case Card():
                line = block.line
                title = Text.assemble(plain(line.name), ": ", _verdict(line), f", against {plain(line.under)}")
                console.print(Text("  ") + title, soft_wrap=not console.is_terminal)
                for text in [*block.sentences, *(f"{verb}: {listing(names)}." for verb, names in block.tasks.items())]:
                    _write(console, text, indent=4)
            case SideBySide():
                letters = _print_side_by_side(console, block, letters)
            case CauseCard():
                _write(console, block.sentences[0], indent=2, label="· ")
                for text in block.sentences[1:]:
                    _write(console, text, indent=4, style="dim")
                for each in block.example:
                    _write(console, each.text, indent=6, label=f"{each.trial_id[:8]}  ")
            case Listing():
                _heading(console, block.title)
                for where, text in block.lines(_MOST_FINDINGS):
                    _write(console, f"{where}:", indent=2)
                    _write(console, text, indent=4, style="dim")
                if more := sum(finding.total for finding in block.found[_MOST_FINDINGS:]):
                    _write(console, f"and {more:,} more, which the report lists", indent=2)


def _verdict(line: VerdictLine) -> Text:
    return Text(line.verdict, f"{'italic' if 'provisional' in line.verdict else 'bold'} {_COLOURS[line.shade]}")


def _print_verdicts(console: Console, block: Verdicts) -> None:
    """If the table is too wide, each name gets a line of its own. If it still is, the last columns are dropped."""
    _heading(console, block.title)
    rows = [["", "", "verdict", *block.headings]]
    rows += [[plain(line.name), plain(line.under), line.verdict, *line.figures] for line in block.lines]
    widths = [max(map(cell_len, column)) + 2 if any(column[1:]) else 0 for column in zip(*rows, strict=True)]
    for crowded in (0, 1):
        if sum(widths) > console.width and widths[crowded] and (not crowded or sum(widths[:5]) > console.width):
            widths[crowded] = 0 if crowded else 2
    while sum(widths) > console.width and widths[5:]:
        widths.pop()

    def print_row(cells: list[str], verdict: Text, style: str = "") -> None:
        left = [
            set_cell_size(f"  {cell}", width) if width > 2 else " " * width
            for cell, width in zip(cells[:2], widths, strict=False)
        ]
        shown = ((cell, width) for cell, width in zip(cells[3:], widths[3:], strict=False) if width)
        right = [" " * (width - cell_len(cell)) + cell for cell, width in shown]
        verdict = Text("  ") + verdict if widths[2] else Text()
        verdict.align("left", widths[2])
        (row := Text.assemble(*left, verdict, *right)).rstrip()
        console.print(row, style=style, soft_wrap=not console.is_terminal)

    print_row(rows[0], Text("verdict"), "dim")
    for name, own in groupby(zip(block.lines, rows[1:], strict=True), key=lambda entry: entry[0].name):
        if widths[0] <= 2:
            _write(console, name, indent=2)
        for number, (line, cells) in enumerate(own):
            if line.under and not widths[1]:
                _write(console, line.under, indent=4, style="dim")
            print_row(["" if number else cells[0], *cells[1:]], _verdict(line))
    if block.note:
        _write(console, block.note, indent=2, style="dim")


def _print_side_by_side(console: Console, block: SideBySide, known: dict[str, str]) -> dict[str, str]:
    """Names that do not fit side by side are replaced by letters. Returns them, so that the key is printed once."""
    labels = block.names
    stub, widths = _widths(labels, block.sections)
    names = {label: label for label in labels}
    if stub + sum(widths) > console.width:
        letters = ("".join(name) for length in (1, 2, 3) for name in product(ascii_uppercase, repeat=length))
        names = dict(zip(labels, letters, strict=False))
        for label, name in names.items() if names != known else ():
            _write(console, label, indent=2, label=f"{name}  ")
    _print_table(console, list(names.values()), block.sections)
    for term, meaning in (each for section in block.sections for each in section.meanings.items()):
        _write(console, f"{term}: {meaning}", indent=2, style="dim")
    return names


def _widths(names: list[str], sections: list[Section]) -> tuple[int, list[int]]:
    rows = [row for section in sections for row in section.rows.values()]
    lengths = [cell_len(plain(label)) for section in sections for label in section.rows]
    stub = 2 + max((length for length in lengths if length <= _WIDEST_LABEL), default=0)
    gap = 1 if len(names) > 6 else 2
    return stub, [gap + max(cell_len(plain(value)) for value in column) for column in zip(names, *rows, strict=True)]


def _print_table(console: Console, names: list[str], sections: list[Section]) -> None:
    """This does not use rich's tables, which have no heading that spans columns, and which cut numbers to fit."""
    stub, widths = _widths(names, sections)
    width = max(widths) if stub + max(widths) * len(names) <= console.width else 0
    widths = [max(width, own) for own in widths]
    at_once = len(names) if stub + sum(widths) <= console.width else max(1, (console.width - stub) // max(widths))

    def line(label: str, values: list[str], first: int, style: str | None = None) -> None:
        cells = list(zip(map(plain, values), widths, strict=True))[first : first + at_once]
        row = "".join(" " * (room - cell_len(value)) + value for value, room in cells)
        console.print(set_cell_size(plain(label), stub) + row, style=style, soft_wrap=True)

    for first in range(0, len(names), at_once):
        console.print()
        line("", names, first, "bold")
        for section in sections:
            _write(console, section.title, style="bold")
            for label, values in section.rows.items():
                if is_long := cell_len(plain(label)) > _WIDEST_LABEL:
                    _write(console, label, indent=2)
                line("" if is_long else f"  {label}", values, first)


def _heading(console: Console, text: str, style: str = "bold") -> None:
    console.print()
    _write(console, text, style=style)


def _write(console: Console, text: str, indent: int = 0, style: str | None = None, label: str = "") -> None:
    """Print a text. It is wrapped in a terminal, but not in a pipe, where it may be searched."""
    whole, label = Text(plain(text)), plain(label)
    room = max(20, min(console.width, _WIDEST_PROSE) - indent - len(label))
    for line in whole.wrap(console, room) if console.is_terminal else whole.split():
        console.print(" " * indent + label + line.plain.rstrip(), style=style, soft_wrap=True)
        label = " " * len(label)
