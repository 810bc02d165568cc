"""Every command, and every setting or option through which a text or a file can come in or go out."""

import contextlib
import io
import pkgutil
import re
from enum import Enum
from importlib import import_module
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

import evalkit
from evalkit.cli import COMMANDS, main
from evalkit.support.strict import Strict


def commands():
    return {"run", *COMMANDS}


def file_options():
    """Such as `compare --junit`."""
    found = set()
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([command, "--help"])
        found |= {
            f"{command} {option}" for option in re.findall(r"(--[\w-]+) \[?(?:FILE|TABLE|PATH)\b", text.getvalue())
        }
    return found


def settings():
    """Such as `Bundle.skills`: each field that can hold a text, under the class that declares it."""
    for module in pkgutil.walk_packages(evalkit.__path__, "evalkit."):
        import_module(module.name)
    return {
        f"{_public_name(model)}.{field.alias or name}"
        for model in _subclasses(Strict)
        if model.__module__.startswith("evalkit.")
        for name, field in model.model_fields.items()
        if name in model.__annotations__ and _holds_text(field.annotation)
    }


def _public_name(model):
    is_base = model.__name__.startswith("_") and model.__subclasses__()
    return _public_name(model.__subclasses__()[0]) if is_base else model.__name__


def _subclasses(model):
    for each in model.__subclasses__():
        yield each
        yield from _subclasses(each)


def _holds_text(annotation):
    if get_origin(annotation) is Literal:
        return False
    if arguments := get_args(annotation):
        if get_origin(annotation) is dict and any(_is_model(each) for each in arguments):
            return False  # names for settings that are listed themselves
        return any(map(_holds_text, arguments))
    return annotation is Any or (isinstance(annotation, type) and not issubclass(annotation, _NO_TEXT))


def _is_model(annotation):
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


_NO_TEXT = (BaseModel, Enum, int, float, type(None))
