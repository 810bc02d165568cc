"""The outline as Markdown, for a job summary or a pull request."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from evalkit.analysis.gate import Requirement
from evalkit.report.blocks import Block, Card, CauseCard, Heading, Listing, Note, SideBySide, Verdicts
from evalkit.report.formats.exports import failure_text
from evalkit.report.outline import Outline
from evalkit.support.terminal import plain
from evalkit.support.words import listing

_MOST_FINDINGS = 40


def as_markdown(outline: Outline, requirements: Sequence[Requirement]) -> str:
    study, decision = outline.study, outline.decision
    parts = [f"# Study {_text(study.name)}", _text(study.question or ""), f"## {_text(decision.headline)}"]
    parts.append("\n".join(f"- **{_text(label)}:** {_text(text)}" for label, text in decision.grounds.items()))
    if outline.unfinished:
        parts += ["Unfinished trials, by cause:", _bullets(list(outline.unfinished))]
    if step := decision.next_step:
        parts += [_text(step.purpose), textwrap.indent(plain(step.command), "    ")]
    if failed := [text for each in requirements if (text := failure_text(study, each))]:
        parts += ["## Requirements that were not met", _bullets(failed)]
    parts += [part for block in outline.overview for part in _drawn(block)]
    for chapter in outline.chapters:
        parts += [f"## {_text(chapter.title)}", *(part for block in chapter.blocks for part in _drawn(block))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _drawn(block: Block) -> Iterator[str]:
    match block:
        case Heading():
            yield f"### {_text(block.text)}"
        case Note():
            yield _text(block.text)
        case Verdicts():
            rows = [["", "verdict", *block.headings], [":--", ":--", *["--:"] * len(block.headings)]]
            for line in block.lines:
                rows.append([_text(", ".join(filter(None, [line.name, line.under]))), line.verdict, *line.figures])
            yield from (f"### {_text(block.title)}", _table(rows), block.note)
        case Card():
            yield f"**{_text(block.line.name)}: {block.line.verdict}**, against {_text(block.line.under)}"
            yield _bullets([*block.sentences, *(f"{verb}: {listing(names)}." for verb, names in block.tasks.items())])
        case SideBySide():
            variants = block.names
            rows = [["", *map(_text, variants)], [":--", *["--:"] * len(variants)]]
            for section in block.sections:
                rows.append([f"**{section.title}**", *[""] * len(variants)])
                rows += [[_text(label), *values] for label, values in section.rows.items()]
            yield _table(rows)
            yield _bullets([f"{term}: {text}" for each in block.sections for term, text in each.meanings.items()])
        case CauseCard():
            yield _text(" ".join(block.sentences))
            yield _bullets([f"{line.text} (trial {line.trial_id[:8]})" for line in block.example])
        case Listing():
            lines = [f"{where}: {text}" for where, text in block.lines(_MOST_FINDINGS)]
            more = ["and more, which the report lists"] if block.found[_MOST_FINDINGS:] else []
            yield from (f"### {block.title}", _bullets([*lines, *more]))


def _table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines if line)


def _text(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is never markup."""
    line = " ".join(plain(text).split())
    line = re.sub(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=[^\s\d])", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)
