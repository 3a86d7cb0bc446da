"""The gauges that every replica serves."""

import time
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sizing.runtime.metrics.gauges import Gauges, gauge
from sizing.runtime.options import Mode
from sizing_api import names


class Vitals(Struct, frozen=True):
    mode: Mode
    # Only one replica reports the fleet, so that sums over replicas are right.
    leading: bool
    synced: bool
    last_contacts: Mapping[str, float]
    refused: Sequence[str]  # resources that we could use, and may not read
    load_sources: Mapping[str, bool]  # whether each gives data


def replica_gauges(vitals: Vitals, writes_waiting: int) -> Gauges:
    yield gauge(
        "leader_election_master_status",
        "1 on the replica that reports the fleet",
        ["name"],
        [([names.LEASE_NAME], vitals.leading)],
    )
    yield gauge(
        "workqueue_depth",
        "Clusters with a write waiting for a worker",
        ["name"],
        [([names.FIELD_MANAGER], writes_waiting)],
    )
    modes = (([mode], mode is vitals.mode) for mode in Mode)
    yield gauge("sizing_mode", "1 for what this replica is doing", ["mode"], modes)
    yield gauge(
        "sizing_watch_age_seconds",
        "Time since a watch last heard from the API server",
        ["resource"],
        (([resource], time.monotonic() - at) for resource, at in vitals.last_contacts.items()),
    )
    yield gauge(
        "sizing_read_refused",
        "A resource that this replica could use, and may not read",
        ["resource"],
        (([resource], 1) for resource in dict.fromkeys(vitals.refused)),
    )
    yield gauge(
        "sizing_load_source_up",
        "1 if a source of load gave data when last asked",
        ["source"],
        (([source], up) for source, up in vitals.load_sources.items()),
    )
