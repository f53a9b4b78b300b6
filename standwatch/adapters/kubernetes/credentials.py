"""Turns a kubeconfig, or the pod's service account, into an HTTP client."""

import asyncio
import contextlib
import json
import math
import os
import ssl
import tempfile
import time
from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import yaml
from lightkube.config.client_adapter import user_auth, verify_cluster
from lightkube.config.kubeconfig import KubeConfig, SingleConfig
from lightkube.config.models import User, UserExec

from standwatch.adapters.http import bounded
from standwatch.adapters.kubernetes.identity import Entries
from standwatch.model import Json
from standwatch.plugin import Permanent, Transient, describe
from standwatch.spec import limits, secrets

_EXPIRY_MARGIN = 30


def kubeconfig_files(given: Path | None) -> list[Path]:
    if given:
        return [given]
    return [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]


def open_client(files: Sequence[Path], context: str | None) -> httpx2.AsyncClient:
    # lightkube's own search tries the pod's service account before KUBECONFIG.
    if not files and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise Permanent("no cluster is configured. Set `kubeconfig` (such as ~/.kube/config) or KUBECONFIG")
    origin = f"the kubeconfig {os.pathsep.join(map(str, files))}" if files else "the pod's service account"
    try:
        config, entries = (
            _merge(files, context) if files else (KubeConfig.from_service_account().get(), Entries())
        )
        assert config
        entries.check()
        user = config.user or User()
        tls = verify_cluster(config.cluster, user, config.abs_file)
        auth = _auth(user, entries, tls)
        headers = httpx2.Headers([("User-Agent", "standwatch"), *entries.impersonation()], encoding="utf-8")
    except yaml.YAMLError as error:  # its text quotes the line, which may hold a token
        raise Permanent(f"{origin} is not valid YAML") from error
    except Exception as error:
        raise Permanent(f"{origin} cannot be used: {describe(error)}") from error
    for secret in filter(None, (user.token, user.password)):
        secrets.register(secret)
    server = config.cluster.server
    local = urlsplit(server).hostname in ("127.0.0.1", "localhost", "::1")  # kubectl uses no proxy for these
    if proxy := entries.cluster.get("proxy-url"):
        secrets.register_url_password(str(proxy))

    async def name_server(request: httpx2.Request) -> None:
        if name := entries.cluster.get("tls-server-name"):
            request.extensions["sni_hostname"] = name  # the certificate is checked against it too

    try:
        return httpx2.AsyncClient(
            base_url=server,
            verify=tls,
            auth=auth,
            headers=headers,
            proxy=str(proxy) if proxy else None,
            trust_env=not (local or proxy),
            event_hooks={"request": [name_server]} | bounded.hooks(limits.REPLY_BYTES),
        )
    except (ImportError, ValueError, httpx2.InvalidURL) as error:  # SOCKS needs the package socksio
        key = '"server" and "proxy-url"' if proxy else '"server" and the environment\'s proxy'
        raise Permanent(secrets.mask(f"{origin} cannot be used. Check {key}: {describe(error)}")) from error


def _auth(user: User, entries: Entries, tls: ssl.SSLContext) -> httpx2.Auth | None:
    """As in kubectl, a credential that is written in the file comes before a plug-in."""
    written = user.token or user.token_file or user.username or user.client_cert or user.client_cert_data
    if user.exec and not written:
        return ExecAuth(user.exec, entries.cluster_for_plugin(), tls)
    user.exec = None  # or lightkube would run it
    return user_auth(user)


def _merge(files: Sequence[Path], context: str | None) -> tuple[SingleConfig, Entries]:
    """As in kubectl: the first file to define a name wins, and a missing one among several is skipped."""
    merged = KubeConfig(clusters={}, contexts={})
    written: dict[tuple[str, str], Json] = {}
    for file in reversed([file for file in files if file.exists()] or files):
        content = yaml.safe_load(file.read_bytes()) or {}
        lists = {key: content.get(key) or [] for key in ("clusters", "contexts", "users")}
        one = KubeConfig.from_dict(content | lists)
        for kind in ("cluster", "context", "user"):
            written |= {(kind, each["name"]): each[kind] for each in lists[f"{kind}s"]}
        _anchor_paths(one, file.absolute().parent)
        merged.clusters |= one.clusters
        merged.contexts |= one.contexts
        merged.users |= one.users
        merged.current_context = one.current_context or merged.current_context
    config = merged.get(context)
    assert config
    return config, Entries(
        written["context", config.context_name],
        written["cluster", config.context.cluster],
        written["user", config.context.user] if config.context.user else {},
    )


def _anchor_paths(config: KubeConfig, folder: Path) -> None:
    for entry in (*config.clusters.values(), *config.users.values()):
        for field in ("certificate_auth", "client_cert", "client_key", "token_file"):
            if path := getattr(entry, field, None):
                setattr(entry, field, str(folder / path))
        if isinstance(entry, User) and entry.exec and os.sep in entry.exec.command:
            entry.exec.command = str(folder / entry.exec.command)


class ExecAuth(httpx2.Auth):
    """Runs a credential plug-in. lightkube's own refuses `v1`, and knows no expiry or certificates."""

    def __init__(self, plugin: UserExec, cluster: Json, tls: ssl.SSLContext) -> None:
        self._plugin = plugin
        self._cluster = cluster
        self._tls = tls
        self._token: str | None = None
        self._expires = 0.0
        self._refreshing = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        for _ in range(2):
            async with self._refreshing:
                if time.time() >= self._expires:
                    await self._refresh()
            if self._token:
                request.headers["Authorization"] = f"Bearer {self._token}"
            response = yield request
            if response.status_code != 401:
                return
            self._expires = 0.0

    async def _refresh(self) -> None:
        output = await self._run()
        try:
            status = json.loads(output)["status"]
            if certificate := status.get("clientCertificateData"):
                with tempfile.NamedTemporaryFile("w") as pem:  # ssl reads a key from a file only
                    print(certificate, status["clientKeyData"], sep="\n", file=pem, flush=True)
                    self._tls.load_cert_chain(pem.name)
            else:
                self._token = status["token"]
                secrets.register(status["token"])
            expiry = status.get("expirationTimestamp")
            self._expires = (
                datetime.fromisoformat(expiry).timestamp() - _EXPIRY_MARGIN if expiry else math.inf
            )
        except (ValueError, LookupError, TypeError, AttributeError, ssl.SSLError):
            raise Permanent(f"the credential plug-in {self._plugin.command} printed no credential") from None

    async def _run(self) -> bytes:
        plugin = self._plugin
        environment = {**os.environ, **{variable.name: variable.value for variable in plugin.env or ()}}
        environment["KUBERNETES_EXEC_INFO"] = json.dumps(self._request())
        try:
            process = await asyncio.create_subprocess_exec(
                plugin.command,
                *plugin.args or (),
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            cause = f"{error.strerror}. {plugin.installHint or ''}".strip()
            raise Permanent(f"the credential plug-in {plugin.command} cannot be run: {cause}") from error
        try:
            output, complaint = await process.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            cause = complaint.decode(errors="replace").strip()[-500:]
            raise Transient(
                f"the credential plug-in {plugin.command} exited with {process.returncode}: {cause}"
            )
        return output

    def _request(self) -> Json:
        spec = {"interactive": False, "cluster": self._cluster}
        return {"apiVersion": self._plugin.apiVersion, "kind": "ExecCredential", "spec": spec}
