"""Judges one namespace's workloads, and writes its SchedulingSummary and its policy reports."""

import logging
from dataclasses import replace

from schedpolicy.api.names import API_VERSION, SUMMARY, Json
from schedpolicy.controller import policy_reports
from schedpolicy.controller.assessments import NamespaceReport
from schedpolicy.inspection import summary
from schedpolicy.inspection.auditor import Auditor
from schedpolicy.inspection.risks.empty_nodes import EmptyNodes
from schedpolicy.inspection.world import World
from schedpolicy.kube.claims import ClaimReader
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path

log = logging.getLogger(__name__)

PAGE_SIZE = 100  # a page is decoded in one call, during which no other thread runs
LABELS = {"app.kubernetes.io/managed-by": "schedpolicy"}


def report_on(client: Client, world: World, namespace: str, nodes: EmptyNodes) -> NamespaceReport:
    """Judges the namespace by a world that has `only` it, and writes its reports. Raises ApiError."""
    own = replace(world, stored_claims=ClaimReader(client))
    auditor, policies = Auditor(client, own, nodes=nodes), own.bound(namespace)
    if policies:
        auditor.examine_all(namespace, client.items(path("Pod", namespace), limit=PAGE_SIZE), limit=PAGE_SIZE)
    if auditor.caveats:
        log.warning("a report is incomplete", extra={"namespace": namespace, "detail": auditor.caveats[0]})
    findings = auditor.findings()
    _keep(client, API_VERSION, SUMMARY, namespace, {"spec": summary.summarize(own, namespace, auditor.nodes)})
    report = policy_reports.policy_report(findings, policies)
    for version, kind in policy_reports.KINDS:
        _keep(client, version, kind, namespace, report)
    return NamespaceReport.of(auditor, findings, policies)


def _keep(client: Client, version: str, kind: str, namespace: str, fields: Json | None) -> None:
    """Makes the object have these fields, or without them deletes it. A kind that is not installed is left alone."""
    url = path(kind, namespace, summary.NAME, api_version=version)
    try:
        current = client.find(url)
        if current and not fields:
            client.delete(url)
        elif current and fields and any(current.get(name) != value for name, value in fields.items()):
            client.replace(url, current | fields)
        elif fields and not current:
            head = {"apiVersion": version, "kind": kind, "metadata": {"name": summary.NAME, "labels": LABELS}}
            client.create(path(kind, namespace, api_version=version), head | fields)
    except ApiError as error:
        if error.transient or error.status == 409:
            raise
        # What a namespace refuses, by a quota for one, must not keep its workloads out of the policies' counts.
        if error.status != 404 and "NamespaceTerminating" not in error.causes:
            log.warning("cannot write a report", extra={"kind": kind, "namespace": namespace, "error": str(error)})
