"""Parts that a config names by `_target_`: drivers, servers and launchers. They may live in the user's own files."""

import inspect
import pkgutil
import sys
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from evalkit.errors import EvalkitError, suggest
from evalkit.support.files import file_digest
from evalkit.support.json_data import Json
from evalkit.support.paths import SHIPPED
from evalkit.support.strict import Strict
from evalkit.support.yaml_files import read_yaml


class Component(Strict):
    """A class, by its dotted path, and the options to build it with."""

    name: str  # of its file in conf/
    target: str
    options: Json = Field(default_factory=dict)

    @classmethod
    def written(cls, group: str, value: Any, name: str | None = None) -> Self:
        """Build one from a shipped preset's name, or from a mapping with `_target_` and options."""
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            return cls.written(group, shipped_preset(group, value), value)
        if not isinstance(value, dict) or not isinstance(value.get("_target_"), str):
            raise EvalkitError(f"{group}{f'={name}' if name else ''} needs _target_, the dotted path of its class.")
        options = {key: item for key, item in value.items() if key != "_target_"}
        return cls(name=name or value["_target_"].rpartition(".")[2], target=value["_target_"], options=options)

    def parts(self, project: Path) -> dict[str, str]:
        """The path and source digest of a user's own class, which a resumed study must still match."""
        if self.target.startswith("evalkit."):
            return {}
        source = inspect.getsourcefile(load_target(self.target, project))
        return {"_target_": self.target, **({"source": file_digest(Path(source))} if source else {})}


@cache
def shipped_preset(group: str, name: str) -> Json:
    presets = {path.stem: path for path in (SHIPPED / "conf" / group).glob("*.yaml")}
    if name not in presets:
        raise EvalkitError(f"Unknown {group} {name!r}. {suggest(name, presets)}")
    preset: Json = read_yaml(presets[name])
    return preset


_projects: list[str] = []  # the folders that were added to sys.path, the latest last


def allow_imports_from(project: Path) -> None:
    """Put the project on sys.path: after installed packages, so that it hides none, but before earlier projects."""
    folder = str(project.absolute())
    invalidate_caches()
    if _projects[-1:] == [folder] or (folder in sys.path and folder not in _projects):
        return
    earlier = [each for each in _projects if each != folder]
    sys.path[:] = [*(each for each in sys.path if each not in _projects), folder, *reversed(earlier)]
    _projects[:] = [*earlier, folder]
    # Two projects that one notebook visits may each have a module of the same name.
    for top in {module.name for module in pkgutil.iter_modules([folder])} & sys.modules.keys() - {"evalkit"}:
        theirs = tuple(f"{each}/{top}{ending}" for each in earlier for ending in (".py", "/"))
        if str(getattr(sys.modules[top], "__file__", None)).startswith(theirs):
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def load_target(target: str, project: Path) -> Any:
    """What a dotted path names. Its module is installed, or lies in the project's folder."""
    if not target.startswith("evalkit."):
        allow_imports_from(project)
    module, _, name = target.rpartition(".")
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        raise EvalkitError(
            f"Cannot load {target}: {type(error).__name__}: {error}. "
            f"Write MODULE.CLASS, for a module that is installed or lies in {project.absolute()}."
        ) from error


def build(component: Component, group: str, project: Path, /, **offered: Any) -> Any:
    """Create the component with its options, and with whichever of `offered` its constructor names."""
    factory = load_target(component.target, project)
    known = parameter_names(factory)
    takes_anything = any(each.kind is each.VAR_KEYWORD for each in _parameters(factory))
    for option in component.options:
        if option in offered or (option not in known and not takes_anything):
            mend = suggest(option, known - offered.keys())
            raise EvalkitError(f"{group}.{option}: {component.name} has no such option. {mend}")
    arguments = {name: value for name, value in offered.items() if name in known} | component.options
    for each in _parameters(factory):
        is_named = each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if is_named and each.default is each.empty and each.name not in arguments:
            raise EvalkitError(f"{component.name} needs {group}.{each.name}.")
    return factory(**arguments)


def parameter_names(factory: Any) -> set[str]:
    return {each.name for each in _parameters(factory) if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def _parameters(factory: Any) -> list[inspect.Parameter]:
    # A class that only inherits from a Protocol has typing's placeholder for a constructor, which takes anything.
    if inspect.isclass(factory) and getattr(factory.__init__, "__module__", "typing") == "typing":
        return []
    return list(inspect.signature(factory).parameters.values())
