"""Reads a watch's events."""

from collections.abc import Callable

import aiohttp
import msgspec

from sizing.kube.errors import RequestError
from sizing.kube.reading import parse_object
from sizing_api.kinds import Kind


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


def read_event(line: bytes, kind: Kind) -> WatchEvent:
    """Raises RequestError for the server's ERROR event too."""
    try:
        event = msgspec.json.decode(line, type=WatchEvent)
    except (msgspec.DecodeError, RecursionError):
        raise RequestError(f"the reply is not a watch event: {line[:80]!r}") from None
    if event.type not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
        status = parse_object(bytes(event.object))
        message = f"the watch of {kind.resource} failed: {status.get('message')}"
        raise RequestError(message, 410 if status.get("code") == 410 else 0)
    return event


async def read_lines(response: aiohttp.ClientResponse, handle: Callable[[bytes], None]) -> None:
    """Unlike aiohttp's own reader, this has no longest line."""
    rest = b""
    while chunk := await response.content.readany():
        rest, start = rest + chunk, 0
        while (end := rest.find(b"\n", start)) >= 0:
            if end > start:
                handle(rest[start:end])
            start = end + 1
        rest = rest[start:]
