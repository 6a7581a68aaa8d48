"""Who Berth is to the API server, and keeping that current as tokens and certificates rotate."""

import base64
import logging
import math
import os
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from berth.kube import kubeconfig
from berth.kube.auth_providers import without_auth_provider
from berth.model.meta import InputError

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_RELOAD_SECONDS = 60.0
_LEAST_SECONDS_BETWEEN_RELOADS = 1.0
_HUNG_RELOAD_SECONDS = 60.0


@dataclass(frozen=True)
class Credentials:
    server: str
    authorization: str | None
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None
    default_namespace: str
    """The namespace that kubectl would use without -n."""
    own_namespace: str
    """Where Berth keeps its Lease: its pod's namespace, or kube-system outside a cluster."""
    reload_after: float


class CredentialSource:
    """Loads credentials at once, and again in the background. Any thread may use it."""

    def __init__(self, path: Path | None = None, context: str | None = None) -> None:
        self._files = kubeconfig.find_files(path)
        self._context = context
        self._current = self._load()
        self._due = time.monotonic() + self._current.reload_after
        self._lock = threading.Lock()
        self._reloading: Future[None] | None = None
        self._reload_began = -math.inf

    def current(self) -> Credentials:
        """Never blocks: when a reload is due, it starts one and returns what it has."""
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _RELOAD_SECONDS
            self.reload()
        return self._current

    def reload(self) -> Future[None]:
        """Load again on a thread. A burst of callers shares one attempt."""
        with self._lock:
            age = time.monotonic() - self._reload_began
            running = self._reloading is not None and not self._reloading.done()
            patience = _HUNG_RELOAD_SECONDS if running else _LEAST_SECONDS_BETWEEN_RELOADS
            if self._reloading is None or age > patience:
                self._reload_began = time.monotonic()
                self._reloading = Future()
                self._reloading.set_running_or_notify_cancel()
                threading.Thread(target=self._reload, args=(self._reloading,), daemon=True).start()
            return self._reloading

    def _reload(self, done: Future[None]) -> None:
        try:
            self._current = self._load()
            self._due = time.monotonic() + self._current.reload_after
        except InputError as error:
            log.warning("Keeping the previous credentials. %s", error, extra={"topic": "reload"})
        finally:
            done.set_result(None)

    def _load(self) -> Credentials:
        if not self._files:
            return _from_context(_in_cluster_context(), in_cluster=True)
        context = kubeconfig.read_context(self._files, self._context)
        # Pin the context, or `kubectl config use-context` would switch a running Berth's cluster.
        self._context = context.name
        return _from_context(context, in_cluster=False)


def _in_cluster_context() -> kubeconfig.KubeContext:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        searched = os.environ.get("KUBECONFIG") or "~/.kube/config"
        raise InputError(
            f"No cluster to talk to: there is no kubeconfig at {searched}, and this is not a pod. "
            "Pass --kubeconfig, or run `berth demo --keep` for a local cluster."
        )
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError as error:
        raise InputError(
            f"This pod has no service account to log in with: {error}. "
            "Set automountServiceAccountToken: true on it, or pass --kubeconfig."
        ) from error
    address = f"[{host}]" if ":" in host else host
    cluster = {
        "server": f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    user = {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    return kubeconfig.KubeContext("in-cluster", cluster, user, namespace)


def _from_context(context: kubeconfig.KubeContext, in_cluster: bool) -> Credentials:
    # Importing the library takes over a second, which offline commands should not pay.
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    # Given a provider, the library would renew its token, and over unverified TLS.
    context = replace(context, user=without_auth_provider(context))
    user, reload_after = context.user, _RELOAD_SECONDS
    if "exec" in user:
        user, reload_after = _run_exec_plugin(context)
    document = {
        "clusters": [{"name": "chosen", "cluster": context.cluster}],
        "users": [{"name": "chosen", "user": user}],
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
    }
    loaded = Configuration()
    try:
        load_kube_config_from_dict(document, "chosen", loaded, persist_config=False)
        files = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
        contents = tuple(Path(file).read_bytes() for file in files if file)
        tls = _tls_context(*files, bool(loaded.verify_ssl), contents)
    except Exception as error:  # The library lets through whatever a malformed value raises.
        raise InputError(
            f"Cannot load the credentials of the context {context.name!r}: {error}. "
            "Check its certificates, key and token."
        ) from error
    return Credentials(
        server=loaded.host,
        authorization=_authorization(loaded.api_key.get("BearerToken", ""), context),
        tls=tls,
        tls_server_name=loaded.tls_server_name if loaded.host.startswith("https") else None,
        proxy=_proxy(context, loaded.host),
        default_namespace=context.namespace,
        own_namespace=context.namespace if in_cluster else "kube-system",
        reload_after=reload_after,
    )


def _authorization(header: str, context: kubeconfig.KubeContext) -> str | None:
    header = header.replace("\ufeff", "").strip()
    if not header.isprintable():
        raise InputError(
            f"The token of the context {context.name!r} holds a line break or control character. "
            "Save it as a single line."
        )
    return header or None


def _proxy(context: kubeconfig.KubeContext, server: str) -> str | None:
    proxy: str | None = context.cluster.get("proxy-url") or _proxy_from_environment(server)
    if proxy is not None and not str(proxy).startswith(("http://", "https://")):
        raise InputError(
            f"The proxy-url of the context {context.name!r}, or else HTTPS_PROXY, is not an HTTP "
            "proxy, the only kind that Berth supports. Use an http:// or https:// proxy, "
            "or `kubectl proxy`."
        )
    return proxy


def _proxy_from_environment(server: str) -> str | None:
    """As for kubectl, loopback is never proxied, and NO_PROXY may list networks."""
    url, proxies = urlsplit(server), getproxies()
    proxy = proxies.get(url.scheme)
    if not proxy or url.hostname == "localhost" or proxy_bypass(url.netloc):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):  # The host or the entry is a name, not an address.
            if ip_address(url.hostname or "") in ip_network(network.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _run_exec_plugin(context: kubeconfig.KubeContext) -> tuple[dict[str, Any], float]:
    """Return the user that the plugin logs in as, and the seconds until it must run again.

    The library's loader would only log a failure, and go on without credentials.
    """
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    try:
        plugin = ConfigNode("exec", context.user["exec"])
        status = ExecProvider(plugin, None, ConfigNode("cluster", context.cluster)).run()
        user = {key: value for key, value in context.user.items() if key != "exec"}
        if status.get("token"):
            user["token"] = status["token"]
        else:
            user["client-certificate-data"] = _base64(status["clientCertificateData"])
            user["client-key-data"] = _base64(status["clientKeyData"])
        if not status.get("expirationTimestamp"):
            return user, math.inf
        lifetime = datetime.fromisoformat(status["expirationTimestamp"]) - datetime.now(UTC)
    except Exception as error:  # The plugin's output is unchecked, so anything can be raised.
        raise InputError(
            f"The credential plugin of the context {context.name!r} failed: {error}. "
            "Check that it is installed and that you are logged in to it."
        ) from error
    return user, max(lifetime.total_seconds() * 0.8, _LEAST_SECONDS_BETWEEN_RELOADS)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@lru_cache(maxsize=4)
def _tls_context(
    authority: str | None,
    certificate: str | None,
    key: str | None,
    verify: bool,
    contents: tuple[bytes, ...],
) -> ssl.SSLContext:
    """`contents` is only a cache key: unchanged files keep their context and its connections."""
    tls = ssl.create_default_context(cafile=authority)
    # Python 3.13 turns this on, and it refuses the minimal certificates of many clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate:
        # The empty password keeps OpenSSL from prompting for an encrypted key.
        tls.load_cert_chain(certificate, key, password="")
    return tls
