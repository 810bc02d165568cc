"""What a report says, as blocks. The terminal, Markdown, the page and the notebook only draw them.

To add a section, write its method and name it in `Outline.chapters`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from evalkit.analysis import details
from evalkit.analysis.breakdown import Breakdown, Slice
from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.decision import Choice, choose
from evalkit.analysis.rules.finding import Weight
from evalkit.analysis.sources.store import read_study
from evalkit.analysis.stats.comparison import Comparison
from evalkit.report import commands, figures, notes, tables, verdicts, wording
from evalkit.report.blocks import Block, Card, Chapter, Heading, Listing, Note, SideBySide, VerdictLine, Verdicts
from evalkit.report.decision import Decision, interaction, state
from evalkit.report.scorecard import scorecard_blocks
from evalkit.report.tool_choices import tool_choices
from evalkit.report.why.sections import BEHAVIOUR, TOKENS, Why
from evalkit.store.results import Results
from evalkit.support.words import count, joined, listing

_MOST_NOTES = 8  # of what needs attention
_MOST_AT_FIRST, _MOST_FAILURES = 4, 20  # rows in each table of failures: on the first screen, and in the details
_CHANGE = "change (95% interval)"
_COSTS = {"total_tokens": "tokens", "cost_usd": "dollars", "result_bytes": "results"}
_SHOWN_IN_THE_TABLE = ("passes_less", "worse", "lost_tasks", "broken_scripts")  # findings that need no note
_LISTINGS = {
    "unsupported": "Unsupported tasks",
    "rejected": "Rejected calls",
    "changed": "Calls whose output changed from the recording",
}


@dataclass(frozen=True)
class Outline:
    choice: Choice
    by: str | None = None  # a column to split the effects by

    @classmethod
    def of(cls, results: Results, *, detailed: bool = True, **criteria: Any) -> Self:
        """Takes the keywords of `evalkit.compare`: baseline, metric, margin, better and effect."""
        return cls(choose(read_study(results, detailed=detailed, **criteria)))

    @property
    def study(self) -> StudyData:
        return self.choice.study

    @cached_property
    def breakdown(self) -> Breakdown:
        return Breakdown(self.study)

    @cached_property
    def decision(self) -> Decision:
        decision, groups = state(self.choice, self.breakdown), self.study.groups
        if decision.action != "none" or len(groups) != 1 or self.study.settings.tuning:
            return decision
        kinds = details.failures(self.study.store, groups[0], "kind")
        failed = ", ".join(f"{counts[0]:,} {tables.kind_name(kind)}" for kind, counts in kinds.items())
        return replace(decision, grounds=({"Not passed": f"{failed}."} if failed else {}) | decision.grounds)

    @cached_property
    def unfinished(self) -> dict[str, list[str]]:
        return notes.unfinished(self.study)

    @cached_property
    def notes(self) -> dict[Group, list[str]]:
        return {group: list(notes.notes(self.study, group)) for group in self.study.groups}

    @cached_property
    def listed(self) -> dict[Group, dict[str, list[details.Listed]]]:
        return {group: details.listed(self.study.store, group) for group in self.study.groups}

    @cached_property
    def overview(self) -> list[Block]:
        """What goes on one screen with the decision: a table of the variants, and whatever needs attention."""
        if self.study.settings.tuning or not self.study.groups:
            return []
        blocks: list[Block] = [self._variants(), *scorecard_blocks(self.choice)]
        if self.by:
            blocks.append(self._slices(f"By {self.by}", self.breakdown.by(self.by)))
        if not self.choice.cases:  # with nothing to compare, the mistakes are the result
            blocks += self._by_agent(lambda group: self._side_by_side(group, tool_choices(self.study.store, group)[0]))
            blocks += self._explained(lambda why: why.failures(_MOST_AT_FIRST, with_choices=False))
        found = list({note.text: note for note in self._needing_attention()}.values())
        if found[_MOST_NOTES:]:
            found[_MOST_NOTES - 1 :] = [Note(f"The details have {len(found) - _MOST_NOTES + 1} more notes.")]
        return [*blocks, *map(Note, self.study.labels.key), *found]

    @cached_property
    def chapters(self) -> list[Chapter]:
        if self.study.settings.tuning:
            return []
        on_these = f"Verdicts on {self.study.criteria.metric.label}, on these tasks"
        cards = self._by_agent(lambda group: self._cards(group, group.comparisons))
        chapters = [
            Chapter("verdicts", "Verdicts", on_these, cards),
            Chapter("effects", "Effects", "Effect of each setting, averaged over the others", self._effects()),
            Chapter("why", "Behaviour", BEHAVIOUR, self._explained(lambda why: why.differences(most_leads=3))),
            Chapter("failures", "Why it failed", "Why it failed", self._by_agent(self._failures)),
            Chapter("tokens", "Tokens", TOKENS, self._explained(Why.tokens)),
            Chapter("figures", "Figures", "Figures, side by side", self._by_agent(self._figures)),
        ]
        if self.study.groups and not self.study.is_quick_to_explain:
            chapters[2].blocks.append(Note(f"For a study so large, run {commands.on_study(self.study, 'explain')}"))
        return [chapter for chapter in chapters if chapter.blocks]

    def names(self, group: Group) -> list[str]:
        return list(map(self.name, group.variants))

    def name(self, variant: str) -> str:
        return variant_name(self.choice, variant)

    def _by_agent(self, blocks_of: Callable[[Group], Iterable[Block]]) -> list[Block]:
        blocks: list[Block] = []
        for group in self.study.groups:
            if own := list(blocks_of(group)):
                blocks += [Heading(group.agent), *own] if self.study.groups[1:] else own
        return blocks

    def _explained(self, blocks_of: Callable[[Why], Iterable[Block]]) -> list[Block]:
        return self._by_agent(lambda group: blocks_of(why) if (why := self._why(group)) else ())

    def _why(self, group: Group) -> Why | None:
        study = self.study
        return Why(group, study.explanations[group], study.labels, self.name) if study.is_quick_to_explain else None

    def _side_by_side(self, group: Group, sections: list[tables.Section]) -> list[Block]:
        return [SideBySide(group, self.names(group), sections)] if sections else []

    def _variants(self) -> Verdicts:
        """Every variant under every agent. Columns that have nothing to say are left out."""
        study, rows = self.study, dict[str, list[tuple[VerdictLine, dict[str, str]]]]()
        for group in study.groups:
            under, items = study.agent_name(group), dict(enumerate(group.comparisons, 1))
            for row, variant in enumerate(group.variants):
                item = items.get(row)
                plain = VerdictLine(study.labels(variant), under, "", "plain", [])
                line = verdict_line(self.choice, group, item, under) if item else plain
                rows.setdefault(variant, []).append((line, _key_figures(group, row, item)))
        entries = [entry for own in rows.values() for entry in own]
        used = {heading for _, shown in entries for heading, value in shown.items() if value}
        headings = [each for each in ("passed", _CHANGE, "tasks", *_COSTS.values(), "size", "used") if each in used]
        for line, shown in entries:
            line.figures.extend(shown.get(heading, "") for heading in headings)
        items_seen = [item for group in study.groups for item in group.comparisons]
        baseline = study.labels(study.baseline or study.groups[0].variants[0])
        against = f"{study.criteria.metric.label.capitalize()} on these tasks, against {baseline}"
        lines = [line for line, _ in entries]
        return Verdicts(against if items_seen else "Trials", headings, lines, _allowance(items_seen))

    def _slices(self, title: str, slices: Sequence[Slice]) -> Verdicts:
        lines: dict[str, list[VerdictLine]] = {}
        for each in slices:
            under = joined(each.value, "all models" if each.is_pooled else self.study.agent_name(each.group), by=", ")
            for item in each.items:
                line = verdict_line(self.choice, each.group, item, under, _change(item), f"{item.estimate.tasks:,}")
                lines.setdefault(line.name, []).append(line)
        note = _allowance(item for each in slices for item in each.items)
        return Verdicts(title, [_CHANGE, "tasks"], [line for own in lines.values() for line in own], note)

    def _needing_attention(self) -> Iterator[Note]:
        """The notes for the first screen, the gravest first. The decision has those on its own variant."""
        study = self.study
        for case in (case for case in self.choice.cases if case.variant != self.decision.variant):
            name = joined(study.labels(case.variant), study.agent_name(case.group), by=", ")
            for finding in (each for each in case.findings if each.fails_every_gate or each.code == "edited_since"):
                if finding.code not in _SHOWN_IN_THE_TABLE:
                    text = f"{name}: {wording.detail(finding, case)}"
                    yield Note(text, case.group, case.variant, finding.figures.get("tasks", ()))
        for group in study.groups:
            yield from map(Note, [wording.SCRIPT_CAVEAT] * group.scripted + self.notes[group])
            for kind, found in self.listed[group].items():
                for each in found[:2]:
                    variants = listing(list(map(study.labels, each.variants)), 2)
                    where = f"under {variants}: {listing(each.names, 3, each.total)}"
                    yield Note(f"{_LISTINGS[kind]}, {where} ({figures.gist(each.text).rstrip('.')}).")
                if more := sum(each.total for each in found[2:]):
                    yield Note(f"{_LISTINGS[kind]}: {more:,} more, which the details list.")
        if study.needless:
            tasks = count(len(study.needless), "first-call task")
            yield Note(f"{tasks} needed no trial, since every variant presents the same.")

    def _cards(self, group: Group, items: list[Comparison]) -> Iterator[Block]:
        for item in items:
            line = verdict_line(self.choice, group, item, self.study.labels(item.contrast.baseline))
            sentences = verdicts.explanation(self.choice.case_of(group, item))
            variant = group.variants[item.contrast.pairs[0][1]]
            if line.name != variant == item.contrast.variant:
                sentences.append(f"Its stored label, for --variant, is: {variant}")
            yield Card(group, variant, line, sentences, figures.moved_tasks(item))

    def _effects(self) -> list[Block]:
        blocks: list[Block] = [Note(interaction(self.study, found)) for found in self.breakdown.found]
        slices = [each for each in self.breakdown.by_agent if each.group.effects]
        if any(each.is_pooled for each in slices):
            return [*blocks, self._slices("Under each model, and pooled over them", slices)]
        return blocks + self._by_agent(lambda group: self._cards(group, group.effects))

    def _failures(self, group: Group) -> Iterator[Block]:
        choices, on_tools = tool_choices(self.study.store, group)
        yield from self._side_by_side(group, tables.failures(self.study.store, group))
        if why := self._why(group):
            yield from why.failures(_MOST_FAILURES, with_choices=False)
        yield from self._side_by_side(group, choices if self.choice.cases else [])  # or else the overview has them
        yield from map(Note, on_tools)
        for kind, found in self.listed[group].items():
            if found:
                yield Listing(group, _LISTINGS[kind], found, self.study.labels)

    def _figures(self, group: Group) -> Iterator[Block]:
        yield from (note for note in map(Note, self.notes[group]) if note not in self.overview)
        yield from self._side_by_side(group, tables.side_by_side(self.study.store, group))


def sides_outline(studies: list[StudyData], other_tasks: list[str]) -> list[Block]:
    """The comparisons of sides other than variants, such as two studies. They lead to no decision."""
    study = replace(studies[0], groups=[group for each in studies for group in each.groups])
    choice, lines, remarks = Choice(study, []), [], notes.left_out(other_tasks)
    for group in study.groups:
        for item in group.comparisons:
            levels = " → ".join(map(item.metric.level, (item.estimate.baseline_mean, item.estimate.variant_mean)))
            shown = [figures.change(item.estimate), levels] if item.measured else ["–", "–"]
            lines.append(verdict_line(choice, group, item, study.agent_name(group), *shown))
            remarks += verdicts.remarks(choice.case_of(group, item), *Weight)
    title = f"{study.criteria.metric.label.capitalize()} on these tasks, against {study.baseline}"
    return [Verdicts(title, [_CHANGE, "level"], lines), *map(Note, dict.fromkeys(remarks))]


def variant_name(choice: Choice, variant: str) -> str:
    """A variant's name in a table or chart without verdicts. It says so if the variant is ruled out."""
    return choice.study.labels(variant) + " (ruled out)" * (variant in choice.ruled_out)


def verdict_line(choice: Choice, group: Group, item: Comparison, under: str, *shown: str) -> VerdictLine:
    word, shade = verdicts.standing(choice, choice.case_of(group, item))
    return VerdictLine(choice.study.labels(item.contrast.variant), under, word, shade, list(shown))


def _key_figures(group: Group, row: int, item: Comparison | None) -> dict[str, str]:
    passed, used = group.cells.measures["passed"], group.cells.measures.get("used_tool")
    shown = {"passed": f"{passed.total[row].sum():,.0f}/{passed.count[row].sum():,}"}
    if used and len({each.setup for each in group.facts}) > 1 and (trials := used.count[row].sum()):
        shown["used"] = f"{used.total[row].sum() / trials:.0%}"
    if item is None:
        return shown
    moved = item.changes * group.scripted
    fates = {"lost": (item.pairing.dropped | (moved < 0)).sum(), "gained": (item.pairing.gained | (moved > 0)).sum()}
    shown["tasks"] = ", ".join(f"{tasks:,} {fate}" for fate, tasks in fates.items() if tasks)
    if not (group.scripted and item.metric.name == "passed"):  # a script's tasks say it all
        shown[_CHANGE] = _change(item)
    for name, cost in item.costs.items():
        if name in _COSTS and cost.baseline_mean > 0 and cost.difference:
            shown[_COSTS[name]] = figures.relative(cost)
    old, new = group.facts[0].size, group.facts[row].size
    if group.scripted and old and new and old != new:
        shown["size"] = figures.signed_share(new / old - 1)
    return shown


def _change(item: Comparison) -> str:
    return figures.change(item.estimate).replace(" points", "") if item.measured else "–"


def _allowance(items: Iterable[Comparison]) -> str:
    if not any(map(figures.seems_decided, items)):
        return ""
    return "More variants or runs need more evidence, so a verdict can be inconclusive though its interval excludes 0."
