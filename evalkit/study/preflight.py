"""Before the first trial: see what each variant advertises, and prove that its sandbox works."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident
from evalkit.errors import EvalkitError, first_cause, suggest
from evalkit.limits import Limits
from evalkit.servers.session import open_session
from evalkit.study.plan import Plan
from evalkit.tasks import Task
from evalkit.tasks.task import NamedCall, NamedCalls
from evalkit.trial.arm import Subject
from evalkit.trial.attempt import task_workspace
from evalkit.variants.overlay import Overlay
from evalkit.variants.schemas import parameters

_SETUPS_TRIED = 5

Offer = dict[str, set[str]]  # the parameters of each tool that a server has


async def observe(subjects: Sequence[Subject], limits: Limits, tasks: Sequence[Task] = ()) -> None:
    """Fill in each subject's presentation. This takes a handshake, and makes no call."""
    await _together(partial(_observe, subject, limits, tasks) for subject in subjects)
    for subject in subjects:  # a server that shuffles its tools shows all its variants one order
        first = next(other for other in subjects if other.variant.server_name == subject.variant.server_name)
        subject.advertised = subject.advertised.in_order_of(first.advertised)
        subject.presentation = Overlay(subject.advertised, subject.variant).presentation.redacted()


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
    """A check on a tool or argument that a server lacks could never pass or, as `not_called`, never fail."""
    offers = {subject.label: _offer(subject) for subject in plan.subjects}
    for task in plan.tasks:
        for named in task.named_calls():
            if problem := _unknown_name(named, offers) or _unequal_meaning(named, offers):
                raise EvalkitError(f"{task.origin}: the check names {problem}")


def _offer(subject: Subject) -> Offer:
    offer = {
        tool["name"]: {path for path, _ in parameters(tool["inputSchema"], tool["inputSchema"])}
        for tool in subject.advertised.tools
    }
    for name, unlisted in subject.server.unadvertised_parameters().items():
        offer[name] |= unlisted
    return offer


def _known_parameters(tool: str, offers: dict[str, Offer]) -> set[str]:
    return {path for offer in offers.values() for path in offer.get(tool, ())}


def _unknown_name(named: NamedCalls, offers: dict[str, Offer]) -> str | None:
    """A name that no variant's server has."""
    tools = {tool for offer in offers.values() for tool in offer}
    for call in named.calls:
        if call.rejected:
            continue
        if call.tool not in tools:
            mend = f"Use the server's own name for it. {suggest(call.tool, tools)}"
            return f"the tool {call.tool!r}, which the server does not have. {mend}"
        known = _known_parameters(call.tool, offers)
        for name in call.arguments:
            if known and name not in known and name.partition(".")[0] not in known:
                return f"{name!r}, which is no parameter of {call.tool}. {suggest(name, known)}"
    return None


def _unequal_meaning(named: NamedCalls, offers: dict[str, Offer]) -> str | None:
    """A call that only some variants' servers could be sent. A server still has what `overrides` hides."""

    def lacked(call: NamedCall, offer: Offer) -> str | None:
        if call.rejected:
            return None
        if call.tool not in offer:
            return f"the tool {call.tool!r}"
        elsewhere = _known_parameters(call.tool, offers) - offer[call.tool]
        return next((f"{name!r} of {call.tool}" for name in call.arguments if name in elsewhere), None)

    lacks = {label: {lacked(call, offer) for call in named.calls} for label, offer in offers.items()}
    for label, own in lacks.items():
        # A forbidden tool may live on under a name that this variant alone has, and that the check leaves out.
        listed = {call.tool for call in named.calls}
        may_be_renamed = named.key == "not_called" and any(
            own > lacks[other] and offers[label].keys() - offers[other].keys() - listed for other in offers
        )
        if None not in own or may_be_renamed:
            return (
                f"{min(filter(None, own))}, which the server of variant {label} does not have, so the check would not "
                f"mean the same under every variant. Name each variant's own, as {named.key}: {{any_of: [old, new]}}, "
                "or leave the task out."
            )
    return None


async def prove_isolation(plan: Plan) -> None:
    # Variants that differ in `tool` alone run under the same rules.
    distinct = {(subject.variant.server_name, *subject.variant.languages): subject.server for subject in plan.subjects}
    answers = [path.resolve() for path in plan.tasks[0].private_paths() if path.is_file()][:1]
    with ExitStack() as stack:
        if os.access(plan.root, os.W_OK):
            planted = stack.enter_context(tempfile.NamedTemporaryFile(dir=plan.root, prefix=".planted-"))
            answers.append(Path(planted.name))
        await _together(partial(server.prove_isolation, plan.spec.limits, answers) for server in distinct.values())


async def _observe(subject: Subject, limits: Limits, tasks: Sequence[Task]) -> None:
    """In a task's workspace if the server may need its files. One task's broken `setup` is no reason to stop."""
    candidates = [*tasks[:_SETUPS_TRIED]] if subject.server.starts_from_task_files else []
    for task in candidates or [Task(id="", prompt="")]:
        try:
            async with (
                task_workspace(task, limits, []) as workspace,
                open_session(subject.server, subject.variant, workspace, limits) as session,
            ):
                subject.advertised, subject.version = session.overlay.advertised.redacted(), session.version
                return
        except Incident as incident:
            if incident.event is not Event.SETUP_FAULT:
                raise EvalkitError(f"Variant {subject.label}: the server does not start. {incident}") from incident
            failure = f"{task.origin}: {incident}"
    raise EvalkitError(failure)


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
