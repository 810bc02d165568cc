"""The kinds of block that a report is made of. Each format draws them in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalkit.analysis.data import Group
from evalkit.analysis.details import Listed
from evalkit.report.tables import Section
from evalkit.support.words import listing
from evalkit.variants.labels import Labels


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str
    group: Group | None = None  # given a group, a variant and tasks, the page links to those trials
    variant: str = ""
    tasks: Sequence[str] = ()


@dataclass(frozen=True)
class VerdictLine:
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
    lines: list[VerdictLine]
    note: str = ""


@dataclass(frozen=True)
class Card:
    """One comparison in full."""

    group: Group
    variant: str  # the variant whose transcripts the page links to
    line: VerdictLine  # `under` is what it is compared with
    sentences: list[str]
    tasks: dict[str, list[str]] = field(default_factory=dict)  # the tasks that changed, under headings such as Broke


@dataclass(frozen=True)
class SideBySide:
    group: Group
    names: list[str]  # of its variants
    sections: list[Section]


@dataclass(frozen=True)
class Listing:
    group: Group
    title: str
    found: list[Listed]
    names: Labels

    def under(self, listed: Listed) -> str:
        return ", ".join(map(self.names, listed.variants))

    def lines(self, most: int) -> list[tuple[str, str]]:
        """For each entry: where it happened, and what happened."""
        return [
            (f"{listing(each.names, most, each.total)}, under {self.under(each)}", each.text)
            for each in self.found[:most]
        ]


@dataclass(frozen=True)
class ExampleLine:
    text: str
    trial_id: str
    address: dict[str, str | int]  # its task, variant and repeat


@dataclass(frozen=True)
class CauseCard:
    """A behaviour that goes with a difference."""

    group: Group
    behaviour: str
    sentences: list[str]  # the last one introduces the example
    counts: dict[str, str]  # by variant: how many of its trials show it, in words
    example: list[ExampleLine]


@dataclass(frozen=True)
class Bars:
    """A chart of stacked bars. Only HTML draws it, so a table with the same figures follows."""

    title: str
    parts: list[str]
    bars: dict[str, list[float]]  # by name, the size of each part


Block = Heading | Note | Verdicts | Card | SideBySide | Listing | CauseCard | Bars


@dataclass(frozen=True)
class Chapter:
    id: str
    name: str  # short, for a menu
    title: str
    blocks: list[Block]
