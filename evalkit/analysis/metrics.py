"""The metrics of a trial: each one's name, direction and unit, and how its values read.

To add one, count it where the trial runs and declare it in `METRICS`. It needs no column: the store keeps it in
`trials.metrics`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from evalkit.errors import EvalkitError

Direction = Literal["higher", "lower"]
# A proportion lies between 0 and 1, and a count moves in steps of 1. An amount, such as a time, has no natural step.
Kind = Literal["proportion", "count", "amount"]

OWN = "metrics."  # a prefix that tells a user's measure from a metric or column of the same name


@dataclass(frozen=True)
class Metric:
    name: str
    better: Direction = "lower"
    kind: Kind = "count"
    unit: str = ""  # of a difference, with a leading space
    whole_unit: str | None = None  # such as tokens, where less than one is surely a mistake
    occasional: bool = False  # null means that there was no occasion, not that it is unknown
    noun: str = ""  # what a sentence calls it, if not by its name
    heading: str = ""  # what a table calls it, if not by its name
    meaning: str = ""  # an explanation under the table

    @classmethod
    def undeclared(cls, name: str, better: str | None, kind: Kind) -> Self:
        """A user's own measure, or a column of a DataFrame."""
        if better is None:
            raise EvalkitError(f'Is a higher {name} better? Say so with better="higher" or "lower" (--better).')
        return cls(name, kind=kind, unit=" points" if kind == "proportion" else "").directed(better)

    def directed(self, better: str | None) -> Self:
        """This metric, with the direction that the user gave, if any."""
        if better not in (None, "higher", "lower"):
            raise EvalkitError(f'better must be "higher" or "lower", not {better!r}.')
        return replace(self, better="higher" if (better or self.better) == "higher" else "lower")

    @property
    def proportion(self) -> bool:
        return self.kind == "proportion"

    @property
    def continuous(self) -> bool:
        return self.kind == "amount"

    @property
    def label(self) -> str:
        return self.noun or self.name.replace("_", " ")

    @property
    def sign(self) -> int:
        """A difference times this is positive when it is a gain."""
        return 1 if self.better == "higher" else -1

    def level(self, value: float) -> str:
        if math.isnan(value):
            return "–"
        return f"{value:.1%}" if self.proportion else number(value) + self.unit

    def size(self, value: float) -> str:
        return (f"{100 * value:.1f}".removesuffix(".0") if self.proportion else number(value)) + self.unit

    def change(self, value: float, width: float) -> str:
        """A difference with its sign. The wider its interval is, the fewer digits it gets."""
        digits = number(abs(value))
        if self.proportion:
            digits = f"{100 * abs(value):.1f}"
        elif value and 0 < width < math.inf:
            digits = f"{abs(value):,.{max(0, 1 - math.floor(math.log10(width)))}f}"
        return ("+" if value > 0 else "−" if value < 0 else "") + digits


def _rate(name: str, **details: Any) -> Metric:
    return Metric(name, "higher", "proportion", " points", **details)


def _tokens(name: str, better: Direction = "lower", **details: Any) -> Metric:
    return Metric(name, better, "amount", whole_unit="tokens", **details)


PASSED = _rate("passed", noun="pass rate")

_DECLARED = [
    PASSED,
    _rate("used_tool", heading="used the tool"),
    Metric("python_calls", heading="Python calls"),
    Metric("sql_calls", heading="SQL calls"),
    Metric("r_calls", heading="R calls"),
    Metric("polls", meaning="calls that only wait for a running cell"),
    Metric("short_polls", meaning="polls that wait less than 5 seconds"),
    Metric("resubmissions", meaning="the running cell was sent again"),
    Metric("interrupts"),
    Metric("restarts"),
    Metric("hidden_attempts", heading="rejected as hidden", meaning="calls that used what the variant hides"),
    Metric("invalid_calls", heading="rejected as invalid"),
    Metric(
        "cell_errors",
        heading="errors in calls",
        meaning="the tool returned an error, or a cell raised one or killed its worker",
    ),
    _rate(
        "recovered",
        occasional=True,
        heading="recovered from an error",
        meaning="a later call gave output without error",
    ),
    Metric("decoy_calls", meaning="calls to the unrelated tools that were offered beside the server's"),
    Metric("searches", heading="tool searches"),
    Metric("turns"),
    _tokens("input_tokens"),
    _tokens("cached_tokens", "higher", heading="of those, cached"),
    _tokens("output_tokens"),
    _tokens("subagent_tokens", meaning="not in the total"),
    _tokens("total_tokens"),
    Metric("calls"),
    Metric("rejected_calls", meaning="calls that were invalid, or used what the variant hides"),
    Metric("seconds", kind="amount", unit=" s", noun="time", heading="seconds"),
    Metric("cost_usd", kind="amount", unit=" USD", noun="cost", heading="cost, USD"),
    _tokens(
        "first_input_tokens", heading="with prompt, measured", meaning="the first request, as the provider counted it"
    ),
    Metric("redraws", meaning="requests and attempts that were made again"),
    Metric(
        "result_bytes", unit=" bytes", noun="size of results", heading="results, bytes", meaning="as the model got them"
    ),
    Metric("changed_results", meaning="results that the variant's `output` changed"),
    Metric("unfit_results", meaning="results that did not fit its format or selection, and kept their form"),
    Metric("mocked_calls", meaning="calls that a task's mock answered"),
    Metric("unmocked_calls", meaning="calls that no mock answered, with no server behind them"),
    Metric("changed_outputs", occasional=True),
    Metric("waited_seconds", kind="amount", unit=" s"),
    Metric("judge_cost_usd", kind="amount", unit=" USD", noun="judge's cost"),
]
METRICS = {metric.name: metric for metric in _DECLARED}
# The means that a report gives for each variant, in this order. `explain/` has what the agent did.
PER_TRIAL = """total_tokens input_tokens cached_tokens output_tokens subagent_tokens cost_usd seconds turns calls
    used_tool polls rejected_calls recovered result_bytes changed_results unfit_results""".split()  # noqa: SIM905


def own_measure(name: str, better: str | None, *, yes_or_no: bool) -> Metric:
    """A metric that a user's code reported. It may be a time, so it counts as an amount unless it is yes or no."""
    return Metric.undeclared(name, better, "proportion" if yes_or_no else "amount")


def number(value: float) -> str:
    """Three significant digits or the whole integer, and never an exponent."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text
