"""The work queue, the watchdog, supervision, credentials and proxies."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from sizing.controller.endpoints import probe_page
from sizing.controller.process import supervise
from sizing.errors import UserError
from sizing.kube.backoff import retry_delay
from sizing.kube.credentials import Credentials, proxy_for
from sizing.kube.skim import Skimmer
from sizing.kube.watchdog import Watchdog
from sizing.kube.workqueue import WorkQueue
from sizing.sandbox.server import write_kubeconfig
from sizing_api.hypershift import HostedCluster


async def forever():
    await asyncio.Event().wait()


async def test_a_task_that_dies_ends_the_others():
    async def broken():
        raise RuntimeError("boom")

    with capture_logs() as logs:
        assert await supervise({"fine": forever, "broken": broken}, until=forever) is False
    assert [(entry["event"], entry["task"]) for entry in logs] == [
        ("a background task died", "broken")
    ]


async def test_a_task_that_misses_its_promise_fails_the_probe():
    watchdog = Watchdog()
    page = probe_page("stuck", watchdog.stuck)
    asyncio.current_task().set_name("worker")
    watchdog.expect(3600)
    assert page().status == 200
    watchdog.expect(-1)
    assert (page().status, page().text) == (503, "stuck: worker\n")


async def test_the_queue_merges_duplicates_and_never_runs_a_key_twice_at_once():
    queue, started, release = WorkQueue([0, 1]), asyncio.Queue(), asyncio.Event()

    def handler(lane):
        async def handle(key):
            started.put_nowait((lane, key))
            await release.wait()

        return handle

    for key in "aab":
        queue.add(key, 1)
    workers = [asyncio.create_task(queue.work(n, handler(n), Watchdog())) for n in (0, 1)]
    assert await started.get() == (1, "a")
    queue.add("a", 0)
    queue.add("b", 0)
    assert await started.get() == (0, "b")
    release.set()
    assert await started.get() == (0, "a")
    await queue.idle()
    assert started.empty() and len(queue) == 0
    for worker in workers:
        worker.cancel()


def test_the_librarys_models_are_not_imported_and_others_can_still_have_them():
    script = (
        "import gc, sizing.kube.client;"
        "print('V1Pod' in {o.__name__ for o in gc.get_objects() if type(o) is type});"
        "import kubernetes_asyncio; print(kubernetes_asyncio.client.V1Pod.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\nV1Pod\n"


def skim(type_="MODIFIED", version="1", spec=None, **statuses):
    conditions = [{"type": name, "status": status} for name, status in statuses.items()]
    metadata = {"name": "a", "resourceVersion": version}
    found = {"metadata": metadata, "spec": spec or {}, "status": {"conditions": conditions}}
    line = json.dumps({"type": type_, "object": found}).encode()
    return Skimmer(HostedCluster, {"Degraded"}).skim(line)


def test_a_skim_differs_only_if_a_field_that_we_read_does():
    base = skim(Degraded="False")
    assert skim(version="2", spec={"fips": True}, Degraded="False", Other="x").digest == base.digest
    assert skim(Degraded="True").digest != base.digest
    assert skim(spec={"pausedUntil": "true"}, Degraded="False").digest != base.digest
    assert skim("DELETED") is skim(spec=7) is None


def test_backoff_grows_has_jitter_and_honours_retry_after():
    assert len({retry_delay(3) for _ in range(20)}) > 1
    assert retry_delay(1) <= 0.5 < retry_delay(3) < 15 <= retry_delay(10**6) <= 30
    assert retry_delay(1, retry_after=60) > 60


async def test_the_first_kubeconfig_in_a_list_names_the_context(tmp_path, monkeypatch):
    first = write_kubeconfig(tmp_path / "a", "http://127.0.0.1:1", {"token": "t"}, None)
    second = tmp_path / "b"
    second.write_text(first.read_text().replace("sandbox", "other").replace(":1", ":2"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "none", first, second])))
    for context, server in ((None, "http://127.0.0.1:1"), ("other", "http://127.0.0.1:2")):
        credentials = Credentials(None, context)
        await credentials.load()
        assert credentials.server == server


async def test_a_credential_plugin_is_run_again(tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = tmp_path / "answer"
    plugin = {"apiVersion": version, "command": sys.executable}
    plugin["args"] = ["-c", f"print(open({str(answer)!r}).read())"]
    path = write_kubeconfig(tmp_path / "k", "http://127.0.0.1:1", {"exec": plugin}, None)
    credentials = Credentials(str(path), None)
    for token, read in (("one", credentials.load), ("two", lambda: credentials.refresh(0))):
        reply = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        answer.write_text(json.dumps(reply))
        await read()
        assert credentials.configuration.api_key == {"BearerToken": f"Bearer {token}"}


@pytest.mark.parametrize("text", ["", "words", "a: [", "kind: Config", "current-context: gone"])
async def test_a_bad_kubeconfig_is_a_user_error(tmp_path, text):
    (tmp_path / "k").write_text(text)
    with pytest.raises(UserError, match="can't use kubeconfig"):
        await Credentials(str(tmp_path / "k"), None).load()


@pytest.mark.parametrize(
    ("host", "proxied"),
    [("172.30.0.1", False), ("192.0.2.1", True), ("a.internal", False), ("a.example", True)],
)
def test_no_proxy_takes_cidrs(monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "http://proxy.example")
    monkeypatch.setenv("no_proxy", ".internal, 172.30.0.0/16")
    assert bool(proxy_for(f"https://{host}:443")) is proxied
