"""How the controller was asked to run."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from sizing.model.settings import Settings

if TYPE_CHECKING:  # it imports aiohttp, which `sizing --help` should not wait for
    from sizing.runtime.prometheus import PrometheusOptions


class Address(NamedTuple):
    host: str  # empty: all interfaces
    port: int


class Mode(StrEnum):
    ACTIVE = "active"
    STANDBY = "standby"
    DRY_RUN = "dry-run"
    STANDING_BACK = "standing-back"


class Options(Struct, frozen=True):
    kubeconfig: str | None
    context: str | None
    namespace: str
    hypershift_namespace: str
    leader_elect: bool
    metrics_address: Address | None
    probe_address: Address | None
    create_default_config: bool
    dry_run: bool
    settings: Settings
    prometheus: "PrometheusOptions | None" = None
    placeholder_image: str | None = None
