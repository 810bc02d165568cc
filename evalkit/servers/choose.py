"""The server that a variant runs on."""

from evalkit.config.servers import ConsoleSettings, StdioSettings
from evalkit.errors import EvalkitError
from evalkit.servers.base import Server
from evalkit.servers.console.isolation import Privacy
from evalkit.servers.console.server import ConsoleServer
from evalkit.servers.generic import HttpServer, StdioServer
from evalkit.variants.variant import Variant


def server_for(variant: Variant, privacy: Privacy) -> Server:
    """Validates the variant as far as that goes without starting anything."""
    settings = variant.server
    try:
        if isinstance(settings, ConsoleSettings):
            return ConsoleServer(settings, variant.console, privacy)
        return StdioServer(settings) if isinstance(settings, StdioSettings) else HttpServer(settings)
    except EvalkitError as error:
        raise EvalkitError(f"Variant {variant.name}: {str(error).removeprefix('config: ')}") from error
