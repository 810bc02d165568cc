"""A variant's presentation as one file that stands alone. `export --entry` writes it, and `serve` reads it."""

from pathlib import Path, PurePath
from typing import Any

from pydantic import ValidationError

from evalkit.errors import EvalkitError, explain, suggest
from evalkit.redaction import REDACTED, redact_definition
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.support.yaml_files import read_yaml, to_yaml
from evalkit.variants.axes import SETTINGS
from evalkit.variants.bundle import Bundle
from evalkit.variants.functions import load_function
from evalkit.variants.settings import outputs_of
from evalkit.variants.variant import Variant

_SERVED_AXES = [key for key, axis in SETTINGS.items() if axis.can_be_served]
_KEYS = ["languages", "tool", "instructions", "overrides", "defaults", "output", *_SERVED_AXES, "functions"]
_HEADING = "# How `evalkit serve --variant-file` presents a server. Each text and function stands here in full.\n"


def refuse_redacted(variant: Variant) -> None:
    """Refuse a variant that held a secret. The store drops secrets, so it could not be served as it was tested."""
    if REDACTED in redact_definition(to_json({key: variant.settings.get(key) for key in _KEYS})):
        raise EvalkitError(
            f"The variant {variant.name} holds a secret, or did before it was stored, so it cannot be exported or "
            "served from a study. Give the secret to the server in a variable."
        )


def variant_text(variant: Variant) -> str:
    refuse_redacted(variant)
    settings = {key: value for key in _KEYS if (value := variant.settings.get(key)) not in (None, {}, [])}
    names: dict[str, str] = {}  # functions are named without their folders, which exist only in the study's project
    for number, reference in enumerate(variant.functions, 1):
        short = PurePath(reference).name
        names[reference] = f"{number}-{short}" if short in names.values() else short
    settings = _with_functions_renamed(settings, names)
    if names:
        settings["functions"] = {names[reference]: source for reference, source in variant.functions.items()}
    return _HEADING + to_yaml(settings)


def _with_functions_renamed(data: Any, names: dict[str, str]) -> Any:
    if not isinstance(data, dict):
        return data
    return {
        key: names.get(item, item)
        if key == "function" and isinstance(item, str)
        else _with_functions_renamed(item, names)
        for key, item in data.items()
    }


def read_variant(path: Path) -> Variant:
    settings = read_yaml(path)
    try:
        return _variant_of(settings, path.stem)
    except ValidationError as error:
        raise EvalkitError(f"{path}: {explain(error)}") from None
    except EvalkitError as error:
        raise EvalkitError(f"{path}: {error}") from None


def _variant_of(settings: Any, name: str) -> Variant:
    if not isinstance(settings, dict):
        raise EvalkitError("it is not a mapping of settings. `evalkit export --entry` writes one.")
    for key in (key for key in settings if key not in _KEYS):
        raise EvalkitError(f"unknown key {key!r}. {suggest(str(key), _KEYS)}")
    given: Json = {key: value for key, value in settings.items() if value is not None}
    rest = {key: given.pop(key) for key in ("defaults", "functions") if key in given}
    given = Bundle.model_validate(given).model_dump(exclude_unset=True)
    for key in (key for key in leaves(given) if key.endswith((".description.file", ".instructions.file"))):
        raise EvalkitError(f"{key}: a variant file cannot refer to other files. Write the text itself.")
    given = {key: value for key, value in given.items() if key not in SETTINGS or value != SETTINGS[key].unchanged}
    variant = Variant.from_settings(given | rest, name)
    for reference in (
        each.function for each in outputs_of(variant.output, variant.overrides).values() if each.function
    ):
        if not (isinstance(variant.functions, dict) and isinstance(variant.functions.get(reference), str)):
            raise EvalkitError(f"functions lacks the source of {reference}.")
        load_function(reference, variant.functions[reference])
    return variant
