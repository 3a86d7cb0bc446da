"""What effects ask of a control plane's pods, with none of HyperShift's names."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sizing.model.records import Edit, Patch
from sizing.model.resources import Requests
from sizing.model.workload import Workload

Workloads = Mapping[str, Workload]  # of one control plane, by name


class Expected(NamedTuple):
    """What one workload's pod template must have. None: anything."""

    requests: Requests
    go_memory_limit: str | None = None  # empty: it must be gone
    priority_class: str | None = None
    stale_config_hash: str | None = None  # it must have another


class EffectReader(Protocol):
    """Knows what HyperShift makes of each annotation."""

    def default_workloads(self) -> tuple[Workload, ...]:
        """Of a highly available control plane with no effects."""

    def requests(self, effects: Mapping[str, str | None]) -> Requests: ...

    def api_server_memory(self, effects: Mapping[str, str]) -> int | None: ...

    def expected(
        self, effects: Mapping[str, str | None], workloads: Workloads, stale_hash: str | None = None
    ) -> dict[str, Expected]:
        """By workload. A value of None is an effect that was removed."""

    def ignored(self, effects: Mapping[str, str], workloads: Workloads) -> list[str]:
        """The containers that requests name, and that this control plane lacks."""

    def edit(
        self,
        present: Mapping[str, str],
        patch: Patch,
        unfinished: Edit | None,
        workloads: Workloads,
    ) -> tuple[Patch, Edit]:
        """The patch that gives the pods these values, and what following or undoing it needs."""
