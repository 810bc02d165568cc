"""What a report says, as typed blocks. The terminal, Markdown, the page and the notebook only draw them.

To add a section, write its function and name it in `Outline.chapters`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from evalkit.analysis import words
from evalkit.analysis.breakdown import Slice, sentence
from evalkit.analysis.decision import Decision
from evalkit.analysis.findings import Finding
from evalkit.analysis.review import GroupReview, Review
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.summary import Group
from evalkit.report import tables
from evalkit.report.tables import Section

_MOST_ROWS = 20  # of failures by tool or tag
_MOST_NOTES = 8  # of what needs attention


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Line:
    """One variant or setting under one agent, in a table of verdicts."""

    name: str
    under: str  # the agent, or the part of the trials; empty if there is only one
    verdict: str
    shade: str  # a verdict's name, which colours it
    figures: list[str]


@dataclass(frozen=True)
class Verdicts:
    title: str
    headings: list[str]  # of each line's figures
    lines: list[Line]
    note: str = ""


@dataclass(frozen=True)
class Card:
    """One comparison in full."""

    group: Group
    variant: str  # whose transcripts show it
    line: Line  # `under` is what it is compared with
    sentences: list[str]
    tasks: dict[str, list[str]] = field(default_factory=dict)  # those that changed, under their headings


@dataclass(frozen=True)
class SideBySide:
    group: Group
    sections: list[Section]


@dataclass(frozen=True)
class Findings:
    group: Group
    title: str
    found: list[Finding]


Block = Heading | Note | Verdicts | Card | SideBySide | Findings


@dataclass(frozen=True)
class Chapter:
    id: str
    name: str  # short, for a menu
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Outline:
    review: Review
    decision: Decision
    by: str | None = None  # a column to split the effects by

    @property
    def unfinished(self) -> list[str]:
        """A line for each cause. Trials that are under way are not missing."""
        return [] if self.review.summary.is_running else tables.unfinished(self.review)

    @cached_property
    def overview(self) -> list[Block]:
        """What goes on one screen with the decision: a table of the variants, and whatever needs attention."""
        review = self.review
        if review.is_tuning or not review.groups:
            return []
        blocks: list[Block] = [_variants(review)]
        if self.by:
            blocks.append(_slices(review, f"By {self.by}", review.breakdown.by(self.by)))
        if not review.cases:  # with nothing to compare, the mistakes are the result
            blocks += self._by_agent(_confusions)
        said = " ".join(self.decision.grounds.values())
        notes = [note for note in dict.fromkeys(_needing_attention(review, self.decision)) if note not in said]
        if notes[_MOST_NOTES:]:
            notes[_MOST_NOTES - 1 :] = [f"The details have {len(notes) - _MOST_NOTES + 1} more notes."]
        return [*blocks, *map(Note, notes)]

    @cached_property
    def chapters(self) -> list[Chapter]:
        review = self.review
        if review.is_tuning:
            return []
        on_these = f"Verdicts on {review.summary.criteria.metric.label}, on these tasks"
        chapters = [
            Chapter("verdicts", "Verdicts", on_these, self._by_agent(_verdicts)),
            Chapter("effects", "Effects", "Effect of each setting, averaged over the others", _effects(review)),
            Chapter("failures", "Why it failed", "Why it failed", self._by_agent(_failures)),
            Chapter("figures", "Figures", "Figures, side by side", self._by_agent(_figures)),
        ]
        said = [block for block in self.overview if isinstance(block, Note)]
        for chapter in chapters:
            chapter.blocks[:] = [block for block in chapter.blocks if not (isinstance(block, Note) and block in said)]
        return [chapter for chapter in chapters if chapter.blocks]

    def _by_agent(self, blocks_of: Callable[[Review, GroupReview], Iterable[Block]]) -> list[Block]:
        blocks: list[Block] = []
        for part in self.review.groups:
            if own := list(blocks_of(self.review, part)):
                blocks += [Heading(str(part.group.agent)), *own] if self.review.groups[1:] else own
        return blocks


def shade(item: Comparison) -> str:
    return "worse" if item.passes_less else item.suite.verdict


def named(finding: Finding, most: int = 40) -> str:
    return words.listing(finding.names, most, finding.total)


def _variants(review: Review) -> Verdicts:
    """Every variant under every agent. Columns that have nothing to say are left out."""
    summary, metric = review.summary, review.summary.criteria.metric
    rows: dict[str, list[tuple[Line, dict[str, str]]]] = {}
    for group in summary.groups:
        under = summary.agent_name(group) if summary.groups[1:] else ""
        items = {item.contrast.variant: item for item in group.comparisons}
        for row, name in enumerate(group.variants):
            item = items.get(name)
            line = Line(name, under, review.verdict(item) if item else "", shade(item) if item else "plain", [])
            rows.setdefault(name, []).append((line, _key_figures(group, row, item)))
    entries = [entry for own in rows.values() for entry in own]
    headings = [heading for heading in entries[0][1] if any(figures.get(heading) for _, figures in entries)]
    headings += dict.fromkeys(key for _, figures in entries for key in figures if figures[key] and key not in headings)
    for line, figures in entries:
        line.figures.extend(figures.get(heading, "") for heading in headings)
    items_seen = [item for group in summary.groups for item in group.comparisons]
    title = f"{metric.label.capitalize()} on these tasks, against {summary.baseline}" if items_seen else "Trials"
    return Verdicts(title, headings, [line for line, _ in entries], _allowance(items_seen))


def _key_figures(group: Group, row: int, item: Comparison | None) -> dict[str, str]:
    passed, used = group.cells.measures["passed"], group.cells.measures.get("used_tool")
    figures = {"passed": f"{passed.total[row].sum():,.0f}/{passed.count[row].sum():,}"}
    is_fact = group.agent.scripted and item is not None and item.metric.name == "passed"  # its tasks say it all
    figures["change (95% interval)"] = _change(item) if item and not is_fact else ""
    if item:
        lost, gained = len({*item.lost, *item.script_losses}), len({*item.gained, *item.script_gains})
        figures["tasks"] = ", ".join(
            f"{tasks:,} {fate}" for fate, tasks in {"lost": lost, "gained": gained}.items() if tasks
        )
        costs = {cost.metric.name: cost for cost in item.costs if cost.baseline_mean > 0 and cost.difference}
        for name, heading in {"total_tokens": "tokens", "result_bytes": "results"}.items():
            figures[heading] = (
                words.signed_share(costs[name].difference / costs[name].baseline_mean) if name in costs else ""
            )
        old, new = item.presentation_bytes or (0, 0)
        figures["size"] = words.signed_share(new / old - 1) if group.agent.scripted and old != new else ""
    is_between_setups = len({each["server"] for each in group.definitions}) > 1 or any(
        '"files":' in each["presentation"] for each in group.definitions
    )
    if used and is_between_setups and (trials := used.count[row].sum()):
        figures["used"] = f"{used.total[row].sum() / trials:.0%}"
    return figures


def _change(item: Comparison) -> str:
    if not item.measured:
        return "–"
    return words.change(item.estimate).replace(" points", "")


def _allowance(items: Iterable[Comparison]) -> str:
    if not any(map(words.seems_decided, items)):
        return ""
    return "A verdict allows for the number of variants and looks, so it can be open where an interval excludes 0."


def _slices(review: Review, title: str, slices: Sequence[Slice]) -> Verdicts:
    names = {group.agent: review.summary.agent_name(group) for group in review.summary.groups if review.groups[1:]}
    lines: dict[str, list[Line]] = {}
    for each in slices:
        under = ", ".join(filter(None, [each.value, names.get(each.agent, "all models" if names else "")]))
        for item in each.leading:
            figures = [_change(item), f"{item.estimate.tasks:,}"]
            line = Line(item.contrast.variant, under, review.verdict(item), shade(item), figures)
            lines.setdefault(line.name, []).append(line)
    note = _allowance(item for each in slices for item in each.leading)
    return Verdicts(title, ["change (95% interval)", "tasks"], [line for own in lines.values() for line in own], note)


def _needing_attention(review: Review, decision: Decision) -> Iterator[str]:
    """The gravest first."""
    for case in review.cases:
        if case.variant != decision.variant:
            # Where a variant is worse overall, most of its tags are too.
            for objection in case.objections[:1] if case.item.worse else case.objections:
                yield f"{case.variant}{case.under}: {objection.detail or objection.clause + '.'}"
    for part in review.groups:
        yield from part.result_notes(part.group.variants)
        yield from _notes(part)
        for title, found in _findings(part.group).items():
            for each in found[:2]:
                under = words.listing(each.variants, 2)
                yield f"{title}, under {under}: {named(each, 3)} ({tables.gist(each.text).rstrip('.')})."
            if more := sum(each.total for each in found[2:]):
                yield f"{title}: {more:,} more, which the details list."
    if needless := review.summary.needless:
        yield f"{words.count(len(needless), 'first-call task')} needed no trial, since every variant presents the same."


def _notes(part: GroupReview) -> list[str]:
    caveat = [words.SCRIPT_CAVEAT] if part.group.agent.scripted else []
    return [*caveat, *part.group.notes, *part.cut_notes(part.group.variants)]


def _findings(group: Group) -> dict[str, list[Finding]]:
    lists = {
        "Unsupported tasks": group.unsupported,
        "Rejected calls": group.rejected,
        "Calls whose output changed from the recording": group.changed,
    }
    return {title: found for title, found in lists.items() if found}


def _verdicts(review: Review, part: GroupReview) -> Iterator[Block]:
    for item in part.group.comparisons:
        against = [each.detail for each in review.objections(part.group, item)]
        yield _card(
            review, part.group, item, [*against, *part.cautions(item), *part.result_notes([item.contrast.variant])]
        )


def _card(review: Review, group: Group, item: Comparison, remarks: Sequence[str] = ()) -> Card:
    line = Line(item.contrast.variant, item.contrast.baseline, review.verdict(item), shade(item), [])
    sentences = [
        " ".join([words.meaning(item), *remarks]).strip(),
        *words.evidence(item),
        words.advice(item),
        words.beyond(item),
    ]
    moved = {"Broke": item.suite_broke, "Fixed": item.suite_fixed} if item.estimate.exact else words.moved_tasks(item)
    if item.steady or item.is_cached:
        moved = {"Broke": item.broke, "Fixed": item.fixed}
    tasks = {
        heading: names
        for heading, names in {"Could not run": item.lost, "Gained": item.gained, **moved}.items()
        if names
    }
    return Card(group, group.variants[item.contrast.pairs[0][1]], line, list(filter(None, sentences)), tasks)


def _effects(review: Review) -> list[Block]:
    groups, pooled = [group for group in review.summary.groups if group.effects], review.breakdown.pooled
    blocks: list[Block] = [Note(sentence(found)) for found in review.breakdown.findings]
    if pooled and pooled.effects:
        slices = [*(Slice(each.agent, "", each.cells, [], each.effects) for each in groups), pooled]
        return [*blocks, _slices(review, "Under each model, and pooled over them", slices)]
    for group in groups:
        blocks += [Heading(str(group.agent))] if review.groups[1:] else []
        blocks += [_card(review, group, item) for item in group.effects]
    return blocks


def _confusions(review: Review, part: GroupReview) -> Iterator[Block]:
    if sections := tables.tool_choices(part.tools):
        yield SideBySide(part.group, sections)


def _failures(review: Review, part: GroupReview) -> Iterator[Block]:
    if sections := tables.failures(part, _MOST_ROWS):
        yield SideBySide(part.group, sections)
    if review.cases:  # or else the overview has them
        yield from _confusions(review, part)
    yield from map(Note, tables.tool_notes(part.tools))
    yield from (Findings(part.group, title, found) for title, found in _findings(part.group).items())


def _figures(review: Review, part: GroupReview) -> Iterator[Block]:
    yield from (Note(note) for note in _notes(part) if note != words.SCRIPT_CAVEAT)
    for sections in (tables.side_by_side(part.group, review.summary.criteria.metric), tables.behaviour(part.group)):
        if sections:
            yield SideBySide(part.group, sections)
