"""Advice on a budget: how much a study needs to finish. Every command that suggests a `budget_usd` asks here."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from math import ceil, floor, log10
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evalkit.errors import EvalkitError
from evalkit.store.folders import study_folder
from evalkit.store.spending import Spending, current_balances
from evalkit.support.disk import publish

if TYPE_CHECKING:
    from evalkit.store.results import Results

_OUTLOOK = "outlook.json"
_SPARE = 1.25  # times the mean cost, since trials vary


@dataclass
class Outlook:
    """What further trials will cost. It is saved with the study, so that every command suggests the same budget."""

    trial_usd: float = 0  # a high estimate
    request_usd: float = 0  # what must be left for the dearest request to be sent
    later_trials: int = 0  # that stop=decided has not planned yet

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads((folder / _OUTLOOK).read_bytes()))
        return None

    @classmethod
    def note_refusal(cls, folder: Path, request_usd: float) -> None:
        outlook = cls.load(folder) or cls()
        replace(outlook, request_usd=max(outlook.request_usd, request_usd)).save(folder)

    def save(self, folder: Path) -> None:
        with suppress(EvalkitError):  # it only serves advice
            publish(folder / _OUTLOOK, json.dumps(asdict(self)).encode())

    def budget_for(self, trials: int, used_usd: float) -> float:
        """A budget for so many more trials, rounded up to two digits. 0 if they are free."""
        if not (self.trial_usd or self.request_usd):
            return 0.0
        needed = used_usd + trials * self.trial_usd + self.request_usd
        step = 10.0 ** (floor(log10(needed)) - 1)
        return round(ceil(needed / step) * step, 12)

    def raised_budget(self, budget_usd: float, trials: int, used_usd: float) -> float | None:
        """A higher budget that covers so many more trials, or None if the present one should do."""
        if self.budget_for(trials, used_usd) <= budget_usd:
            return None
        return self.budget_for(trials + self.later_trials, used_usd)


def mean_trial_usd(results: "Results", study: str) -> float:
    """What a finished trial of the study has cost on average, with its judge. 0 if that is unknown."""
    cost = "avg(coalesce(cost_usd, 0) + coalesce(judge_cost_usd, 0))"
    (row,) = results.rows(f"SELECT {cost} AS usd FROM trials WHERE study = ? AND status != 'error'", [study])
    return float(row["usd"] or 0)


def budget_to_finish(results: "Results", study: str, trials: int) -> float | None:
    """A `budget_usd` that covers so many more trials. None if the study has no budget, or its budget is enough."""
    runs = results.rows("SELECT spec FROM runs WHERE study = ? ORDER BY started_at DESC LIMIT 1", [study])
    if not (budget := runs and json.loads(runs[0]["spec"] or "{}").get("budget_usd")):
        return None
    outlook = Outlook.load(study_folder(results.root, study)) or Outlook(_SPARE * mean_trial_usd(results, study))
    (spent,) = results.rows("SELECT coalesce(sum(spent_usd), 0) AS usd FROM spending WHERE study = ?", [study])
    spending = replace(Spending.of(current_balances(results.root, study)), spent_usd=spent["usd"])
    return outlook.raised_budget(budget, trials, spending.used_usd(budget))
