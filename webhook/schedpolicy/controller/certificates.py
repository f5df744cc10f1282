"""Keeps the certificate Secret valid, and its authorities in the webhook configurations.

Any number of replicas may do this at once: every write names the version that it read, so one of them wins.
"""

import base64
import logging
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from cryptography.x509 import Certificate

from schedpolicy.api.gates import CACHE_FILL_SECONDS
from schedpolicy.api.names import Json
from schedpolicy.controller import metrics
from schedpolicy.controller.watches import CONFIGURATIONS, Configurations
from schedpolicy.kube.client import STRATEGIC, ApiError, Client
from schedpolicy.kube.handlers import ByKey, ObjectKey
from schedpolicy.kube.paths import path
from schedpolicy.kube.reflector import Reflector
from schedpolicy.tls import certificates
from schedpolicy.tls.rotation import Plan, next_secret
from schedpolicy.tls.serving import secret_data

log = logging.getLogger(__name__)


class CertificateReconciler:
    """Owns the thread that keeps the Secret. Without a plan it issues nothing, and only publishes its `ca.crt`."""

    def __init__(self, client: Client, secret: ObjectKey, configurations: Configurations, plan: Plan | None) -> None:
        self._client, self._secret, self._configuration, self._plan = client, secret, configurations.name, plan
        self._published: dict[Certificate, datetime] = {}
        self._wake = threading.Event()
        configurations.listeners.append(self._wake.set)

    def start(self) -> Reflector:
        """Starts the thread, and the Secret's reflector, which it returns."""
        threading.Thread(target=self._run, name="certificates", daemon=True).start()
        (namespace, name), sink = self._secret, ByKey(lambda key, found: self._wake.set())
        return Reflector(self._client, "Secret", sink, namespace, fields=f"metadata.name={name}", period=30).start()

    def _run(self) -> None:
        reported = ""
        while True:
            self._wake.clear()
            try:
                pause, reported = self._reconcile(), ""
            except ApiError as error:
                if error.status != 409 and str(error) != reported:
                    log.warning("cannot keep the certificate", extra={"error": str(error)})
                pause, reported = 1, str(error)
            except Exception as error:
                log.exception("cannot keep the certificate", extra={"error": str(error)})
                pause = 1
            self._wake.wait(pause)

    def _reconcile(self) -> float:
        """Brings the Secret and the bundles up to date, and returns the seconds until it must look again.

        It reads afresh, as the watches only wake it. The Secret is read last: trust from an older one then never
        overwrites that of a newer one.
        """
        found = (self._client.find(path(kind, None, self._configuration)) for kind in CONFIGURATIONS)
        configurations = [configuration for configuration in found if configuration]
        secret = self._client.find(path("Secret", *self._secret))
        data = secret_data(secret)
        if self._plan:
            now = datetime.now(UTC)
            self._published = {ca: self._published.get(ca, now) for ca in _trusted_by_all(configurations)}
            wanted = data | next_secret(data, self._published, self._plan, now)
            if wanted != data:
                self._store(secret, wanted)
                data = wanted
        if not (authorities := certificates.read(data.get("ca.crt", b""))):
            raise ApiError(404, f"the Secret {'/'.join(self._secret)} has no ca.crt to publish")
        metrics.CA_EXPIRY.labels(self._secret.name).set(max(ca.not_valid_after_utc for ca in authorities).timestamp())
        for configuration in configurations:
            self._publish(configuration, certificates.pem(*authorities))
        if not self._plan:
            return 60
        # While there are several authorities, the next step may be due any moment.
        return (self._plan.propagation / 4 if len(authorities) > 1 else self._plan.propagation).total_seconds()

    def _store(self, secret: Json | None, data: Mapping[str, bytes]) -> None:
        encoded = {"data": {name: base64.b64encode(value).decode() for name, value in data.items()}}
        if secret:
            self._client.replace(path("Secret", *self._secret), secret | encoded)
        else:
            metadata = {"name": self._secret.name, "labels": {"app.kubernetes.io/name": "schedpolicy"}}
            body = {"metadata": metadata, "type": "kubernetes.io/tls"} | encoded
            self._client.create(path("Secret", self._secret.namespace), body)
        changed = [name for name, value in data.items() if secret_data(secret).get(name, b"") != value]
        log.info("wrote the certificate Secret", extra={"secret": self._secret.name, "changed": changed})

    def _publish(self, configuration: Json, authorities: bytes) -> None:
        bundle = base64.b64encode(authorities).decode()
        behind = [hook for hook in configuration.get("webhooks", ()) if hook["clientConfig"].get("caBundle") != bundle]
        if behind:
            time.sleep(CACHE_FILL_SECONDS)  # Helm may have just written it
            patch = {
                "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
                "webhooks": [{"name": hook["name"], "clientConfig": {"caBundle": bundle}} for hook in behind],
            }
            self._client.patch(path(configuration["kind"], None, self._configuration), patch, STRATEGIC)
            log.info("published the authorities", extra={"kind": configuration["kind"]})


def _trusted_by_all(configurations: list[Json]) -> set[Certificate]:
    bundles = [hook["clientConfig"].get("caBundle", "") for c in configurations for hook in c.get("webhooks", ())]
    trusted = [set(certificates.read(base64.b64decode(bundle))) for bundle in set(bundles)]
    return set.intersection(*trusted) if trusted else set()
