"""The settings under `hydra`: each takes effect, or is refused."""

from collections.abc import Iterable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hydra.plugins.launcher import Launcher as HydraPlugin
from omegaconf import DictConfig, OmegaConf

from evalkit.config.secrets import without_secrets
from evalkit.errors import EvalkitError
from evalkit.support.components import Component, load_target

JOBS_FOLDER = "<jobs folder>"  # stands for the run's own, which is known only when it starts

_ALWAYS = ("hydra.launcher", "hydra.sweeper.params", "hydra.searchpath", "hydra.mode")
# Hydra's own launchers apply these to each job.
_OF_JOBS = ("sweep", "job.name", "job.env_set", "job.env_copy", "job.chdir", "job_logging", "output_subdir", "verbose")
_DEFAULTS: dict[str, Any] = {
    "run.dir": "",
    "sweep.dir": "",
    "sweep.subdir": "${hydra.job.num}",
    "callbacks": {},
    "job.chdir": None,
    "job.env_set": {},
    "job.env_copy": [],
    "output_subdir": ".hydra",
    "verbose": False,
    "sweeper.max_batch_size": None,
}
_INSTEAD = {
    "hydra.run": "Everything is written to the store: name its folder with results=DIR, and the study with study=NAME.",
    "hydra.sweep.": "It applies only to Hydra's own launchers. Name the store's folder with results=DIR.",
    "hydra.callbacks": "A study is not a series of Hydra jobs. To act before or after one, use evalkit.Study.",
    "hydra.job.env": "Export the variable, and pass it to the server with server.env=NAME.",
}


def launcher_of(config: DictConfig, typed_keys: Iterable[str], folder: Path) -> Component | None:
    """The chosen launcher, or None for Hydra's `basic`. Refuses the settings that the launcher would ignore."""
    hydra, name = config.hydra, config.hydra.runtime.choices["hydra/launcher"]
    if hydra.runtime.choices["hydra/sweeper"] != "basic":
        raise EvalkitError("A study compares every variant on the same tasks, so it needs hydra/sweeper=basic.")
    if hydra.mode.name != "MULTIRUN":
        raise EvalkitError("hydra.mode=RUN has no effect in evalkit: commas always sweep.")
    target = hydra.launcher.get("_target_")
    is_local = str(target).endswith(".basic_launcher.BasicLauncher")
    is_hydras = not is_local and target and _is_hydra_plugin(load_target(target, folder))

    given = [f"hydra.{key}" for key, value in _written(hydra, _DEFAULTS).items() if value != _DEFAULTS[key]]
    given += [key.replace("/", ".") for key in typed_keys if key.startswith(("hydra.", "hydra/"))]
    allowed = (*_ALWAYS, *(f"hydra.{key}" for key in _OF_JOBS if is_hydras))
    for key in given:
        if key != "hydra.sweeper" and not any(f"{key}.".startswith(f"{start}.") for start in allowed):
            instead = next((text for start, text in _INSTEAD.items() if key.startswith(start)), "Remove it.")
            raise EvalkitError(f"{key} would have no effect in evalkit. {instead}")
    if is_local:
        return None
    if not is_hydras:
        return Component.written("hydra/launcher", without_secrets(hydra.launcher, "hydra.launcher"), name)

    hydra = config.copy().hydra
    hydra.sweep.dir = hydra.sweep.dir or JOBS_FOLDER
    settings = _written(hydra, _OF_JOBS)  # their interpolations are resolved in each job
    settings |= {"launcher": without_secrets(hydra.launcher, "hydra.launcher"), "sweep.dir": hydra.sweep.dir}
    return Component(name=name, target="evalkit.config.hydra_launcher.HydraLauncher", options={"settings": settings})


def _written(hydra: DictConfig, keys: Iterable[str]) -> dict[str, Any]:
    """The values of these keys under `hydra`, with their interpolations unresolved."""
    values: Any = OmegaConf.to_container(hydra)
    return {key: reduce(getitem, key.split("."), values) for key in keys}


def _is_hydra_plugin(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, HydraPlugin)
