"""Who may use a server: no page of another site, and nobody without the token if there is one."""

import hashlib
import hmac
import ipaddress
from typing import NamedTuple, Optional, Sequence
from urllib.parse import unquote, urlsplit

from ..base.errors import UserError

ANY_ORIGIN = "*"
_OPAQUE_ORIGINS = ("null", "file://")  # what browsers send for a page from a file, or in a sandbox
_LONGEST_ORIGIN = 300
_USUAL_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


class _Site(NamedTuple):
    """An origin in its parts. The name is in lower case, and the port is there even if it is the usual one."""

    scheme: str
    name: str
    port: Optional[int]


def _site(url: str) -> Optional[_Site]:
    if len(url) > _LONGEST_ORIGIN:  # IDNA takes quadratic time.
        return None
    try:
        parts = urlsplit(url)
        name = (parts.hostname or "").rstrip(".").encode("idna").decode()
        site = _Site(parts.scheme, name, parts.port or _USUAL_PORTS.get(parts.scheme))
    except ValueError:
        return None
    return site if site.scheme and site.name and parts.username is None else None


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def is_loopback(name: str) -> bool:
    return ipaddress.ip_address(name).is_loopback if _is_address(name) else name == "localhost"


def _digest(token: str) -> bytes:
    """Digests are compared, so that the time taken does not tell even the token's length."""
    return hashlib.sha256(token.encode("utf-8", "replace")).digest()


class Access:
    """The rules, over the text of a request's headers. `is_open` says that other machines can reach the server."""

    def __init__(self, host: str, is_open: bool, origins: Sequence[str], token: str) -> None:
        self._is_open = is_open
        self._token_digest = _digest(token) if token else None
        self._allows_any = ANY_ORIGIN in origins
        self._allows_opaque = any(origin.lower() in _OPAQUE_ORIGINS for origin in origins)
        self._sites = set()
        for origin in origins:
            site = _site(origin)
            if site and "*" not in site.name:
                self._sites.add(site)
            elif origin.lower() not in (ANY_ORIGIN, *_OPAQUE_ORIGINS):
                raise UserError(
                    f"--allow_origin has {origin!r}. Give the start of the page's address, with its scheme and any "
                    "port, as in https://example.org or http://localhost:8080."
                )
        self._names = {host.lower(), *(site.name for site in self._sites)}

    def allows_host(self, host: str, is_browser: bool) -> bool:
        """Another site can point its own name at this machine (DNS rebinding), so a name has to be known."""
        if self._allows_any or (self._is_open and not is_browser):
            return True
        site = _site(f"http://{host}")
        if not site:
            return False
        if site.name in self._names or _is_address(site.name) or site.name.rpartition(".")[2] == "localhost":
            return True
        # No public name server answers for these, and whoever does is on the network that the server is open to.
        return self._is_open and ("." not in site.name or site.name.endswith((".local", ".internal")))

    def allows_origin(self, origin: str, host: str) -> bool:
        """Browsers name the page that connects. Some other clients name the server itself."""
        if origin in _OPAQUE_ORIGINS:
            return self._allows_any or self._allows_opaque
        page = _site(origin)
        if self._allows_any or page in self._sites:
            return True
        server = _site(f"{page.scheme}://{host}") if page else None
        if not (page and server and page.port == server.port):
            return False
        return page.name == server.name or (is_loopback(page.name) and is_loopback(server.name))

    def has_token(self, query: str, authorization: str) -> bool:
        """As `?token=` in the address, which any client can be given, or as a bearer's."""
        if not self._token_digest:
            return True
        # Not parse_qs, which would read the + of a base64 token as a space.
        written = [value for name, _, value in (item.partition("=") for item in query.split("&")) if name == "token"]
        offered = [*written[:1], *map(unquote, written[:1])]
        scheme, _, credentials = authorization.partition(" ")
        if scheme.lower() == "bearer":
            offered.append(credentials.strip())
        return any(hmac.compare_digest(_digest(token), self._token_digest) for token in offered)
