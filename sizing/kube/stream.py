"""Reads a watch's events."""

import asyncio
import time
from collections.abc import Callable

import aiohttp
import msgspec

from sizing.kube.errors import RequestError
from sizing.kube.reading import parse_object
from sizing_api.kinds import Kind

# Waking up costs more than dropping an event does, so in a burst of noise we let a few gather.
_BURST_SECONDS = 0.1
_GATHER_SECONDS = 0.05
# After a read this large more is waiting, and a rest would make us fall behind.
_BACKLOG_BYTES = 128 * 1024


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


async def read_lines(response: aiohttp.ClientResponse, handle: Callable[[bytes], bool]) -> None:
    """Unlike aiohttp's own reader, this has no longest line.

    `handle` returns whether the line was noise, after which the next may come a little late.
    """
    rest, burst_until = b"", 0.0
    while chunk := await response.content.readany():
        rest, start, noise = rest + chunk, 0, len(chunk) < _BACKLOG_BYTES
        while (end := rest.find(b"\n", start)) >= 0:
            if end > start:
                noise &= handle(rest[start:end])
            start = end + 1
        rest = rest[start:]
        if not noise:
            burst_until = 0.0
        elif not rest:
            now = time.monotonic()
            if now < burst_until:
                await _gather(response)
            burst_until = now + _BURST_SECONDS


async def _gather(response: aiohttp.ClientResponse) -> None:
    transport = response.connection and response.connection.transport
    if transport and not transport.is_closing():
        transport.pause_reading()
        await asyncio.sleep(_GATHER_SECONDS)
        if not transport.is_closing():
            transport.resume_reading()
