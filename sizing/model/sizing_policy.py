"""The SizingPolicy, in the form that the rules use. Lengths of time are in whole seconds."""

from enum import StrEnum

from msgspec import Struct, field

from sizing.model.change import ChangeKind
from sizing.model.config import Finding
from sizing_api.meta import Condition
from sizing_api.selector import Selector

EVERY_DAY = frozenset(range(7))
DEFAULT_CHANGES = frozenset({ChangeKind.SHRINK, ChangeKind.EFFECTS_UPDATE})


class CapacityMode(StrEnum):
    NONE = "None"
    NODE_SIZE = "NodeSize"
    FREE_ROOM = "FreeRoom"
    RESERVE = "Reserve"


class Window(Struct, frozen=True):
    name: str
    start: int  # after midnight, by the wall clock
    end: int  # the same; at or before `start`, it is on the next day
    days: frozenset[int] = EVERY_DAY  # of the start; Monday is 0
    time_zone: str = "UTC"
    changes: frozenset[ChangeKind] = DEFAULT_CHANGES
    selector: Selector = field(default_factory=Selector)  # empty: a window of the whole fleet


class Freeze(Struct, frozen=True):
    name: str
    start: float  # since the epoch
    end: float  # the first moment that is no longer frozen
    time_zone: str = "UTC"
    changes: frozenset[ChangeKind] = DEFAULT_CHANGES
    selector: Selector = field(default_factory=Selector)


class Query(Struct, frozen=True):
    name: str
    query: str
    above: float


class LoadPolicy(Struct, frozen=True):
    act: bool = False  # False: only observe
    selector: Selector = field(default_factory=Selector)
    max_size: str | None = None
    memory_percent: int = 90
    cpu_percent: int = 100
    interval: int = 60
    grow_after: int = 600
    shrink_after: int = 24 * 3600
    queries: tuple[Query, ...] = ()
    advise_hypershift: bool = False

    @property
    def advises(self) -> bool:
        return self.act and self.advise_hypershift


class SizingPolicy(Struct, frozen=True):
    max_in_progress: int | None = None  # None: the configuration's limit, if that is on
    progress_deadline: int = 600
    trial_soak: int = 300
    roll_back: bool = True
    capacity: CapacityMode = CapacityMode.NODE_SIZE
    hysteresis_percent: int = 0
    windows: tuple[Window, ...] = ()
    freezes: tuple[Freeze, ...] = ()
    load: LoadPolicy | None = None


class StoredPolicy(Struct, frozen=True):
    """With errors, `policy` has the sections that are sound, and defaults for the rest."""

    uid: str
    generation: int
    policy: SizingPolicy
    errors: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    valid_condition: Condition | None = None
