"""JSON data and nested settings: written out, flattened, merged and fingerprinted."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from evalkit.errors import EvalkitError

Json = dict[str, Any]

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_SORTED = json.JSONEncoder(sort_keys=True)


def to_json(value: object) -> str:
    return _COMPACT.encode(value)


def leaves(mapping: Json, prefix: str = "") -> Json:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat: Json = {}
    for key, value in mapping.items():
        flat |= leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def layered(under: Json, over: Json) -> Json:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = layered(under[key], value) if both else value
    return merged


def agreed(first: Json, second: Json, sources: str, prefix: str = "") -> Json:
    """Merge two mappings. Raises EvalkitError if they give different values for one key."""
    merged = dict(first)
    for key, value in second.items():
        if key not in first or first[key] == value:
            merged[key] = value
        elif isinstance(value, dict) and isinstance(first[key], dict):
            merged[key] = agreed(first[key], value, sources, f"{prefix}{key}.")
        else:
            raise EvalkitError(f"{sources} disagree about {prefix}{key}. Set it in one place only.")
    return merged


def numbers_of(measures: Mapping[str, Any]) -> dict[str, float]:
    """A user's measures as the store keeps them, without those that are None. Raises TypeError for a non-number."""
    for name, value in measures.items():
        if value is not None and (isinstance(value, str) or not hasattr(value, "__float__") or math.isinf(value)):
            raise TypeError(f"the measure {name} is {value!r:.60}, not a number")
    return {str(name): float(value) for name, value in measures.items() if value is not None}


def digest(value: Any) -> str:
    return hashlib.sha256(_SORTED.encode(value).encode()).hexdigest()


def finite(value: Any) -> Any:
    """The value with None in the place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
