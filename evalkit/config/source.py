"""How Hydra reads `conf/`: as evalkit reads any file that people write, byte-order mark and limits included."""

import io
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from evalkit.errors import EvalkitError
from evalkit.files import read_text
from evalkit.yaml_files import parse_yaml


class ConfFolder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "conf"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text = read_text(path) + "\n"
        if not isinstance(parse_yaml(text, path), dict | None):
            raise EvalkitError(f"{path} must hold settings, written KEY: VALUE.")
        header = self._get_header_dict(text)
        if config_path.startswith("experiment/"):  # anywhere else, its settings would be unknown keys
            header["package"] = header["package"] or "_global_"
        config: Any = OmegaConf.load(io.StringIO(text))
        if header["package"] == "_global_" and isinstance(config.get("driver"), str):
            # `driver: model` is short for choosing that file of conf/driver/.
            config["defaults"] = [*config.get("defaults", []), {"override /driver": config.pop("driver")}]
        return ConfigResult(self.provider, self.full_path(), config, header)
