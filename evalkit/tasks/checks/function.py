"""The user's own check, named as `checks.py:function`."""

import asyncio
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.errors import EvalkitError, suggest
from evalkit.support.files import read_text
from evalkit.tasks.checks.evidence import Evidence, Grade, graded
from evalkit.tasks.checks.isolation import isolated

OFFERED = ("answer", "reply", "calls", "workspace", "evidence")


@dataclass(frozen=True)
class Function:
    path: Path
    name: str
    source: str  # as it was at loading, so that an edit during a study changes no grade

    @classmethod
    def load(cls, reference: str, folder: Path, arguments: dict[str, Any]) -> "Function":
        """Import it now, so that its mistakes are found before any trial."""
        file, _, name = reference.rpartition(":")
        path = (folder / file).resolve()
        function = cls(path, name, read_text(path))
        try:
            inspect.signature(function._callable()).bind(**dict.fromkeys(function._wanted()) | arguments)
        except TypeError as error:
            mend = f"Name its parameters from {', '.join(OFFERED)} and the check's arguments"
            raise EvalkitError(f"{path}: {name}() cannot be called: {error}. {mend}.") from None
        return function

    @property
    def reads(self) -> set[str]:
        """The parts of the evidence that it asks for."""
        wanted = set(self._wanted())
        return set(OFFERED) if "evidence" in wanted else wanted

    def grade(self, evidence: Evidence, arguments: dict[str, Any], seconds: float) -> Grade:
        return isolated(f"{self.name}()", seconds, self._call, evidence, arguments)

    def _call(self, evidence: Evidence, arguments: dict[str, Any]) -> Grade:
        offered = {**vars(evidence), "reply": evidence.whole_reply, "evidence": evidence}
        wanted = {name: offered[name] for name in self._wanted()}
        try:
            result = self._callable()(**wanted | arguments)
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            if not Path(os.fsdecode(error.filename or "")).is_relative_to(evidence.workspace):
                raise
            return graded(False, f"{Path(error.filename).relative_to(evidence.workspace)} was not written")
        if isinstance(result, Grade):
            result = result.passed, result.reason
        passed, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if type(passed).__name__ not in ("bool", "bool_"):  # NumPy's too
            raise TypeError(f"it returned a {type(passed).__name__}, not True, False or (passed, reason)")
        return graded(bool(passed), f"{self.name}() returned {bool(passed)}" if reason is None else str(reason))

    def _wanted(self) -> list[str]:
        return [name for name in inspect.signature(self._callable()).parameters if name in OFFERED]

    def _callable(self) -> Callable[..., Any]:
        names = vars(_module(self.path, self.source))
        functions: dict[str, Callable[..., Any]] = {name: value for name, value in names.items() if callable(value)}
        if self.name not in functions:
            raise EvalkitError(f"{self.path} has no function {self.name!r}. {suggest(self.name, functions)}")
        return functions[self.name]


@cache
def _module(path: Path, source: str) -> ModuleType:
    module = ModuleType(f"evalkit_check_{abs(hash((path, source)))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        problem = f"{path} cannot be imported: {type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and path.with_name(f"{error.name}.py").exists():
            problem += ". A check file stands alone, so that a study can tell when it changes: move that code into it."
        raise EvalkitError(problem) from None
    return module
