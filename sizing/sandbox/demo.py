"""The demo's story. Each scene acts as a user would, then waits to see the controller's answer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from sizing.errors import UserError
from sizing.sandbox.processes import Child
from sizing.sandbox.samples import (
    API_SERVER_REQUEST,
    Json,
    Samples,
    api_server_memory,
    conditions_of,
    config_spec,
    size_of,
)
from sizing_api import kinds, names

RULES = "Growth waits 3s, and at most 2 control planes restart in any 6s."
_FLEET = {"billing": 3, "checkout": 8, "frozen": 5, "media": 9, "search": 6, "warehouse": 240}
_PATIENCE_SECONDS = 30
_DELAYED, _QUEUED = "TransitionDelayNotElapsed", "ConcurrencyLimitReached"


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    nodes: int
    size: str | None
    memory: str | None
    target: str | None
    waits: str | None
    paused: bool
    resized_at: str | None
    version: str


def _config(medium_memory: str) -> Json:
    memory = {"small": "3Gi", "medium": medium_memory, "large": "24Gi"}
    effects = {size: api_server_memory(amount) for size, amount in memory.items()}
    return config_spec("3s", "10s", limit=2, window="6s", effects=effects)


class Story:
    def __init__(
        self,
        samples: Samples,
        show: Callable[[list[Row]], None],
        narrate: Callable[[str], None],
        confirm: Callable[[str], None],
    ) -> None:
        self._samples = samples
        self._show = show
        self._narrate = narrate
        self._confirm = confirm
        self._rows: dict[str, Row] = {}
        self._controller: Child | None = None

    async def set_the_stage(self) -> None:
        await self._samples.set_config(_config("8Gi"))
        for name, nodes in _FLEET.items():
            await self._samples.add_cluster(name, nodes)

    async def tell(self, controller: Child) -> None:
        self._controller = controller
        await self._first_sizes()
        frozen = await self._pause()
        await self._growth_and_spike()
        await self._queue()
        await self._config_edit()
        await self._see("frozen was never written to", lambda: self._rows["frozen"] == frozen)

    async def _first_sizes(self) -> None:
        self._narrate("Six new clusters")
        wanted = dict.fromkeys(_FLEET, ("small", "3Gi")) | {"warehouse": ("large", "24Gi")}
        await self._see(
            "each got its first size and its effects at once",
            lambda: {name: (r.size, r.memory) for name, r in self._rows.items()} == wanted,
        )
        for name in _FLEET:
            await self._samples.set_health(name)

    async def _pause(self) -> Row:
        await self._samples.patch("frozen", {"spec": {"pausedUntil": "true"}})
        await self._samples.scale("frozen", 300)
        await self._look()
        return self._rows["frozen"]

    async def _growth_and_spike(self) -> None:
        self._narrate("checkout grows, search spikes, and frozen grows while it is paused")
        rows, calm = self._rows, self._rows["search"]
        await self._samples.scale("checkout", 40)
        await self._samples.scale("search", 150)
        await self._see(
            "checkout and search wait out the delay",
            lambda: rows["checkout"].waits == rows["search"].waits == _DELAYED,
        )
        await asyncio.sleep(0.8)  # long enough to see, and well inside the delay
        await self._samples.scale("search", calm.nodes)
        await self._see(
            "checkout became medium, and the spike of search was ignored",
            lambda: (
                rows["checkout"].size == "medium"
                and (rows["search"].resized_at, rows["search"].waits) == (calm.resized_at, None)
            ),
        )

    async def _queue(self) -> None:
        self._narrate("Three more grow at once")
        growing = ("billing", "media", "search")
        for name in growing:
            await self._samples.scale(name, 30)
        await self._see(
            "a queue formed behind the limit",
            lambda: (
                any(self._rows[name].size == "medium" for name in growing)
                and any(self._rows[name].waits == _QUEUED for name in growing)
            ),
        )
        await self._see(
            "the queue drained as slots opened",
            lambda: all(self._rows[name].size == "medium" for name in growing),
        )

    async def _config_edit(self) -> None:
        self._narrate("A config edit gives medium 10Gi in place of 8Gi")
        await self._samples.set_config(_config("10Gi"))

        def mediums() -> list[Row]:
            return [row for row in self._rows.values() if row.size == "medium"]

        await self._see(
            "the new effects spread under the same limit",
            lambda: (
                any(row.memory == "10Gi" for row in mediums())
                and any(row.waits == "RolloutPending" for row in mediums())
            ),
        )
        await self._see(
            "every medium cluster has them",
            lambda: {(row.memory, row.waits) for row in mediums()} == {("10Gi", None)},
        )

    async def _see(self, claim: str, holds: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._look()
                while not holds():
                    await asyncio.sleep(0.1)
                    await self._look()
        except TimeoutError:
            raise UserError(f"the demo failed: it did not see that {claim}") from None
        self._confirm(claim)

    async def _look(self) -> None:
        if self._controller and not self._controller.running:
            raise UserError(f"the controller stopped: {self._controller.last_words()}")
        pools = await self._samples.read_all(kinds.NODE_POOL)
        nodes = {pool["spec"]["clusterName"]: pool["spec"]["replicas"] for pool in pools}
        for cluster in await self._samples.read_all(kinds.HOSTED_CLUSTER):
            name = cluster["metadata"]["name"]
            self._rows[name] = _row(cluster, nodes[name])
        self._show(list(self._rows.values()))


def _row(cluster: Json, nodes: int) -> Row:
    conditions, metadata = conditions_of(cluster), cluster["metadata"]

    def reason(type_: str, status: str) -> str | None:
        found = conditions.get(type_)
        return found["reason"] if found and found["status"] == status else None

    request = metadata.get("annotations", {}).get(API_SERVER_REQUEST)
    return Row(
        name=metadata["name"],
        nodes=nodes,
        size=size_of(cluster),
        memory=request and request.removeprefix("memory="),
        target=reason(names.REQUIRED, "True"),
        waits=reason(names.PENDING, "True") or reason(names.EFFECTS_APPLIED, "False"),
        paused=cluster["spec"].get("pausedUntil") == "true",
        resized_at=conditions.get(names.COMPUTED, {}).get("lastTransitionTime"),
        version=metadata["resourceVersion"],
    )
