"""Child processes that never outlive us."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_taken_ports: set[int] = set()


def free_port() -> int:
    """From below the range of outgoing connections, so that none takes it before it is used."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _taken_ports:
                _taken_ports.add(port)
                return port


class Child:
    def __init__(
        self, command: Sequence[object], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        # Settings meant for the user's own cluster must not reach the sandbox.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SIZING_", "ETCD_", "KUBECONFIG", "KUBERNETES_"))
        }
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=inherited | dict(environment or {}),
                start_new_session=True,  # Ctrl-C goes to us, and we stop the children in order
                preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if prctl else None,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1][:400] if lines else "no output"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class ControllerProcess(Child):
    """The real `sizing run`, with its endpoints on loopback."""

    def __init__(
        self,
        kubeconfig: Path,
        log: Path,
        *flags: str,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        metrics, probes = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.metrics_url, self.probes_url = f"http://{metrics}/metrics", f"http://{probes}"
        command = [sys.executable, "-P", "-m", "sizing", "run", *flags, "--kubeconfig", kubeconfig]
        addresses = ["--metrics-bind-address", metrics, "--health-probe-bind-address", probes]
        super().__init__([*command, *addresses], log, environment)
