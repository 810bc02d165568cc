"""Grading a trial once its driver has answered."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from evalkit.blame import Event, Stop, blame
from evalkit.drivers.base import Answer, Trial
from evalkit.drivers.model.answer import final_answer
from evalkit.limits import Limits
from evalkit.tasks import Evidence


@dataclass(frozen=True)
class Graded:
    result: Stop
    answer: str

    def columns(self) -> dict[str, Any]:
        """What the attempt's row keeps of the grading, besides its result."""
        return {"answer": self.answer}


async def grade(trial: Trial, answer: Answer, workspace: Path, limits: Limits) -> Graded:
    text = answer.text if answer.printed else final_answer(answer.text)
    evidence = Evidence(text, trial.session.calls, workspace)
    try:
        with anyio.fail_after(limits.call_seconds):
            given = await anyio.to_thread.run_sync(trial.task.judge, evidence, abandon_on_cancel=True)
    except Exception as error:  # the user's own function may raise anything
        return Graded(blame(Event.CHECK_FAULT, f"the check raised {type(error).__name__}: {error}"), text)
    return Graded(Stop("passed" if given.passed else "failed", given.reason), text)
