"""Copies a value with some fields changed.

Values are msgspec Structs, which are several times cheaper than dataclasses to define and to make.
"""

from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:
    # mypy checks the fields' names and types only for this one.
    from dataclasses import replace  # noqa: TID251
else:
    from msgspec.structs import replace
