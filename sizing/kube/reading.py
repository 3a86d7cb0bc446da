"""Lists and decodes objects, so that one bad object never hides the others."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from pydantic import ValidationError

from sizing.kube.client import Client, Query
from sizing.kube.errors import RequestError
from sizing_api.key import Key
from sizing_api.kinds import Kind
from sizing_api.meta import O, Unreadable, read_object

# Other tasks get a turn after this many objects.
_BATCH_SIZE = 25


class ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class Page(msgspec.Struct):
    metadata: ListMetadata
    items: list[msgspec.Raw]


def decode(model: type[O], body: bytes | msgspec.Raw) -> O | Unreadable:
    try:
        return model.model_validate_json(bytes(body))
    except ValidationError:
        return read_object(model, parse_object(bytes(body)))


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise RequestError(f"the reply is not a Kubernetes object: {body[:80]!r}")
    return parsed


async def read_page(client: Client, kind: Kind, namespace: str, query: Query) -> Page:
    body = bytearray()  # joining the pieces at the end would hold the page twice
    async with client.open("list", kind, Key(namespace, ""), query=query) as response:
        async for piece in response.content.iter_any():
            body += piece
    try:
        return msgspec.json.decode(body, type=Page)
    except (msgspec.DecodeError, RecursionError):
        raise RequestError(f"the reply is not a Kubernetes list: {bytes(body[:80])!r}") from None


async def list_batches(
    client: Client, kind: Kind, namespace: str, query: Query, *, paged: bool = True
) -> AsyncIterator[tuple[list[msgspec.Raw], str]]:
    """Objects, and the version from which to watch. The next page is read meanwhile."""
    query = {**query, "limit": str(kind.page_size)} if paged else query
    page: Page | None = await read_page(client, kind, namespace, query)
    while page:
        following, items = None, page.items
        if token := page.metadata.continue_token:
            paging = {**query, "continue": token}
            following = asyncio.create_task(read_page(client, kind, namespace, paging))
        try:
            for start in range(0, len(items) or 1, _BATCH_SIZE):
                await asyncio.sleep(0)
                yield items[start : start + _BATCH_SIZE], page.metadata.resource_version
            page = await following if following else None
        finally:
            if following:
                following.cancel()


async def list_objects(
    client: Client,
    kind: Kind,
    model: type[O],
    namespace: str = "",
    query: Query | None = None,
    *,
    paged: bool = True,
) -> AsyncIterator[O | Unreadable]:
    async for batch, _ in list_batches(client, kind, namespace, query or {}, paged=paged):
        for body in batch:
            yield decode(model, body)
