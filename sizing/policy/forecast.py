"""Runs the rules forward on a virtual clock, as a controller whose writes all succeed at once."""

import math
from dataclasses import dataclass

from sizing.policy.fleet import Fleet
from sizing.policy.ledger import Slot
from sizing.policy.writes import SetEffects, after
from sizing_api.names import Key


@dataclass(frozen=True, slots=True)
class Step:
    """A cluster gets a size, or new effects for the size that it has."""

    key: Key
    at: int
    from_: str | None
    to: str
    changes_effects: bool
    takes_slot: bool

    @property
    def changes_size(self) -> bool:
        return self.from_ != self.to


class Simulation:
    """Changes the fleet that it is given."""

    def __init__(self, fleet: Fleet, now: float) -> None:
        self.fleet = fleet
        self.now = now
        self.steps: list[Step] = []
        self.write_count = 0

    def run(self, until: float = math.inf) -> list[Step]:
        while True:
            self._settle()
            wake = self.fleet.next_wake(self.now)
            if wake > until or wake == math.inf:
                self.now = self.now if until == math.inf else until
                return self.steps
            self.now = wake

    def _settle(self) -> None:
        fleet = self.fleet
        while True:
            keys = fleet.refresh(self.now)
            admitted = dict(fleet.admit(self.now))
            if not keys and not admitted:
                return
            for key in keys:
                if key not in admitted:
                    self._write(key, None)
            if admitted:
                ledger, slots = fleet.claim(list(admitted.items()), self.now)
                fleet.set_ledger(ledger)
                for key, slot in zip(admitted, slots, strict=True):
                    self._write(key, slot)
                    fleet.spend(slot)

    def _write(self, key: Key, slot: Slot | None) -> None:
        decision = self.fleet.decisions[key]
        writes = self.fleet.writes(key, self.now, slot)
        size = slot.to if slot else decision.keeps
        if not writes:
            return
        cluster = decision.cluster
        for write in writes:
            cluster = after(cluster, write)
        self.write_count += len(writes)
        self.fleet.set_cluster(key, cluster)
        effects = any(isinstance(write, SetEffects) for write in writes)
        if size and (effects or size != decision.size):
            step = Step(key, int(self.now), decision.size, size, effects, slot is not None)
            self.steps.append(step)
