"""Reads the extenders of a KubeSchedulerConfiguration."""

import base64
import logging
import ssl
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from jsonschema import Draft7Validator
from yarl import URL

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_KEY, quote
from schedpolicy.api.times import parse_duration
from schedpolicy.crds.schema import array, boolean, choice, integer, record, text
from schedpolicy.crds.validation import Problem, schema_problems
from schedpolicy.engine.config import Extender
from schedpolicy.manifests.files import read_manifests
from schedpolicy.scheduler.extenders import Endpoint
from schedpolicy.tls.keys import present

log = logging.getLogger(__name__)

KIND = "KubeSchedulerConfiguration"
DEFAULT_TIMEOUT_SECONDS = 5
# The rest of the kind. These are kube-scheduler's own settings, so one file can serve both schedulers.
_UNUSED = [
    "clientConnection",
    "delayCacheUntilActive",
    "enableContentionProfiling",
    "enableProfiling",
    "leaderElection",
    "parallelism",
    "percentageOfNodesToScore",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
    "profiles",
]


def _url(value: str) -> Iterator[str]:
    try:
        url = URL(value)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        yield f"{quote(value)} is not a URL such as https://extender.example.svc:8443/scheduler"
    elif url.user or url.password:
        yield "has a user or password, which pods' Events would show; use a client certificate"


def _duration(value: str) -> Iterator[str]:
    try:
        parse_duration(value)
    except ValueError:
        yield f"{quote(value)} is not a duration such as 500ms, 5s or 1m30s"


def _extended_resource(name: str) -> Iterator[str]:
    if "/" not in name or "kubernetes.io/" in name or not LABEL_KEY.accepts(name):
        yield f"{quote(name)} is not an extended resource, such as example.com/gpu"


def _weighted(extender: Json) -> Iterator[str]:
    if extender.get("prioritizeVerb") and not extender.get("weight"):
        yield "needs a weight above 0, because it has a prioritizeVerb"


def _compatible(extenders: list[Json]) -> Iterator[str]:
    if sum(bool(extender.get("bindVerb")) for extender in extenders) > 1:
        yield "only one extender may have a bindVerb"
    managed = Counter(entry["name"] for extender in extenders for entry in extender.get("managedResources", ()))
    yield from (f"{quote(name)} is in managedResources more than once" for name, times in managed.items() if times > 1)


_TLS = {"insecure": boolean(""), "serverName": text("")}
_TLS |= {f"{part}{form}": {"type": "string"} for part in ("ca", "cert", "key") for form in ("File", "Data")}
_RESOURCE = record("", {"name": text("", _extended_resource), "ignoredByScheduler": boolean("")}, ["name"])
_EXTENDER = {
    "urlPrefix": text("", _url),
    **{f"{verb}Verb": text("") for verb in ("filter", "prioritize", "preempt", "bind")},
    **{flag: boolean("") for flag in ("enableHTTPS", "nodeCacheCapable", "ignorable")},
    "weight": integer("", minimum=0),
    "tlsConfig": record("", _TLS),
    "httpTimeout": text("", _duration),
    "managedResources": array("", _RESOURCE),
}
_SCHEMA = record(
    "",
    {
        "apiVersion": choice("", ["kubescheduler.config.k8s.io/v1"]),
        "extenders": array("", record("", _EXTENDER, ["urlPrefix"], _weighted), _compatible),
        **{name: {} for name in ("kind", "metadata", *_UNUSED)},
    },
    ["apiVersion"],
)


def read_endpoints(file: str) -> list[Endpoint]:
    """Reads the extenders, in the order in which they are called: ignorable ones last. Raises UserError."""
    found = [manifest for manifest in read_manifests([file]) if manifest.kind == KIND]
    if len(found) != 1:
        raise UserError(f"{file}: needs exactly one object of the kind {KIND}, and has {len(found)}")
    manifest, endpoints = found[0], []
    manifest.require(schema_problems(Draft7Validator(_SCHEMA), manifest.body))
    if unused := [name for name in _UNUSED if name in manifest.body]:
        log.warning("only the extenders of the configuration are used", extra={"file": file, "ignored": unused})
    for index, entry in enumerate(manifest.body.get("extenders", ())):
        try:
            endpoints.append(_endpoint(entry))
        except (OSError, ValueError) as error:
            manifest.require([Problem(("extenders", index, "tlsConfig"), f"cannot be loaded: {error}")])
    return sorted(endpoints, key=lambda endpoint: endpoint.extender.ignorable)


def _endpoint(entry: Json) -> Endpoint:
    resources, tls = entry.get("managedResources", ()), entry.get("tlsConfig", {})
    extender = Extender(
        url_prefix=entry["urlPrefix"],
        filter_verb=entry.get("filterVerb", ""),
        prioritize_verb=entry.get("prioritizeVerb", ""),
        preempt_verb=entry.get("preemptVerb", ""),
        bind_verb=entry.get("bindVerb", ""),
        weight=entry.get("weight", 0),
        node_cache_capable=entry.get("nodeCacheCapable", False),
        ignorable=entry.get("ignorable", False),
        managed_resources=frozenset(resource["name"] for resource in resources),
        ignored_resources=frozenset(resource["name"] for resource in resources if resource.get("ignoredByScheduler")),
    )
    timeout = parse_duration(entry.get("httpTimeout", "0")) or DEFAULT_TIMEOUT_SECONDS
    server_name = tls.get("serverName") if URL(extender.url_prefix).scheme == "https" else None
    return Endpoint(extender, _context(entry), server_name or None, timeout)


def _context(entry: Json) -> ssl.SSLContext:
    tls = entry.get("tlsConfig", {})
    authority, certificate, key = (_pem(tls, part) for part in ("ca", "cert", "key"))
    if authority and tls.get("insecure"):
        raise ValueError("it is insecure, yet names a CA; remove one of the two")
    if bool(certificate) != bool(key):
        raise ValueError("a client certificate and its key go together")
    context = ssl.create_default_context(cadata=authority.decode() or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go does not ask for the extensions that this does
    if tls.get("insecure") or (entry.get("enableHTTPS") and not authority):  # kube-scheduler's reading of enableHTTPS
        log.warning("an extender's certificate is not verified; give it a CA", extra={"extender": entry["urlPrefix"]})
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        present(context, certificate, key)
    return context


def _pem(tls: Json, part: str) -> bytes:
    if data := tls.get(f"{part}Data"):
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise ValueError(f"{part}Data is not base64") from None
    return Path(file).read_bytes() if (file := tls.get(f"{part}File")) else b""
