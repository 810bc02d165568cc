"""Verdicts in a word or a line, and the tables that gather them."""

from collections.abc import Mapping
from dataclasses import dataclass

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.words import change, seems_decided, signed_share, verdict_word


@dataclass(frozen=True)
class Recap:
    """A line for each comparison: its name, its verdict on these tasks, and its figures under `headings`."""

    title: str
    headings: list[str]
    rows: list[tuple[str, Comparison, list[str]]]

    @property
    def note(self) -> str:
        if not any(seems_decided(item) for _, item, _ in self.rows):
            return ""
        return "A verdict allows for the number of variants and looks, so it can be open where an interval excludes 0."


def verdict(summary: Summary, item: Comparison) -> str:
    """On the study's own tasks."""
    word = verdict_word(item.suite.verdict)
    if item.mixed_graders:
        word = "withheld"
    elif item.contrast.unreadable and not item.lost:
        word = "not measured"
    elif item.estimate.exact and word == "inconclusive" and item.script_gains and item.script_losses:
        word = "mixed"
    elif item.estimate.exact and word == "no worse" and not (item.estimate.difference or item.script_gains):
        word = "same"
    if item.passes_less and item.suite.verdict in ("better", "no_worse"):
        word += ", but passes less"
    return word if summary.complete else f"{word} (provisional)"


def shade(item: Comparison) -> str:
    """What colours a verdict."""
    return "worse" if item.passes_less else item.suite.verdict


def recap(group: Group, names: Mapping[str, str] | None = None) -> Recap | None:
    """For a group with so many verdicts that they scroll off the screen. `names` are short ones for its variants."""
    if len(group.comparisons) < 3:
        return None
    names = names or {label: label for label in group.variants}
    items = [(names[item.contrast.variant], item) for item in group.comparisons]
    return _gather(f"In short, on these tasks, against {names[group.variants[0]]}", items)


def agent_name(summary: Summary, group: Group) -> str:
    """Its driver, model and client, as far as they tell it from the study's other groups."""
    settings = vars(group.agent)
    differing = [key for key in settings if len({getattr(other.agent, key) for other in summary.groups}) > 1]
    return " ".join(f"{key}={settings[key]}" for key in differing if settings[key]) or str(group.agent)


def under(summary: Summary, *groups: Group) -> str:
    """Such as " under model=small"; nothing where the study has one group."""
    return f" under {' and '.join(agent_name(summary, group) for group in groups)}" if summary.groups[1:] else ""


def across_agents(summary: Summary) -> Recap | None:
    """Each variant under every driver, model and client."""
    groups = [group for group in summary.groups if group.comparisons]
    if len(groups) < 2:
        return None
    by_variant: dict[str, list[tuple[str, Comparison]]] = {}
    for group in groups:
        agent = agent_name(summary, group)
        for item in group.comparisons:
            against = "" if item.contrast.baseline == summary.baseline else f" against {item.contrast.baseline}"
            by_variant.setdefault(item.contrast.variant, []).append(
                (f"{item.contrast.variant}{against}, {agent}", item)
            )
    items = [entry for entries in by_variant.values() for entry in entries]
    return _gather(f"Across models and clients, on these tasks, against {summary.baseline}", items)


def _gather(title: str, named: list[tuple[str, Comparison]]) -> Recap:
    items = [item for _, item in named]
    scripted = all(item.contrast.scripted for item in items)
    columns = {}
    if not (scripted and items[0].metric.name == "passed"):  # there the tasks lost and gained say it all
        columns[_difference_heading(items[0])] = [change(item.estimate) if item.measured else "–" for item in items]
    lost = [len({*item.lost, *item.script_losses}) for item in items]
    if scripted or any(lost):
        columns["tasks lost"] = [f"{tasks:,}" for tasks in lost]
    if scripted:
        columns["tasks gained"] = [f"{len(item.script_gains):,}" for item in items]
        columns["size"] = [_size_change(item) for item in items]
    else:
        columns["on other tasks"] = [_beyond(item) for item in items]
    rows = [(name, item, figures) for (name, item), *figures in zip(named, *columns.values(), strict=True)]
    return Recap(title, list(columns), rows)


def _difference_heading(item: Comparison) -> str:
    return item.metric.label if item.estimate.exact else f"{item.metric.label} (95% interval)"


def _size_change(item: Comparison) -> str:
    old, new = item.presentation_bytes or (0, 0)
    return signed_share(new / old - 1) if old != new else "same"


def _beyond(item: Comparison) -> str:
    return verdict_word(item.general.verdict) if item.measured and not item.estimate.exact else "–"
