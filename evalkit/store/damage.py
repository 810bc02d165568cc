"""How damage is told. It is always named: in an error, or in a warning where the work can go on."""

import shlex
import warnings
from pathlib import Path

from evalkit.errors import EvalkitError


class Damaged(EvalkitError):
    """A file cannot be read, and has no sound copy."""


class StoreWarning(UserWarning):
    """Something in the store needs mending, but what was read is right."""


def warn_of_damage(message: str) -> None:
    warnings.warn(message, StoreWarning, stacklevel=1)


def repair_command(root: Path, study: str | None = None) -> str:
    words = ["evalkit", "repair"]
    if root != Path("results").absolute():
        words.append(f"--results={root}")
    if study is not None:
        words.append(f"--study={study}")
    return shlex.join(words)
