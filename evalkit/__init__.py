"""Measure whether a change to how an MCP tool is presented helps or hurts an agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.analysis.frames import compare
    from evalkit.errors import EvalkitError
    from evalkit.report import plots
    from evalkit.servers.console import config as console_config
    from evalkit.store.results import Results, load
    from evalkit.study.runner import run

__all__ = ["EvalkitError", "Results", "compare", "console_config", "load", "plots", "run"]

# Imported on first use, which keeps `evalkit --help` instant.
_OBJECTS = {
    "EvalkitError": "errors",
    "Results": "store.results",
    "compare": "analysis.frames",
    "load": "store.results",
    "run": "study.runner",
}
_MODULES = {"console_config": "servers.console.config", "plots": "report.plots"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"evalkit.{_MODULES[name]}")
    if name in _OBJECTS:
        return getattr(import_module(f"evalkit.{_OBJECTS[name]}"), name)
    raise AttributeError(f"module 'evalkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
