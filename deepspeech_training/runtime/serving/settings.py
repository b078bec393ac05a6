"""Where a server listens, whom it lets in, and its limits."""

import os
import re
from dataclasses import dataclass
from typing import Optional, Tuple

from ..audio.reading import MAX_RATE, MIN_RATE
from ..base.errors import UserError
from ..base.files import decode_text, open_file
from ..base.settings import Settings, setting

TOKEN_VARIABLE = "DEEPSPEECH_SERVE_TOKEN"
ENCODINGS = ("s16le", "mulaw", "alaw")
_LONGEST_TOKEN = 1000


@dataclass(frozen=True, repr=False)  # A repr would show the token.
class ServerSettings(Settings):
    """The address, the rules of access and the limits. The port and the sample rate default to Vosk's."""

    GROUP = "Serving"

    host: str = setting("127.0.0.1", "the address to listen on; 0.0.0.0 lets in other machines", common=True)
    port: int = setting(2700, "0 takes a free one, and prints it", (0, 65535), common=True)
    sample_rate: int = setting(
        8000, "of clients that send neither a config nor a WAV header", (MIN_RATE, MAX_RATE), common=True
    )
    encoding: str = setting("s16le", "of the same clients' samples", choices=ENCODINGS)
    wyoming_port: Optional[int] = setting(
        None, "also serve Home Assistant, on this port; 10300 is usual", (0, 65535), shown=0, common=True
    )
    wyoming_host: str = setting("", "its address; by default --host, or 127.0.0.1 if there is a token")
    language: str = setting("", "the model's, as in cs or pt-BR, which Home Assistant must be told", common=True)
    token_file: Optional[str] = setting(
        None, f"a file with the token that clients must give; or set {TOKEN_VARIABLE}", shown="", common=True
    )
    token: Optional[str] = setting(None, "the token itself, which the machine's other users can then see", shown="")
    allow_origin: Tuple[str, ...] = setting(
        (), "other sites whose pages may connect, and a proxy's own, as https://example.org,...", common=True
    )
    max_connections: int = setting(100, "streams and uploads at once; more are refused", (1, 10_000), common=True)
    max_message_bytes: int = setting(1 << 20, "a larger message ends its connection", (1 << 10, 1 << 27))
    max_upload_bytes: int = setting(100_000_000, "a larger upload is refused", (1 << 10, 1 << 40))
    max_upload_seconds: float = setting(3600.0, "an upload of longer audio is refused", (1, 1e7))
    idle_seconds: float = setting(60.0, "a client that answers no ping and is silent so long is closed", (1, 1e7))
    handshake_seconds: float = setting(10.0, "the time that a new connection has to send its request", (1, 3600))
    stop_seconds: float = setting(5.0, "after SIGTERM or Ctrl-C, the time left to end an utterance", (0, 3600))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.wyoming_host and self.wyoming_port is None:
            raise UserError("--wyoming_host has no effect without a port. Add --wyoming_port 10300.")

    def read_token(self) -> str:
        """Empty if none is required. One that is given but empty, as by an unset shell variable, is an error."""
        if self.token is not None and self.token_file is not None:
            raise UserError("--token and --token_file both give a token. Leave one of them out.")
        if self.token is not None:
            token, source = self.token, "--token"
        elif self.token_file is not None:
            token, source = _read_token_file(self.token_file), self.token_file
        elif TOKEN_VARIABLE in os.environ:
            token, source = os.environ[TOKEN_VARIABLE], TOKEN_VARIABLE
        else:
            return ""
        token = token.strip()
        if not token:
            raise UserError(f"{source} is empty. Put a token in it, or leave it out to serve without one.")
        if len(token) > _LONGEST_TOKEN or not re.fullmatch("[!-~]+", token):
            raise UserError(
                f"{source} is not a token, which is one word of up to {_LONGEST_TOKEN} ASCII characters. "
                'This makes one: python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return token


def _read_token_file(path: str) -> str:
    try:
        with open_file(os.path.expanduser(path)) as file:
            return decode_text(file.read(10 * _LONGEST_TOKEN), path)
    except OSError as error:
        raise UserError(f"Cannot read --token_file {path!r}: {error.strerror}.") from None
