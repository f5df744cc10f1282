"""One worker's webhook: its cache, its handlers and its health, put together."""

import gc
import logging
import multiprocessing
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from schedpolicy.admission import metrics
from schedpolicy.admission.app import Handler, Refusal, create_app
from schedpolicy.admission.cache import Cache
from schedpolicy.admission.callers import ByAddress, ByCertificate, TrustedPods
from schedpolicy.admission.cpu_limit import CpuLimit
from schedpolicy.admission.custom_resources import CustomResources
from schedpolicy.admission.freshness import Freshness
from schedpolicy.admission.gate_lease import GateLease
from schedpolicy.admission.pods import Pods
from schedpolicy.admission.review import Decision, Request
from schedpolicy.admission.warnings import Warnings
from schedpolicy.api.gates import LEASE
from schedpolicy.kube import health
from schedpolicy.kube.client import Client
from schedpolicy.kube.event_writer import Recorder
from schedpolicy.kube.handlers import ByKey
from schedpolicy.kube.reflector import Reflector
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.tls.serving import ServingCertificate

log = logging.getLogger(__name__)

# A worker whose watch is stuck marks the replica unready every second. The mark expires, in case the worker dies.
_STUCK_SECONDS = 3


@dataclass(frozen=True)
class Settings:
    address: tuple[str, int]
    workers: int
    namespace: str
    secret: str
    platform: Platform
    scope: Scope
    client_ca_file: str | None
    client_names: frozenset[str]
    trusted_pods: Sequence[TrustedPods] | None  # None admits a caller at any address
    drain_seconds: float
    gates: bool
    # Shared by the workers: a probe reaches any one of them, and must learn of them all.
    stuck_until: Any = field(default_factory=lambda: multiprocessing.RawValue("d", 0))


class Webhook:
    """Owns one worker's cache, certificate and Flask app. It answers no review before `awaited` is empty."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self.certificate = ServingCertificate(settings.client_ca_file)
        self.draining = False
        self.recorder = Recorder(client, "schedpolicy-webhook")
        self._settings = settings
        self._cpu_limit = CpuLimit()
        self._cache = cache = Cache(client, self._cpu_limit)
        self._freshness = Freshness(client, cache.reflectors)
        self._secret = Reflector(
            client,
            "Secret",
            ByKey(self.certificate.take),
            settings.namespace,
            fields=f"metadata.name={settings.secret}",
        )
        self._lease = GateLease(client, settings.namespace) if settings.gates else None
        pods = Pods(cache, settings.platform, self.recorder)
        warnings = Warnings(cache, client, settings.platform, settings.scope)
        handlers = {
            "mutate": self._fresh(pods.mutate),
            "validate": self._fresh(pods.validate),
            "validate-resources": CustomResources(client, cache, settings.platform, warnings, self._lease).validate,
            "validate-templates": warnings.template,
        }
        limited = {route: self._limited(handler) for route, handler in handlers.items()}
        self.app = create_app(limited, self._refusal(client))
        self.app.register_blueprint(health.routes(client, self.unready, metrics.registry()))

    def start(self) -> None:
        for reflector in (self._secret, *self._cache.reflectors):
            reflector.start()
        if self._lease:
            self._lease.reflector.start()

    def awaited(self) -> list[str]:
        """Lists what must still arrive before the first request can be answered."""
        kinds = [reflector.kind for reflector in self._cache.reflectors if not reflector.synced.is_set()]
        secret = f"a certificate in the Secret {self._settings.namespace}/{self._settings.secret}"
        return kinds + ([] if self.certificate.expires else [secret])

    def settle(self) -> None:
        """Keeps the garbage collector from walking the whole cache again and again."""
        gc.freeze()
        log.info("ready", extra={"policies": len(self._cache.index.policies)})

    def check(self) -> None:
        """Updates the gauges, and marks the replica unready while a watch is stuck. It is called every second."""
        for reflector in (self._secret, *self._cache.reflectors):
            metrics.CACHE_AGE.labels(reflector.kind).set(reflector.age)
        metrics.CERTIFICATE_EXPIRY.labels(self._settings.secret).set(self.certificate.expires)
        if self._lease:
            metrics.GATE_LEASE_AGE.labels(LEASE).set(self._lease.age)
        if kinds := self._freshness.stuck():
            if not self._stuck:
                log.error("unready: the API server answers, but these watches do not", extra={"kinds": kinds})
            self._settings.stuck_until.value = time.monotonic() + _STUCK_SECONDS

    def unready(self) -> str:
        """Returns why this replica should get no traffic, or nothing."""
        if self.draining:
            return "shutting down"
        if self._stuck:
            return "the API server answers, but a watch does not"
        return "the certificate has expired" if self.certificate.expires < time.time() else ""

    @property
    def _stuck(self) -> bool:
        return bool(time.monotonic() < self._settings.stuck_until.value)

    def _refusal(self, client: Client) -> Refusal | None:
        """Chooses how callers are told from the API server. A certificate is proof, and needs no look-up beside it."""
        settings = self._settings
        if settings.client_ca_file:
            return ByCertificate(settings.client_names)
        if settings.trusted_pods is None:
            return None
        return ByAddress(
            client, settings.namespace, settings.scope.exempt, settings.trusted_pods, self._cache.namespace
        )

    def _limited(self, handler: Handler) -> Handler:
        """Puts the handler under its namespace's limit on CPU time."""
        return lambda request: self._cpu_limit.run(request.namespace, handler, request)

    def _fresh(self, handler: Handler) -> Handler:
        """Has the handler wait for broken watches before it answers the API server."""

        def guarded(request: Request) -> Decision:
            if request.from_api_server:
                self._freshness.ensure()
            return handler(request)

        return guarded
