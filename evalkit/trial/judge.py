"""The model that `judge=` names, as the checks use it."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.blame import Event, Incident
from evalkit.drivers.base import Meter
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json
from evalkit.tasks import Task


class JudgeSettings(ModelSettings):
    read_unread: bool = False  # it also reads the answers that the checks could not


class ModelJudge:
    """The judge of a run. Building it sends nothing and needs no key."""

    def __init__(self, settings: JudgeSettings, folder: Path) -> None:
        from evalkit.drivers.model.assistant import Assistant  # most studies have no judge

        self.assistant = Assistant(settings, folder, group="judge")
        self.name, self.identity, self.reads_unread = settings.name, self.assistant.parts(), settings.read_unread
        self.batches = settings.batch
        self.refusal: EvalkitError | None = None  # a wrong key or name, which must stop the run

    def may_grade(self, task: Task) -> bool:
        return task.needs_judge or self.reads_unread


class TrialJudge:
    """The judge for one trial: it pays through that trial's meter, and adds up what it cost.

    With `defers` it asks nothing. The trial is then stored ungraded, and graded later in a batch.
    """

    def __init__(self, judge: ModelJudge, meter: Meter | None = None, *, defers: bool = False) -> None:
        self._judge, self._meter, self._defers = judge, meter, defers
        self.name, self.identity, self.reads_unread = judge.name, judge.identity, judge.reads_unread
        self.cost_usd: float | None = None

    async def ask(self, system: str, prompt: str, schema: Json) -> str:
        if self._defers:
            raise Incident(Event.CHECK_FAULT, "it waits for its batch")
        try:
            if self._judge.refusal:
                raise self._judge.refusal
            response = await self._judge.assistant.ask(system, prompt, self._meter, schema=schema)
        except EvalkitError as error:  # the trial is paid for, so it is stored before the run stops
            self._judge.refusal = error
            raise Incident(Event.CHECK_FAULT, str(error)) from error
        if response.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + response.cost_usd
        return response.text


def judge_for(settings: JudgeSettings | None, tasks: Iterable[Task], folder: Path) -> ModelJudge | None:
    """The judge for these tasks, or None if they need none."""
    judge = settings and ModelJudge(settings, folder)
    for task in tasks:
        if judge and judge.may_grade(task):
            return judge
        if task.needs_judge:
            raise EvalkitError(f"{task.origin}: a rubric needs a judge. Add judge=anthropic judge.name=NAME.")
    return None


def refuse_unused_judge(judge: ModelJudge | None) -> None:
    if judge is None:
        raise EvalkitError("A judge is set, but no task has a rubric. To have it read answers: judge.read_unread=true.")
