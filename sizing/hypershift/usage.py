"""Finds each control plane's API server usage in PodMetrics."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sizing.hypershift.effects import API_SERVER
from sizing.hypershift.workloads import COMPONENT_LABEL
from sizing.model.load import MAX_FIGURE_AGE, Usage
from sizing.model.resources import Resources
from sizing_api.key import Key
from sizing_api.meta import Unreadable
from sizing_api.pod_metrics import PodMetrics
from sizing_api.quantity import Quantity
from sizing_api.times import parse_time

API_SERVER_PODS = f"{COMPONENT_LABEL}={API_SERVER.workload}"


def api_server_pods(
    objects: Iterable[PodMetrics | Unreadable], now: float | None
) -> dict[Key, Resources | None]:
    """Each API server pod's usage, or None if it is unreadable or old. A dump has no `now`."""
    return {pod.metadata.key: _usage(pod, now) for pod in objects if _is_api_server(pod)}


def usage_by_namespace(
    pods: Mapping[Key, Resources | None], starting: Collection[Key] = ()
) -> dict[str, Usage]:
    by_namespace: dict[str, list[Key]] = defaultdict(list)
    for key in pods:
        by_namespace[key.namespace].append(key)
    result = {}
    for namespace, keys in by_namespace.items():
        counted = [usage for key in keys if key not in starting and (usage := pods[key])]
        busiest = Resources(*map(max, zip(*counted, strict=True)))
        is_starting = any(key in starting for key in keys)
        result[namespace] = Usage(busiest, len(counted) < len(keys), is_starting)
    return result


def _is_api_server(pod: PodMetrics | Unreadable) -> bool:
    """A dump may hold all pods, and not every metrics server copies their labels."""
    if COMPONENT_LABEL in pod.metadata.labels:
        return pod.metadata.labels[COMPONENT_LABEL] == API_SERVER.workload
    return pod.metadata.name.startswith(f"{API_SERVER.workload}-")


def _usage(pod: PodMetrics | Unreadable, now: float | None) -> Resources | None:
    if isinstance(pod, Unreadable):
        return None
    try:
        if now is not None and abs(now - parse_time(pod.timestamp or "")) > MAX_FIGURE_AGE:
            return None
        used = {c.name: c.usage for c in pod.containers or ()}[API_SERVER.container]
        memory, cpu = (Quantity.parse(str(used[name])).value for name in ("memory", "cpu"))
    except (ValueError, KeyError):
        return None
    usage = (math.ceil(memory), math.ceil(cpu * 1000))
    # No running container uses no memory, so a zero stands for a figure that the server lacks.
    return Resources(*usage) if memory > 0 and cpu >= 0 and max(usage) < 2**63 else None
