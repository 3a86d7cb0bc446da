"""Reads one cluster's NodePools from the server. No selector picks them out of their namespace."""

import asyncio
import time

from sizing.kube.client import Client
from sizing.kube.informer import Informer
from sizing.kube.reading import read_page
from sizing.model.cluster import Pool
from sizing_api import kinds
from sizing_api.hypershift import NodePool
from sizing_api.key import Key

# A watch that brought an event this recently is not silent.
_LIVE_SECONDS = 3
# A request costs about as much as this many more objects in a list.
_OBJECTS_PER_REQUEST = 5


class PoolReader:
    def __init__(self, client: Client, pools: Informer[NodePool, Pool]) -> None:
        self._client = client
        self._pools = pools
        self._lists: dict[str, asyncio.Task[str]] = {}  # not yet sent, by namespace

    async def reread(self, cluster: Key, *, urgent: bool) -> None:
        """Raises RequestError."""
        live = time.monotonic() < self._pools.last_contact + _LIVE_SECONDS
        if not (urgent and live and await self._reread_known(cluster)):
            await self._list(cluster.namespace)

    async def _reread_known(self, cluster: Key) -> bool:
        """Returns whether that makes a list needless."""
        known = self._known_in(cluster.namespace)
        own = [pool.key for pool in known if pool.cluster_name == cluster.name]
        if len(known) <= (len(own) + 1) * _OBJECTS_PER_REQUEST:
            return False
        reads = (self._pools.reread_all(*key) for key in own)  # we may list, but not get
        count, *_ = await asyncio.gather(self._count(cluster.namespace), *reads)
        # If not, a pool that the watch has yet to bring may be this cluster's.
        return count == len(self._known_in(cluster.namespace))

    def _known_in(self, namespace: str) -> list[Pool]:
        entries = self._pools.cache.entries
        return [entry.view for key, entry in entries.items() if key.namespace == namespace]

    async def _count(self, namespace: str) -> int:
        page = await read_page(self._client, kinds.NODE_POOL, namespace, {"limit": "1"})
        return len(page.items) + page.metadata.remaining_item_count

    def _list(self, namespace: str) -> asyncio.Task[str]:
        """All who ask before a list is sent share it."""

        async def list_soon() -> str:
            await asyncio.sleep(0)
            del self._lists[namespace]
            return await self._pools.reread_all(namespace)

        if namespace not in self._lists:
            self._lists[namespace] = asyncio.create_task(list_soon())
        return self._lists[namespace]
