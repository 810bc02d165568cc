"""The setting `exclude`: combinations to leave out of a sweep."""

from typing import Any

from omegaconf import OmegaConf

from evalkit.errors import EvalkitError, suggest
from evalkit.study.spec import StudySettings
from evalkit.trial.arm import ArmSpec
from evalkit.variants.settings import DEFAULT_LANGUAGES
from evalkit.variants.texts import GENERATED

_DEFAULT_LISTS = {"languages": DEFAULT_LANGUAGES, "hide": ["none"]}


def is_excluded(rules: list[dict[str, Any]], config: Any) -> bool:
    return any(all(_matches(key, wanted, config) for key, wanted in rule.items()) for rule in rules)


def _matches(key: str, wanted: object, config: Any) -> bool:
    """Whether the job's value of `key` is the wanted one. A list means any of its items, unless the key holds lists."""
    known = {*ArmSpec.model_fields, *StudySettings.model_fields}
    if key.partition(".")[0] not in known:
        raise EvalkitError(f"exclude: unknown key {key!r}. {suggest(key, known)}")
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
