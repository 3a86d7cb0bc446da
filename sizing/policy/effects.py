"""Turns a size's effects into annotations, and tells ours from other people's."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from pydantic import ConfigDict, Field, ValidationError

from sizing_api import config as api
from sizing_api import names
from sizing_api.meta import Model
from sizing_api.quantity import Quantity

# A merge patch of annotations: None removes one.
Patch = dict[str, str | None]

_FIELDS = {field.alias: name for name, field in api.Effects.model_fields.items()}


def request_annotation(request: api.ResourceRequest) -> str:
    return f"{names.REQUEST_PREFIX}{request.deployment_name}.{request.container_name}"


def annotations_for(effects: api.Effects | None) -> dict[str, str]:
    if effects is None:
        return {}
    annotations = {
        annotation: str(value)
        for field, annotation in names.EFFECT_ANNOTATIONS.items()
        if (value := getattr(effects, _FIELDS[field])) not in (None, "")
    }
    for request in effects.resource_requests or ():
        amounts = {"memory": request.memory, "cpu": request.cpu}
        # HyperShift's parser panics on an empty value.
        if value := ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount):
            annotations[request_annotation(request)] = value
    return annotations


def digest(annotations: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(annotations, sort_keys=True).encode()).hexdigest()[:12]


class Record(Model):
    """The annotation in which we note what we wrote."""

    model_config = ConfigDict(validate_by_name=True)

    version: int = 1
    values: dict[str, str] = Field(default_factory=dict)
    # Kept here because an outage erases the other signs that a control plane has run.
    up: bool = False
    # Of our last write: the size's effects, and its time.
    digest: str = ""
    written_at: int = 0
    # Of the change that would be blamed for trouble: its time, and whether all was well before.
    changed_at: int = 0
    was_healthy: bool = False
    # How often in a row we have had to put the same effects back.
    repeats: int = 0

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self:
        """A damaged record owns nothing, so nothing is overwritten on its word."""
        try:
            return cls.model_validate_json(annotations.get(names.EFFECTS_RECORD, "{}"))
        except ValidationError:
            return cls()

    def encode(self) -> str | None:
        if not self.values and not self.was_healthy:
            return None
        stored = {"version": self.version, **self.model_dump(by_alias=True, exclude_defaults=True)}
        return json.dumps(stored, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Comparison:
    """A cluster's annotations against the ones that its size calls for."""

    owned: dict[str, str]
    foreign: dict[str, str]
    changes: Patch


def compare(
    annotations: Mapping[str, str], record: Record, wanted: Mapping[str, str]
) -> Comparison:
    owned = {
        key: value
        for key, value in annotations.items()
        if names.is_effect(key) and value in (record.values.get(key), wanted.get(key))
    }
    foreign = {key: annotations[key] for key in wanted if key in annotations and key not in owned}
    changes: Patch = {key: None for key in owned if key not in wanted}
    changes |= {k: v for k, v in wanted.items() if k not in foreign and owned.get(k) != v}
    return Comparison(owned, foreign, changes)


def requests_of(annotations: Mapping[str, str]) -> dict[tuple[str, str], str]:
    """Amounts by container and resource."""
    return {
        (key, resource.strip()): amount.strip()
        for key, value in annotations.items()
        if key.startswith(names.REQUEST_PREFIX)
        for resource, _, amount in (part.partition("=") for part in value.split(","))
    }


def total_requests(clusters: Iterable[Mapping[tuple[str, str], str]]) -> dict[str, Fraction]:
    amounts = Counter(
        (resource, amount) for requests in clusters for (_, resource), amount in requests.items()
    )
    totals = {"memory": Fraction(0), "cpu": Fraction(0)}
    for (resource, amount), count in amounts.items():
        with suppress(ValueError, KeyError):  # people write these too
            totals[resource] += Quantity.parse(amount).value * count
    return totals
