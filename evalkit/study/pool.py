"""Running a plan's unfinished trials, several at once, and storing each as it ends."""

import random
from collections import deque
from contextlib import AsyncExitStack

import anyio

from evalkit.drivers.base import Driver
from evalkit.drivers.choose import driver_for
from evalkit.errors import EvalkitError, first_cause
from evalkit.store.ledger import Ledger
from evalkit.store.writer import StudyWriter
from evalkit.study.capacity import default_concurrency, wait_for_room
from evalkit.study.claims import HEARTBEAT_SECONDS, Claims
from evalkit.study.measures import attempt_row
from evalkit.study.plan import Arm, Plan, Slot
from evalkit.study.trial import Attempt


def can_afford(ledger: Ledger, budget: float, running: int) -> bool:
    """Whether one more trial fits beside those under way. Trials are never cut short, which would waste their cost."""
    if not running:
        return ledger.spent + ledger.spent / (ledger.paid_attempts or 1) <= budget * (1 + 1e-9)
    return bool(ledger.finished) and ledger.spent + (running + 1) * ledger.costliest <= budget * (1 + 1e-9)


class Pool:
    def __init__(self, plan: Plan, ledger: Ledger, shard: int = 0, shards: int = 1) -> None:
        self.unstored_usd = 0.0  # spent by the trials under way
        self._plan, self._ledger = plan, ledger
        self._writer = StudyWriter(plan.root, plan.study)
        self._claims = Claims(self._writer.folder)
        self._slots = plan.slots(shard, shards)
        self._elsewhere: deque[Slot] = deque()  # under way in another run, which may yet die
        self._drivers: dict[tuple[object, ...], Driver] = {}
        self._out_of_money = False
        self._running = 0

    async def run(self) -> None:
        try:
            async with AsyncExitStack() as cleanup, anyio.create_task_group() as background:
                for arm in self._plan.arms:
                    if _driver_key(arm) not in self._drivers:
                        driver = self._drivers[_driver_key(arm)] = driver_for(arm.settings, self._plan.recordings)
                        if close := getattr(driver, "aclose", None):
                            cleanup.push_async_callback(close)
                background.start_soon(self._beat)
                self._admission = anyio.Lock()
                async with anyio.create_task_group() as workers:
                    for _ in range(self._plan.settings.concurrency or default_concurrency(self._plan)):
                        workers.start_soon(self._work)
                background.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise first_cause(group) from None

    async def _beat(self) -> None:
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            self._claims.beat()

    async def _work(self) -> None:
        while True:
            async with self._admission:
                await wait_for_room(self._running)
                if (slot := await self._next()) is None:
                    return
            self._running += 1
            try:
                await self._attempt(slot)
            finally:
                self._running -= 1
                self._claims.release(slot.trial_id)

    async def _next(self) -> Slot | None:
        """Claim the next trial that is unfinished and affordable."""
        while not self._out_of_money:
            if (slot := next(self._slots, None)) is None:
                if not self._elsewhere:
                    return None
                await anyio.sleep(0.1)
                slot = self._elsewhere.popleft()
            if slot.trial_id not in self._ledger.finished and await self._claim(slot):
                return slot
        return None

    async def _claim(self, slot: Slot) -> bool:
        budget = self._plan.settings.budget_usd if slot.arm.model else None
        while self._claims.take(slot.trial_id):
            # In this order: a trial is stored before its claim is released, so none escapes both counts.
            running = self._claims.live() - 1 if budget else 0
            self._ledger.refresh()
            finished = slot.trial_id in self._ledger.finished
            if not finished and (budget is None or can_afford(self._ledger, budget, running)):
                return True
            self._claims.release(slot.trial_id)
            self._out_of_money = not finished and not running
            if finished or self._out_of_money:
                return False
            await anyio.sleep(random.uniform(0.05, 0.25))  # jobs that backed off together must not meet again
        self._elsewhere.append(slot)
        return False

    async def _attempt(self, slot: Slot) -> None:
        attempt, charged = Attempt(slot), 0.0

        def charge(usd: float) -> None:
            nonlocal charged
            charged += usd
            self.unstored_usd += usd

        try:
            await attempt.run(self._drivers[_driver_key(slot.arm)], charge)
        finally:
            usage = attempt.trial.usage if attempt.trial else None
            if attempt.result or (usage and usage.turns):  # an interrupted trial is kept for what it cost
                row = attempt_row(self._plan, attempt, self._ledger.errors[slot.trial_id] + 1)
                with anyio.CancelScope(shield=True):
                    path = await anyio.to_thread.run_sync(self._writer.add, "attempts", [row])
                self._ledger.note(path, row)
            self.unstored_usd -= charged
        if self._plan.settings.budget_usd and usage and usage.turns and usage.cost_usd is None:
            raise EvalkitError(f"Model {slot.arm.model} reports no token counts, so budget_usd cannot be kept.")


def _driver_key(arm: Arm) -> tuple[object, ...]:
    return arm.settings.driver, arm.model, arm.client
