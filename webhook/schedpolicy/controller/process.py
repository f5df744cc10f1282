"""The controller's life: every replica keeps the certificate, and the one that holds the Lease does the rest.

watches --> status   (this thread)   each policy's conditions and counts
        --> gates    (a thread)      the webhooks' selectors and conditions
        --> reports  (a thread)      violations and risks, which it hands to the status
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from schedpolicy.api.gates import LEASE
from schedpolicy.controller import metrics
from schedpolicy.controller.certificates import CertificateReconciler
from schedpolicy.controller.gate_keeper import GateSettings
from schedpolicy.controller.reports import report_while_leading
from schedpolicy.controller.status import StatusReconciler
from schedpolicy.controller.watches import Configurations, Watches
from schedpolicy.kube import health, logs
from schedpolicy.kube.client import Client
from schedpolicy.kube.event_writer import Recorder
from schedpolicy.kube.handlers import ObjectKey
from schedpolicy.kube.leader_election import Lease
from schedpolicy.policy.store import KINDS
from schedpolicy.tls.rotation import Plan

log = logging.getLogger(__name__)

LEASE_SECONDS = 9
PAUSE_SECONDS = 0.25
RETRY_SECONDS = 5

Job = Callable[[Client, Callable[[], bool]], None]  # works until the function says that the term is over


class Settings(NamedTuple):
    namespace: str  # of the Lease and the Secret
    secret: str | None  # None leaves the certificate to someone else
    plan: Plan | None  # None only publishes the Secret's authority
    gates: GateSettings  # with the scope, the platform and the configurations' name
    report_seconds: float | None  # None turns reports off
    listen: tuple[str, int] | None
    jobs: Sequence[Job] = ()  # more work for the leader, each in a thread of its own


def run(client: Client, settings: Settings, stop: threading.Event) -> None:
    """Runs until `stop` is set."""
    logs.count_tracebacks(metrics.INTERNAL_ERRORS.inc)
    configurations = Configurations(client, settings.gates.configuration)
    reflectors = [reflector.start() for reflector in configurations.reflectors]
    if settings.secret:
        secret = ObjectKey(settings.namespace, settings.secret)
        reflectors.append(CertificateReconciler(client, secret, configurations, settings.plan).start())

    def unready() -> str:
        return ", ".join(f"{each.kind} not listed" for each in reflectors if not each.synced.is_set())

    if settings.listen:
        health.serve(settings.listen, client, unready)
    lease = Lease(client, settings.namespace, LEASE, lambda: None, LEASE_SECONDS).start()
    recorder = Recorder(client, "schedpolicy-controller")

    def leading(term: int) -> bool:
        return lease.held and lease.term == term and not stop.is_set()

    while not stop.wait(PAUSE_SECONDS):
        try:
            if leading(term := lease.term):
                _lead(client, settings, configurations, recorder, partial(leading, term))
        except Exception:  # this process also renews the certificate, which must go on
            log.exception("cannot keep the policies' status")
            stop.wait(LEASE_SECONDS)
    lease.release()


def _lead(
    client: Client, settings: Settings, configurations: Configurations, recorder: Recorder, held: Callable[[], bool]
) -> None:
    """Works for one term. After an error, the next term starts again from the cluster's state."""
    reports = bool(settings.report_seconds)
    watches, ended = Watches(client, KINDS if reports else set(KINDS) - {"RuntimeClass"}), threading.Event()

    def leading() -> bool:
        if not held():  # once over, a term stays so, even if the Lease is won again before every thread has noticed
            ended.set()
        return not ended.is_set()

    try:
        status = StatusReconciler(client, watches, configurations, settings.gates, recorder, leading, reports=reports)
        jobs = list(settings.jobs)
        if interval := settings.report_seconds:
            jobs.append(partial(report_while_leading, watches, settings.gates, interval, status.assess))
        for job in jobs:
            threading.Thread(target=_keep_at, args=(job, client, leading), daemon=True).start()
        status.run()
    finally:
        ended.set()
        watches.stop()


def _keep_at(job: Job, client: Client, leading: Callable[[], bool]) -> None:
    """Runs a job, and starts it again after an error for as long as the term lasts."""
    while leading():
        try:
            job(client, leading)
            return
        except Exception:
            log.exception("a job of the controller failed, and starts again from the cluster's state")
            time.sleep(RETRY_SECONDS)
