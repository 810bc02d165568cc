"""A function of the user's own, named as `FILE.py:NAME`."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.errors import EvalkitError, suggest


def user_function(path: Path, name: str, source: str) -> Callable[..., Any]:
    """The function `name` from the file's source as it was first read, so that edits during a study have no effect."""
    names = vars(_module(path, source))
    functions: dict[str, Callable[..., Any]] = {key: value for key, value in names.items() if callable(value)}
    if name not in functions:
        raise EvalkitError(f"{path} has no function {name!r}. {suggest(name, functions)}")
    return functions[name]


@cache
def _module(path: Path, source: str) -> ModuleType:
    module = ModuleType(f"evalkit_user_{abs(hash((path, source)))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        problem = f"{path} cannot be imported: {type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and path.with_name(f"{error.name}.py").exists():
            problem += ". The file stands alone, so that a study can tell when it changes: move that code into it."
        raise EvalkitError(problem) from None
    return module
