"""Hydra composes the config and expands the sweep. Its jobs come back as typed settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import yaml
from hydra import version as hydra_version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from evalkit.config.arguments import key_of, to_override
from evalkit.config.settings import Settings, StudySettings
from evalkit.config.source import ConfFolder
from evalkit.errors import EvalkitError, explain, suggest
from evalkit.paths import SHIPPED, search_folders
from evalkit.servers.console.parameters import DEFAULT_LANGUAGES
from evalkit.variants.texts import GENERATED

MAX_JOBS = 500
_PRIMARY = "evalkit"
_DEFAULT_LISTS = {"languages": DEFAULT_LANGUAGES, "hide": ["none"]}


@dataclass(frozen=True)
class Job:
    settings: Settings
    variant_name: str | None  # the chosen file of conf/variant/


@dataclass(frozen=True)
class Sweep:
    arguments: list[str]
    jobs: list[Job]
    launcher: str
    # Only config/launchers.py looks at these two, to hand them back to Hydra.
    config: DictConfig
    loader: ConfigLoaderImpl

    @property
    def study(self) -> StudySettings:
        return self.jobs[0].settings


def compose(arguments: Sequence[str]) -> Sweep:
    try:
        return _compose([argument for argument in arguments if argument not in ("-m", "--multirun")])
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        cause = f" {error.__cause__}" if error.__cause__ else ""
        message = f"{error}{cause}".partition("Config search path:")[0].strip()
        raise EvalkitError(f"Cannot compose the config: {message}") from error


def _compose(arguments: list[str]) -> Sweep:
    loader = _loader()
    typed = {key_of(argument): to_override(argument, loader.get_group_options) for argument in arguments}
    for key in typed:
        if len({argument.lstrip("+") for argument in arguments if key_of(argument) == key}) > 1:
            raise EvalkitError(f"{key} is given twice. To compare values, sweep them: {key}=A,B.")
    parser = OverridesParser.create(config_loader=loader)
    if "," in typed.get("experiment", ""):
        raise EvalkitError("Run one experiment at a time.")
    config = loader.load_configuration(_PRIMARY, list(typed.values()), RunMode.MULTIRUN)
    if config.hydra.runtime.choices["hydra/sweeper"] != "basic":
        raise EvalkitError("A study compares every variant on the same tasks, so it needs hydra/sweeper=basic.")

    # The command line overrides the experiment's own axes.
    swept = (config.hydra.sweeper.params or {}).items()
    for key, value in swept:
        if not isinstance(value, str) and OmegaConf.is_config(value):
            raise EvalkitError(f"hydra.sweeper.params.{key}: write the values as A,B. For one list, write '[A,B]'.")
    axes = {key_of(key): to_override(f"{key}={value}", loader.get_group_options) for key, value in swept}
    axes |= {key: override for key, override in typed.items() if not key.startswith(("hydra.", "hydra/"))}
    levels = [_levels(parser, override) for override in axes.values()]
    if math.prod(map(len, levels)) > MAX_JOBS:
        raise EvalkitError(f"The sweep has more than {MAX_JOBS} combinations. Split it, or sweep fewer values.")

    unswept = all(len(level) == 1 for level in levels) and not swept
    configs = [config] if unswept else (loader.load_sweep_config(config, list(job)) for job in product(*levels))
    jobs = [job for job in map(_job, configs) if job]
    if not jobs:
        raise EvalkitError("`exclude` leaves no combination to run.")
    _check_agreement(jobs)
    return Sweep(arguments, jobs, config.hydra.runtime.choices["hydra/launcher"], config, loader)


def _loader() -> ConfigLoaderImpl:
    hydra_version.setbase("1.3")
    setup_globals()
    # Under a name of its own, so that the conf/config.yaml of an unrelated Hydra project cannot shadow it.
    ConfigStore.instance().store(name=_PRIMARY, node=OmegaConf.load(SHIPPED / "conf" / "config.yaml"))
    SourcesRegistry.instance().register(ConfFolder)
    search_path = create_config_search_path(None)
    for folder in reversed(search_folders("conf")):
        search_path.prepend("evalkit", f"{ConfFolder.scheme()}://{folder}")
    return ConfigLoaderImpl(search_path)


def _levels(parser: OverridesParser, text: str) -> list[str]:
    override = parser.parse_overrides([text])[0]
    if not override.is_sweep_override():
        return [text]
    return [f"{override.get_key_element()}={value}" for value in islice(override.sweep_string_iterator(), MAX_JOBS + 1)]


def _job(config: DictConfig) -> Job | None:
    keys = [str(key) for key in config if key != "hydra"]
    values: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True)
    choices = config.hydra.runtime.choices
    for group in ("variant", "server", "model", "client"):
        if isinstance(name := values.get(group), str):
            raise EvalkitError(
                f"In a config file, `{group}: {name}` is written `defaults: [override /{group}: {name}]`."
            )
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        message = explain(error).replace(f"server.{(values.get('server') or {}).get('kind')}", "server", 1)
        raise EvalkitError(f"Bad setting: {message}") from error
    for rule in settings.exclude:
        if all(_matches(key, wanted, config) for key, wanted in rule.items()):
            return None
    return Job(settings, choices.get("variant"))


def _matches(key: str, wanted: object, config: Any) -> bool:
    """Whether the job's value of `key` is the wanted one. A list means any of its items, unless the key holds lists."""
    if key.partition(".")[0] not in Settings.model_fields:
        raise EvalkitError(f"exclude: unknown key {key!r}. {suggest(key, Settings.model_fields)}")
    choices = config.hydra.runtime.choices
    value = choices[key] if key in choices else OmegaConf.select(config, key)
    if value is None and key in ("description", "instructions"):
        value = GENERATED
    choices_wanted = wanted if isinstance(wanted, list) else [wanted]
    if key not in _DEFAULT_LISTS:
        return value in choices_wanted
    lists = choices_wanted if any(isinstance(item, list) for item in choices_wanted) else [choices_wanted]
    return _as_set(value or _DEFAULT_LISTS[key]) in map(_as_set, lists)


def _as_set(value: Any) -> set[str]:
    return {value} if isinstance(value, str) else set(value)


def _check_agreement(jobs: list[Job]) -> None:
    first = jobs[0].settings
    for key in StudySettings.model_fields:
        if any(getattr(job.settings, key) != getattr(first, key) for job in jobs):
            raise EvalkitError(f"{key} holds for the whole study, so it cannot be swept.")
    drivers = {job.settings.driver for job in jobs}
    if "model" not in drivers and any(job.settings.model for job in jobs):
        raise EvalkitError(f"A model is set, but driver={first.driver} would not use it. Add driver=model.")
    if "replay" not in drivers and first.replay.model_fields_set:
        raise EvalkitError(f"replay.* is set, but driver={first.driver} would not use it. Add driver=replay.")
    if first.replay.model_fields_set and drivers != {"replay"}:
        raise EvalkitError("Recorded calls can only be replayed. Run the other drivers as a study of their own.")
