"""What a resumed study must still match, so that unlike trials are never mixed."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from evalkit.drivers.base import Driver
from evalkit.json_data import digest
from evalkit.study.arms import Arm
from evalkit.study.plan import Plan

Definition = tuple[tuple[str, str], dict[str, str]]  # (kind, name), and its parts


def definitions(plan: Plan, drivers: Mapping[Arm, Driver]) -> Iterator[Definition]:
    folder = plan.spec.folder
    limits = plan.spec.limits.model_dump(exclude={"startup_seconds"})
    yield ("setting", "limits"), {key: f"{value:g}" for key, value in limits.items()}
    for task in plan.tasks:
        recorded = [[asdict(call) for call in calls] for calls in (plan.recordings or {}).get(task.id, [])]
        yield ("task", task.id), task.parts() | ({"recorded calls": digest(recorded)} if recorded else {})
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
