"""What a launcher is given, and the launcher that runs everything in this process."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from evalkit.errors import EvalkitError
from evalkit.support.components import Component, build

STOP_FILE = "stopped.txt"
PLAN_FILE = "plan.pickle"

Job = Callable[[], str | None]
"""Runs its share of the trials, on any host that sees the store. It can be pickled, and run again after a kill.

It returns None, or the reason why the whole study must stop.
"""


@dataclass(frozen=True)
class Work:
    """The unfinished trials of a run. A launcher calls `run_here`, or runs the jobs that `split` gives."""

    run_here: Callable[[], None]
    split: Callable[[], list[Job]]
    folder: Path  # for the jobs' logs
    meanwhile: Callable[[], None]  # call it while you wait, to show progress

    @property
    def stop_reason(self) -> str | None:
        """Why a job stopped the study, if one did."""
        file = self.folder / STOP_FILE
        return file.read_text() if file.exists() else None


class Launcher(Protocol):
    """Runs a run's trials somewhere. Its constructor is given the options under `hydra.launcher`."""

    def launch(self, work: Work) -> list[str]:
        """Wait until the work has ended. Returns a line for each job that failed."""
        ...


class LocalLauncher(Launcher):
    def launch(self, work: Work) -> list[str]:
        work.run_here()
        return []


def launcher_for(component: Component | None, folder: Path) -> Launcher:
    if component is None:
        return LocalLauncher()
    launcher: Launcher = build(component, "hydra.launcher", folder)
    if not hasattr(launcher, "launch"):
        raise EvalkitError(f"hydra/launcher={component.name}: {component.target} has no method `launch`.")
    return launcher
