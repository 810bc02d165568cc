"""What work will cost, before it is done: from what is sent, and from the model's earlier trials in the store."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evalkit.drivers.base import Driver
from evalkit.drivers.model.assistant import Assistant
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import find_pricer
from evalkit.errors import EvalkitError
from evalkit.money.shapes import (
    ENOUGH_TRIALS,
    Shape,
    earlier_trials,
    guessed_shapes,
    measured_shapes,
    prompt_tokens,
    with_searches,
)
from evalkit.store.advice import Outlook
from evalkit.store.folders import study_folder
from evalkit.support.json_data import Json, to_json
from evalkit.tasks import Task
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.judge import ModelJudge
from evalkit.variants.presentation import BEHIND_SEARCH, BYTES_PER_TOKEN

_FRAMING_BYTES = 500  # of a request, besides its tools and texts
_LEAST_CACHED = 1024  # tokens; the providers cache no shorter prompt
_LEAST_HITS = 0.7  # the high estimate assumes that this share of requests hits the cache
_BATCH = 0.5  # of the standard price
_QUESTIONS = 500, 5_000  # the low and high guess at the tokens that a judge reads
_ANSWERS = 50, 1_000  # the same, for the tokens that a judge or a writer writes

Trials = Sequence[tuple[Slot, Driver]]


class History(NamedTuple):
    """Where the earlier trials are that an estimate learns from."""

    root: Path
    study: str
    most_turns: int


@dataclass(frozen=True)
class CostEstimate:
    """The tokens and dollars of some work, each as a range. Estimates of its parts add up."""

    tokens: tuple[float, float] = (0, 0)
    usd: tuple[float, float] = (0, 0)  # NaN where a price is unknown
    request_usd: float = 0  # what must be left of a budget for its dearest request to be sent
    earlier_trials: int = 0  # how many stored trials the estimate is based on

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        return CostEstimate(
            (self.tokens[0] + other.tokens[0], self.tokens[1] + other.tokens[1]),
            (self.usd[0] + other.usd[0], self.usd[1] + other.usd[1]),
            max(self.request_usd, other.request_usd),
            self.earlier_trials + other.earlier_trials,
        )

    @property
    def is_priced(self) -> bool:
        return not math.isnan(self.usd[0])

    def outlook(self, count: int) -> Outlook:
        """The figures for advice on a budget, if this is the estimate of `count` trials or questions."""
        return Outlook(self.usd[1] / count if count and self.is_priced else 0, self.request_usd)


def refuse_unpriced(budget_usd: float | None, payer: Driver | Assistant, name: str, group: str) -> None:
    """Refuse a budget for a model whose prices are unknown. `group` names its settings, such as `judge`."""
    if budget_usd and payer.price(1, 1) is None:
        raise EvalkitError(
            f"budget_usd cannot be enforced: the prices of the {group} {name} are unknown. "
            f"Give {group}.prices.input and {group}.prices.output, in US dollars per million tokens."
        )


def estimate_questions(assistant: Assistant, count: int, input_tokens: tuple[float, float]) -> CostEstimate:
    """The cost of `count` questions to a judge or a writer, given the tokens of a short one and of a long one."""
    low, high = ((round(read), written) for read, written in zip(input_tokens, _ANSWERS, strict=True))
    return CostEstimate(
        (count * sum(low), count * sum(high)),
        (count * _known(assistant.price(*low)), count * _known(assistant.price(*high))),
        assistant.least_usd(high[0] * BYTES_PER_TOKEN),
    )


def estimate_trials(
    history: History, trials: Trials, judge: ModelJudge | None, *, own_study: bool = False
) -> CostEstimate:
    """The cost of these trials, learnt from the whole store. `own_study` uses only this study and its discounts."""
    estimate = CostEstimate()
    if judge and (questions := sum(len(check.rubric) for slot, _ in trials for check in slot.task.checks)):
        estimate += estimate_questions(judge.assistant, questions, _QUESTIONS)
    tasks: defaultdict[tuple[Arm, bool], list[Task]] = defaultdict(list)
    drivers = {slot.arm: driver for slot, driver in trials}
    for slot, driver in trials:
        if driver.spends:
            tasks[slot.arm, slot.task.ends_at_first_call].append(slot.task)
    stored = earlier_trials(history.root, [history.study] if own_study else None) if tasks else []
    used: set[int] = set()
    for (arm, _), own in tasks.items():
        earlier = _alike(stored, arm, own)
        used.update(map(id, earlier))
        is_alike = own_study and len(earlier) >= ENOUGH_TRIALS
        estimate += _ArmCost(arm, drivers[arm]).estimate(own, earlier, history.most_turns, keeps_discounts=is_alike)
    return estimate + CostEstimate(earlier_trials=len(used))


def outlook_for(history: History, trials: Trials, judge: ModelJudge | None, costliest: float) -> Outlook:
    """What further trials like these will take of a study's budget. `costliest` is the dearest attempt so far."""
    estimate = estimate_trials(history, trials, judge, own_study=True)
    outlook = estimate.outlook(len(trials))
    if estimate.earlier_trials < ENOUGH_TRIALS:
        outlook.trial_usd = max(outlook.trial_usd, costliest)
    if earlier := Outlook.load(study_folder(history.root, history.study)):
        outlook.request_usd = max(outlook.request_usd, earlier.request_usd)
    return outlook


def _alike(stored: Sequence[Json], arm: Arm, tasks: Sequence[Task]) -> list[Json]:
    """The stored trials of this arm's model with known tokens. Only those of the same tasks, if there are enough.

    The tasks all end at their first call, or none does. Trials of the one sort say little about the other.
    """
    names = {task.id for task in tasks}
    rows = [row for row in stored if (row["driver"], row["model"]) == (arm.driver, arm.model) and row["turns"]]
    rows = [row for row in rows if None not in (row["input_tokens"], row["output_tokens"])]
    same = [row for row in rows if row["task"] in names]
    if len(same) >= ENOUGH_TRIALS:
        return same
    return [row for row in rows if row["task"] in names or (row["turns"] == 1) == tasks[0].ends_at_first_call]


class _ArmCost:
    """Prices the trials of one arm."""

    def __init__(self, arm: Arm, driver: Driver) -> None:
        self._driver, self._model = driver, arm.spec.model if arm.model else None
        self._pricer = find_pricer(self._model) if self._model else None
        sent = driver.sent(arm.subject.presentation)
        text = arm.subject.presentation.to_json() if sent is None else to_json(sent)
        self._shown = len(text.encode()) / BYTES_PER_TOKEN
        self._behind_search = arm.subject.presentation.extras.get(BEHIND_SEARCH, [])

    def estimate(
        self, tasks: Sequence[Task], earlier: Sequence[Json], most_turns: int, *, keeps_discounts: bool
    ) -> CostEstimate:
        """The cost of one trial for each of `tasks`. `keeps_discounts` assumes the discounts of the earlier trials."""
        distinct, model = list({task.id: task for task in tasks}.values()), self._model
        if earlier:
            low, high = measured_shapes(earlier, distinct, len(tasks))
            cached = sum(row["cached_tokens"] for row in earlier) / (sum(row["input_tokens"] for row in earlier) or 1)
            may_cache = cached or len(earlier) < ENOUGH_TRIALS  # a few trials only fill the cache
            shares = max(cached, self._cacheable(low) if may_cache else 0), cached if model and model.cache else 0
        else:
            reasons = bool(model and any("reasoning" in key or "thinking" in key for key in model.settings))
            low, high = guessed_shapes(distinct, most_turns, reasons=reasons)
            shares = self._cacheable(low), _LEAST_HITS * self._cacheable(high)
        high = with_searches(high, self._behind_search)
        ratio = self._billed_against_list(earlier)
        batched = sum(task.ends_at_first_call for task in tasks) / len(tasks) if self._batches(low, shares[0]) else 0
        ratios = min(ratio, 1 - batched * (1 - _BATCH)), ratio if keeps_discounts else max(ratio, 1)
        (few, cheap), (many, dear) = (self._cost(*each) for each in zip((low, high), shares, ratios, strict=True))
        growth = 2 if high.turns > 1.6 else 1  # the last request is about twice as long as the mean one
        longest = self._shown + max(*map(prompt_tokens, distinct), growth * high.input_tokens / high.turns)
        request_usd = self._driver.least_usd(round(longest * BYTES_PER_TOKEN) + _FRAMING_BYTES)
        count = len(tasks)
        return CostEstimate((count * few, count * many), (count * cheap, count * dear), request_usd)

    def _cacheable(self, shape: Shape) -> float:
        """The share of the input that prompt caching serves at best: the presentation."""
        if not (self._model and self._model.cache) or self._shown < _LEAST_CACHED:
            return 0
        return self._shown / max(self._shown, self._shown + shape.input_tokens / shape.turns)

    def _batches(self, shape: Shape, cached_share: float) -> bool:
        """Whether a batch would be used: only if it beats direct requests even when it misses the cache."""
        is_asked = bool(self._model and self._model.batch)
        return is_asked and self._cost(shape, 0, _BATCH)[1] <= self._cost(shape, cached_share, 1)[1]

    def _cost(self, shape: Shape, cached_share: float, ratio: float) -> tuple[float, float]:
        """The tokens and dollars of one trial."""
        read = max(1, self._shown + shape.input_tokens / shape.turns)
        written = min(shape.output_tokens / shape.turns, self._driver.output_limit or math.inf)
        return shape.turns * (read + written), shape.turns * ratio * _known(self._price(read, written, cached_share))

    def _price(self, read: float, written: float, cached_share: float) -> float | None:
        """The price of one request."""
        if self._pricer:
            return self._pricer(
                Tokens(round(read), round(written), cached=min(round(read * cached_share), round(read)))
            )
        return self._driver.price(round(read), round(written))

    def _billed_against_list(self, earlier: Sequence[Json]) -> float:
        """The ratio of what earlier trials were billed to their list price. It reflects batches and cache writes."""
        if not (rows := [row for row in earlier if row["cost_usd"]]):
            return 1
        turns, read, written, cached, usd = (
            sum(row[name] for row in rows)
            for name in ("turns", "input_tokens", "output_tokens", "cached_tokens", "cost_usd")
        )
        listed = turns * (self._price(read / turns, written / turns, cached / (read or 1)) or 0)
        return float(usd / listed) if listed else 1


def _known(usd: float | None) -> float:
    return math.nan if usd is None else usd
