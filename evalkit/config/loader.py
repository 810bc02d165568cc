"""Hydra's config loader, over the project's `conf/` and the shipped one."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import version as hydra_version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from evalkit.errors import EvalkitError
from evalkit.support.files import read_text
from evalkit.support.paths import SHIPPED, search_folders, user_path
from evalkit.support.yaml_files import parse_yaml


class ConfFolder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "conf"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text = read_text(path) + "\n"
        if not isinstance(written := parse_yaml(text, path), dict | None):
            raise EvalkitError(f"{path} must hold settings, written KEY: VALUE.")
        header = self._get_header_dict(text)
        if config_path.startswith("experiment/"):  # anywhere else, its settings would be unknown keys
            header["package"] = header["package"] or "_global_"
        config: Any = OmegaConf.load(io.StringIO(text))
        _respell(config, written)
        if header["package"] == "_global_" and isinstance(config.get("driver"), str):
            # `driver: model` is short for choosing that file of conf/driver/.
            config["defaults"] = [*config.get("defaults", []), {"override /driver": config.pop("driver")}]
        return ConfigResult(self.provider, self.full_path(), config, header)


def _respell(config: Any, written: Any) -> None:
    """Restore the spelling of values that go to a server. Hydra would read `NO` as false and `01234` as 668."""
    for key, value in written.items() if isinstance(written, dict) else ():
        if key in ("value", "schema"):
            config[key] = value
        elif isinstance(value, dict) and key in config:
            _respell(config[key], value)


PRIMARY = "evalkit"


def make_loader(folder: Path, extra: Sequence[str] = ()) -> ConfigLoader:
    """Build the loader. `extra` is searched first: folders, or `file://` and `pkg://` entries.

    Hydra's public `compose` takes no sweep and `hydra.main` takes over the process, so this builds their loader itself.
    """
    hydra_version.setbase("1.3")
    setup_globals()
    # Under a name of its own, so that the conf/config.yaml of an unrelated Hydra project cannot shadow it.
    ConfigStore.instance().store(name=PRIMARY, node=OmegaConf.load(SHIPPED / "conf" / "config.yaml"))
    SourcesRegistry.instance().register(ConfFolder)
    search_path = create_config_search_path(None)
    for entry in reversed([*extra, *map(str, search_folders("conf", folder))]):
        search_path.prepend("evalkit", entry if entry.startswith("pkg://") else _conf_folder(entry, folder))
    loader = ConfigLoaderImpl(search_path)
    for source in loader.get_sources():
        if source.provider == "evalkit" and not source.available():
            raise EvalkitError(f"Cannot search {source.path} for configs: there is no such folder or package.")
    return loader


def _conf_folder(entry: str, folder: Path) -> str:
    return f"{ConfFolder.scheme()}://{folder / user_path(entry.removeprefix('file://'))}"
