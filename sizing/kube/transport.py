"""Connections to a server, direct or through an HTTP or SOCKS5 proxy."""

import asyncio
import ipaddress
import os
import ssl
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp

from sizing.errors import UserError

Headers = Sequence[tuple[str, str]]


class ProxyError(aiohttp.ClientError):
    """The proxy gave us no connection, so nothing was sent."""


class Transport:
    """Replaces the client library's session, whose TLS settings are fixed when it is made.

    aiohttp pools connections by TLS context. So after a certificate changes, new requests get new
    connections, and requests under way finish on the old ones.
    """

    def __init__(
        self, proxy: str | None, identity: Callable[[], tuple[ssl.SSLContext, Headers]]
    ) -> None:
        self._identity = identity
        self._http_proxy = proxy
        self._socks_errors: tuple[type[Exception], ...] = ()
        connector = None
        if proxy and (url := urlsplit(proxy)).scheme.startswith("socks"):
            import aiohttp_socks as socks  # few need it, so the others don't pay for the import

            self._http_proxy = None
            self._socks_errors = (
                socks.ProxyError,
                socks.ProxyConnectionError,
                socks.ProxyTimeoutError,
                asyncio.IncompleteReadError,
            )
            connector = socks.ProxyConnector(
                url.hostname or "",
                url.port or 1080,
                username=unquote(url.username or ""),
                password=unquote(url.password or ""),
                rdns=True,
            )
        self._session = aiohttp.ClientSession(
            connector=connector, read_bufsize=2**21, cookie_jar=aiohttp.DummyCookieJar()
        )

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], **options: Any
    ) -> aiohttp.ClientResponse:
        tls, ours = self._identity()
        every = [*headers.items(), *ours]
        try:
            return await self._session.request(
                method, url, headers=every, ssl=tls, proxy=self._http_proxy, **options
            )
        except aiohttp.ClientHttpProxyError as error:
            # Its own text has the proxy's URL, which may hold a password.
            raise ProxyError(f"the proxy answered {error.status} {error.message}") from None
        except self._socks_errors as error:
            raise ProxyError(f"the SOCKS proxy failed: {error}") from None
        except aiohttp.ClientConnectionError as error:
            cause = error.__cause__
            if self._socks_errors and isinstance(cause, ssl.SSLCertVerificationError):
                raise ProxyError(str(cause)) from None
            # Python 3.11 fails like this when a handshake inside an HTTPS proxy's tunnel does.
            # Here too, aiohttp's text has the proxy's URL.
            if isinstance(cause, TypeError):
                reason = cause.__context__ or "no TLS connection through the proxy"
                raise ProxyError(str(reason)) from None
            raise

    async def close(self) -> None:
        await self._session.close()


def proxy_for(server: str, proxy_url: str = "") -> str | None:
    """A kubeconfig's proxy-url always applies. Without one, Go's rules for the environment do."""
    url, source = urlsplit(server), "proxy-url"
    if not proxy_url:
        source = f"{url.scheme.upper()}_PROXY"
        proxy_url = _variable(source)
        port = url.port or (443 if url.scheme == "https" else 80)
        if not proxy_url or _is_direct(url.hostname or "", port):
            return None
        if "://" not in proxy_url:
            proxy_url = f"http://{proxy_url}"
    try:
        proxy = urlsplit(proxy_url)
        known = proxy.scheme in ("http", "https", "socks5", "socks5h")
        if known and proxy.hostname and proxy.port != 0:
            return proxy_url
    except ValueError:
        pass
    raise UserError(f"{source} is not an http://, https:// or socks5:// URL")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_direct(host: str, port: int) -> bool:
    entries = _variable("NO_PROXY").lower().split(",")
    return is_loopback(host) or any(_matches(entry.strip(), host, port) for entry in entries)


def _matches(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        if entry.startswith((".", "*.")):
            return host.endswith(entry.removeprefix("*"))
        return bool(entry) and f".{host}".endswith(f".{entry}")
