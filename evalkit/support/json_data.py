"""JSON data and nested settings: written out, flattened, merged and fingerprinted."""

import hashlib
import json
from typing import Any

from evalkit.errors import EvalkitError

Json = dict[str, Any]


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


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
    """Both mappings as one. Where they disagree, neither may win."""
    merged = dict(first)
    for key, value in second.items():
        if key not in first or first[key] == value:
            merged[key] = value
        elif isinstance(value, dict) and isinstance(first[key], dict):
            merged[key] = agreed(first[key], value, sources, f"{prefix}{key}.")
        else:
            raise EvalkitError(f"{sources} disagree about {prefix}{key}. Set it in one place only.")
    return merged


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
