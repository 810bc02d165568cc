"""The `environment` of the user's Console config. It may hold secrets, so a variant has digests in place of values."""

import copy
from collections.abc import Iterator

from evalkit.errors import EvalkitError
from evalkit.json_data import Json, digest
from evalkit.redaction import keep_secret

ENVIRONMENT_KEYS = ("environment.", "resolver.environment.")


def with_digests(config: Json) -> Json:
    config = copy.deepcopy(config)
    for environment in _environments(config):
        environment.update({name: digest(keep_secret(value, name)) for name, value in environment.items()})
    return config


def with_values(config: Json, source: Json) -> Json:
    """Put back the values from `source`, which is the user's config, read again."""
    values = {digest(value): keep_secret(value, name) for each in _environments(source) for name, value in each.items()}
    config = copy.deepcopy(config)
    for environment in _environments(config):
        for name, value in environment.items():
            if value not in values:
                raise EvalkitError(f"server.config: environment.{name} has changed since the run began.")
            environment[name] = values[value]
    return config


def _environments(config: Json) -> Iterator[Json]:
    for section in (config, config.get("resolver") or {}):
        yield section.get("environment") or {}
