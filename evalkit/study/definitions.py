"""What a resumed study must still match, so that unlike trials are never mixed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict

from evalkit.drivers.base import Driver
from evalkit.errors import EvalkitError
from evalkit.json_data import digest
from evalkit.study.arms import Arm
from evalkit.study.plan import Plan
from evalkit.tasks import Task

Definition = tuple[tuple[str, str], dict[str, str]]  # (kind, name), and its parts


def definitions(plan: Plan, drivers: Mapping[Arm, Driver]) -> Iterator[Definition]:
    folder = plan.spec.folder
    limits = plan.spec.limits.model_dump(exclude={"startup_seconds"})
    yield ("setting", "limits"), {key: f"{value:g}" for key, value in limits.items()}
    for task in plan.tasks:
        recorded = [[asdict(call) for call in calls] for calls in (plan.recordings or {}).get(task.id, [])]
        yield ("task", task.id), task_parts(task) | ({"recorded calls": digest(recorded)} if recorded else {})
    for subject in plan.subjects:
        name, server = subject.variant.server_name, subject.server
        yield ("server", name), {"version": subject.version, **server.parts(), **subject.spec.server.parts(folder)}
        for runtime, version in server.runtimes().items():
            yield ("runtime", f"{runtime} of {name}"), {"version": version}
    for arm in plan.arms:
        if parts := arm.driver_parts | drivers[arm].parts():
            yield ("driver", arm.driver), parts
        if arm.model:
            yield ("model", arm.model), arm.model_parts
        if arm.client:
            yield ("client", arm.client), arm.spec.client.parts(folder)


def task_parts(task: Task) -> dict[str, str]:
    return task.parts() | ({"ends at its first call": "yes"} if task.ends_at_first_call else {})


def differences(kind: str, name: str, before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    """A task's check is left out: it may be mended, and each trial's `grader` says which one graded it."""
    for part in before | after:
        if (old := before.get(part)) != (new := after.get(part)) and (kind, part) != ("task", "check"):
            is_legible = all(len(value or "") < 60 and "\n" not in (value or "") for value in (old, new))
            yield f"{kind} {name}: {part}" + (f" was {old or 'unset'}, now {new or 'unset'}" if is_legible else "")


def refusal(study: str, changes: Iterable[str], mend: str) -> EvalkitError:
    shown = [f"\n  {change}" for change in dict.fromkeys(changes)]
    more = f"\n  and {len(shown) - 10} more" if len(shown) > 10 else ""
    return EvalkitError(
        f"Study {study} cannot go on, because these changed since it began:{''.join(shown[:10])}{more}\n{mend}"
    )
