"""`make bench`."""

import asyncio
import compileall
import json
import re
import sys
import time
from pathlib import Path
from typing import TextIO

import click

import sizing
import sizing_api
from benchmarks.fleet import NODES
from benchmarks.measure import Run
from benchmarks.real_fleet import ROWS, RealFleetRun
from sizing.cli.output import table
from sizing.errors import UserError
from sizing.kube.errors import RequestError
from sizing.sandbox.crds import create_crds, policy_crd, sandbox_crds
from sizing.sandbox.samples import Samples
from sizing.sandbox.server import LocalServer, connect

_ROWS = {
    "HostedCluster size": "{objectBytes:,.0f} B",
    "Floor": "{floorSeconds:.1f} s",
    "Start to all sized": "{allSizedSeconds:.1f} s ({allSizedOverFloor:.2f}x)",
    "  controller CPU": "{allSizedCpuSeconds:.1f} s",
    "First size in a storm": "{stormFirstSizeSeconds:.2f} s",
    "CPU in a storm": "{stormCpuSeconds:.1f} s of {stormSeconds:.0f}",
    "Storm writes, resizes": "{stormWrites:,.0f}, {stormResizes:.0f}",
    "  for each waiting cluster": "{stormWritesEachWaiting:.2f}",
    "  Events": "{stormEvents:,.0f}",
    "Unrelated update, CPU": "{unrelatedUpdateCpuMs:.2f} ms",
    "  one on its own": "{loneUpdateCpuMs:.2f} ms",
    "  reconciles": "{unrelatedUpdateReconciles:.0f}",
    "Count to label, median": "{resizeMs:.0f} ms ({resizeOverBare:.2f}x)",
    "  back to back, growth": "{backToBackGrowthMs:.0f} ms ({backToBackGrowthOverBare:.2f}x)",
    "  back to back, shrink": "{backToBackShrinkMs:.0f} ms ({backToBackShrinkOverBare:.2f}x)",
    "Peak memory": "{peakMemoryMB:.0f} MB",
    "Idle CPU, writes": "{idleCpuPercent:.2f}%, {idleWrites:.0f}",
    "status, plan": "{statusSeconds:.1f} s, {planSeconds:.1f} s",
    "Failover: SIGTERM, kill -9": "{sigtermSeconds:.1f} s, {sigkillSeconds:.1f} s",
}


@click.command()
@click.argument("fleets", nargs=-1)
@click.option("--hypershift-crds", type=click.Path(exists=True, path_type=Path), help="A folder.")
@click.option("--real", is_flag=True, help="With effects, workloads and pods. Default: 100 500.")
@click.option("--storm-seconds", default=60.0, show_default=True)
@click.option("--json", "json_file", type=click.File("w", lazy=False), help="Write results here.")
def main(
    fleets: tuple[str, ...],
    hypershift_crds: Path | None,
    real: bool,
    storm_seconds: float,
    json_file: TextIO | None,
) -> None:
    """Measure FLEETS, each CLUSTERS or CLUSTERSxPOOLS. Default: 100 500 1000 5000 440x12."""
    fleets = fleets or (("100", "500") if real else ("100", "500", "1000", "5000", "440x12"))
    kind, titles = (RealFleetRun, ROWS) if real else (Run, _ROWS)
    shapes = [_shape(fleet) for fleet in fleets]
    for package in (sizing, sizing_api):  # as in the image
        compileall.compile_dir(package.__path__[0], quiet=1)
    results = []
    try:
        for clusters, pools in shapes:
            with LocalServer() as server:
                run = _measure(kind, server, hypershift_crds, clusters, pools, storm_seconds)
                results.append(asyncio.run(run))
    except (UserError, RequestError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        rows = [(title, *(cell.format(**r) for r in results)) for title, cell in titles.items()]
        if results:
            print(*table(("", *fleets[: len(results)]), rows), sep="\n")
        if json_file:
            json.dump(results, json_file, indent=2)


def _shape(fleet: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)(?:x([1-9][0-9]*))?", fleet)
    if not match or int(match[1]) < 10 or NODES % int(match[2] or 1):
        raise click.UsageError(
            f"{fleet!r}: give 10 clusters or more, and pools that divide {NODES}"
        )
    return int(match[1]), int(match[2] or 1)


async def _measure(
    kind: type[Run],
    server: LocalServer,
    crds: Path | None,
    clusters: int,
    pools: int,
    storm_seconds: float,
) -> dict[str, float]:
    await server.start()
    async with connect(server.kubeconfig) as client:
        await create_crds(client, [*sandbox_crds(crds), policy_crd()])
        run = kind(server, Samples(client), clusters, pools, storm_seconds)
        for title, phase in run.phases().items():
            print(f"{clusters} clusters: {title} ...", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            await phase()
            print(f" {time.monotonic() - started:.0f}s", file=sys.stderr)
    return run.results


main()
