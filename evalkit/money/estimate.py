"""What trials will cost, before they run: from the presentation, and from the model's earlier trials in the store."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from evalkit.drivers.base import Driver
from evalkit.drivers.model.assistant import Assistant
from evalkit.errors import EvalkitError
from evalkit.store.folders import FORMAT_FILE, study_names
from evalkit.support.json_data import to_json
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.judge import ModelJudge
from evalkit.variants.presentation import BYTES_PER_TOKEN

_ENOUGH_TRIALS = 5  # of the same tasks, to leave the model's other trials out of the estimate
_MOST_TRIALS = 10_000


class Shape(NamedTuple):
    """A trial, apart from its presentation, which every turn sends again."""

    turns: float
    input_tokens: float
    output_tokens: float
    price_ratio: float = 1.0  # what was paid, against the price without prompt caching


# With no earlier trial: one call and an answer, against eight turns that each add about a thousand tokens.
_SHORT, _LONG = Shape(2, 200, 100), Shape(8, 28_000, 4_000)
_QUESTIONS = (500, 50), (5_000, 1_000)  # to a judge, short and long: tokens in and out

Trials = Sequence[tuple[Slot, Driver]]


class History(NamedTuple):
    """Where the earlier trials are that an estimate learns from."""

    root: Path
    study: str
    most_turns: int


@dataclass(frozen=True)
class CostEstimate:
    trials: int
    tokens: tuple[float, float]
    usd: tuple[float, float] | None  # None where a price is unknown
    earlier_trials: int  # that it rests on


def estimate_cost(
    history: History, trials: Trials, judge: ModelJudge | None, studies: Iterable[str] | None = None
) -> CostEstimate | None:
    """A range for the given trials; None if they are free. `studies` are those to learn from, by default all."""
    paid = [(slot, driver) for slot, driver in trials if driver.spends]
    questions = sum(len(check.rubric) for slot, _ in trials for check in slot.task.checks)
    if not paid and not questions:
        return None
    drivers = {slot.arm: driver for slot, driver in paid}
    counts = Counter(slot.arm for slot, _ in paid)
    prompt = fmean(len(slot.task.prompt.encode()) for slot, _ in trials) / BYTES_PER_TOKEN
    most_turns = 1 if all(slot.task.ends_at_first_call for slot, _ in trials) else history.most_turns
    shapes = _earlier_trials(history.root, {slot.task.id for slot, _ in trials}, drivers, studies)
    tokens, usd = [0.0, 0.0], [0.0, 0.0]
    for arm, driver in drivers.items():
        shown = _sent_bytes(arm, driver) / BYTES_PER_TOKEN
        earlier = shapes.get(_model_of(arm))
        for end, shape in enumerate(_range_of(earlier) if earlier else _guess(prompt, most_turns)):
            each_input, each_output = shown + shape.input_tokens / shape.turns, shape.output_tokens / shape.turns
            each_input = max(each_input, 1)
            each_output = min(each_output, driver.output_limit or math.inf)
            price = driver.price(round(each_input), round(each_output))
            tokens[end] += counts[arm] * shape.turns * (each_input + each_output)
            usd[end] += math.nan if price is None else counts[arm] * shape.turns * price * shape.price_ratio
    if judge and questions:
        for end, size in enumerate(_QUESTIONS):
            price = judge.assistant.price(*size)
            tokens[end] += questions * sum(size)
            usd[end] += math.nan if price is None else questions * price
    known = None if math.isnan(usd[0]) else (usd[0], usd[1])
    return CostEstimate(len(trials), (tokens[0], tokens[1]), known, sum(map(len, shapes.values())))


def budget_to_finish(
    history: History, trials: Trials, judge: ModelJudge | None, spent: float, costliest: float
) -> float:
    """Enough for the high estimate of these trials, and for what their last request must reserve."""
    estimate = estimate_cost(history, trials, judge, [history.study])
    payers: list[Driver | Assistant] = [driver for _, driver in trials if driver.spends]
    if judge:
        payers.append(judge.assistant)
    # A reservation counts a token for each byte, at up to twice the price for writing to the cache.
    longest = round(2 * BYTES_PER_TOKEN * (estimate.tokens[1] / len(trials) if estimate else _QUESTIONS[1][0]))
    reservations = [payer.price(longest, payer.output_limit or 4096) or 0 for payer in payers]
    if not any(reservations):
        return 0.0
    expected = max(estimate.usd[1] if estimate and estimate.usd else 0, costliest * len(trials))
    needed = spent + expected + max(reservations)
    step = 10.0 ** (math.floor(math.log10(needed)) - 1)
    return round(math.ceil(needed / step) * step, 12)


def _model_of(arm: Arm) -> tuple[str, str | None]:
    return arm.driver, arm.model


def _sent_bytes(arm: Arm, driver: Driver) -> int:
    sent = driver.sent(arm.subject.presentation)
    return len((arm.subject.presentation.to_json() if sent is None else to_json(sent)).encode())


def _guess(prompt_tokens: float, most_turns: int) -> list[Shape]:
    shapes = []
    for shape in (_SHORT, _LONG):
        turns = min(shape.turns, most_turns)
        share = turns / shape.turns
        shapes.append(Shape(turns, shape.input_tokens * share**2 + turns * prompt_tokens, shape.output_tokens * share))
    return shapes


def _range_of(earlier: list[Shape]) -> list[Shape]:
    """The means of the cheaper and of the dearer half, widened since new tasks and texts will differ."""
    ordered = sorted(earlier, key=lambda shape: (shape.turns, shape.input_tokens + shape.output_tokens))
    half = math.ceil(len(ordered) / 2)
    low, high = (Shape(*map(fmean, zip(*part, strict=True))) for part in (ordered[:half], ordered[-half:]))
    return [
        Shape(0.8 * low.turns, 0.8 * low.input_tokens, 0.8 * low.output_tokens, min(low.price_ratio, 1)),
        Shape(1.25 * high.turns, 1.25 * high.input_tokens, 1.25 * high.output_tokens, max(high.price_ratio, 1)),
    ]


def _earlier_trials(
    root: Path, tasks: set[str], drivers: dict[Arm, Driver], studies: Iterable[str] | None
) -> dict[tuple[str, str | None], list[Shape]]:
    if not (root / FORMAT_FILE).exists():
        return {}
    from evalkit.store.results import Results

    rows = []
    with suppress(EvalkitError):  # damage elsewhere in the store is no reason to refuse an estimate
        rows = Results(root, list(studies or study_names(root))).rows(f"""
            SELECT t.driver, t.model, task, turns, input_tokens, output_tokens, cost_usd,
                coalesce(strlen(sent), presentation_bytes) / {BYTES_PER_TOKEN} AS shown
            FROM trials AS t JOIN variants USING (study, variant)
            LEFT JOIN sent AS s ON (s.study, s.variant, s.model) = (t.study, t.variant, t.model)
                AND coalesce(s.driver, 'model') = t.driver AND s.client IS NOT DISTINCT FROM t.client
            WHERE status != 'error' AND turns > 0 AND total_tokens NOT NULL
            ORDER BY t.finished_at DESC LIMIT {_MOST_TRIALS}""")
    by_model = {_model_of(arm): driver for arm, driver in drivers.items()}
    same_tasks, any_task = defaultdict(list), defaultdict(list)
    for row in rows:
        if driver := by_model.get(key := (row["driver"], row["model"])):
            turns, inputs, outputs = row["turns"], row["input_tokens"], row["output_tokens"]
            uncached = turns * (driver.price(inputs // turns, outputs // turns) or 0)
            ratio = row["cost_usd"] / uncached if row["cost_usd"] and uncached else 1.0
            any_task[key].append(Shape(turns, inputs - turns * row["shown"], outputs, ratio))
            if row["task"] in tasks:
                same_tasks[key].append(any_task[key][-1])
    return {key: same_tasks[key] if len(same_tasks[key]) >= _ENOUGH_TRIALS else any_task[key] for key in any_task}
