"""Sends one planned write to a HostedCluster."""

from typing import Any

from sizing.kube.client import Client
from sizing.policy.views import Cluster
from sizing.policy.writes import SetConditions, SetEffects, SetLabel, SetRecord, Write
from sizing_api import kinds, names
from sizing_api.times import format_time


async def send_write(
    client: Client, cluster: Cluster, version: str, write: Write, *, rehearsal: bool = False
) -> bytes:
    """The uid keeps an apply from re-creating the cluster, and the version from overtaking."""
    guard = {"uid": cluster.uid, "resourceVersion": version}
    metadata: dict[str, Any] = {**cluster.key._asdict(), **guard}
    query = {"fieldManager": names.FIELD_MANAGER} | ({"dryRun": "All"} if rehearsal else {})
    forced = query | {"force": "true"}
    match write:
        case SetConditions(conditions):
            listed = [
                {
                    "type": type_,
                    "status": str(condition.status),
                    "reason": condition.reason,
                    "message": condition.message,
                    "lastTransitionTime": format_time(condition.time),
                }
                for type_, condition in conditions.items()
            ]
            body = {"metadata": metadata, "status": {"conditions": listed}}
            return await client.apply(kinds.HOSTED_CLUSTER, body, "status", forced)
        case SetLabel(size):
            body = {"metadata": metadata | {"labels": {names.SIZE_LABEL: size}}}
            return await client.apply(kinds.HOSTED_CLUSTER, body, query=forced)
        case SetRecord(patch) | SetEffects(patch):
            # Not an apply: HyperShift's first apply under our shared name would remove them.
            body = {"metadata": guard | {"annotations": patch}}
            return await client.merge(kinds.HOSTED_CLUSTER, cluster.key, body, query=query)
