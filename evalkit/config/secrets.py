"""Settings are stored, so a secret that `${oc.env:NAME}` would put into one is kept out, or refused."""

import copy
import os
import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from evalkit.errors import EvalkitError
from evalkit.redaction import is_secret_name, keep_secret

_VARIABLE = re.compile(r"""(?<!\\)\$\{\s*oc\.env:\s*['"]?(\w+)[^}]*\}""")
_READ_AT_EACH_REQUEST = re.compile(r"\w+\.settings\.")  # a model's fields, where env:NAME stands for a variable


def without_secrets(config: DictConfig, prefix: str = "") -> Any:
    """The config as plain data, with its interpolations resolved."""
    config = copy.deepcopy(config)
    _name_secrets(config, prefix)  # first, since another setting may refer to one of them, as `judge: ${model}` does
    return OmegaConf.to_container(config, resolve=True)


def _name_secrets(node: Any, prefix: str) -> None:
    """Put `env:NAME` in place of each secret, in a mapping or a list."""
    written: Any = OmegaConf.to_container(node)
    for name, value in written.items() if isinstance(written, dict) else enumerate(written):
        key = f"{prefix}.{name}".lstrip(".") if isinstance(written, dict) else prefix
        if isinstance(value, dict | list):
            _name_secrets(node[name], key)
        elif isinstance(value, str) and (variable := _secret_variable(value, key)):
            node[name] = f"env:{variable}"


def _secret_variable(written: str, key: str) -> str | None:
    """The variable whose secret the setting would hold. Raises where `env:NAME` cannot stand for it."""
    for found in _VARIABLE.finditer(written):
        variable = found[1]
        if is_secret_name(variable) or is_secret_name(key):
            keep_secret(os.environ.get(variable, ""), variable)
            if found[0] == written and _READ_AT_EACH_REQUEST.match(key):
                return variable
            raise EvalkitError(
                f"{key} is stored with the results, so it cannot hold the secret in {variable}. Name the variable "
                "instead: in model.api_key_env or server.env, or as env:NAME in model.settings or server.command."
            )
    return None
