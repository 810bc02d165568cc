"""The comparison that ends every sweep, for a terminal of 80 columns or more."""

from collections.abc import Mapping
from itertools import product
from string import ascii_uppercase

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.review import GroupReview, Review, review_study
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.words import details
from evalkit.report import content, failure_tables, grounds, headlines, terms, tool_tables
from evalkit.report.recommendation import Recommendation, recommend
from evalkit.store.results import Results
from evalkit.support.terminal import plain, screen

_COLOURS = {"better": "green", "no_worse": "green", "worse": "red", "inconclusive": "yellow"}
_ACTION_STYLES = {"ship": "bold green", "keep": "bold blue", "open": "bold yellow", "none": "bold"}
_LABEL_WIDTH = len("How sure:")
_MOST_ROWS = 8
_MOST_FINDINGS = 40
_WIDEST_PROSE = 120


def print_comparison(results: Results) -> None:
    review = review_study(results)
    print_review(review, recommend(review))


def print_review(review: Review, recommendation: Recommendation) -> None:
    """The recommendation comes last, since that is what stays on the screen. Its headline also comes first."""
    summary = review.summary
    with screen() as console:  # one write, and in a notebook one output
        _write(console, f"Study {summary.study}", style="bold")
        if summary.question:
            _write(console, summary.question)
        _write(console, recommendation.headline, style=_ACTION_STYLES[recommendation.action])
        if not review.is_tuning:
            for part in review.groups:
                _print_group(console, summary, part)
        _print_recap(console, summary, headlines.across_agents(summary))
        _print_recommendation(console, review, recommendation)


def _print_recommendation(console: Console, review: Review, recommendation: Recommendation) -> None:
    console.print()
    _write(console, "─" * min(console.width, 80), style="dim")
    _write(console, recommendation.headline, style=_ACTION_STYLES[recommendation.action])
    for label, text in recommendation.grounds.items():
        _write(console, text, indent=2, label=f"{label}:".ljust(_LABEL_WIDTH) + " ")
    for cause in review.causes[: failure_tables.MOST_CAUSES]:
        _write(console, failure_tables.cause_line(cause), indent=2)
        for example in failure_tables.examples(cause):
            _write(console, example, indent=4, style="dim")
    if other_causes := failure_tables.other_causes(review):
        _write(console, other_causes, indent=2)
    if step := recommendation.next_step:
        _write(console, step.purpose)
        console.print(f"  {plain(step.command)}", soft_wrap=True)  # on one line, so that it can be copied


def _print_group(console: Console, summary: Summary, part: GroupReview) -> None:
    group = part.group
    _heading(console, str(group.agent))
    for note in content.notes(group) + failure_tables.cut_notes(part, group.variants):
        _write(console, note)

    tables = [content.side_by_side(group), failure_tables.sections(part, _MOST_ROWS), tool_tables.sections(part.tools)]
    sections = [section for table in tables for section in table]
    names = _short_names(console, group.variants, sections)
    if list(names.values()) != group.variants:
        console.print()
        for label, name in names.items():
            _write(console, f"{name}  {label}", indent=2)
    _print_findings(console, group, names)
    unexplained = terms.explained(sections)
    for table in filter(None, tables):
        _print_table(console, list(names.values()), table)
        for term in terms.explained(table):
            if meaning := unexplained.pop(term, None):
                _write(console, f"{term}: {meaning}", indent=2, style="dim")
    for note in tool_tables.notes(part.tools):
        _write(console, note)

    if group.comparisons:
        _heading(console, f"Verdicts on {summary.criteria.metric.label}, on these tasks, against {group.variants[0]}")
    for item in group.comparisons:
        name = names[item.contrast.variant]
        _print_verdict(console, summary, item, "  ".join(dict.fromkeys([name, item.contrast.variant])))
        for caution in grounds.cautions(part, item):
            _write(console, caution, indent=4)
    if group.effects:
        _heading(console, "Effect of each setting, averaged over the others")
    for item in group.effects:
        _print_verdict(console, summary, item, f"{item.contrast.variant} against {item.contrast.baseline}")
    _print_recap(console, summary, headlines.recap(group, names))


def _print_findings(console: Console, group: Group, names: Mapping[str, str]) -> None:
    for heading, found in content.findings(group).items():
        _heading(console, heading)
        for finding in found[:_MOST_FINDINGS]:
            variants = ", ".join(names[variant] for variant in finding.variants)
            _write(console, f"{content.named(finding)}, under {variants}:", indent=2)
            _write(console, finding.text, indent=4, style="dim")
        if more := sum(finding.total for finding in found[_MOST_FINDINGS:]):
            _write(console, f"and {more:,} more, which the report lists", indent=2)


def _print_recap(console: Console, summary: Summary, recap: headlines.Recap | None) -> None:
    if recap is None:
        return
    _heading(console, recap.title)
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="")
    table.add_column("", overflow="fold")
    table.add_column("verdict", overflow="fold")
    for heading in recap.headings:
        table.add_column(heading, justify="right", overflow="fold")
    for name, item, figures in recap.rows:
        table.add_row(Text(plain(name)), _verdict(summary, item), *figures)
    console.print(table)
    if recap.note:
        _write(console, recap.note, indent=2, style="dim")


def _verdict(summary: Summary, item: Comparison) -> Text:
    weight = "bold" if summary.complete else "italic"
    return Text(headlines.verdict(summary, item), f"{weight} {_COLOURS[headlines.shade(item)]}")


def _short_names(console: Console, variants: list[str], sections: list[content.Section]) -> Mapping[str, str]:
    """The labels themselves, or letters where the labels do not fit side by side."""
    stub, widths = _widths(variants, sections)
    if stub + sum(widths) <= console.width:
        return {label: label for label in variants}
    letters = ("".join(name) for length in (1, 2, 3) for name in product(ascii_uppercase, repeat=length))
    return dict(zip(variants, letters, strict=False))


def _widths(names: list[str], sections: list[content.Section]) -> tuple[int, list[int]]:
    rows = [row for section in sections for row in section.rows.values()]
    stub = 2 + max(cell_len(plain(label)) for section in sections for label in section.rows)
    gap = 1 if len(names) > 6 else 2
    return stub, [gap + max(cell_len(plain(value)) for value in column) for column in zip(names, *rows, strict=True)]


def _print_table(console: Console, names: list[str], sections: list[content.Section]) -> None:
    """Laid out by hand, since rich's tables have no heading that spans columns, and cut numbers to fit."""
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
                line(f"  {label}", values, first)


def _print_verdict(console: Console, summary: Summary, item: Comparison, title: str) -> None:
    console.print(Text.assemble("  ", plain(title), ": ", _verdict(summary, item)), soft_wrap=True)
    for text in details(item):
        _write(console, text, indent=4)


def _heading(console: Console, text: str) -> None:
    console.print()
    _write(console, text, style="bold")


def _write(console: Console, text: str, indent: int = 0, style: str | None = None, label: str = "") -> None:
    """Wrapped at words in a terminal; whole in a pipe, so that it can be searched."""
    whole, label = Text(plain(text)), plain(label)
    room = max(20, min(console.width, _WIDEST_PROSE) - indent - len(label))
    for line in whole.wrap(console, room) if console.is_terminal else whole.split():
        console.print(" " * indent + label + line.plain.rstrip(), style=style, soft_wrap=True)
        label = " " * len(label)
