"""Finds the API server and our credentials for it, and keeps them fresh."""

import asyncio
import ipaddress
import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

from sizing.errors import UserError
from sizing.kube.library import (
    Configuration,
    KubeConfigLoader,
    KubeConfigMerger,
    load_incluster_config,
)

_TOKEN = "BearerToken"
_REREAD_SECONDS = 60
_PLUGIN_SECONDS = 60


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._files = _kubeconfig_files(kubeconfig, context)
        self._context = context
        self._lock = asyncio.Lock()
        self._read_at = 0.0
        self.configuration = Configuration()
        self.server = ""
        self.impersonation: list[tuple[str, str]] = []  # headers

    async def load(self) -> None:
        # The library logs what it also raises.
        logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
        self.configuration = configuration = await self._read()
        self.server = configuration.host or ""
        if not self.server.startswith(("http://", "https://")):
            raise UserError(f"the kubeconfig's server is not a URL: {self.server!r}")
        configuration.refresh_api_key_hook = lambda _: self.refresh(_REREAD_SECONDS)
        # Python 3.13's strict checks refuse older cluster CAs that kubectl accepts.
        configuration.disable_strict_ssl_verification = True
        configuration.trust_env = False
        configuration.proxy = configuration.proxy or proxy_for(self.server)

    async def refresh(self, older_than: float) -> bool:
        """Read the token again, since tokens rotate. Returns whether it changed."""
        if time.monotonic() - self._read_at < older_than:
            return False
        before = self.configuration.api_key.get(_TOKEN)
        async with self._lock:
            if time.monotonic() - self._read_at >= older_than:
                try:
                    fresh = await self._read()
                except UserError:
                    return False  # the old token may still work, and a 401 will tell
                if fresh.host == self.server:
                    self.configuration.api_key.update(fresh.api_key)
        return self.configuration.api_key.get(_TOKEN) != before

    async def _read(self) -> Configuration:
        configuration = Configuration()
        source = f"kubeconfig {os.pathsep.join(self._files)}"
        try:
            if self._files:
                loader = self._loader()
                self.impersonation = _impersonation(loader._user.value if loader._user else {})
                async with asyncio.timeout(_PLUGIN_SECONDS):
                    await loader.load_and_set(configuration)
            else:
                source = "the pod's service account"
                load_incluster_config(configuration, try_refresh_token=False)
        except TimeoutError:
            raise UserError(
                f"the credential plugin in {source} did not answer. If it waits for a login, "
                "run kubectl once, which shows its prompt."
            ) from None
        except Exception as error:  # the library lets YAML, type and OS errors through
            raise UserError(f"can't use {source}: {' '.join(str(error).split())}") from None
        finally:
            self._read_at = time.monotonic()
        if token := configuration.api_key.get(_TOKEN):
            configuration.api_key[_TOKEN] = token.strip()
        return configuration

    def _loader(self) -> KubeConfigLoader:
        try:
            merged = KubeConfigMerger(os.pathsep.join(self._files))
        except (TypeError, AttributeError):
            raise ValueError("it is empty, or is not a kubeconfig") from None
        # For kubectl the first file to name a context wins; for the library, the last.
        named = (file.get("current-context") for file in merged.config_files.values())
        self._context = self._context or next(filter(None, named), None)
        if not self._context:
            raise ValueError("it has no current context; name one with --context")
        return KubeConfigLoader(merged.config, self._context, config_base_path=None)


def _impersonation(user: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The library ignores `as`, and would act as the very user that the context is to hide."""
    lists = {
        "User": [user.get("as")],
        "Uid": [user.get("as-uid")],
        "Group": user.get("as-groups"),
        **{f"Extra-{quote(k, safe='')}": v for k, v in (user.get("as-user-extra") or {}).items()},
    }
    headers = []
    for name, values in lists.items():
        if not isinstance(values, list | None):
            raise ValueError("as-groups and each entry of as-user-extra must be lists")
        headers += [(f"Impersonate-{name}", str(value)) for value in values or () if value]
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("a name to impersonate has a control character")
    return headers


def _kubeconfig_files(flag: str | None, context: str | None) -> list[str]:
    """Empty means the pod's own service account."""
    if listed := flag or os.environ.get("KUBECONFIG"):
        paths = [Path(part).expanduser() for part in listed.split(os.pathsep) if part]
        if not any(path.exists() for path in paths):
            raise UserError(f"no credentials: kubeconfig {listed} does not exist")
        return [str(p) for p in paths if p.is_file() and p.stat().st_size] or [listed]
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return []
    default = Path("~/.kube/config").expanduser()
    if not default.exists():
        raise UserError(
            "no credentials: pass --kubeconfig, set KUBECONFIG, run in a pod, "
            "or create ~/.kube/config"
        )
    return [str(default)]


def proxy_for(server: str) -> str | None:
    """As Go chooses it: never for loopback, and NO_PROXY may hold CIDRs, as on OpenShift."""
    url, proxies = urlsplit(server), getproxies()
    host = url.hostname or ""
    if url.scheme not in proxies or host == "localhost" or proxy_bypass(url.netloc):
        return None
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return proxies[url.scheme]
    direct = address.is_loopback or any(
        _contains(entry.strip(), address) for entry in proxies.get("no", "").split(",")
    )
    return None if direct else proxies[url.scheme]


def _contains(network: str, address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    try:
        return address in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
