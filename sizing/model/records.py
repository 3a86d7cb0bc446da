"""What we keep on a cluster in annotations of our own, as JSON."""

import json
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from sizing_api.meta import Model

_YEAR_9000 = 221_845_392_000
# A time out of range would overflow a float. As a future one, it is ignored and reported.
_Time = Annotated[int, AfterValidator(lambda at: at if 0 <= at < _YEAR_9000 else _YEAR_9000)]
# A merge patch of annotations: None removes one.
Patch = dict[str, str | None]


class _Stored(Model):
    model_config = ConfigDict(validate_by_name=True)

    version: int = 1

    def encode(self) -> str:
        stored = {"version": self.version, **self.model_dump(by_alias=True, exclude_defaults=True)}
        return json.dumps(stored, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


class Edit(Model):
    """One change of annotations, or several if each came before the last had finished."""

    model_config = ConfigDict(validate_by_name=True)

    before: Patch = Field(default_factory=dict)
    ran: dict[str, str] = Field(default_factory=dict)  # the requests that the pods had
    touched: tuple[str, ...] = ()  # the annotations that change a pod
    stale_hash: str | None = None  # of the API server's config, if that changes


class Rollout(Model):
    """The last change of a running control plane's effects."""

    model_config = ConfigDict(validate_by_name=True)

    size: str
    digest: str
    at: _Time
    edit: Edit
    slot: str = ""
    from_size: str | None = None  # if it was a resize
    trial: bool = False
    was_healthy: bool = False
    finished_at: _Time = 0
    ready_again_at: _Time = 0  # in its trial, after a pod had not been Ready
    failed_at: _Time = 0
    cause: str = ""
    undone: bool = False  # the earlier values are written; `at` and `finished_at` are of that


class Record(_Stored):
    """The effects that we wrote."""

    values: dict[str, str] = Field(default_factory=dict)
    # Kept here because an outage erases the other signs that a control plane has run.
    up: bool = False
    # Of our last write: the size's effects, and its time.
    digest: str = ""
    written_at: _Time = 0
    # Of the change that would be blamed for trouble: its time, and whether all was well before.
    changed_at: _Time = 0
    was_healthy: bool = False
    # How often in a row we have had to put the same effects back.
    repeats: int = 0
    rollout: Rollout | None = None
    # Values that we wrote out to undo a request, each with the size's value that it stands for.
    stands_for: Patch = Field(default_factory=dict)

    @property
    def worth_storing(self) -> bool:
        return bool(self.values) or self.was_healthy or self.rollout is not None


class Expiry(Model):
    until: float
    size: str  # of the pin that it was set for; empty once that pin has gone


class Emergency(Model):
    pin: str
    size: str


class Notes(_Stored):
    """What a cluster's other annotations and its conditions can't say."""

    expiries: dict[str, Expiry] = Field(default_factory=dict)  # by kind of pin
    # While pin-now is set: the pin that it may still serve, or that it is used up.
    emergency: Emergency | None = None
    emergency_used: bool = False
    # The start of a timer whose need has ended, while the conditions can't be written.
    ended_timer: int = 0
