"""Before the first trial: see what each variant advertises, and prove that its sandbox works."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio

from evalkit.errors import EvalkitError, first_cause, suggest
from evalkit.limits import Limits
from evalkit.servers.base import ServerFault
from evalkit.servers.session import open_session
from evalkit.servers.workspace import new_workspace
from evalkit.study.arms import Subject
from evalkit.study.plan import Plan
from evalkit.variants.schemas import parameters


async def observe(subjects: Sequence[Subject], limits: Limits) -> None:
    """Fill in each subject's presentation. This takes a handshake, and runs no cell."""
    await _together(partial(_observe, subject, limits) for subject in subjects)


def refuse_foreign_recordings(plan: Plan) -> None:
    """Calls that were recorded on another server would all be rejected, and say nothing of any variant."""
    called = {call.tool for repeats in (plan.recordings or {}).values() for calls in repeats for call in calls}
    offered = {tool["name"] for each in plan.subjects for tool in each.advertised.tools + each.presentation.tools}
    if called and called.isdisjoint(offered):
        raise EvalkitError(
            f"The recorded calls are to {', '.join(sorted(called))}, which no variant here has. "
            "Give the server settings under which they were recorded."
        )


def refuse_unknown_calls(plan: Plan) -> None:
    """A check on a misspelt tool or argument could never pass or, as `not_called`, never fail."""
    known: dict[str, set[str]] = {}
    for subject in plan.subjects:
        for tool in subject.advertised.tools:
            names = known.setdefault(tool["name"], set())
            names |= {path for path, _ in parameters(tool["inputSchema"], tool["inputSchema"])}
        for name, unlisted in subject.server.unadvertised_parameters().items():
            known[name] |= unlisted
    for task in plan.tasks:
        for pattern in (pattern for check in task.checks for pattern in check.called + check.not_called):
            if pattern.outcome and pattern.outcome.rejected:
                continue
            where = f"{task.origin}: the check names"
            if pattern.tool not in known:
                mend = f"Use the server's own name for it. {suggest(pattern.tool, known)}"
                raise EvalkitError(f"{where} the tool {pattern.tool!r}, which the server does not have. {mend}")
            for name in (*pattern.arguments, *pattern.matching):
                if known[pattern.tool] and name not in known[pattern.tool]:
                    mend = suggest(name, known[pattern.tool])
                    raise EvalkitError(f"{where} {name!r}, which is no parameter of {pattern.tool}. {mend}")


async def prove_isolation(plan: Plan) -> None:
    # Variants that differ in `tool` alone run under the same rules.
    distinct = {(subject.variant.server_name, *subject.variant.languages): subject.server for subject in plan.subjects}
    answers = [path.resolve() for path in plan.tasks[0].private_paths() if path.is_file()][:1]
    with ExitStack() as stack:
        if os.access(plan.root, os.W_OK):
            planted = stack.enter_context(tempfile.NamedTemporaryFile(dir=plan.root, prefix=".planted-"))
            answers.append(Path(planted.name))
        await _together(partial(server.prove_isolation, plan.spec.limits, answers) for server in distinct.values())


async def _observe(subject: Subject, limits: Limits) -> None:
    try:
        with new_workspace() as workspace:
            async with open_session(subject.server, subject.variant, workspace, limits) as session:
                subject.advertised, subject.presentation = session.overlay.advertised, session.presentation
                subject.version = session.version
    except ServerFault as fault:
        raise EvalkitError(f"Variant {subject.label}: the server does not start. {fault}") from fault


async def _together(checks: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """A few at a time. The first failure stops the rest, and is the one message."""
    few = anyio.Semaphore(min(os.cpu_count() or 1, 8))

    async def run(check: Callable[[], Awaitable[None]]) -> None:
        async with few:
            await check()

    try:
        async with anyio.create_task_group() as group:
            for check in checks:
                group.start_soon(run, check)
    except ExceptionGroup as failures:
        raise first_cause(failures) from None
