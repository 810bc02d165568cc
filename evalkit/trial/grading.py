"""Grading a trial: as soon as it has ended, or again from the store."""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import anyio

from evalkit.blame import RULES, Event, Failure, Incident, Status, Stop, blame
from evalkit.drivers.base import Answer, Trial
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.redaction import redact
from evalkit.support.json_data import Json, digest, to_json
from evalkit.support.thinking import is_still_thinking
from evalkit.tasks import Evidence, Grade, Judge, Task
from evalkit.tasks.checks.check import CommandCheck, Criterion
from evalkit.tasks.checks.evidence import all_of, quoted
from evalkit.tasks.checks.isolation import CheckFault, NeedsLiveWorld, in_thread
from evalkit.tasks.checks.judging import Question, judged, read_answer
from evalkit.tasks.checks.text import VALUE_KEYS
from evalkit.trial.command_checks import run_check
from evalkit.trial.evidence import gather, kept_columns, lacking, restore, stored_values
from evalkit.trial.shell import Shell
from evalkit.variants.overlay import Overlay

# Raise it with any change that could grade the same evidence differently, a judge's prompt included.
READER_VERSION = 3
_NO_ANSWER = Answer("", printed=True)
_GRACE_SECONDS = 1  # so that a function is stopped by its own deadline, which names it


@dataclass(frozen=True)
class Fault:
    """A check or judge that could not give a grade."""

    stop: Stop
    is_judges: bool = False


@dataclass(frozen=True)
class Graded:
    result: Stop
    grader: str
    grades: list[Json]
    kept: Json
    overruled: Stop | None = None  # how the trial would have ended, but for a check on its calls

    def columns(self) -> Json:
        """What the attempt's row keeps of the grading, besides its result."""
        judge = next((grade["judge"] for grade in self.grades if grade.get("judge")), None)
        metrics = {name: value for grade in self.grades for name, value in grade.get("metrics", {}).items()}
        columns = {"grader": self.grader, "judge": judge, "grades": self.grades, "metrics": metrics}
        return columns | {"ending": self.overruled and to_json(asdict(self.overruled))} | self.kept


def grader(task: Task, judge: Judge | None = None, reader: int | None = None) -> str:
    """A digest of the task's checks, the answer reader and the judge. Equal digests mean equal grading."""
    reads = judge is not None and judge.reads_unread and any(each.key in VALUE_KEYS for each in task.criteria())
    identity = judge.identity if judge and (reads or task.needs_judge) else None
    return digest([task.check_digest(), _reader(task) if reader is None else reader, identity, reads])[:16]


def _reader(task: Task) -> int:
    """The task's reader version. Version 3 affects only checks whose `called` names a tool twice."""
    return READER_VERSION if any(check.calls_a_tool_twice for check in task.checks) else 2


def earlier_graders(task: Task, judge: Judge | None = None) -> set[str]:
    """The digests that the same checks and judge had under older reader versions."""
    return {grader(task, judge, reader) for reader in range(_reader(task))}


async def grade(
    trial: Trial,
    answer: Answer,
    workspace: Path,
    limits: Limits,
    judge: Judge | None = None,
    if_stopped: Callable[[Graded], None] = lambda graded: None,
    shell: Shell | None = None,
    state: str | None = None,
) -> Graded:
    """Grade a trial that has given its answer.

    Before any check runs, `if_stopped` gets the evidence, so that a resume can grade an interrupted trial.
    """
    session = trial.session

    def gathered() -> tuple[Evidence, Json]:
        evidence = gather(trial.task, answer, session.calls, trial.transcript, session.overlay, workspace)
        evidence = replace(evidence, state=state)
        return evidence, kept_columns(trial.task, evidence) | {"programs": _programs(trial.task, evidence)}

    evidence, kept = gathered() if _is_quick(trial.task) else await in_thread(gathered)
    ungraded = Graded(blame(Event.INTERRUPTION, "interrupted while grading"), grader(trial.task, judge), [], kept)
    if_stopped(ungraded)
    result, grades = await _graded(trial.task, evidence, limits, judge, shell)
    return replace(ungraded, result=result, grades=grades)


async def regrade(task: Task, row: Json, overlay: Overlay, limits: Limits, judge: Judge | None = None) -> Graded:
    """Grade a stored attempt, with no server and no workspace. `lacking` says beforehand whether that can be done.

    An unchanged function or command keeps its grade. A changed one runs in a sandbox, and raises NeedsLiveWorld if it
    tries to reach a backend.
    """
    if missing := lacking(task, row):
        raise EvalkitError(f"A trial of {task.id} cannot be graded again. The store lacks {missing}.")
    with tempfile.TemporaryDirectory(prefix="evalkit-regrade-") as folder:
        (workspace := Path(folder, "work").resolve()).mkdir()
        evidence = await in_thread(restore, task, row, overlay, workspace)
        kept = {
            "answer": evidence.answer,
            "reply": evidence.reply,
            "kept_files": row.get("kept_files"),
            "not_kept": None,
        }
        with Shell(workspace, task.folder, limits.call_seconds, {}) as shell:
            shell.values = stored_values(row)
            result, grades = await _graded(task, evidence, limits, judge, shell, _first_grades(row))
    return Graded(result, grader(task, judge), grades, kept)


def _programs(task: Task, evidence: Evidence) -> list[str] | None:
    """For each criterion, a digest of its function or command and of its input. Built-in checks get ""."""
    if not (task.functions or task.check_commands):
        return None
    given = [redact(evidence.answer), task.folder.digests(task.folder.files(task.check_commands))]
    return [digest([each.program, given])[:16] if each.program else "" for each in task.criteria()]


def _first_grades(row: Json) -> dict[str, Grade]:
    """The grades given when the trial ended and its backend was still live, by the digest of their program."""
    grades = row["gradings"][0]["grades"] if row.get("gradings") else None
    return {
        program: Grade(grade["passed"], grade["reason"], grade["failure"] and Failure(grade["failure"]))
        for program, grade in zip(row.get("programs") or (), grades or (), strict=False)
        if program and grade["passed"] is not None
    }


async def grade_calls(
    trial: Trial, ending: Stop, limits: Limits, judge: Judge | None = None, state: str | None = None
) -> Graded:
    """Grade the checks on the calls and the state of a trial that ended without an answer, such as at a limit."""
    calls, overlay = trial.session.calls, trial.session.overlay
    evidence = gather(trial.task, _NO_ANSWER, calls, trial.transcript, overlay, trial.workspace or Path())
    return await _graded_on_calls(trial.task, replace(evidence, state=state), ending, limits, judge)


async def regrade_calls(
    task: Task, row: Json, overlay: Overlay, limits: Limits, judge: Judge | None = None, ending: Stop | None = None
) -> Graded:
    """As `grade_calls`, for a stored attempt. `ending` replaces the one that it had."""
    if ending is None:
        stored = json.loads(row["ending"]) if row["ending"] else row
        failure = Failure(stored["failure"]) if stored["failure"] else None
        ending = Stop(stored["status"], stored["reason"], failure)
    evidence = restore(task, row | {"answer": "", "reply": None, "kept_files": None}, overlay, Path())
    return await _graded_on_calls(task, evidence, ending, limits, judge)


async def _graded_on_calls(task: Task, evidence: Evidence, ending: Stop, limits: Limits, judge: Judge | None) -> Graded:
    """Grade a trial without an answer. A forbidden call is the agent's fault, so it is scored whatever came next.

    After an outside fault nothing else is graded, since the agent had no chance to finish.
    """
    rows, failures = [], []
    for number, criterion in enumerate(task.criteria(), 1):
        reads_state = criterion.key == "state" and evidence.state is not None and ending.status != "passed"
        if criterion.forbids_calls if ending.status == "error" else criterion.reads_only_calls or reads_state:
            outcome = await _apply(criterion, evidence, limits)
            assert not isinstance(outcome, Question)
            rows.append(_row(number, criterion, outcome))
            has_failed = isinstance(outcome, Grade) and not outcome.passed
            if has_failed and (criterion.forbids_calls or ending.status == "passed"):
                failures.append((criterion, outcome))
    if not failures:
        return Graded(ending, grader(task, judge), rows, {})
    result = _result([criterion for criterion, _ in failures], [outcome for _, outcome in failures])
    if ending.status != "passed":
        status: Status = "limit" if ending.status == "limit" else "failed"
        result = Stop(status, f"{result.reason}; then: {ending.reason}", result.failure)
    return Graded(result, grader(task, judge), rows, {}, overruled=ending)


async def _graded(
    task: Task,
    evidence: Evidence,
    limits: Limits,
    judge: Judge | None,
    shell: Shell | None,
    known: Mapping[str, Grade] = {},
) -> tuple[Stop, list[Json]]:
    """Apply every criterion, except the programs whose grades are `known`. The judge costs money, so it goes last."""
    criteria = task.criteria(limits.call_seconds)
    programs = (known and _programs(task, evidence)) or [""] * len(criteria)
    applied = [
        known.get(program) or await _apply(criterion, evidence, limits, shell, is_quick=_is_quick(task))
        for criterion, program in zip(criteria, programs, strict=True)
    ]
    outcomes = []
    for criterion, outcome in zip(criteria, applied, strict=True):
        if isinstance(outcome, Question) or (judge and judge.reads_unread and _is_unread(criterion, outcome, evidence)):
            outcome = await _refer(judge, task, criterion, outcome, evidence)
        outcomes.append(outcome)
    rows = [_row(number, *pair) for number, pair in enumerate(zip(criteria, outcomes, strict=True), 1)]
    return _result(criteria, outcomes), rows


def _is_quick(task: Task) -> bool:
    """Whether grading takes less time than handing it to a thread: one call, and no regular expression."""
    calls = (call for check in task.checks for _, pattern in check.patterns() for call in pattern.alternatives)
    return task.ends_at_first_call and not any(call.matching for call in calls)


async def _apply(
    criterion: Criterion, evidence: Evidence, limits: Limits, shell: Shell | None = None, *, is_quick: bool = False
) -> Grade | Question | Fault:
    try:
        with anyio.fail_after(limits.call_seconds + _GRACE_SECONDS):
            outcome = criterion.test(evidence) if is_quick else await in_thread(criterion.test, evidence)
        if not isinstance(outcome, CommandCheck):
            return outcome
        assert shell
        return await run_check(outcome, evidence, shell)
    except NeedsLiveWorld:
        raise
    except TimeoutError:
        return Fault(blame(Event.CHECK_FAULT, f"the check {criterion.key} outlasted limits.call_seconds"))
    except Exception as error:
        return Fault(blame(Event.CHECK_FAULT, _problem("the check", error)))


def _is_unread(criterion: Criterion, outcome: Grade | Fault, evidence: Evidence) -> bool:
    """Whether there is an answer that a judge might read."""
    has_reply = evidence.reply is not None and evidence.reply.strip() and not is_still_thinking(evidence.reply)
    is_unread = isinstance(outcome, Grade) and outcome.failure is Failure.UNREAD_ANSWER
    return bool(has_reply) and is_unread and criterion.key in VALUE_KEYS


async def _refer(
    judge: Judge | None, task: Task, criterion: Criterion, outcome: Grade | Question | Fault, evidence: Evidence
) -> Grade | Fault:
    """Have the judge answer a rubric's question, or else read an unread answer."""
    if judge is None:
        return Fault(blame(Event.CHECK_FAULT, "a rubric needs a judge. Give one with judge="), is_judges=True)
    asked = [task.prompt, *task.followups]
    try:
        if isinstance(outcome, Question):
            return await judged(judge, asked, outcome)
        answer, reason = await read_answer(judge, asked, criterion.key, evidence)
        if answer is None:
            return Grade(False, f"model-judged to give no answer: {reason}", Failure.NO_ANSWER, judge.name)
        again = await in_thread(criterion.test, replace(evidence, answer=answer, reply=None))
        assert isinstance(again, Grade)
        return replace(again, reason=f"model-judged to say {quoted(answer)}: {again.reason}", judge=judge.name)
    except Incident as incident:
        # The judge's refusal or limit is not the agent's.
        event = incident.event if RULES[incident.event].status == "error" else Event.CHECK_FAULT
        return Fault(blame(event, f"the judge: {incident}"), is_judges=True)
    except EvalkitError:
        raise
    except Exception as error:
        return Fault(blame(Event.CHECK_FAULT, _problem("the judge", error)), is_judges=True)


def _problem(party: str, error: Exception) -> str:
    return str(error) if isinstance(error, CheckFault) else f"{party} raised {type(error).__name__}: {error}"


def _result(criteria: list[Criterion], outcomes: list[Grade | Fault]) -> Stop:
    """The trial's result. A judge's fault comes first, then a failed check, then a broken check."""
    faults = [outcome for outcome in outcomes if isinstance(outcome, Fault)]
    if judges := [fault for fault in faults if fault.is_judges]:
        return judges[0].stop
    grades = [(grade, each) for grade, each in zip(outcomes, criteria, strict=True) if isinstance(grade, Grade)]
    if failed := [pair for pair in grades if not pair[0].passed]:
        gravest, _ = max(failed, key=lambda pair: _gravity(*pair))
        return Stop("failed", gravest.reason, gravest.failure)
    return faults[0].stop if faults else Stop("passed", all_of(grade for grade, _ in grades).reason)


def _gravity(grade: Grade, criterion: Criterion) -> tuple[bool, ...]:
    """A sort key for a trial's failures. `unread_answer` ranks lowest, so it is named only if nothing else failed."""
    return (
        grade.failure is not Failure.UNREAD_ANSWER,
        criterion.critical,
        grade.failure is Failure.FORBIDDEN_CALL,
        grade.failure is not Failure.NO_ANSWER,  # a call that was never made says more
    )


def _row(number: int, criterion: Criterion, outcome: Grade | Fault) -> Json:
    row = {"number": number, "check": criterion.key, "critical": criterion.critical}
    if isinstance(outcome, Fault):
        return row | {"passed": None, "reason": outcome.stop.reason, "failure": outcome.stop.failure}
    return row | asdict(outcome)
