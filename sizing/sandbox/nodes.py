"""Nodes with no machine behind them, tainted as Kubernetes' node controller would taint them."""

import json
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from sizing.kube.client import Client
from sizing.sandbox.watching import Json, condition_of
from sizing_api import kinds
from sizing_api.key import Key

ZONES = ("a", "b", "c")
ZONE_LABEL = "topology.kubernetes.io/zone"
HOSTNAME_LABEL = "kubernetes.io/hostname"
_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_CORDONED = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class NodeSpec(Struct, frozen=True):
    """`memory`, `cpu` and `pods` are what is allocatable."""

    zone: str | None = ZONES[0]
    memory: str = "256Gi"
    cpu: str = "64"
    pods: int = 250
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Mapping[str, str]] = ()
    cordoned: bool = False
    ready: bool = True

    def manifest(self, name: str) -> Json:
        zone = {ZONE_LABEL: self.zone} if self.zone else {}
        resources = {"memory": self.memory, "cpu": self.cpu, "pods": str(self.pods)}
        return {
            "metadata": {"name": name, "labels": {HOSTNAME_LABEL: name, **zone, **self.labels}},
            "spec": _spec(self.taints, cordoned=self.cordoned, ready=self.ready),
            "status": {"capacity": resources, "allocatable": resources} | _status(self.ready),
        }


def is_ready(found: Json) -> bool:
    """Of a Node or a pod."""
    return condition_of(found, "Ready").get("status") == "True"


class Nodes:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def add(self, name: str, spec: NodeSpec) -> None:
        await self._client.create(kinds.NODE, spec.manifest(name))

    async def remove(self, name: str) -> None:
        await self._client.request("delete", kinds.NODE, Key("", name))

    async def cordon(self, name: str, cordoned: bool = True) -> None:
        node = json.loads(await self._client.request("get", kinds.NODE, Key("", name)))
        await self._set_spec(node, cordoned)

    async def set_ready(self, name: str, ready: bool) -> None:
        patch = {"status": _status(ready)}
        node = json.loads(await self._client.merge(kinds.NODE, Key("", name), patch, "status"))
        await self._set_spec(node, node["spec"].get("unschedulable", False))

    async def _set_spec(self, node: Json, cordoned: bool) -> None:
        own = [t for t in node["spec"].get("taints", ()) if t not in (_NOT_READY, _CORDONED)]
        patch = {"spec": _spec(own, cordoned=cordoned, ready=is_ready(node))}
        await self._client.merge(kinds.NODE, Key("", node["metadata"]["name"]), patch)


def _spec(taints: Sequence[Mapping[str, str]], *, cordoned: bool, ready: bool) -> Json:
    added = [taint for taint, on in ((_CORDONED, cordoned), (_NOT_READY, not ready)) if on]
    return {"unschedulable": cordoned, "taints": [*map(dict, taints), *added]}


def _status(ready: bool) -> Json:
    reason = "KubeletReady" if ready else "KubeletNotReady"
    return {"conditions": [{"type": "Ready", "status": str(ready), "reason": reason}]}
