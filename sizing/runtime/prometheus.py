"""Asks Prometheus, or anything with its query API, for one figure a namespace."""

import math
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
from msgspec import Struct

from sizing.errors import UserError
from sizing.model.load import MAX_FIGURE_AGE

_LARGEST_REPLY = 4 * 2**20
_LARGEST_TOKEN = 16 * 2**10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class QueryError(Exception):
    """The query gave nothing that can be used."""


class PrometheusOptions(Struct, frozen=True):
    url: str  # with any path prefix, and without /api/v1
    ca_file: Path | None = None
    token_file: Path | None = None


def prometheus_options(
    url: str | None, ca_file: Path | None, token_file: Path | None
) -> PrometheusOptions | None:
    """Checks the three flags. Raises UserError.

    The files are read for each query and not here, so that a late mount stops only the queries.
    """
    if not url:
        if ca_file or token_file:
            flag = "--prometheus-ca-file" if ca_file else "--prometheus-token-file"
            raise UserError(f"{flag} needs --prometheus-url")
        return None
    # The URL is never repeated in a message, since it may hold a password.
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.isprintable() or any(character in url for character in " ?#"):
        raise UserError("--prometheus-url must look like https://HOST[:PORT][/PREFIX]")
    if parts.username is not None:
        raise UserError("--prometheus-url must hold no user name; use --prometheus-token-file")
    if "/api/v1/" in f"{parts.path}/":
        raise UserError("--prometheus-url must end before /api/v1")
    if parts.scheme == "http" and ca_file:
        raise UserError("--prometheus-ca-file needs an https:// --prometheus-url")
    if parts.scheme == "http" and token_file and parts.hostname not in _LOOPBACK:
        raise UserError("--prometheus-token-file needs an https:// --prometheus-url")
    return PrometheusOptions(url.rstrip("/"), ca_file, token_file)


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: Any


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str] | None = None  # None: a histogram


async def query_by_namespace(
    options: PrometheusOptions, query: str, timeout: float
) -> dict[str, float]:
    """The highest value of each namespace whose series are all usable. Raises QueryError."""
    status, body = await _get(options, query, timeout)
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        if status != 200 or reply.status != "success" or reply.data is None:
            raise QueryError(f"Prometheus answered {status}: {_brief(reply.error)}")
        if reply.warnings:
            raise QueryError(f"the reply may be partial: {_brief(reply.warnings[0])}")
        if reply.data.result_type != "vector":
            raise QueryError(f"the query gives a {_brief(reply.data.result_type)}, not a vector")
        series = msgspec.convert(reply.data.result or [], list[_Series])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # Without the body, in which a proxy may repeat our token.
        raise QueryError(f"{options.url} answered {status}, and not with a query result") from None
    return _highest_by_namespace(series)


async def _get(options: PrometheusOptions, query: str, timeout: float) -> tuple[int, bytes]:
    """On a new connection each time, so that a rotated token or CA takes effect."""
    headers = {"User-Agent": "hosted-cluster-sizing"}
    if options.token_file:
        headers["Authorization"] = f"Bearer {_read_token(options.token_file)}"
    trust = _read_ca(options.ca_file) if options.ca_file else True
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
            session.get(
                f"{options.url}/api/v1/query",
                params={"query": query, "timeout": f"{timeout:g}"},
                headers=headers,
                ssl=trust,
                allow_redirects=False,
            ) as response,
        ):
            if 300 <= response.status < 400:
                raise QueryError(
                    f"{options.url} redirects ({response.status}), which we never follow; "
                    "give the final address in --prometheus-url"
                )
            if response.status in (401, 403):
                raise QueryError(
                    f"{options.url} refused us ({response.status}); "
                    "check --prometheus-token-file and that token's rights"
                )
            body = bytearray()
            async for chunk in response.content.iter_chunked(2**16):
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise QueryError("the reply is over 4 MiB; give one series for each namespace")
            return response.status, bytes(body)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = f"no answer in {timeout:g}s" if isinstance(error, TimeoutError) else str(error)
        raise QueryError(f"can't query {options.url}: {_brief(cause)}") from None


def _read_token(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(_LARGEST_TOKEN + 1)
    except OSError as error:
        raise QueryError(f"can't read --prometheus-token-file {file}: {error.strerror}") from None
    token = content.strip().decode(errors="replace")
    if not (token and token.isascii() and token.isprintable()) or len(content) > _LARGEST_TOKEN:
        raise QueryError(f"--prometheus-token-file {file} must hold one token and nothing else")
    return token


def _read_ca(file: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        raise QueryError(f"can't use --prometheus-ca-file {file}: {error.strerror}") from None


def _highest_by_namespace(series: list[_Series]) -> dict[str, float]:
    if not series:
        raise QueryError("the query gives no series")
    now = time.time()
    values: dict[str, list[float]] = {}
    for one in series:
        if namespace := one.metric.get("namespace"):
            values.setdefault(namespace, []).append(_value(one, now))
    if not values:
        raise QueryError("no series of the query has the label `namespace`")
    usable = {name: max(found) for name, found in values.items() if all(map(math.isfinite, found))}
    if not usable:
        raise QueryError("every namespace has a value that is NaN, infinite or old")
    return usable


def _value(series: _Series, now: float) -> float:
    if series.value is None or abs(now - series.value[0]) > MAX_FIGURE_AGE:
        return math.nan
    try:
        return float(series.value[1])
    except ValueError:
        return math.nan


def _brief(text: str) -> str:
    return " ".join(text[:300].split())
