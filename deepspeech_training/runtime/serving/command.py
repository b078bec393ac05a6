"""The `serve` command, as the trainer and a package both offer it."""

from typing import TYPE_CHECKING

from ..base.errors import UserError
from ..live.endpointing import EndpointSettings
from .settings import ServerSettings

if TYPE_CHECKING:
    from .server import Server


def open_server(settings: ServerSettings, endpointing: EndpointSettings) -> "Server":
    """A package may lack the server's libraries, so they are imported only here."""
    try:
        from .server import Server
    except ImportError as error:
        if not (error.name or "").startswith(("aiohttp", "wyoming")):
            raise
        raise UserError(
            "Serving needs the extra [serve]. Install this package with it, or run: pip install aiohttp wyoming"
        ) from None
    return Server(settings, endpointing)
