"""Where things are in a store: `RESULTS/studies/STUDY/TABLE/*.parquet`, beside a file that gives the format."""

import json
import re
import shlex
import warnings
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from evalkit.errors import EvalkitError, StoreWarning
from evalkit.support.disk import despite_vanishing, names_in, publish
from evalkit.support.json_data import digest
from evalkit.support.paths import user_path

FORMAT_VERSION = 4
FORMAT_FILE = "format.json"
COPIES = "copies"  # a study's folder of second copies, by table
DAMAGED = "damaged"  # a study's folder of the files that a repair has set aside, by table


def store_root(results: str | Path) -> Path:
    """The folder of the store that a user named."""
    if re.match(r"[a-z][a-z0-9+.-]+:+/", str(results), re.IGNORECASE):  # a Path keeps one of a URL's two slashes
        raise EvalkitError(
            f"{results} is a URL, but a store is a folder on a local or shared disk. Use one such as results=results, "
            "and copy it to or from there with a tool such as `aws s3 sync` or rclone. `evalkit merge` joins stores."
        )
    return user_path(results).absolute()


def trial_id(study: str, arm: Mapping[str, str | None], task: str, repeat: int) -> str:
    """The id of a planned trial, which all its attempts share. `arm` has its variant, driver, model and client."""
    return digest([study, arm, task, repeat])[:16]


@lru_cache(64)  # every trial asks for it several times
def study_folder(root: Path, study: str) -> Path:
    # Escaping keeps any name inside the store, and free of the characters that DuckDB reads as a glob.
    name = "".join(character if character.isalnum() else quote(character, safe="") for character in study)
    return root / "studies" / (name.replace(".", "%2E", 1) if name.startswith(".") else name)


def study_names(root: Path) -> list[str]:
    return sorted(unquote(name) for name in names_in(root / "studies") if (root / "studies" / name).is_dir())


def is_parquet_name(name: str) -> bool:
    return name.endswith(".parquet") and not name.startswith(".")


def parquet_names(folder: Path) -> list[str]:
    return sorted(filter(is_parquet_name, names_in(folder)))


def table_files(root: Path, study: str, table: str) -> list[Path]:
    folder = study_folder(root, study) / table
    return [folder / name for name in parquet_names(folder)]


def stored_format(root: Path) -> int | None:
    """The store's format version, or None if the file that gives it is missing or damaged."""

    def read() -> int | None:
        try:
            return int(json.loads((root / FORMAT_FILE).read_bytes())["format"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    return despite_vanishing(read)


def write_format(root: Path) -> None:
    publish(root / FORMAT_FILE, json.dumps({"format": FORMAT_VERSION}).encode())


def check_format(root: Path) -> None:
    version = stored_format(root)
    if version is None:
        if not (root / FORMAT_FILE).exists() and not any(table_files(root, s, "runs") for s in study_names(root)):
            raise EvalkitError(f"No results in {root}. Run a study first, or name the store with --results DIR.")
        warn(f"{root / FORMAT_FILE} is damaged or missing. To write it again, run: {repair_command(root)}")
    elif version > FORMAT_VERSION:
        raise EvalkitError(
            f"{root} has store format {version}, newer than this evalkit reads ({FORMAT_VERSION}). Upgrade evalkit."
        )


def warn(message: str) -> None:
    warnings.warn(message, StoreWarning, stacklevel=1)


def repair_command(root: Path, study: str | None = None) -> str:
    words = ["evalkit", "repair"]
    if root != Path("results").absolute():
        words.append(f"--results={root}")
    if study is not None:
        words.append(f"--study={study}")
    return shlex.join(words)
