"""What the user is told before anything is spent."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import combinations

from evalkit.config.arguments import key_of
from evalkit.servers.console.server import ConsoleServer
from evalkit.study.plan import Plan
from evalkit.study.register import Registration, Sent
from evalkit.terminal import say
from evalkit.variants.lint import lint


def command(arguments: Sequence[str]) -> str:
    return shlex.join(["evalkit", *arguments])


def brief(registration: Registration, arguments: Sequence[str], sent: Sent, remaining: int) -> None:
    plan = registration.plan
    if plan.settings.question:
        say(plan.settings.question, style="bold")
    factors = [
        _counted(len(plan.subjects), "variant"),
        _counted(len(plan.tasks), "task"),
        _counted(plan.repeats, "repeat"),
    ]
    if len(plan.arms) > len(plan.subjects):
        factors[0] = f"{len(plan.arms)} combinations of variant, driver, model and client"
    left = f", {remaining:,} of them still to run" if registration.resumes else ""
    say(f"Study {plan.study}: {' × '.join(factors)} = {_counted(plan.size, 'trial')}{left}.")
    if plan.settings.budget_usd:
        say(f"Budget: ${plan.settings.budget_usd:g} for the whole study.")
    for note in dict.fromkeys(_notes(registration, arguments, sent)):
        say(f"Note: {note}", style="yellow")
    for finding in lint(plan.subjects):
        say(f"Lint: {finding}", style="yellow")


def list_arms(plan: Plan) -> None:
    for arm in plan.arms:
        driven = ", ".join(value for key, value in arm.key.items() if value and key != "variant")
        say(f"  {arm.subject.label}  ({driven}; {arm.subject.presentation.sizes()['presentation_bytes']:,} bytes)")
    names = [task.id for task in plan.tasks]
    say(f"  Tasks: {', '.join(names[:30])}{', …' if names[30:] else ''}")


def _notes(registration: Registration, arguments: Sequence[str], sent: Sent) -> Iterator[str]:
    plan = registration.plan
    if len(registration.labels) == 1:
        yield "this run has one variant, so there is nothing to compare. Sweep a setting, such as hide=none,timeout_ms."
    for arm in registration.unpaired_arms():
        under = f"{arm.model} with client={arm.client}" if arm.model else f"driver={arm.settings.driver}"
        yield f"{registration.baseline} has none of these tasks under {under}, so {arm.subject.label} has no pairs."
    for subject in plan.subjects:
        if subject.label in registration.edited:
            yield f"{subject.variant.name} was edited, so it runs as a new variant: {subject.label}."
        if isinstance(subject.server, ConsoleServer):
            yield from subject.server.widenings()
        else:
            yield "this server runs outside Console's sandbox: it can read whatever you can, answers included."
    if not any(arm.model for arm in plan.arms) and _tests_wording(plan):
        kept = [
            argument
            for argument in arguments
            if key_of(argument).partition(".")[0] not in ("driver", "study", "replay")
        ]
        yield (
            "some variants differ in wording alone, and a script reads no prose, so this run cannot rank them. "
            f"A model can:\n  {command([*kept, 'driver=model', 'model=anthropic', 'model.name=NAME'])}"
        )
    presentations = {subject.label: subject.presentation for subject in plan.subjects}
    for (one, text), (other, other_text) in combinations(sent.items(), 2):
        if one[1:] == other[1:] and text == other_text and presentations[one[0]] != presentations[other[0]]:
            yield f"{one[0]} and {other[0]} reach {one[1]} identical under client {one[2]}: any difference is chance."


def _tests_wording(plan: Plan) -> bool:
    return any(one.digests.rewords(other.digests) for one, other in combinations(plan.subjects, 2))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
