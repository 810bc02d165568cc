"""The record of what a study has spent, kept apart from its trials so that no kill or damaged file loses it.

Each process that pays for requests has an account, and so has each batch: an empty file whose name holds its totals.
One rename updates it. That is atomic on NFS too, needs no free space, and leaves no content that could be damaged.

A request's money is first *reserved*. It becomes *spent* when the reply gives its cost. If the reply never comes, it is
*assumed*: the cost is at most what was reserved, and probably no more than a high estimate, its *likely* cost.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.store.claims import Claims
from evalkit.store.folders import study_folder
from evalkit.support.disk import delete, names_in, publish, sync_folder

_NANO = 10**9
UNSENT = "-unsent"  # after a process's name: its account for batches that it has yet to record and send
_NAME = re.compile(r"([^_]+)_([^_]+)_(\d+)_spent(\d+)_reserved(\d+)(?:-(\d+)_assumed(\d+)-(\d+))?")
_FOR_THE_UNLIKELY = 0.05  # of a budget: the most that is set aside for assumed costs beyond the likely ones


class Unbilled(NamedTuple):
    """The cost of a request whose bill has not come."""

    most_usd: float = 0
    likely_usd: float = 0


_NOTHING = Unbilled()


@dataclass(frozen=True)
class Balance:
    """The totals of one account, in billionths of a US dollar."""

    run_id: str
    holder: str
    serial: int = 0
    spent: int = 0
    reserved: int = 0
    reserved_likely: int = 0
    assumed: int = 0
    assumed_likely: int = 0

    @property
    def name(self) -> str:
        name = f"{self.run_id}_{self.holder}_{self.serial}_spent{self.spent}_reserved{self.reserved}"
        more = f"-{self.reserved_likely}_assumed{self.assumed}-{self.assumed_likely}"
        return name + more if self.reserved_likely or self.assumed else name

    def reserving(self, amount: Unbilled) -> "Balance":
        return replace(
            self,
            serial=self.serial + 1,
            reserved=self.reserved + _units(amount.most_usd),
            reserved_likely=self.reserved_likely + _units(amount.likely_usd),
        )

    def settling(self, reserved: Unbilled, spent_usd: float, assumed: Unbilled = _NOTHING) -> "Balance":
        return replace(
            self,
            serial=self.serial + 1,
            spent=self.spent + _units(spent_usd),
            reserved=self.reserved - _units(reserved.most_usd),
            reserved_likely=self.reserved_likely - _units(reserved.likely_usd),
            assumed=self.assumed + _units(assumed.most_usd),
            assumed_likely=self.assumed_likely + _units(assumed.likely_usd),
        )

    def abandoned(self) -> "Balance":
        """The balance after its holder was killed: what was reserved becomes assumed, if it can have been sent."""
        if self.holder.endswith(UNSENT):
            return replace(self, reserved=0, reserved_likely=0)
        assumed, likely = self.assumed + self.reserved, self.assumed_likely + self.reserved_likely
        return replace(self, reserved=0, reserved_likely=0, assumed=assumed, assumed_likely=likely)


@dataclass(frozen=True)
class Spending:
    """The totals of a study, or of some of its accounts."""

    spent_usd: float = 0.0
    reserved_usd: float = 0.0
    assumed_usd: float = 0.0
    likely_usd: float = 0.0  # the part of `assumed_usd` that was probably billed

    @classmethod
    def of(cls, accounts: Iterable[Balance], stored_by_run: Mapping[str, float] | None = None) -> "Spending":
        """The totals of these accounts. A run without an account is counted at the costs of its stored trials."""
        accounts = list(accounts)
        recorded = {account.run_id for account in accounts}
        stored = sum(usd for run, usd in dict(stored_by_run or {}).items() if run not in recorded)
        return cls(
            spent_usd=stored + sum(account.spent for account in accounts) / _NANO,
            reserved_usd=sum(account.reserved for account in accounts) / _NANO,
            assumed_usd=sum(account.assumed for account in accounts) / _NANO,
            likely_usd=sum(account.assumed_likely for account in accounts) / _NANO,
        )

    def set_aside_usd(self, budget_usd: float) -> float:
        """How much of a budget the assumed costs take. Counting their worst case could starve a study for nothing."""
        return min(self.assumed_usd, self.likely_usd + _FOR_THE_UNLIKELY * budget_usd)

    def used_usd(self, budget_usd: float) -> float:
        """What is gone of a budget, apart from the requests under way."""
        return self.spent_usd + self.set_aside_usd(budget_usd)

    def left_usd(self, budget_usd: float) -> float:
        return budget_usd - self.used_usd(budget_usd) - self.reserved_usd


def spending_folder(root: Path, study: str) -> Path:
    return study_folder(root, study) / "spending"


def batch_folder(root: Path, study: str) -> Path:
    """The folder with a record, HOLDER.json, for each batch whose results may still be needed."""
    return study_folder(root, study) / "batches"


def payers(root: Path, study: str) -> Claims:
    """The claims of paying processes. Each holds one, under its own name, while it may have requests under way."""
    return Claims(study_folder(root, study), "paying")


def balances(root: Path, study: str) -> list[Balance]:
    """Every account's balance. It lists until none is new, since a listing can miss an account being renamed."""
    folder, known = spending_folder(root, study), dict[str, Balance]()
    for listing in range(100):
        before = len(known)
        for match in filter(None, map(_NAME.fullmatch, names_in(folder))):
            balance = Balance(match[1], match[2], *map(int, match.groups("0")[2:]))
            if balance.serial >= known.get(balance.holder, balance).serial:
                known[balance.holder] = balance
        if listing and len(known) == before:
            break
    return list(known.values())


def current_balances(root: Path, study: str, claims: Claims | None = None) -> list[Balance]:
    """As `balances`, but what a killed process had reserved is assumed. `claims` are the study's `payers`."""
    claims, accounts = claims or payers(root, study), balances(root, study)
    holders = [
        each.holder for each in accounts if each.reserved and not claims.is_held(each.holder.removesuffix(UNSENT))
    ]
    if not (gone := {each for each in holders if not (batch_folder(root, study) / f"{each}.json").exists()}):
        return accounts
    # Read again, since a holder may have settled its account and ended in between.
    return [each.abandoned() if each.holder in gone else each for each in balances(root, study)]


def open_missing_accounts(root: Path, study: str, stored_by_run: Mapping[str, float]) -> None:
    """Open an account for each run whose only record of spending is its trials' costs."""
    recorded = {balance.run_id for balance in balances(root, study)}
    for run_id, usd in stored_by_run.items():
        if usd and run_id not in recorded:
            balance = Balance(run_id, holder=f"stored-{run_id}", serial=1, spent=_units(usd))
            publish(spending_folder(root, study) / balance.name, b"")


class Account:
    """The account of one process. It is not safe for two threads at once."""

    def __init__(self, root: Path, study: str, run_id: str, holder: str) -> None:
        self._folder = spending_folder(root, study)
        self.balance = Balance(run_id, holder)

    def reserve(self, amount: Unbilled) -> None:
        self._become(self.balance.reserving(amount))

    def settle(self, reserved: Unbilled = _NOTHING, spent_usd: float = 0, assumed: Unbilled = _NOTHING) -> None:
        self._become(self.balance.settling(reserved, spent_usd, assumed))

    def _become(self, new: Balance) -> None:
        try:
            if self.balance.serial:
                (self._folder / self.balance.name).rename(self._folder / new.name)
            else:
                self._folder.mkdir(exist_ok=True)
                (self._folder / new.name).touch()
            self.balance = new
            sync_folder(self._folder)
        except OSError as error:
            raise EvalkitError(f"Cannot record spending in {self._folder}: {error.strerror}.") from error


class BatchAccount:
    """The account of one batch, which outlives the run that sent it. Any process may open or settle it, repeatedly."""

    def __init__(self, root: Path, study: str, run_id: str, holder: str, reserved: Unbilled) -> None:
        self._root, self._study, self._reserved = root, study, reserved
        self._opened = Balance(run_id, holder).reserving(reserved)

    @property
    def is_settled(self) -> bool:
        return self._serial() > self._opened.serial

    def open(self) -> None:
        if not self._serial():
            publish(spending_folder(self._root, self._study) / self._opened.name, b"")

    def settle(self, spent_usd: float = 0, assumed: Unbilled = _NOTHING) -> None:
        folder = spending_folder(self._root, self._study)
        if not self.is_settled:
            publish(folder / self._opened.settling(self._reserved, spent_usd, assumed).name, b"")
        delete(folder / self._opened.name)

    def _serial(self) -> int:
        return sum(each.serial for each in balances(self._root, self._study) if each.holder == self._opened.holder)


def _units(usd: float) -> int:
    """Dollars as billionths, rounded up so that a total is never less than the bill."""
    return ceil(round(usd * _NANO, 3))
