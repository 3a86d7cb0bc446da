"""Makes and changes sample objects, as HyperShift and its users would.

They are valid under HyperShift's real CRDs as well as under the stand-ins.
"""

import json
import time
from collections.abc import Mapping
from typing import Any

from sizing.kube.client import Client
from sizing.kube.errors import RequestError
from sizing_api import kinds, names
from sizing_api.config import default_config
from sizing_api.key import Key
from sizing_api.kinds import Kind
from sizing_api.names import control_plane_key
from sizing_api.times import format_time

Json = dict[str, Any]

CONFIG_KEY = Key("", names.CONFIG_NAME)
_IMAGE = "release.example/ocp-release:4.20.0"
_SHARED_SPEC = {
    "platform": {"type": "None"},
    "pullSecret": {"name": "pull-secret"},
    "sshKey": {"name": "ssh-key"},
    "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
    "services": [
        {"service": service, "servicePublishingStrategy": {"type": "Route"}}
        for service in ("APIServer", "OAuthServer", "Konnectivity", "Ignition")
    ],
}


def config_spec(
    increase: str = "0s",
    decrease: str = "0s",
    limit: int = 5,
    window: str = "0s",
    effects: Mapping[str, Json] | None = None,
) -> Json:
    """The default sizes: small to 10 nodes, medium to 100, then large."""
    sizes = default_config()["spec"]["sizes"]
    for size in sizes:
        if effects and size["name"] in effects:
            size["effects"] = effects[size["name"]]
    return {
        "sizes": sizes,
        "transitionDelay": {"increase": increase, "decrease": decrease},
        "concurrency": {"limit": limit, "slidingWindow": window},
    }


def api_server_memory(memory: str) -> Json:
    request = {"deploymentName": "kube-apiserver", "containerName": "kube-apiserver"}
    return {"resourceRequests": [request | {"memory": memory}]}


API_SERVER_REQUEST = names.REQUEST_PREFIX + "kube-apiserver.kube-apiserver"


def condition(type_: str, status: bool, reason: str = "AsExpected", **rest: str) -> Json:
    stamp = {"message": "", "lastTransitionTime": format_time(time.time())}
    return {"type": type_, "status": str(status), "reason": reason, **stamp, **rest}


def conditions_of(cluster: Json) -> dict[str, Json]:
    return {each["type"]: each for each in cluster.get("status", {}).get("conditions", ())}


def size_of(cluster: Json) -> str | None:
    label: str | None = cluster["metadata"].get("labels", {}).get(names.SIZE_LABEL)
    return label


class Samples:
    def __init__(self, client: Client, namespace: str = "clusters") -> None:
        self.client = client
        self.namespace = namespace

    def key(self, name: str) -> Key:
        return Key(self.namespace, name)

    async def read(self, kind: Kind, key: Key) -> Json:
        found: Json = json.loads(await self.client.request("get", kind, key))
        return found

    async def read_all(self, kind: Kind, namespace: str = "") -> list[Json]:
        page = json.loads(await self.client.request("list", kind, Key(namespace, "")))
        return list(page["items"])

    async def create(self, kind: Kind, key: Key, spec: Json, **metadata: Any) -> None:
        body = {"metadata": key._asdict() | metadata, "spec": spec}
        await self.client.create_with_namespace(kind, body)

    async def set_config(self, spec: Json) -> None:
        try:
            await self.client.merge(kinds.CONFIG, CONFIG_KEY, {"spec": spec})
        except RequestError as error:
            if error.status != 404:
                raise
            await self.create(kinds.CONFIG, CONFIG_KEY, spec)

    async def add_cluster(
        self,
        name: str,
        nodes: int | None,
        *,
        up: bool = False,
        spec: Json | None = None,
        **metadata: Any,
    ) -> None:
        """With one NodePool of the same name, unless `nodes` is None."""
        if nodes is not None:
            await self.add_pool(name, name, replicas=nodes)
        whole = {**_SHARED_SPEC, "release": {"image": _IMAGE}, **(spec or {})}
        await self.create(kinds.HOSTED_CLUSTER, self.key(name), whole, **metadata)
        if up:
            await self.set_health(name)

    async def add_pool(self, name: str, cluster: str, **spec: Any) -> None:
        fixed = {
            "clusterName": cluster,
            "management": {"upgradeType": "Replace"},
            "platform": {"type": "None"},
            "release": {"image": _IMAGE},
        }
        await self.create(kinds.NODE_POOL, self.key(name), fixed | spec)

    async def add_control_plane(self, cluster: str, nodes: int) -> None:
        own = {
            "dns": {"baseDomain": "example.com"},
            "infraID": cluster,
            "issuerURL": "https://kubernetes.default.svc",
            "releaseImage": _IMAGE,
        }
        key = control_plane_key(self.key(cluster))
        await self.create(kinds.CONTROL_PLANE, key, _SHARED_SPEC | own)
        await self.client.merge(
            kinds.CONTROL_PLANE, key, {"status": {"nodeCount": nodes}}, "status"
        )

    async def scale(self, pool: str, nodes: int) -> None:
        await self.client.merge(kinds.NODE_POOL, self.key(pool), {"spec": {"replicas": nodes}})

    async def patch(self, name: str, patch: Json) -> None:
        await self.client.merge(kinds.HOSTED_CLUSTER, self.key(name), patch)

    async def annotate(self, name: str, annotations: Mapping[str, str | None]) -> None:
        await self.patch(name, {"metadata": {"annotations": dict(annotations)}})

    async def set_status(self, name: str, status: Json, manager: str = "hypershift") -> None:
        body = {"metadata": self.key(name)._asdict(), "status": status}
        await self.client.apply(kinds.HOSTED_CLUSTER, body, "status", {"fieldManager": manager})

    async def set_health(
        self, name: str, *, available: bool = True, degraded: bool = False
    ) -> None:
        health = [
            condition(names.API_SERVER_AVAILABLE, available),
            condition(names.DEGRADED, degraded),
        ]
        await self.set_status(name, {"conditions": health})
