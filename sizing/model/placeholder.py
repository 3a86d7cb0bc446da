"""Placeholders: idle pods that make an autoscaler add nodes, and keep room on them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from sizing.model.capacity import WantedPods
from sizing.model.workload import Pod
from sizing_api.key import Key

MOST_SPARE_CLUSTERS = 50  # of one size


class Reservation(Struct, frozen=True):
    """The room for one change that lacks it, or for one cluster that may come."""

    size: str
    owner: Key | int  # the cluster, or the number of the spare cluster
    pods: tuple[WantedPods, ...]

    @property
    def purpose(self) -> str:
        return str(self.owner) if isinstance(self.owner, Key) else f"spare cluster {self.owner}"


class Placeholder(Struct, frozen=True):
    pod: Pod
    uid: str
    created: float
    purpose: str
    workload: str
    group: str  # the same for those that stand for one workload's replicas


class NewPlaceholder(Struct, frozen=True):
    name: str
    size: str
    purpose: str
    group: str
    like: WantedPods


class PodList(NamedTuple):
    pods: tuple[Pod, ...] = ()
    unschedulable: tuple[Pod, ...] = ()  # control-plane pods for which the scheduler found no node


class PlaceholderCount(NamedTuple):
    wanted: int
    ready: int  # scheduled, on a node that is Ready and not cordoned


class PlaceholderPlan(Struct, frozen=True):
    delete: tuple[Placeholder, ...]  # in this order, and before any is created
    create: tuple[NewPlaceholder, ...]
    counts: Mapping[str, PlaceholderCount]  # by size
    overdue: Mapping[Reservation, str]  # no node has come for long, and what the scheduler says
    may_start: Key | None  # all of its placeholders are scheduled, which proves that it has room
