"""All the settings that make a variant, as a command line or a file in conf/variant/ gives them."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model, model_validator

from evalkit.support.components import Component
from evalkit.support.json_data import Json, layered
from evalkit.support.strict import Names, Strict
from evalkit.variants.axes import SETTINGS
from evalkit.variants.settings import Output, ToolOverride


class _Wording(Strict):
    languages: Names | None = None
    hide: Names | None = None
    description: str | None = None
    instructions: str | None = None
    tool: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, ToolOverride] = Field(default_factory=dict)
    output: Output = Field(default_factory=Output)


if TYPE_CHECKING:
    _WithAxes = _Wording
else:
    _fields = {key: (axis.annotation | None, None) for key, axis in SETTINGS.items()}
    _WithAxes = create_model("_WithAxes", __base__=_Wording, **_fields)


class Bundle(_WithAxes):
    """The presentation settings, in the order that labels give them. None is unset."""

    files: dict[str, str] | Names | None = None  # a mapping gives each its name in the workspace
    skills: Names | None = None


class NamedVariant(Bundle):
    """A file in conf/variant/."""

    server: Json = Field(default_factory=dict)  # settings on top of the run's server, or with `kind` another server


class VariantSettings(Bundle):
    """The presentation settings of one variant, and the named bundle that they add to."""

    label: str | None = Field(None, min_length=1)
    variant: NamedVariant | None = None
    variant_name: str | None = None  # the bundle's file in conf/variant/

    @model_validator(mode="before")
    @classmethod
    def _takes_the_variants_server(cls, data: Any) -> Any:
        variant = data.get("variant") if isinstance(data, dict) else None
        own = variant.get("server") if isinstance(variant, dict) else None
        if not own or not isinstance(own, dict) or "server" not in cls.model_fields:
            return data
        return data | {"server": _server_under(own, data.get("server", "console"))}


def _server_under(own: Json, given: Any) -> Component:
    is_stored = isinstance(given, dict) and "target" in given
    server = Component.model_validate(given) if is_stored else Component.written("server", given)
    if "kind" in own or "_target_" in own:
        other = Component.written("server", own.get("kind") or own)
        server = server if server.target == other.target else other
    options = {key: value for key, value in own.items() if key not in ("kind", "_target_")}
    return server.model_copy(update={"options": layered(server.options, options)})
