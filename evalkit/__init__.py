"""Measure whether a change to how an MCP tool is presented helps or hurts an agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.api.comparing import compare, decide
    from evalkit.api.results import Results, load
    from evalkit.api.studies import Study, run, spec
    from evalkit.errors import EvalkitError
    from evalkit.report import plots
    from evalkit.report.decision import Decision
    from evalkit.servers.console import config as console_config
    from evalkit.study.spec import StudySpec

__all__ = [
    "Decision",
    "EvalkitError",
    "Results",
    "Study",
    "StudySpec",
    "compare",
    "console_config",
    "decide",
    "load",
    "plots",
    "run",
    "spec",
]

# Imported on first use, which keeps `evalkit --help` instant.
_OBJECTS = {
    "Decision": "report.decision",
    "EvalkitError": "errors",
    "Results": "api.results",
    "Study": "api.studies",
    "StudySpec": "study.spec",
    "compare": "api.comparing",
    "decide": "api.comparing",
    "load": "api.results",
    "run": "api.studies",
    "spec": "api.studies",
}
_MODULES = {"console_config": "servers.console.config", "plots": "report.plots"}


def _load(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"evalkit.{_MODULES[name]}")
    if name in _OBJECTS:
        return getattr(import_module(f"evalkit.{_OBJECTS[name]}"), name)
    raise AttributeError(f"module 'evalkit' has no attribute {name!r}")


if not TYPE_CHECKING:  # so that a type checker refuses a misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
