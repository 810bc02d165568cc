"""The base of everything that users write by hand: settings and tasks."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from evalkit.errors import suggest

Names = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
"""One name or a list of them."""


class Strict(BaseModel):
    """Frozen, and refuses an unknown key with the key that was probably meant."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                quote = " If it is part of a value that holds a comma, quote that value." * (data[key] is None)
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}{quote}")
        return data
