"""Hydra's config loader, over the project's `conf/` and the shipped one."""

from collections.abc import Sequence
from pathlib import Path

from hydra import version as hydra_version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from omegaconf import OmegaConf

from evalkit.config.source import ConfFolder
from evalkit.errors import EvalkitError
from evalkit.paths import SHIPPED, search_folders, user_path

PRIMARY = "evalkit"


def make_loader(folder: Path, extra: Sequence[str] = ()) -> ConfigLoader:
    """`extra` is searched first: folders, or the `file://` and `pkg://` entries of `hydra.searchpath`.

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
