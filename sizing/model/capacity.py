"""What a change asks of the nodes, and why it may not get it."""

from msgspec import Struct

from sizing.model.resources import ContainerKey, Resources
from sizing.model.workload import Placement, Room, Workload

NO_CAPACITY = "InsufficientCapacity"


class Demand(Struct, frozen=True):
    """A workload whose pods are about to be replaced or created."""

    workload: Workload
    requests: tuple[tuple[ContainerKey, Resources], ...]  # the new ones that name it
    checked: bool  # False: its request doesn't rise, so it only competes for room


Demands = tuple[Demand, ...]


class WantedPods(Struct, frozen=True):
    """Pods for which placeholders should ask."""

    workload: str
    count: int
    request: Room
    placement: Placement
    spread: tuple[str, ...]  # topology keys: no two of these pods may share a value of one


class Shortfall(Struct, frozen=True):
    message: str
    wanted: tuple[WantedPods, ...] = ()  # empty if new nodes would not help, or are not needed
