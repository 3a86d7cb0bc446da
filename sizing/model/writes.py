"""The writes to a cluster. Each is one request."""

from msgspec import Struct

from sizing.model.cluster import Cluster, Conditions
from sizing.model.load import LoadRecord
from sizing.model.records import Notes, Patch, Record
from sizing.model.values import replace


class SetConditions(Struct, frozen=True):
    conditions: Conditions


class SetNotes(Struct, frozen=True):
    notes: Notes | None


class SetRecord(Struct, frozen=True):
    record: Record | None


class SetEffects(Struct, frozen=True):
    patch: Patch
    record: Record | None


class SetLabel(Struct, frozen=True):
    size: str


class SetLoad(Struct, frozen=True):
    record: LoadRecord | None


class SetAdvice(Struct, frozen=True):
    size: str | None
    ours: bool = True  # else someone has taken the recommendation over, and only our note goes


Write = SetConditions | SetNotes | SetRecord | SetEffects | SetLabel | SetLoad | SetAdvice


def apply_write(cluster: Cluster, write: Write) -> Cluster:
    """The cluster as the API server would return it."""
    match write:
        case SetConditions(conditions):
            return replace(cluster, conditions=conditions)
        case SetNotes(notes):
            return replace(cluster, notes=notes)
        case SetRecord(record):
            return replace(cluster, record=record)
        case SetEffects(patch, record):
            effects = {k: v for k, v in {**cluster.effects, **patch}.items() if v is not None}
            return replace(cluster, effects=effects, record=record)
        case SetLabel(size):
            return replace(cluster, label=size)
        case SetLoad(load):
            return replace(cluster, load=load)
        case SetAdvice(advice):
            return replace(cluster, advice=advice, advice_stands=advice is not None)
