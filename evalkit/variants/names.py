"""Readable names for variants, and for the levels of their settings."""

import textwrap
from collections.abc import Collection, Sequence

from evalkit.support.json_data import Json, digest, to_json
from evalkit.variants.axes import AXES
from evalkit.variants.settings import DEFAULT_LANGUAGES
from evalkit.variants.texts import GENERATED

Axes = dict[str, str]  # setting → level

_ALWAYS_NAMED = ("server.version", "server.executable", "server.python", "server.ref", "server.defaults.")
_LONG = ("tool.", "overrides.", "output.replace", *(axis.key for axis in AXES if axis.has_long_label))


def default_axes(base: Json) -> Axes:
    """The levels of a variant that changes nothing in the user's Console config, or in the defaults."""
    texts = {key: "config" if key in base.get("tool", {}) else GENERATED for key in ("description", "instructions")}
    return {
        "variant": "baseline",
        "languages": level(base.get("languages", DEFAULT_LANGUAGES)),
        "hide": "none",
        **texts,
    }


def presentation_name(axes: Axes, defaults: Axes) -> str:
    """A name that lists what differs from the defaults. It ignores other variants, so extending a study keeps it."""
    parts = [
        value if key == "variant" else f"{key}={value}"
        for key, value in axes.items()
        if not key.startswith(("server", "label")) and value != defaults.get(key)
    ]
    return " ".join(_shortened(parts))


def server_name(axes: Axes, sweep: Sequence[Axes]) -> str:
    """A name for the server's settings. Long ones, such as a command or a URL, appear only if the sweep varies them."""
    return " ".join(
        f"{key}={value}"
        for key, value in axes.items()
        if key.startswith("server")
        and (key.startswith(_ALWAYS_NAMED) or any(other.get(key) != value for other in sweep))
    )


def server_label(axes: Axes, sweep: Sequence[Axes], set_by_variant: Collection[str]) -> str:
    """The server's part of a variant's label. A Git revision goes by its own name."""
    rest = {key: value for key, value in axes.items() if key not in set_by_variant}
    ref = rest.pop("server.ref", "")
    return f"{ref} {server_name(rest, sweep)}".strip()


def level(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(str, value)) or "none"
    return value if isinstance(value, str) and value else to_json(value)


def _shortened(parts: list[str]) -> list[str]:
    """Cut long texts short. More than two long settings are replaced by one digest."""
    nested = [part for part in parts if part.startswith(_LONG)]
    if len(nested) > 2:
        return [part for part in parts if part not in nested] + [f"{nested[0].partition('.')[0]}@{digest(nested)[:6]}"]
    return [part if part not in nested else _cut(part) for part in parts]


def _cut(part: str) -> str:
    key, _, text = part.partition("=")
    return part if key.endswith(".file") or not text else f"{key}={textwrap.shorten(text, 30, placeholder='…')}"
