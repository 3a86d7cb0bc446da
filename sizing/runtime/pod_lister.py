"""Reads every running pod of the management cluster, and keeps only a small view of each."""

from sizing.hypershift.workloads import RUNNING_POD_QUERY, view_pod
from sizing.kube.client import Client
from sizing.kube.reading import list_objects
from sizing.model.placeholder import PodList
from sizing.model.values import replace
from sizing_api import kinds
from sizing_api import workloads as api
from sizing_api.builtin import Event

_FAILED_CREATES = {"fieldSelector": "regarding.kind=StatefulSet,reason=FailedCreate"}


async def list_pods(client: Client, own_namespace: str) -> PodList:
    """Raises RequestError, and never gives a part of the list."""
    pods, unschedulable = [], []
    async for source in list_objects(client, kinds.POD, api.Pod, query=RUNNING_POD_QUERY):
        pod = view_pod(source)
        if pod.placeholder is not None and pod.key.namespace != own_namespace:
            pod = replace(pod, placeholder=None)  # we can't delete it, so its room is not free
        pods.append(pod)
        waiting = pod.control_plane and not pod.node and not pod.deleting
        if waiting and isinstance(source, api.Pod) and _is_unschedulable(source):
            unschedulable.append(pod)
    return PodList(tuple(pods), tuple(unschedulable))


async def pod_troubles(client: Client, namespace: str) -> dict[str, str]:
    """By workload: why one of its pods is not Ready. Raises RequestError."""
    listed = list_objects(client, kinds.POD, api.Pod, namespace, RUNNING_POD_QUERY)
    pods = [view_pod(source) async for source in listed]
    return {pod.workload: pod.trouble for pod in pods if pod.workload and pod.trouble}


async def failed_creates(client: Client, namespace: str) -> dict[str, str]:
    """By StatefulSet: why it last failed to create a pod. Only Events say. Raises RequestError."""
    listed = list_objects(client, kinds.EVENT, Event, namespace, _FAILED_CREATES)
    events = [each async for each in listed if isinstance(each, Event)]
    events.sort(key=lambda each: (len(version := each.metadata.resource_version), version))
    return {each.regarding.name: each.note for each in events}


def _is_unschedulable(pod: api.Pod) -> bool:
    conditions = pod.status.conditions or ()
    return any(c.type == "PodScheduled" and c.reason == "Unschedulable" for c in conditions)
