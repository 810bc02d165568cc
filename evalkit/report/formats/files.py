"""Writing a report where the user asked for it."""

from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.store.writer import publishing
from evalkit.support.paths import user_path


def write_text(path: Path, text: str) -> Path:
    path = user_path(path).absolute()
    if path.exists() and not path.is_file():  # replacing a device such as /dev/stdout would destroy it
        raise EvalkitError(f"{path} is not a file. Name the file to write.")
    with publishing(path.resolve()) as file:
        file.write(text.encode())
    return path
