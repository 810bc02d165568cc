"""The user's own check, named as `checks.py:function`."""

import ast
import asyncio
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.files import read_text
from evalkit.support.json_data import digest, numbers_of
from evalkit.support.user_code import user_function
from evalkit.tasks.checks.evidence import Evidence, Grade, graded
from evalkit.tasks.checks.isolation import NeedsLiveWorld, isolated

OFFERED = ("answer", "reply", "calls", "workspace", "state", "evidence")


@dataclass(frozen=True)
class Function:
    path: Path
    name: str
    source: str  # as it was at loading, so that an edit during a study changes no grade

    @classmethod
    def load(cls, reference: str, folder: Path, arguments: dict[str, Any]) -> "Function":
        """Import the function now, so that mistakes in it are found before any trial."""
        file, _, name = reference.rpartition(":")
        path = (folder / file).resolve()
        function = cls(path, name, read_text(path))
        try:
            inspect.signature(function._callable()).bind(**dict.fromkeys(function._wanted()) | arguments)
        except TypeError as error:
            mend = f"Its parameters can be {', '.join(OFFERED)}, and any of the check's arguments"
            raise EvalkitError(f"{path}: {name}() cannot be called: {error}. {mend}.") from None
        return function

    @property
    def reads(self) -> set[str]:
        """The parts of the evidence that the function's parameters ask for."""
        wanted = set(self._wanted())
        return set(OFFERED) if "evidence" in wanted else wanted

    def grade(self, evidence: Evidence, arguments: dict[str, Any], seconds: float) -> Grade:
        if evidence.stored_at is None:
            return isolated(f"{self.name}()", seconds, self._call, evidence, arguments)
        outcome = isolated(f"{self.name}()", seconds, self._call_sealed, evidence, arguments, seals=True)
        if isinstance(outcome, str):
            raise NeedsLiveWorld(f"{self.name}() {outcome}")
        return outcome

    @cached_property
    def identity(self) -> str:
        """A hash of the function's name and file, which ignores comments and layout."""
        return digest([self.name, ast.dump(ast.parse(self.source))])

    def _call_sealed(self, evidence: Evidence, arguments: dict[str, Any]) -> Grade | str:
        """The function's grade, or a phrase such as "opens a connection" if it looked outside the stored trial."""
        from evalkit.tasks.checks.sealing import sealed

        with sealed(evidence.workspace, evidence.stored_at or 0) as watch:
            try:
                grade = self._call(evidence, arguments)
            except Exception:
                if not watch.attempts:
                    raise
        return watch.attempts[0] if watch.attempts else grade

    def _call(self, evidence: Evidence, arguments: dict[str, Any]) -> Grade:
        offered = {**vars(evidence), "reply": evidence.whole_reply, "evidence": evidence}
        wanted = {name: offered[name] for name in self._wanted() if offered[name] is not None}
        try:
            result = self._callable()(**wanted | arguments)
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            if not Path(os.fsdecode(error.filename or "")).is_relative_to(evidence.workspace):
                raise
            return graded(False, f"{Path(error.filename).relative_to(evidence.workspace)} was not written")
        metrics = {}
        if isinstance(result, Grade):
            metrics = result.metrics
            result = result.passed, result.reason
        elif isinstance(result, dict):
            metrics = {key: value for key, value in result.items() if key not in ("passed", "reason")}
            result = result.get("passed"), result.get("reason")
        passed, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if type(passed).__name__ not in ("bool", "bool_"):  # NumPy's too
            raise TypeError(f"it returned a {type(passed).__name__}, not True, False, (passed, reason) or a dict")
        grade = graded(bool(passed), f"{self.name}() returned {bool(passed)}" if reason is None else str(reason))
        return replace(grade, metrics=numbers_of(metrics))

    def _wanted(self) -> list[str]:
        return [name for name in inspect.signature(self._callable()).parameters if name in OFFERED]

    def _callable(self) -> Callable[..., Any]:
        return user_function(self.path, self.name, self.source)
