"""An explanation as blocks of a report. Each count has the filter that opens its trials."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.explain.behaviours import Kind, behaviour_name
from evalkit.analysis.explain.causes import Cause
from evalkit.analysis.explain.explanation import Explanation
from evalkit.analysis.explain.failures import ErrorGroup, ToolUse, WrongStep
from evalkit.analysis.explain.tokens import TokenSource
from evalkit.calls import UNKNOWN_TOOL
from evalkit.report.blocks import Bars, Block, CauseCard, Chapter, ExampleLine, Heading, Note, SideBySide
from evalkit.report.commands import on_study
from evalkit.report.tables import Section
from evalkit.report.why import wording
from evalkit.report.wording import SCRIPT_CAVEAT
from evalkit.support.words import count

T = TypeVar("T", WrongStep, ErrorGroup, ToolUse, TokenSource)

BEHAVIOUR, TOKENS = "What the agent does differently", "Where the tokens go"
_MOST_SOURCES = 6  # the others are shown as one
_OTHER_SOURCES = "all else"


@dataclass(frozen=True)
class Why:
    """The blocks for one agent."""

    group: Group
    explanation: Explanation
    name: Callable[[str], str]  # of a variant, in a sentence
    heading: Callable[[str], str]  # of its column

    @property
    def names(self) -> list[str]:
        return list(map(self.heading, self.explanation.variants))

    def differences(self, *, most_leads: int) -> Iterator[Block]:
        """The causes, at most `most_leads` leads for each variant, and a table of behaviours."""
        explanation, sizes = self.explanation, self.explanation.activity.sizes
        if self.names[1:] and explanation.behaviours:
            found: list[Block] = [self._card(cause) for cause in explanation.causes if not cause.is_lead]
            yield from found or [Note("No behaviour goes with a difference in passes or in cost beyond chance.")]
            by_variant = map(explanation.causes_of, explanation.variants[1:])
            leads = [[cause for cause in own if cause.is_lead] for own in by_variant]
            if any(leads):
                yield Heading("Leads, which may be chance")
            yield from (self._card(cause) for own in leads for cause in own[:most_leads])
        section = Section("Trials in which the agent…")
        for behaviour in explanation.telling:
            values = [f"{shown:,}" for shown in explanation.counts(behaviour.trials)]
            section.add(wording.phrase(behaviour), values, behaviour=behaviour.name)
        if section.rows:
            section.add("out of", [f"{size:,}" for size in sizes])
        yield from self._table([section])
        if any(sizes) and (unknown := len(explanation.activity.arm) - sum(sizes)):
            yield Note(f"Left out, with no calls on record: {count(unknown, 'trial')}.")

    def failures(self, most: int, *, with_choices: bool = True) -> Iterator[Block]:
        """A table of what went wrong. Each of its sections has at most `most` rows."""
        explanation = self.explanation
        steps = [each for each in explanation.wrong_steps if with_choices or not each.kind.startswith("wrong_")]
        first = Section("Failed trials, by their first wrong step")
        for label, own in self._rows(first, steps, wording.wrong_step_label, lambda step: len(step.trials), most):
            values = [f"{len(step.trials):,}" if step else "0" for step in own]
            first.add(label, values, behaviour=_any(own).name)

        rates = Section("Calls that ended in an error, by tool")
        failing = {use.tool for use in explanation.tool_uses if use.errors} - {UNKNOWN_TOOL}
        uses = [use for use in explanation.tool_uses if failing and (use.tool in failing or not self.names[1:])]
        for tool, used in self._rows(rates, uses, lambda use: use.tool, lambda use: use.errors, most):
            rates.add(tool, list(map(_error_rate, used)), behaviour=behaviour_name(Kind.ANY_ERROR, tool))

        errors = Section("Trials with each error (and how many of them failed)")
        for label, groups in self._rows(errors, explanation.errors, _error_label, _error_weight, most):
            values = [f"{each.trials:,} ({each.failed:,})" if each else "0" for each in groups]
            errors.add(label, values, behaviour=behaviour_name(Kind.ERROR, _any(groups).tool, _any(groups).text))

        oversized = Section("Oversized results: cut or refused by the client, or over 40,000 characters")
        large = [use for use in explanation.tool_uses if use.oversized]
        for tool, used in self._rows(oversized, large, lambda use: use.tool, lambda use: use.oversized, most):
            label = f"{tool}, up to {max(use.largest_chars or 0 for use in used if use):,} characters"
            values = [f"{use.oversized:,}/{use.calls:,}" if use else "0" for use in used]
            oversized.add(label, values, behaviour=behaviour_name(Kind.OVERSIZED, tool))
        yield from self._table([first, errors, rates, oversized])

    def tokens(self) -> Iterator[Block]:
        use, variants = self.explanation.tokens, self.explanation.variants
        if not use.totals:
            return
        totals = {total.arm: total for total in use.totals}
        rows = dict(self._rows(Section(""), use.sources, wording.source_name, lambda each: each.tokens, None))
        shown = list(rows)[: _MOST_SOURCES + (len(rows) == _MOST_SOURCES + 1)]
        parts = {name: [rows[name]] for name in shown}
        if others := [own for name, own in rows.items() if name not in shown]:
            parts[_OTHER_SOURCES] = others

        def amounts_of(field: str) -> dict[str, dict[int, float]]:
            return {
                name: {arm: sum(getattr(own[arm], field) or 0 for own in part if own[arm]) for arm in totals}
                for name, part in parts.items()
            }

        def row(values: dict[int, str]) -> list[str]:
            return [values.get(arm, "–") for arm in range(len(variants))]

        amounts, usd = amounts_of("tokens"), amounts_of("usd")
        tokens, dollars = Section("Tokens in a trial, by source"), Section("Dollars in a trial, by source")
        change = Section(f"Tokens, against {self.names[0]}")
        for name, own in amounts.items():
            tool = _any(rows[name]).tool if name in rows else None
            link = {"behaviour": behaviour_name(Kind.CALLED, tool)} if tool and tool != UNKNOWN_TOOL else {}
            tokens.add(name, row({arm: _with_share(own[arm], totals[arm].tokens) for arm in totals}), "", **link)
            if 0 in totals and len(totals) > 1:
                change.add(name, row({arm: _signed(own[arm] - own[0]) if arm else "" for arm in totals}))
        tokens.add("total", row({arm: f"{total.tokens:,.0f}" for arm, total in totals.items()}))
        if any(total.subagent_tokens >= 1 for total in use.totals):
            tokens.add("subagents, beside that", row({arm: f"{totals[arm].subagent_tokens:,.0f}" for arm in totals}))
            usd["subagents"] = {arm: (totals[arm].usd or 0) - sum(own[arm] for own in usd.values()) for arm in totals}
        usd["total"] = {arm: total.usd or 0 for arm, total in totals.items()}
        decimals = 4 if max(usd["total"].values()) >= 0.01 else 6
        for name, own in usd.items() if any(usd["total"].values()) else ():
            dollars.add(
                name, row({arm: f"{abs(own[arm]):.{decimals}f}" for arm in totals if totals[arm].usd is not None})
            )

        bars = {self.names[arm]: [own[arm] for own in amounts.values()] for arm in totals}
        yield Bars("Tokens in a trial", list(amounts), bars)
        yield from self._table([tokens, change, dollars])
        yield Note("What a request carries from earlier turns counts each time that it is sent.")
        if estimated := sum(total.estimated for total in use.totals):
            yield Note(f"The split of {count(estimated, 'trial')} is estimated from the lengths of the results.")
        advice: dict[str, str] = {}  # each setting once, under the first variant that it would help
        for saving in use.savings:
            sentence = wording.saving_sentence(saving, self.name(variants[saving.arm]), totals[saving.arm])
            advice.setdefault(wording.saving_setting(saving), sentence)
        yield from map(Note, advice.values())

    def _card(self, cause: Cause) -> CauseCard:
        names = {variant: self.name(variant) for variant in (cause.baseline, cause.variant)}
        sentences, lines = [wording.cause_sentence(cause, self.name)], []
        if not cause.is_lead:
            sentences.append(wording.effect_sentence(cause))
        if (example := cause.example) and not cause.is_lead:
            heading, texts = wording.example_lines(cause, example)
            sentences.append(heading)
            ids = self.explanation.activity.ids(example.trials)
            for variant, text, trial, repeat in zip(names, texts, ids, example.repeats, strict=True):
                address: dict[str, str | int] = {"task": example.task, "variant": variant, "repeat": repeat}
                lines.append(ExampleLine(f"{names[variant]}, {text}", trial, address))
        counts = {
            each: f"{shown:,} under {names[each]}" for each, shown in zip(names, cause.counts, strict=True) if shown
        }
        return CauseCard(self.group, cause.behaviour.name, sentences, counts, lines)

    def _table(self, sections: Iterable[Section]) -> Iterator[Block]:
        if filled := [section for section in sections if section.rows]:
            yield SideBySide(self.group, self.names, filled)

    def _rows(
        self,
        section: Section,
        items: Iterable[T],
        label: Callable[[T], str],
        weight: Callable[[T], float],
        most: int | None,
    ) -> list[tuple[str, list[T | None]]]:
        """Group the items by label, the heaviest first. If rows are left out, the section's title is made to say so."""
        rows: dict[str, list[T | None]] = {}
        for item in items:
            rows.setdefault(label(item), [None] * len(self.names))[item.arm] = item
        ranked = sorted(rows.items(), key=lambda row: -sum(weight(item) for item in row[1] if item))
        if most and ranked[most:]:
            section.title += f": the first {most} of {len(ranked):,}"
        return ranked[:most]


def chapters(study: StudyData, whys: Sequence[Why]) -> list[Chapter]:
    """What `evalkit explain` prints."""

    def of_each(blocks_of: Callable[[Why], Iterable[Block]]) -> list[Block]:
        found = {why.group.agent: list(blocks_of(why)) for why in whys}
        return [each for agent, own in found.items() if own for each in [Heading(agent)] * (len(whys) > 1) + own]

    most_leads = 3 if all(len(why.names) <= 2 for why in whys) else 1
    notes: list[Block] = [*map(Note, study.labels.key)]
    if not any(why.explanation.behaviours for why in whys):
        notes.append(Note("No scored trial has its calls on record, so there is nothing to explain."))
    elif any(why.group.scripted for why in whys):
        notes.append(Note(SCRIPT_CAVEAT))
    if causes := [cause for why in whys for cause in why.explanation.causes if not cause.is_lead]:
        command = on_study(study, "show", "--list", f"--behaviour={causes[0].behaviour.name}")
        notes.append(Note(f"To list the trials behind the first cause: {command}"))
    notes.append(Note(f"To read a trial, give the start of its id or its task to: {on_study(study, 'show')}"))
    found = [
        Chapter("why", "", BEHAVIOUR, of_each(lambda why: why.differences(most_leads=most_leads))),
        Chapter("failures", "", "What went wrong", of_each(lambda why: why.failures(8))),
        Chapter("tokens", "", TOKENS, of_each(Why.tokens)),
        Chapter("notes", "", "Notes", notes),
    ]
    return [chapter for chapter in found if chapter.blocks]


def _any(items: Sequence[T | None]) -> T:
    return next(item for item in items if item)


def _error_label(group: ErrorGroup) -> str:
    return f"{group.tool}: {group.text or 'an error without a text'}"


def _error_weight(group: ErrorGroup) -> float:
    return group.failed + group.trials / 10


def _error_rate(use: ToolUse | None) -> str:
    return "–" if use is None else f"{use.errors:,}/{use.calls:,} ({use.errors / use.calls:.0%})"


def _with_share(tokens: float, total: float) -> str:
    return f"{tokens:,.0f} ({tokens / total:.0%})" if tokens >= 0.5 else "0"


def _signed(tokens: float) -> str:
    return f"{round(tokens):+,}".replace("-", "−") if round(tokens) else "0"
