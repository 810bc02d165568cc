"""Noting which files a variant is read from, so that a later edit of one of them can be noticed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.support.files import file_digest, read_text
from evalkit.support.json_data import digest
from evalkit.support.yaml_files import parse_yaml

Sources = dict[Path, str]  # a digest of each file

_noted: ContextVar[Sources] = ContextVar("noted")


@contextmanager
def noting_sources() -> Iterator[Sources]:
    """Collects the files that are passed to `note_source` meanwhile."""
    token = _noted.set(sources := Sources())
    try:
        yield sources
    finally:
        _noted.reset(token)


def note_source(path: Path) -> None:
    if (sources := _noted.get(None)) is not None and path.is_file():
        sources[path.absolute()] = source_digest(path)


def source_digest(path: Path) -> str:
    """A file's digest that ignores line ends, and the comments and layout of conf/variant/NAME.yaml."""
    with suppress(EvalkitError):
        text = read_text(path)
        is_settings = path.absolute().match("conf/variant/*.yaml")
        return digest(repr(parse_yaml(text, str(path))) if is_settings else text)
    return file_digest(path)
