"""What the engine asks of its driver. Each request gets exactly one answer."""

from dataclasses import dataclass

from sizing.engine.events import Failure
from sizing.model.cluster import Cluster
from sizing.model.decision import Decision
from sizing.model.ledger import Ledger, Slot
from sizing.model.placeholder import PlaceholderPlan
from sizing.model.problems import Problem
from sizing.model.writes import Write


@dataclass(frozen=True, slots=True)
class Send:
    """It must name the version of the cluster that the engine saw last."""

    cluster: Cluster
    write: Write
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Reread:
    """Read from the server, and not from a cache."""

    cluster: Cluster
    itself: bool = False
    policy: bool = False
    counts: bool = False  # its pools and its control plane
    urgent: bool = False  # its change has no delay, so a long read would hold it up


@dataclass(frozen=True, slots=True)
class StoreLedger:
    """It must name the version of the ledger that the engine saw last."""

    ledger: Ledger


@dataclass(frozen=True, slots=True)
class RereadFleet:
    """Read the ledger from the server, and then every cluster."""


@dataclass(frozen=True, slots=True)
class Inspect:
    """Read one control plane's workloads and pods from the server."""

    cluster: Cluster


@dataclass(frozen=True, slots=True)
class ReadPods:
    all_pods: bool
    placeholders: bool
    reserving: bool  # so the right to create them must be checked


@dataclass(frozen=True, slots=True)
class KeepPlaceholders:
    plan: PlaceholderPlan


# Reports need no answer.


@dataclass(frozen=True, slots=True)
class Decided:
    decision: Decision


@dataclass(frozen=True, slots=True)
class Wrote:
    decision: Decision
    write: Write
    slot: Slot | None  # that paid for it


@dataclass(frozen=True, slots=True)
class Failed:
    cluster: Cluster | None  # None: the ledger
    failure: Failure
    is_news: bool  # else the last failure was like it
    reading: bool = False  # it was a read before the write


@dataclass(frozen=True, slots=True)
class Noticed:
    """Something about the whole fleet."""

    problem: Problem
    level: str = "warning"


@dataclass(frozen=True, slots=True)
class Attempted:
    """A pass over one cluster's writes has ended."""

    seconds: float
    failed: bool


Request = Send | Reread | StoreLedger | RereadFleet | Inspect | ReadPods | KeepPlaceholders
Report = Decided | Wrote | Failed | Noticed | Attempted
Command = Request | Report
