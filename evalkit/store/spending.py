"""The record of what a study has spent, kept apart from its trials so that no kill or damaged file loses it.

Each process that pays for requests has an account: an empty file whose name holds its totals. One rename updates it.
That is atomic on NFS too, needs no free space, and leaves no content that could be damaged.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from math import ceil, floor, log10
from pathlib import Path
from typing import Self

from evalkit.errors import EvalkitError
from evalkit.store.folders import study_folder
from evalkit.support.disk import names_in, publish, sync_folder

_NANO = 10**9
_OUTLOOK = "outlook.json"
_NAME = re.compile(r"([^_]+)_([^_]+)_(\d+)_spent(\d+)_reserved(\d+)")


@dataclass(frozen=True)
class Balance:
    """Amounts are billionths of a US dollar. What a killed process had reserved stays so, and counts as spent."""

    run_id: str
    holder: str
    serial: int = 0
    spent: int = 0
    reserved: int = 0

    @property
    def name(self) -> str:
        return f"{self.run_id}_{self.holder}_{self.serial}_spent{self.spent}_reserved{self.reserved}"

    @property
    def usd(self) -> float:
        return (self.spent + self.reserved) / _NANO

    @property
    def reserved_usd(self) -> float:
        return self.reserved / _NANO


def total_usd(accounts: Iterable[Balance], stored_by_run: Mapping[str, float]) -> float:
    """What a study has spent: each run's accounts, or its stored costs where those are more."""
    by_run: defaultdict[str, float] = defaultdict(float)
    for account in accounts:
        by_run[account.run_id] += account.usd
    stored = dict(stored_by_run)  # another thread may add to it
    return sum(max(by_run[run], stored.get(run, 0)) for run in by_run.keys() | stored.keys())


def spending_folder(root: Path, study: str) -> Path:
    return study_folder(root, study) / "spending"


def balances(root: Path, study: str) -> list[Balance]:
    """A listing that overlaps a rename can miss that account, so list until a listing shows none that is new."""
    folder, known = spending_folder(root, study), dict[str, Balance]()
    for listing in range(100):
        before = len(known)
        for match in filter(None, map(_NAME.fullmatch, names_in(folder))):
            balance = Balance(match[1], match[2], int(match[3]), int(match[4]), int(match[5]))
            if balance.serial >= known.get(balance.holder, balance).serial:
                known[balance.holder] = balance
        if listing and len(known) == before:
            break
    return list(known.values())


def open_missing_accounts(root: Path, study: str, stored_by_run: Mapping[str, float]) -> None:
    """Open an account for each run whose only record of spending is its trials' costs."""
    recorded = {balance.run_id for balance in balances(root, study)}
    for run_id, usd in stored_by_run.items():
        if usd and run_id not in recorded:
            balance = Balance(run_id, holder=f"stored-{run_id}", serial=1, spent=_units(usd))
            publish(spending_folder(root, study) / balance.name, b"")


class Account:
    """What one process has spent and reserved. It is not safe for two threads at once."""

    def __init__(self, root: Path, study: str, run_id: str, holder: str) -> None:
        self._folder = spending_folder(root, study)
        self.balance = Balance(run_id, holder)

    def reserve(self, usd: float) -> None:
        self._change(spent=0, reserved=_units(usd))

    def settle(self, reserved_usd: float, billed_usd: float) -> None:
        self._change(spent=_units(billed_usd), reserved=-_units(reserved_usd))

    def _change(self, *, spent: int, reserved: int) -> None:
        old = self.balance
        new = replace(old, serial=old.serial + 1, spent=old.spent + spent, reserved=old.reserved + reserved)
        try:
            if old.serial:
                (self._folder / old.name).rename(self._folder / new.name)
            else:
                self._folder.mkdir(exist_ok=True)
                (self._folder / new.name).touch()
            self.balance = new
            sync_folder(self._folder)
        except OSError as error:
            raise EvalkitError(f"Cannot record spending in {self._folder}: {error.strerror}.") from error


def release(root: Path, study: str, holder: str, reserved_usd: float) -> None:
    """Free what a process that has ended had reserved for one request."""
    for balance in balances(root, study):
        if balance.holder == holder and balance.reserved >= _units(reserved_usd):
            account = Account(root, study, balance.run_id, holder)
            account.balance = balance
            account.settle(reserved_usd, 0)


@dataclass
class Outlook:
    """What further trials take of a budget. A run keeps it with its study, so every command names the same budget."""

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

    def budget_for(self, trials: int, spent_usd: float) -> float:
        """One that should finish so many more trials, rounded up to two digits. 0 if they are free."""
        if not (self.trial_usd or self.request_usd):
            return 0.0
        needed = spent_usd + trials * self.trial_usd + self.request_usd
        step = 10.0 ** (floor(log10(needed)) - 1)
        return round(ceil(needed / step) * step, 12)

    def raised_budget(self, budget_usd: float, trials: int, spent_usd: float) -> float | None:
        """None if the present one should do."""
        if self.budget_for(trials, spent_usd) <= budget_usd:
            return None
        return self.budget_for(trials + self.later_trials, spent_usd)


def _units(usd: float) -> int:
    """Rounded up, floating-point noise aside, so that a total is never less than the bill."""
    return ceil(round(usd * _NANO, 3))
