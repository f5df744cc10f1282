"""Chooses the cluster, the user and the route as kubectl does.

The `kubernetes` package's loader chooses differently: it takes the last file's context, and ignores impersonation.
"""

import ipaddress
import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import yaml
from yarl import URL

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.kube.credentials import Credentials, has

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_FILE_FIELDS = "certificate-authority", "client-certificate", "client-key", "tokenFile"


class Configuration(NamedTuple):
    """All that a request needs, whichever client sends it."""

    host: str  # a URL
    namespace: str  # that of the context, or of the pod
    tls: ssl.SSLContext
    server_name: str | None
    proxy: URL | None
    credentials: Credentials
    impersonation: list[tuple[str, str]]  # headers, whose names may repeat


def load(kubeconfig: str | None = None, context: str | None = None, flags: Json | None = None) -> Configuration:
    """Takes the first of: `kubeconfig`, $KUBECONFIG, ~/.kube/config, the pod's ServiceAccount. Raises UserError.

    `flags` are fields of the user's entry, such as `as`. Each that is not empty replaces the entry's own.
    """
    overrides = {field: value for field, value in (flags or {}).items() if value}
    named = kubeconfig or os.environ.get("KUBECONFIG")
    source = named or "~/.kube/config"
    try:
        files = [Path(kubeconfig).expanduser()] if kubeconfig else _usual_files()
        current, entries = _merge(files)
        if not (named or context or current) and os.environ.get("KUBERNETES_SERVICE_HOST"):
            source = "the pod's ServiceAccount"
            return _from_pod(overrides)
        if not files:
            raise UserError("there is no such file" + (f', and so no context named "{context}"' if context else ""))
        if not (context or current):
            raise UserError("no current-context is set, so pass --context")
        return _from_context(entries, context or current, overrides)
    except (UserError, OSError, ValueError, RuntimeError, yaml.YAMLError) as error:
        problem = str(error)
    except (LookupError, TypeError, AttributeError) as error:
        problem = f"a field is missing, or has the wrong type: {error}"
    raise UserError(f"cannot read the cluster's address and credentials from {source}: {problem}")


def _usual_files() -> list[Path]:
    """Returns those that exist. A container's user may have no home, or no right to enter it."""
    if listed := os.environ.get("KUBECONFIG"):
        return [file for name in listed.split(os.pathsep) if name and (file := Path(name).expanduser()).exists()]
    with suppress(OSError, RuntimeError):
        if (file := Path.home() / ".kube/config").exists():
            return [file]
    return []


def _merge(files: list[Path]) -> tuple[str, dict[tuple[str, str], Json]]:
    """Returns the current context, and the entries by kind and name. The first file with one wins, with all of it."""
    current = ""
    merged: dict[tuple[str, str], Json] = {}
    for file in files:
        with file.open("rb") as stream:
            content = next(yaml.safe_load_all(stream), None) or {}
        current = current or str(content.get("current-context") or "")
        entries = {}
        for kind in ("context", "cluster", "user"):
            for entry in content.get(f"{kind}s") or ():
                if (key := (kind, str(entry["name"]))) in entries:
                    raise UserError(f"{file} has two {kind}s named {entry['name']}")
                entries[key] = _anchored(entry.get(kind) or {}, file.absolute().parent)
        merged = entries | merged
    return current, merged


def _anchored(entry: Json, folder: Path) -> Json:
    """Returns the entry without its empty fields, and with its paths taken from its own file's folder."""
    entry = {field: str(folder / value) if field in _FILE_FIELDS else value for field, value in entry.items() if value}
    if "exec" in entry and os.sep in entry["exec"]["command"]:
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry


def _from_context(entries: dict[tuple[str, str], Json], name: str, overrides: Json) -> Configuration:
    def find(kind: str, name: object) -> Json:
        if (kind, str(name)) not in entries:
            raise UserError(f'there is no {kind} named "{name}"')
        return entries[kind, str(name)]

    context = find("context", name)
    user = (find("user", context["user"]) if "user" in context else {}) | overrides
    return _configure(find("cluster", context.get("cluster", "")), user, str(context.get("namespace", "default")))


def _from_pod(overrides: Json) -> Configuration:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    cluster = {
        "server": str(URL.build(scheme="https", host=host, port=port)),
        "certificate-authority": SERVICE_ACCOUNT / "ca.crt",
    }
    namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return _configure(cluster, {"tokenFile": SERVICE_ACCOUNT / "token"} | overrides, namespace)


def _configure(cluster: Json, user: Json, namespace: str) -> Configuration:
    authority, certificate = has(cluster, "certificate-authority"), has(user, "client-certificate")
    insecure = cluster.get("insecure-skip-tls-verify", False)
    if not isinstance(insecure, bool):
        raise UserError("insecure-skip-tls-verify must be true or false, without quotes")
    if insecure and authority:
        raise UserError("the cluster has both a certificate-authority and insecure-skip-tls-verify")
    server = cluster["server"].rstrip("/")
    if "://" not in server:
        server = f"{'https' if authority or certificate or insecure else 'http'}://{server}"
    url = URL(server)
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError(f"the server {server} is not an http or https URL")
    # Not Python's default context, which since 3.13 wants key identifiers that many clusters' CAs lack.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
    if insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif not authority:
        tls.load_default_certs()
    secure = url.scheme == "https"
    credentials = Credentials(user if secure else {}, cluster, tls)  # none is ever sent in the clear
    server_name = cluster.get("tls-server-name") if secure else None
    return Configuration(server, namespace, tls, server_name, _proxy(cluster, url), credentials, _impersonation(user))


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    headers += [("Impersonate-Uid", user["as-uid"])] if "as-uid" in user else []
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if "as" in user:
        headers.append(("Impersonate-User", user["as"]))
    elif headers:
        raise UserError("as-groups, as-uid and as-user-extra need a user in `as`, and --as-group needs --as")
    if not all(isinstance(value, str) and value.isprintable() for _, value in headers):
        raise UserError("`as` and its groups, uid and extras must each be one line of text")
    return headers


def _proxy(cluster: Json, server: URL) -> URL | None:
    """Chooses the proxy. The cluster's `proxy-url` always applies, and the environment's only to some hosts."""
    text = cluster.get("proxy-url") or ("" if _direct(server) else _variable(f"{server.scheme}_proxy"))
    if not text:
        return None
    proxy = URL(text if "://" in text else f"http://{text}")
    if proxy.scheme not in ("http", "https"):
        raise UserError(
            f"the proxy {proxy.with_user(None)} is not supported, as only http and https ones are. "
            "Run `kubectl proxy`, and use a kubeconfig whose server is http://127.0.0.1:8001"
        )
    return proxy


def _direct(server: URL) -> bool:
    exceptions = _variable("no_proxy")
    with suppress(ValueError):
        address = ipaddress.ip_address(server.host or "")
        for entry in ("127.0.0.0/8", "::1", *exceptions.split(",")):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    names = {"no": "*" if "*" in exceptions.split(",") else exceptions.replace("*.", ".")}
    return server.host == "localhost" or bool(proxy_bypass_environment(f"{server.host}:{server.port}", names))


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")
