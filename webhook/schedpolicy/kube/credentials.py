"""A kubeconfig user's credentials, kept current. Only plugins need the `kubernetes` package, which is slow to load."""

import math
import ssl
import threading
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.times import parse_timestamp
from schedpolicy.tls.keys import present

REREAD_SECONDS = 10


class Credentials:
    """Owns a user's token, and keeps the client certificate and the authority in `tls` current, for any thread."""

    def __init__(self, user: Json, cluster: Json, tls: ssl.SSLContext) -> None:
        self._user, self._cluster, self._tls = user, cluster, tls
        self._lock = threading.Lock()
        self._authorization, self._until = "", -math.inf
        self._pems, self._reread_at = (b"", b"", b""), time.time() + REREAD_SECONDS
        self._load_pems()
        self.headers()

    def headers(self) -> dict[str, str]:
        """Returns the Authorization header, renewed if need be. Raises UserError if it cannot be renewed."""
        with self._lock:
            if time.time() >= self._reread_at:
                self._reread_at = time.time() + REREAD_SECONDS
                with suppress(OSError, UserError):  # the files may be half replaced
                    self._load_pems()
            if time.time() >= self._until:
                authorization, until = self._fetch()
                if not (authorization.isascii() and authorization.isprintable()):
                    raise UserError("the token has a line break, or another character that a header cannot hold")
                self._authorization, self._until = authorization, until
        return {"Authorization": self._authorization} if self._authorization else {}

    def refused(self) -> None:
        """Has the credentials fetched again for the next request, as the API server has answered 401."""
        self._until = -math.inf

    def _load_pems(self) -> None:
        authority = _read_pem(self._cluster, "certificate-authority")
        certificate, key = _read_pem(self._user, "client-certificate"), _read_pem(self._user, "client-key")
        if (authority, certificate, key) == self._pems:
            return
        if authority:
            try:
                self._tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise UserError("the certificate-authority holds no certificate in PEM") from None
        if certificate:
            _load_certificate(self._tls, certificate, key)
        self._pems = authority, certificate, key

    def _fetch(self) -> tuple[str, float]:
        """Returns the Authorization header, and until when it is good."""
        user = self._user
        if "tokenFile" in user:
            return self._read(Path(user["tokenFile"])), time.time() + REREAD_SECONDS
        if "token" in user:
            return f"Bearer {user['token'].strip()}", math.inf
        if "username" in user:
            return "Basic " + b64encode(f"{user['username']}:{user.get('password', '')}".encode()).decode(), math.inf
        if "auth-provider" in user:
            return _from_provider(user["auth-provider"]), time.time() + REREAD_SECONDS
        if "exec" in user and not has(user, "client-certificate"):
            return self._run(user["exec"])
        return "", math.inf

    def _read(self, file: Path) -> str:
        """Reads a token file. While it is being replaced, the last token stays."""
        with suppress(OSError):
            if token := file.read_text().strip():
                return f"Bearer {token}"
        if not (self._authorization or "token" in self._user):
            raise UserError(f"the token file {file} is missing, unreadable or empty")
        return self._authorization or f"Bearer {self._user['token']}"

    def _run(self, plugin: Json) -> tuple[str, float]:
        from kubernetes.config.exec_provider import ExecProvider
        from kubernetes.config.kube_config import ConfigNode

        try:
            status = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", self._cluster)).run()
            if certificate := status.get("clientCertificateData"):
                _load_certificate(self._tls, certificate.encode(), status.get("clientKeyData", "").encode())
            elif not status.get("token"):
                raise UserError("it gave neither a token nor a certificate")
            expiry = status.get("expirationTimestamp")
            until = parse_timestamp(expiry) if expiry else math.inf
        except FileNotFoundError:
            hint = plugin.get("installHint") or ""
            raise UserError(f"the credential plugin {plugin['command']} is not installed. {hint}".strip()) from None
        except Exception as error:  # the package lets key and type errors through as they are
            raise UserError(f"the credential plugin {plugin['command']} failed: {error}") from None
        return f"Bearer {status['token']}" if status.get("token") else "", until


def _from_provider(provider: Json) -> str:
    """Returns the Authorization header of an `auth-provider`, such as `oidc`.

    A token that is renewed is kept in `provider`, and is not written back to the kubeconfig.
    """
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    name, loaded = provider["name"], Configuration()
    kubeconfig = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    try:
        load_kube_config_from_dict(kubeconfig, "only", loaded, persist_config=False)
    except Exception as error:  # the package lets key and type errors through as they are
        raise UserError(f"the auth-provider {name} failed: {error}") from None
    if not loaded.api_key:
        raise UserError(f"the auth-provider {name} gave no token; use a credential plugin (`exec`) instead")
    return str(next(iter(loaded.api_key.values())))


def has(entry: Json, field: str) -> bool:
    """Whether a kubeconfig's entry has this field, as a file or as data."""
    return field in entry or f"{field}-data" in entry


def _read_pem(entry: Json, field: str) -> bytes:
    if field in entry and f"{field}-data" in entry:
        raise UserError(f"both {field} and {field}-data are set")
    try:
        return Path(entry[field]).read_bytes() if field in entry else b64decode(entry.get(f"{field}-data", ""))
    except ValueError:
        raise UserError(f"{field}-data is not base64") from None


def _load_certificate(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    try:
        present(tls, certificate, key)
    except ssl.SSLError as error:
        raise UserError(f"the client certificate and its key do not load: {error.reason or 'not PEM'}") from None
