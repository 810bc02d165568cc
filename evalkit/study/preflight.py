"""Before the first trial: see what each variant advertises, and prove that its sandbox works."""

import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import permutations
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident
from evalkit.calls import Outcome
from evalkit.errors import EvalkitError, first_cause, suggest
from evalkit.limits import Limits
from evalkit.servers.client import ClientSide
from evalkit.servers.opening import open_session
from evalkit.study.plan import Plan
from evalkit.study.turns import Turns, may_share
from evalkit.support.json_data import Json
from evalkit.support.placeholders import names_in
from evalkit.tasks import Task
from evalkit.tasks.mocks import TrialMocks
from evalkit.tasks.task import NamedCall, NamedCalls
from evalkit.trial.arm import Subject
from evalkit.trial.history import make_history
from evalkit.trial.setup import set_up
from evalkit.variants.overlay import Overlay, refuse_unknown_tools
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import parameters, top_names

_SETUPS_TRIED = 5

Offer = dict[str, set[str]]  # the parameters of each tool that a server has


async def observe(
    subjects: Sequence[Subject], limits: Limits, tasks: Sequence[Task] = (), project: Path = Path()
) -> None:
    """Fill in each subject's presentation. This takes a handshake, and makes no call."""
    turns = Turns(project)
    await _together(partial(_observe, subject, limits, tasks, turns) for subject in subjects)
    for subject in subjects:  # a server that shuffles its tools shows all its variants one order
        first = next(other for other in subjects if other.variant.server_name == subject.variant.server_name)
        subject.advertised = subject.advertised.in_order_of(first.advertised)
        _refuse_unknown_settings(subject, tasks)
        subject.presentation = Overlay(subject.advertised, subject.variant).presentation.redacted()


def _refuse_unknown_settings(subject: Subject, tasks: Sequence[Task]) -> None:
    known = {tool["name"] for tools in (subject.advertised.tools, *(task.tools for task in tasks)) for tool in tools}
    may_grow = subject.may_add_tools or any(task.server for task in tasks)
    later = {name for name in subject.variant.overrides if may_grow and _is_no_slip(name, known, tasks)}
    refuse_unknown_tools(subject.variant, known | later)
    for task in tasks if subject.variant.overrides or subject.variant.choices else ():
        Overlay(Presentation(None, task.tools), subject.variant)


def _is_no_slip(tool: str, known: Collection[str], tasks: Sequence[Task]) -> bool:
    """Whether an unlisted tool may be one that the server enables later, rather than a typo."""
    is_named = any(call.tool == tool for task in tasks for named in task.named_calls() for call in named.calls)
    return is_named and not get_close_matches(tool, known, cutoff=0.8)


def refuse_foreign_recordings(plan: Plan) -> None:
    """Refuse recorded calls that name none of the server's tools. They would all be rejected under every variant."""
    called = {call.tool for repeats in (plan.recordings or {}).values() for calls in repeats for call in calls}
    offered = {tool["name"] for each in plan.subjects for tool in each.advertised.tools + each.presentation.tools}
    if called and called.isdisjoint(offered):
        raise EvalkitError(
            f"The recorded calls are to {', '.join(sorted(called))}, which no variant here has. "
            "Give the server settings under which they were recorded."
        )


def match_checks_to_tools(plan: Plan) -> None:
    """Note the tasks that each variant cannot do, and refuse checks that could never pass or never fail."""
    servers = {subject.label: _offer(subject.advertised.tools, subject) for subject in plan.subjects}
    reached = {subject.label: _reachable(subject) for subject in plan.subjects}
    for task in plan.tasks:
        offers = dict.fromkeys(servers, _offer(task.tools)) if task.tools else servers
        listed = {tool for offer in offers.values() for tool in offer}
        may_grow = task.executes and any(subject.may_add_tools for subject in plan.subjects)
        may_grow |= task.server is not None
        problem = _misnamed_tool(task, listed, may_grow) or _mistyped_argument(task, offers)
        if problem := problem or _misfitting_mock(task, plan.subjects):
            raise EvalkitError(f"{task.origin}: {problem}")
        for subject in plan.subjects if task.server else ():
            subject.server.for_trial({}, task.server)  # raises if it takes no such settings
        for named in task.named_calls():
            if may_grow and any(c.tool not in listed and _is_no_slip(c.tool, listed, [task]) for c in named.calls):
                continue
            if problem := _unknown_name(named, offers) or _dodged(named, offers):
                raise EvalkitError(f"{task.origin}: the check names {problem}")
            for subject in plan.subjects if named.key != "not_called" else ():
                reachable = _reachable(subject, task) if task.tools else reached[subject.label]
                shown = {tool: own for tool, own in offers[subject.label].items() if tool in reachable}
                if None not in (lacks := {_lacked(call, shown, offers) for call in named.calls}):
                    subject.lacks.setdefault(task.id, f"the variant lacks {min(filter(None, lacks))}")


def _reachable(subject: Subject, task: Task | None = None) -> set[str]:
    """The tools that a call can reach under the variant: among the task's own if it is given, else the server's."""
    overlay = Overlay(Presentation(None, task.tools) if task else subject.advertised, subject.variant)
    return {tool.server_name for tool in overlay.server_tools}


def _misnamed_tool(task: Task, listed: set[str], may_grow: bool) -> str | None:
    live = [turn.call for turn in task.live_turns if turn.call]
    for key, names in {"only": task.only, "mocks": list(task.mocks), "history": live}.items():
        for name in names:
            if name not in listed and not (may_grow and not get_close_matches(name, listed, cutoff=0.8)):
                return f"{key}: the server has no tool {name!r}. Use its own name for it. {suggest(name, listed)}"
    for named in task.named_calls() if task.only else ():
        if not any(call.rejected or call.tool in task.only for call in named.calls):
            return f"the check names the tool {named.calls[0].tool!r}, which `only` leaves out."
    # A history may call the tools of other servers, so only another spelling of a name is a mistake.
    spelled = {re.sub(r"[\W_]", "", name.lower()): name for name in listed} if task.opening[1:] else {}
    for name in (turn.call for turn in task.opening if spelled and turn.call and turn.call not in listed):
        if own := spelled.get(re.sub(r"[\W_]", "", name.lower())):
            return f"history: the server has no tool {name!r}. Did you mean {own}?"
    return None


def _mistyped_argument(task: Task, offers: dict[str, Offer]) -> str | None:
    """The problem with a live call whose argument is nearly a parameter's name. Many servers would just ignore it."""
    for turn in task.live_turns:
        known = _known_parameters(turn.call or "", offers)
        is_meant_to_fail = turn.expect and turn.expect.outcome in (Outcome.EXCEPTION, Outcome.INVALID)
        for name in () if is_meant_to_fail else turn.arguments.keys() - known:
            if get_close_matches(name, known, cutoff=0.8):
                return f"history: {name!r} is not a parameter of {turn.call}. {suggest(name, known)}"
    return None


def _misfitting_mock(task: Task, subjects: Sequence[Subject]) -> str | None:
    """The problem with a mock rule that could never match, or whose result the tool could not return."""
    for name, rules in task.mocks.items():
        tools = [tool for subject in subjects if (tool := subject.advertised.tool(name))]
        known = {parameter for tool in tools for parameter in top_names(tool["inputSchema"])}
        for rule in rules:
            for argument in rule.when.keys() - known if known else ():
                return f"mocks.{name}.when: {argument!r} is not a parameter of the tool. {suggest(argument, known)}"
            try:
                for tool in tools if rule.answers and not names_in(rule.result) else ():
                    rule.reply(tool.get("outputSchema"))
            except ValueError as error:
                return f"mocks.{name}: {error}"
    return None


def _offer(tools: list[Json], subject: Subject | None = None) -> Offer:
    offer = {tool["name"]: {path for path, _ in parameters(tool["inputSchema"], tool["inputSchema"])} for tool in tools}
    for name, unlisted in subject.server.unadvertised_parameters().items() if subject else ():
        offer[name] |= unlisted
    return offer


def _known_parameters(tool: str, offers: dict[str, Offer]) -> set[str]:
    return {path for offer in offers.values() for path in offer.get(tool, ())}


def _unknown_name(named: NamedCalls, offers: dict[str, Offer]) -> str | None:
    """The problem with a check that names a tool or parameter which no variant's server has."""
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
                return f"{name!r}, which is not a parameter of {call.tool}. {suggest(name, known)}"
    return None


def _lacked(call: NamedCall, offer: Offer, offers: dict[str, Offer]) -> str | None:
    """The tool or parameter of this call that `offer` lacks and another variant has, or None."""
    if call.rejected:
        return None
    if call.tool not in offer:
        return f"the tool {call.tool!r}"
    elsewhere = _known_parameters(call.tool, offers) - offer[call.tool]
    return next((f"{name!r} of {call.tool}" for name in call.arguments if name in elsewhere), None)


def _dodged(named: NamedCalls, offers: dict[str, Offer]) -> str | None:
    """The problem with a `not_called` check that a variant could pass just by having another name for the call."""
    if named.key != "not_called":
        return None
    lacks = {label: {_lacked(call, offer, offers) for call in named.calls} for label, offer in offers.items()}
    names = {
        label: {(tool, name) for tool, own in offer.items() for name in ("", *own)} for label, offer in offers.items()
    }
    listed = {(call.tool, name) for call in named.calls for name in ("", *call.arguments)}
    by_argument = {call.tool for call in named.calls if call.arguments}
    for label, other in permutations(offers, 2):
        new = {(tool, name) for tool, name in names[label] - names[other] - listed if not name or tool in by_argument}
        if new and (gone := lacks[label] - lacks[other] - {None}):
            return (
                f"{min(map(str, gone))}, which the server of variant {label} does not have, so the check would not "
                "mean the same under every variant. Name each variant's own, as not_called: {any_of: [old, new]}, "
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


def tasks_to_try(tasks: Sequence[Task]) -> list[Task]:
    """The tasks whose scripts `changed_result` may run. The call of a `first_call` task is never executed."""
    return [task for task in tasks if task.scripts and not task.ends_at_first_call][:_SETUPS_TRIED]


async def changed_result(subject: Subject, tasks: Sequence[Task], limits: Limits, project: Path) -> Json | None:
    """The first result of the tasks' scripts that the variant changes: its `tool`, `output` and `given`."""
    turns = Turns(project)
    for task in tasks_to_try(tasks):
        is_alone, side = may_share(subject, task, subject.advertised.tools), ClientSide(only=task.only)
        with suppress(Incident):
            async with (
                turns.take(alone=True) if is_alone else turns.of(subject, task),
                set_up(task, subject, limits, []) as place,
                open_session(place.server, subject.variant, place.workspace, limits, side) as session,
            ):
                filled = place.filled(task, session.overlay.advertised)
                session.mocks = TrialMocks(filled.mocks)
                await make_history(filled, session)
                for step in filled.scripts[0]:
                    call = await session.call_own(step.tool, step.arguments)
                    if call.given is not None:
                        return {"tool": call.server_tool, "output": call.output[:2000], "given": call.given[:2000]}
    return None


async def _observe(subject: Subject, limits: Limits, tasks: Sequence[Task], turns: Turns) -> None:
    """Start the subject's server, and record what it advertises.

    A server that may need a task's files or values starts in that task's workspace. If the task's `setup` fails, the
    next task is tried.
    """
    needs_values = bool(subject.server.backend().placeholders)
    best_first = sorted(tasks, key=lambda task: (needs_values and not task.setup, task.server is not None))
    candidates = best_first[:_SETUPS_TRIED] if subject.server.starts_from_task_files or needs_values else []
    for task in candidates or [Task(id="", prompt="")]:
        try:
            async with (
                turns.take(alone=True) if task.has_commands and may_share(subject, task) else nullcontext(),
                set_up(task, subject, limits, []) as place,
                open_session(
                    place.server, subject.variant, place.workspace, limits, ClientSide(subject.features)
                ) as session,
            ):
                subject.advertised, subject.version = session.overlay.advertised.redacted(), session.version
                subject.may_add_tools = session.connection.may_change_tools
                listed = await session.resources()
                if listed.get("resources") or listed.get("resourceTemplates"):
                    subject.advertised = replace(subject.advertised, extras={"resources": True})
                return
        except Incident as incident:
            if incident.event is not Event.SETUP_FAULT:
                raise EvalkitError(f"The server does not start (variant {subject.label}): {incident}") from incident
            failure = f"{task.origin}: {incident}"
    raise EvalkitError(failure)


async def _together(checks: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """Run the checks a few at a time. The first failure stops the rest, and is the only error raised."""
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
