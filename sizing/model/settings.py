"""The controller's flags that change what the rules decide."""

from enum import StrEnum
from typing import Self

from msgspec import Struct, field

from sizing_api.duration import Duration
from sizing_api.meta import Model
from sizing_api.selector import Selector


class CountSource(StrEnum):
    LARGER = "larger"
    CONTROL_PLANE = "control-plane"
    NODE_POOLS = "node-pools"


class _Stored(Model):
    selector: str
    node_count_source: CountSource
    effects: bool
    halt_after: str


class Settings(Struct, frozen=True):
    """Published beside the ledger, so that the commands explain what the controller really does."""

    selector: Selector = field(default_factory=Selector)
    node_count_source: CountSource = CountSource.LARGER
    effects: bool = True
    halt_after: Duration = field(default_factory=lambda: Duration.of(300))

    def encode(self) -> str:
        stored = {
            "selector": str(self.selector),
            "nodeCountSource": self.node_count_source,
            "effects": self.effects,
            "haltAfter": str(self.halt_after),
        }
        return _Stored.model_validate(stored).model_dump_json(by_alias=True)

    @classmethod
    def decode(cls, text: str) -> Self:
        """Raises ValueError."""
        stored = _Stored.model_validate_json(text)
        return cls(
            Selector.parse(stored.selector),
            stored.node_count_source,
            stored.effects,
            Duration.parse(stored.halt_after),
        )
