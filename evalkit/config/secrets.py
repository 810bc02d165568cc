"""Settings are stored, so a secret that `${oc.env:NAME}` would put into one is kept out, or refused."""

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
    return _checked(OmegaConf.to_container(config), OmegaConf.to_container(config, resolve=True), prefix)


def _checked(written: Any, resolved: Any, key: str) -> Any:
    if isinstance(written, dict):
        return {name: _checked(item, resolved[name], f"{key}.{name}".lstrip(".")) for name, item in written.items()}
    if isinstance(written, list):
        return [_checked(*pair, key) for pair in zip(written, resolved, strict=True)]
    for found in _VARIABLE.finditer(written) if isinstance(written, str) else ():
        variable = found[1]
        if is_secret_name(variable) or is_secret_name(key):
            keep_secret(os.environ.get(variable, ""), variable)
            if found[0] == written and _READ_AT_EACH_REQUEST.match(key):
                return f"env:{variable}"
            raise EvalkitError(
                f"{key} is stored with the results, so it cannot hold the secret in {variable}. Name the variable "
                "instead: in model.api_key_env or server.env, or as env:NAME in model.settings or server.command."
            )
    return resolved
