"""Where things are in a store: `RESULTS/studies/STUDY/TABLE/*.parquet`, beside a file that gives the format."""

import json
from pathlib import Path
from urllib.parse import quote, unquote

from evalkit.errors import EvalkitError
from evalkit.store.schema import FORMAT_VERSION

FORMAT_FILE = "format.json"


def study_folder(root: Path, study: str) -> Path:
    # Escaping keeps any name inside the store, and free of the characters that DuckDB reads as a glob.
    name = "".join(character if character.isalnum() else quote(character, safe="") for character in study)
    return root / "studies" / (name.replace(".", "%2E", 1) if name.startswith(".") else name)


def study_names(root: Path) -> list[str]:
    return sorted(unquote(folder.name) for folder in root.glob("studies/*") if folder.is_dir())


def table_files(root: Path, study: str, table: str) -> list[Path]:
    return sorted((study_folder(root, study) / table).glob("[!.]*.parquet"))


def check_format(root: Path) -> None:
    marker = root / FORMAT_FILE
    try:
        version = int(json.loads(marker.read_bytes())["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise EvalkitError(f"No results in {root}. Run a study first, or name the store with --results DIR.") from None
    except (ValueError, KeyError, TypeError):
        raise EvalkitError(f'{marker} is damaged. It should hold {{"format": {FORMAT_VERSION}}}.') from None
    if version > FORMAT_VERSION:
        raise EvalkitError(
            f"{root} has store format {version}, newer than this evalkit reads ({FORMAT_VERSION}). Upgrade evalkit."
        )
