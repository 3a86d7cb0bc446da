"""Notices a background task that is stuck."""

import asyncio
import time


class Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}

    def expect(self, seconds: float) -> None:
        """The calling task promises to call again within this time."""
        task = asyncio.current_task()
        assert task
        self._deadlines[task.get_name()] = time.monotonic() + seconds

    def stuck(self) -> list[str]:
        now = time.monotonic()
        return sorted(name for name, deadline in self._deadlines.items() if now > deadline)
