"""Starts and stops the controller."""

import asyncio
import secrets
import signal
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress

import structlog

from sizing.controller.controller import Controller
from sizing.controller.endpoints import metrics_page, probe_page, serve
from sizing.controller.options import Options
from sizing.kube import election
from sizing.kube.client import Client
from sizing.kube.credentials import Credentials

log = structlog.get_logger()

# Long enough for a resize under way to finish, and short enough for a quick hand-over.
_DRAIN_SECONDS = 0.5


async def run_controller(options: Options) -> int:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    credentials = Credentials(options.kubeconfig, options.context)
    await credentials.load()
    # The Lease has its own connections, so that no flood of writes can starve it.
    async with (
        Client(credentials) as client,
        Client(credentials, election.REQUEST_SECONDS) as lease_client,
    ):
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        controller = Controller(options, client, lease_client, identity)
        probes = {
            "/healthz": probe_page("stuck", controller.watchdog.stuck),
            "/readyz": probe_page("not synced", controller.unsynced),
        }
        metrics = {"/metrics": metrics_page(controller.metrics.render)}
        async with (
            serve(options.metrics_address, "--metrics-bind-address", metrics),
            serve(options.probe_address, "--health-probe-bind-address", probes),
        ):
            log.info("starting", server=client.server, identity=identity)

            async def drain() -> None:
                await stop.wait()
                controller.stopping = True
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        await controller.queue.idle()

            clean = await supervise(controller.tasks(), until=drain)
            if controller.elector:
                await controller.elector.release()
    log.info("stopped")
    return 0 if clean else 1


async def supervise(
    tasks: Mapping[str, Callable[[], Coroutine[None, None, None]]],
    until: Callable[[], Coroutine[None, None, None]],
) -> bool:
    """Run the tasks until told to stop (True) or until one of them ends (False)."""
    stopper = asyncio.create_task(until())
    running = [stopper, *(asyncio.create_task(run(), name=name) for name, run in tasks.items())]
    ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    dead = ended - {stopper}
    for task in dead:
        cause = None if task.cancelled() else task.exception()
        log.error("a background task died", task=task.get_name(), exc_info=cause)
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)
    return not dead
