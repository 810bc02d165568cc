"""Reading the files that people write by hand, within stated limits. Every failure names the file."""

import hashlib
import io
from pathlib import Path

from evalkit.errors import EvalkitError

MB = 1_000_000
MAX_TEXT_BYTES = 16 * MB


def require_file(path: Path, limit: int) -> None:
    """Refuse what is missing, too large, or not a regular file (reading a pipe would never end)."""
    try:
        size, regular = path.stat().st_size, path.is_file()
    except FileNotFoundError:
        raise EvalkitError(f"{path}: no such file. Check its name and folder.") from None
    except (OSError, ValueError) as error:
        raise EvalkitError(f"{path}: cannot be read ({error}).") from None
    if not regular:
        raise EvalkitError(f"{path} is not a regular file. Name the file itself.")
    if size > limit:
        raise EvalkitError(f"{path} has {size / MB:,.1f} MB, past the limit of {limit / MB:,.0f} MB. Split or trim it.")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The file verbatim, less a byte-order mark, CRLF line ends and one final newline."""
    return decode(Path(path), limit).removesuffix("\n")


def decode(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    require_file(path, limit)
    try:
        return text_of(path.read_bytes(), path)
    except OSError as error:
        raise EvalkitError(f"{path}: cannot be read ({error.strerror}).") from None


def text_of(content: bytes, path: Path) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise EvalkitError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise EvalkitError(f"{path} is not UTF-8 text (it holds NUL bytes). Save the file as UTF-8.")
    return text
