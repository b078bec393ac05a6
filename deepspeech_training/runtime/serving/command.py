"""The `serve` command, as the trainer and a package both offer it."""

import argparse
from typing import TYPE_CHECKING

from ..arguments import add_flags, settings_from
from ..endpointing import EndpointSettings
from ..errors import UserError
from .settings import ServerSettings

if TYPE_CHECKING:
    from ..recognizer import Recognizer
    from .server import Server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The server's flags, and those that say when an utterance ends."""
    add_flags(parser, ServerSettings, EndpointSettings)


def open_server(settings: ServerSettings, endpointing: EndpointSettings) -> "Server":
    """A package may lack `websockets`, so that is imported only here."""
    try:
        from .server import Server
    except ImportError as error:
        if not (error.name or "").startswith("websockets"):
            raise
        raise UserError(
            "Serving needs the extra [serve]. Install this package with it, or run: pip install 'websockets>=11'"
        ) from None
    return Server(settings, endpointing)


def run(recognizer: "Recognizer", arguments: argparse.Namespace, name: str) -> int:
    """Serve until a signal, and return the exit status. The page shows the model's `name`."""
    with open_server(settings_from(arguments, ServerSettings), settings_from(arguments, EndpointSettings)) as server:
        server.run(recognizer, name)
    return 0
