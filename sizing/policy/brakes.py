"""The ways to stop us: a pause, a hold, and the halt after a bad edit."""

import heapq
import math
from collections.abc import Iterable

from sizing.policy.effects import Record
from sizing.policy.problems import Problem
from sizing.policy.settings import Settings
from sizing.policy.views import Cluster
from sizing_api import names
from sizing_api.times import parse_time

CASUALTIES_THAT_HALT = 2


def pause_end(cluster: Cluster) -> tuple[float, Problem | None]:
    """The cluster is paused before this time."""
    value = cluster.paused_until
    if value is None or value in ("false", "False"):
        return -math.inf, None
    if value in ("true", "True"):
        return math.inf, None
    try:
        return parse_time(value), None
    except ValueError as error:
        return math.inf, Problem("UnreadablePause", f"spec.pausedUntil: {error}, so it is paused.")


def is_hold(value: str | None) -> bool:
    return value is not None and value.lower() == "true"


def hold_problem(value: str | None) -> Problem | None:
    if value is None or value.lower() in ("true", "false"):
        return None
    return Problem("UnreadableHold", f'{names.HOLD} is {value[:100]!r}; only "true" holds.')


def casualty_time(cluster: Cluster, record: Record, settings: Settings) -> int | None:
    """For a cluster that fell ill after we changed its effects: when it counts toward a halt."""
    if not record.was_healthy or cluster.unhealthy_since is None or cluster.deleting:
        return None
    return max(cluster.unhealthy_since, record.changed_at) + settings.halt_after.whole_seconds


def halt_time(casualty_times: Iterable[int]) -> float:
    first = heapq.nsmallest(CASUALTIES_THAT_HALT, casualty_times)
    return first[-1] if len(first) == CASUALTIES_THAT_HALT else math.inf
