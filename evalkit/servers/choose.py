"""The server that `server=` names, and its settings."""

from pathlib import Path

from pydantic import ValidationError

from evalkit.errors import EvalkitError, explain
from evalkit.privacy import Privacy
from evalkit.servers.base import Server
from evalkit.servers.settings import LocalSettings, ServerSettings
from evalkit.servers.setups import SeveralServers
from evalkit.support.components import Component, build, load_target
from evalkit.variants.variant import Variant


def server_settings(server: Component, folder: Path) -> ServerSettings:
    cls = load_target(server.target, folder)
    if not hasattr(cls, "Settings"):
        raise EvalkitError(
            f"server={server.name}: {server.target} is not a server. Subclass evalkit.servers.base.Server."
        )
    try:
        # A subclass does not inherit its parent's kind, so that two classes never share a label.
        settings: ServerSettings = cls.Settings.model_validate(
            server.options | {"kind": vars(cls).get("kind", cls.__name__)}
        )
    except ValidationError as error:
        raise EvalkitError(f"Bad setting: {explain(error, 'server')}") from error
    return settings


def server_for(server: Component, variant: Variant, privacy: Privacy, folder: Path) -> Server:
    """Build a variant's server, and validate as much as is possible without starting it."""
    settings = server_settings(server, folder)
    if isinstance(settings, LocalSettings) and settings.names[1:]:
        first, *others = settings.names
        shared = {key: value for key, value in server.options.items() if key in ("file", "sandbox")}
        options = {first: server.options} | dict.fromkeys(others, shared)
        members = {name: server.model_copy(update={"options": own | {"name": name}}) for name, own in options.items()}
        return SeveralServers({name: server_for(each, variant, privacy, folder) for name, each in members.items()})
    if target := settings.other_target(folder):
        server = server.model_copy(update={"target": target})
    offered = {"settings": settings, "variant": variant, "privacy": privacy, "folder": folder}
    try:
        built: Server = build(server.model_copy(update={"options": {}}), "server", folder, **offered)
    except EvalkitError as error:
        raise EvalkitError(f"Variant {variant.name}: {str(error).removeprefix('config: ')}") from error
    return built
