"""Hydra composes the config and expands the sweep. It comes back as a typed spec."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import Field, ValidationError, field_validator

from evalkit.config.arguments import key_of, to_override
from evalkit.config.exclude import is_excluded
from evalkit.config.hydra_settings import launcher_of
from evalkit.config.loader import PRIMARY, make_loader
from evalkit.config.secrets import without_secrets
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError, explain, suggest
from evalkit.optimize.settings import AblateSettings, OptimizeSettings
from evalkit.redaction import redact_matches
from evalkit.servers.choose import server_settings
from evalkit.study.spec import OPERATIONAL, StudySettings, StudySpec
from evalkit.study.study import MAX_NAME
from evalkit.support.components import Component, shipped_preset
from evalkit.support.json_data import Json
from evalkit.trial.arm import ArmSpec, with_provider

MAX_COMBINATIONS = 500
_GROUPS = ("variant", "server", "driver", "model", "client", "judge", "writer")
_LIKE_MODEL = ("judge", "writer")  # these choose a file of conf/model/ too
# Settings that a run has no use for, and the commands that take them.
COMMAND_SETTINGS = {"writer": ("optimize", "draft"), "optimize": ("optimize",), "ablate": ("ablate",)}


class _Shared(StudySettings):
    """What every combination of a sweep must agree on."""

    results: str = Field("results", min_length=1)
    study: str | None = Field(None, min_length=1, max_length=MAX_NAME)
    exclude: list[Json] = Field(default_factory=list)
    writer: ModelSettings | None = None
    optimize: OptimizeSettings = Field(default_factory=OptimizeSettings)
    ablate: AblateSettings = Field(default_factory=AblateSettings)

    @field_validator("writer", mode="before")
    @classmethod
    def _writer_has_a_provider(cls, writer: Any) -> Any:
        return with_provider(writer, "writer")


@dataclass(frozen=True)
class Sweep:
    """A command line, composed."""

    spec: StudySpec
    study: str | None
    results: str
    typed_keys: list[str]
    config: DictConfig  # Hydra's, for `--cfg` and `--info`
    loader: ConfigLoader
    writer: ModelSettings | None
    optimize: OptimizeSettings
    ablate: AblateSettings

    @property
    def resume_changes(self) -> Json | None:
        """The changes for a resume, or None unless the command gives only a study and how to run it."""
        keys = {"launcher" if key.startswith("hydra") else key.partition(".")[0] for key in self.typed_keys}
        keys -= {"study", "results"}
        if not self.study or keys - {*OPERATIONAL, "repeats"}:
            return None
        return {key: getattr(self.spec, key) for key in keys} | {"command": self.spec.command}


def compose(
    arguments: Sequence[str],
    folder: Path | None = None,
    config_dirs: Sequence[str] = (),
    *,
    takes: Collection[str] = (),
) -> Sweep:
    """Turn command-line settings into a sweep.

    `folder` is the project's, by default the working directory. `config_dirs` are searched before its conf/. `takes`
    names those of COMMAND_SETTINGS that the caller uses; the others are refused.
    """
    settings = [argument for argument in arguments if argument not in ("-m", "--multirun")]
    try:
        return _compose(settings, folder or Path.cwd(), config_dirs, takes)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        cause = f" {error.__cause__}" if error.__cause__ else ""
        message = f"{error}{cause}".partition("Config search path:")[0].strip()
        message = re.sub(r"\s*(full_key: *$|(reference|object)_type=.*)", "", message, flags=re.MULTILINE)
        message = re.sub(r"\s*full_key: (.*)", r", in \1", message).replace("DictConfig", "a mapping")
        message = message.replace("ListConfig", "a list")
        if "Interpolation key" in message:
            message += r". To keep ${...} as text, write \${...}."
        raise EvalkitError(f"Cannot compose the config: {message}") from error


def _compose(arguments: list[str], folder: Path, config_dirs: Sequence[str], takes: Collection[str]) -> Sweep:
    for key in map(key_of, arguments):
        if len({argument.lstrip("+") for argument in arguments if key_of(argument) == key}) > 1:
            raise EvalkitError(f"{key} is given twice. To compare values, sweep them: {key}=A,B.")
    given = {key_of(argument): argument for argument in arguments}
    loader = make_loader(folder, [*config_dirs, *_search_path(given.pop("hydra.searchpath", None))])
    typed = {key: _override(argument, loader) for key, argument in given.items()}
    if "," in typed.get("experiment", ""):
        raise EvalkitError("Run one experiment at a time.")
    config = loader.load_configuration(PRIMARY, list(typed.values()), RunMode.MULTIRUN)
    launcher = launcher_of(config, typed, folder)

    typed_names = {key.partition(".")[0] for key in typed}
    combinations = [_validated(each, typed_names, folder) for each in _expand(config, typed, loader)]
    if not (kept := [combination for combination in combinations if combination]):
        raise EvalkitError("`exclude` leaves no combination to run.")
    shared = kept[0][0]
    for key in _Shared.model_fields:
        if any(getattr(other, key) != getattr(shared, key) for other, _ in kept):
            raise EvalkitError(f"{key} applies to the whole study, so it cannot be swept.")
    for key, commands in COMMAND_SETTINGS.items():
        if key in shared.model_fields_set and key not in takes and getattr(shared, key) is not None:
            raise EvalkitError(
                f"{key} has no effect here. It is a setting of `evalkit {'` and `evalkit '.join(commands)}`."
            )
    settings = {key: getattr(shared, key) for key in shared.model_fields_set if key in StudySettings.model_fields}
    command = [*(f"--config-dir={path}" for path in config_dirs), *arguments]
    spec = StudySpec(arms=[arm for _, arm in kept], folder=folder, launcher=launcher, command=command, **settings)
    redact_matches(spec.redact)
    spec.refuse_unused_settings()
    return Sweep(
        spec, shared.study, shared.results, list(typed), config, loader, shared.writer, shared.optimize, shared.ablate
    )


def _override(argument: str, loader: ConfigLoader) -> str:
    key = key_of(argument)
    if key not in _LIKE_MODEL:
        return to_override(argument, loader.get_group_options)
    return "model@" + to_override(argument, lambda _: loader.get_group_options("model"))


def _search_path(argument: str | None) -> list[str]:
    """The entries of `hydra.searchpath`. Hydra would apply them too late to check the command line's choices."""
    if argument is None:
        return []
    entries = OverridesParser.create().parse_overrides([argument])[0].value()
    if not isinstance(entries, list):
        raise EvalkitError("hydra.searchpath is a list, such as 'hydra.searchpath=[file://configs,pkg://my.configs]'.")
    return list(map(str, entries))


def _expand(config: DictConfig, typed: Mapping[str, str], loader: ConfigLoader) -> list[DictConfig]:
    """A config for each combination. The command line overrides the experiment's own axes."""
    swept = (config.hydra.sweeper.params or {}).items()
    for key, value in swept:
        if not isinstance(value, str) and OmegaConf.is_config(value):
            raise EvalkitError(f"hydra.sweeper.params.{key}: write the values as A,B. For one list, write '[A,B]'.")
    axes = {key_of(key): _override(f"{key}={value}", loader) for key, value in swept}
    axes |= {key: override for key, override in typed.items() if not key.startswith(("hydra.", "hydra/"))}
    parser = OverridesParser.create(config_loader=loader)
    levels = [_levels(parser, override) for override in axes.values()]
    if math.prod(map(len, levels)) > MAX_COMBINATIONS:
        raise EvalkitError(f"The sweep has more than {MAX_COMBINATIONS} combinations. Split it, or sweep fewer values.")
    if all(len(level) == 1 for level in levels) and not swept:
        return [config]
    return [loader.load_sweep_config(config, list(overrides)) for overrides in product(*levels)]


def _levels(parser: OverridesParser, text: str) -> list[str]:
    override = parser.parse_overrides([text])[0]
    if not override.is_sweep_override():
        return [text]
    values = islice(override.sweep_string_iterator(), MAX_COMBINATIONS + 1)
    return [f"{override.get_key_element()}={value}" for value in values]


def _validated(config: DictConfig, typed: set[str], folder: Path) -> tuple[_Shared, ArmSpec] | None:
    """One combination's settings, or None if it is excluded. Typed or non-default settings count as given."""
    values: Json = without_secrets(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))
    choices = config.hydra.runtime.choices
    for group in _GROUPS:
        if isinstance(name := values.get(group), str):
            mend = f"`defaults: [override /{'model@' if group in _LIKE_MODEL else ''}{group}: {name}]`"
            raise EvalkitError(f"In a config file, `{group}: {name}` is written {mend}.")
    known = {*_Shared.model_fields, *ArmSpec.model_fields} - {"variant_name"}
    for key in values.keys() - known:
        raise EvalkitError(f"Bad setting: unknown key {key!r}. {suggest(key, known)}")
    values["variant_name"] = choices.get("variant")
    values["driver"] = _driver(values.get("driver"), choices.get("driver"))
    values["server"] = _server(values.get("server"), choices.get("server"))
    try:
        shared = _Shared.model_validate({key: values[key] for key in values if key in _Shared.model_fields})
        arm = ArmSpec.model_validate({key: values[key] for key in values if key in ArmSpec.model_fields})
    except ValidationError as error:
        raise EvalkitError(f"Bad setting: {explain(error)}") from error
    server_settings(arm.server, folder)
    if is_excluded(shared.exclude, config):
        return None
    for model in (shared, arm):
        model.model_fields_set.intersection_update(typed | _not_default(model))
    return shared, arm


def _not_default(model: _Shared | ArmSpec) -> set[str]:
    default = type(model)()
    return {key for key in model.model_fields_set if getattr(model, key) != getattr(default, key)}


def _driver(written: Any, name: str | None) -> Component:
    driver = Component.written("driver", written, name)
    if name in ("scripted", "replay") and driver.target != shipped_preset("driver", name)["_target_"]:
        return Component.written("driver", written)  # these names are reserved for scripts, so use the class's name
    return driver


def _server(written: Any, name: str | None) -> Component:
    if isinstance(written, dict) and "kind" in written:  # `kind: stdio` is short for that preset's `_target_`
        written["_target_"] = shipped_preset("server", str(written.pop("kind")))["_target_"]
    return Component.written("server", written, name)
