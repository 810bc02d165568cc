"""What work will cost, before it is done: from what is sent, and from the model's earlier trials in the store."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from evalkit.drivers.base import Driver
from evalkit.drivers.model.assistant import Assistant
from evalkit.errors import EvalkitError
from evalkit.store.advice import Outlook
from evalkit.store.folders import FORMAT_FILE, study_folder, study_names
from evalkit.support.json_data import to_json
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.judge import ModelJudge
from evalkit.variants.presentation import BYTES_PER_TOKEN

_ENOUGH_TRIALS = 5  # of the same tasks, to leave the model's other trials out of the estimate
_MOST_TRIALS = 10_000
_FRAMING_BYTES = 500  # of a request, besides its tools and texts


class Shape(NamedTuple):
    """A trial, apart from its presentation, which every turn sends again."""

    turns: float
    input_tokens: float
    output_tokens: float
    price_ratio: float = 1.0  # what was paid, against the price without prompt caching


# With no earlier trial: one call and an answer, against eight turns that each add about a thousand tokens.
_SHORT, _LONG = Shape(2, 200, 100), Shape(8, 28_000, 4_000)
_QUESTIONS = 500, 5_000  # tokens that a judge reads, few and many
_ANSWERS = 50, 1_000  # tokens that a judge or a writer writes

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
    earlier_trials: int = 0  # that it rests on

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
        """For a budget, where this is the estimate of so many trials or questions."""
        return Outlook(self.usd[1] / count if count and self.is_priced else 0, self.request_usd)


def refuse_unpriced(budget_usd: float | None, payer: Driver | Assistant, name: str, group: str) -> None:
    """`group` is where the settings of the model `name` are written, such as `judge`."""
    if budget_usd and payer.price(1, 1) is None:
        raise EvalkitError(
            f"budget_usd cannot be kept: the prices of the {group} {name} are unknown. "
            f"Give {group}.prices.input and {group}.prices.output, in US dollars per million tokens."
        )


def estimate_questions(assistant: Assistant, count: int, input_tokens: tuple[float, float]) -> CostEstimate:
    """For so many questions to a judge or a writer, given the tokens of a short one and of a long one."""
    low, high = ((round(read), written) for read, written in zip(input_tokens, _ANSWERS, strict=True))
    return CostEstimate(
        (count * sum(low), count * sum(high)),
        (count * _known(assistant.price(*low)), count * _known(assistant.price(*high))),
        assistant.least_usd(high[0] * BYTES_PER_TOKEN),
    )


def estimate_trials(
    history: History, trials: Trials, judge: ModelJudge | None, *, own_study: bool = False
) -> CostEstimate:
    """It learns from the whole store or, with `own_study`, from that study alone, whose discounts then hold too."""
    estimate = CostEstimate()
    if judge and (questions := sum(len(check.rubric) for slot, _ in trials for check in slot.task.checks)):
        estimate += estimate_questions(judge.assistant, questions, _QUESTIONS)
    if not (paid := [(slot, driver) for slot, driver in trials if driver.spends]):
        return estimate
    drivers = {slot.arm: driver for slot, driver in paid}
    counts = Counter(slot.arm for slot, _ in paid)
    prompts = [len(f"{slot.task.system or ''}{slot.task.prompt}".encode()) / BYTES_PER_TOKEN for slot, _ in paid]
    most_turns = 1 if all(slot.task.ends_at_first_call for slot, _ in paid) else history.most_turns
    studies = [history.study] if own_study else None
    shapes = _earlier_trials(history.root, {slot.task.id for slot, _ in paid}, drivers, studies)
    for arm, driver in drivers.items():
        earlier = shapes.get(_model_of(arm), [])
        low, high = _range_of(earlier) if earlier else _guess(fmean(prompts), most_turns)
        if not own_study or len(earlier) < _ENOUGH_TRIALS:
            high = high._replace(price_ratio=max(high.price_ratio, 1))
        shown = _sent_bytes(arm, driver) / BYTES_PER_TOKEN
        tokens, usd = zip(*(_cost_of(shape, shown, driver, counts[arm]) for shape in (low, high)), strict=True)
        longest = shown + max(*prompts, (2 if high.turns > 1.25 else 1) * high.input_tokens / high.turns)
        estimate += CostEstimate(tokens, usd, driver.least_usd(round(longest * BYTES_PER_TOKEN) + _FRAMING_BYTES))
    return estimate + CostEstimate(earlier_trials=sum(map(len, shapes.values())))


def outlook_for(history: History, trials: Trials, judge: ModelJudge | None, costliest: float) -> Outlook:
    """What more trials like these take of a study's budget. `costliest` is the dearest attempt so far."""
    estimate = estimate_trials(history, trials, judge, own_study=True)
    outlook = estimate.outlook(len(trials))
    if estimate.earlier_trials < _ENOUGH_TRIALS:
        outlook.trial_usd = max(outlook.trial_usd, costliest)
    if earlier := Outlook.load(study_folder(history.root, history.study)):
        outlook.request_usd = max(outlook.request_usd, earlier.request_usd)
    return outlook


def _cost_of(shape: Shape, shown: float, driver: Driver, count: int) -> tuple[float, float]:
    """The tokens and dollars of so many trials, whose presentation has `shown` tokens."""
    each_input = max(1, shown + shape.input_tokens / shape.turns)
    each_output = min(shape.output_tokens / shape.turns, driver.output_limit or math.inf)
    price = _known(driver.price(round(each_input), round(each_output)))
    return count * shape.turns * (each_input + each_output), count * shape.turns * price * shape.price_ratio


def _known(usd: float | None) -> float:
    return math.nan if usd is None else usd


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
        Shape(1.25 * high.turns, 1.25 * high.input_tokens, 1.25 * high.output_tokens, high.price_ratio),
    ]


def _earlier_trials(
    root: Path, tasks: set[str], drivers: dict[Arm, Driver], studies: list[str] | None
) -> dict[tuple[str, str | None], list[Shape]]:
    if not (root / FORMAT_FILE).exists():
        return {}
    from evalkit.store.results import Results

    rows = []
    with suppress(EvalkitError):  # damage elsewhere in the store is no reason to refuse an estimate
        rows = Results(root, studies or study_names(root)).rows(f"""
            SELECT t.driver, t.model, task, turns, input_tokens, output_tokens, cost_usd,
                coalesce(strlen(sent), presentation_bytes) / {BYTES_PER_TOKEN} AS shown
            FROM trials AS t JOIN variants USING (study, variant)
            LEFT JOIN sent AS s ON (s.study, s.variant, s.model) = (t.study, t.variant, t.model)
                AND s.driver = t.driver AND s.client IS NOT DISTINCT FROM t.client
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
