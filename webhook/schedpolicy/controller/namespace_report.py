"""Judges one namespace's workloads, and writes its SchedulingSummary and its PolicyReport."""

import logging
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from itertools import chain

from schedpolicy.api.names import SUMMARY, Json
from schedpolicy.controller import policy_reports
from schedpolicy.inspection import summary
from schedpolicy.inspection.auditor import Auditor
from schedpolicy.inspection.world import World
from schedpolicy.kube.claims import ClaimReader
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import API_VERSIONS, path
from schedpolicy.policy.model import PolicyId

log = logging.getLogger(__name__)

PAGE_SIZE = 100  # a page is decoded in one call, during which no other thread runs
LABELS = {"app.kubernetes.io/managed-by": "schedpolicy"}

Steps = Generator[None, None, Counter[PolicyId]]


def report_on(client: Client, world: World, namespace: str) -> Steps:
    """Yields after each object, and returns the number of workloads that break each policy. Raises ApiError.

    `world` may change between two steps.
    """
    own = replace(world.only(namespace), stored_claims=ClaimReader(client))
    auditor, policies, failed = Auditor(own), own.bound(namespace), False
    pods = client.items(path("Pod", namespace), limit=PAGE_SIZE)
    for found in chain(pods, auditor.templates(client, namespace, limit=PAGE_SIZE)) if policies else ():
        try:
            auditor.examine(found)
        except ApiError:
            raise
        except Exception:  # one bad object never stops the rest
            if not failed:
                log.exception("cannot judge an object", extra={"namespace": namespace, "kind": found["kind"]})
            failed = True
        yield
    if auditor.caveats:
        log.warning("a report is incomplete", extra={"namespace": namespace, "detail": auditor.caveats[0]})
    findings = auditor.findings()
    _keep(client, SUMMARY, namespace, {"spec": summary.summarize(own, namespace, auditor.nodes)})
    _keep(client, policy_reports.KIND, namespace, policy_reports.policy_report(findings, policies))
    return policy_reports.violations(findings)


def _keep(client: Client, kind: str, namespace: str, fields: Json | None) -> None:
    """Makes the object have these fields, or without them deletes it. A kind that is not installed is left alone."""
    url = path(kind, namespace, summary.NAME)
    try:
        stored = client.find(url)
        if stored and not fields:
            client.delete(url)
        elif stored and fields and any(stored.get(name) != value for name, value in fields.items()):
            client.replace(url, stored | fields)
        elif fields and not stored:
            head = {"apiVersion": API_VERSIONS[kind], "kind": kind}
            client.create(path(kind, namespace), head | {"metadata": {"name": summary.NAME, "labels": LABELS}} | fields)
    except ApiError as error:
        if error.transient or error.status == 409:
            raise
        # What a namespace refuses, by a quota for one, must not keep its workloads out of the policies' counts.
        if error.status != 404 and "NamespaceTerminating" not in error.causes:
            log.warning("cannot write a report", extra={"kind": kind, "namespace": namespace, "error": str(error)})
