"""Turns the evaluator's review of an object into the webhook's answer, and records it in metrics and Events."""

from collections.abc import Iterator, Sequence
from http import HTTPStatus

from schedpolicy.admission import metrics
from schedpolicy.admission.review import ADMITTED, DUPLICATE, Decision, Request
from schedpolicy.api.names import EXCEPTION, UPDATE_DENIED_REASON
from schedpolicy.api.owners import controller_of
from schedpolicy.api.syntax import quote
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.event_writer import Event, ObjectRef, Recorder
from schedpolicy.policy.evaluation.conflicts import Conflict
from schedpolicy.policy.evaluation.enforcement import Review, enforced
from schedpolicy.policy.evaluation.messages import bounded, denial, needs_administrator
from schedpolicy.policy.model import Policy

CONFLICT_REASON = "PolicyConflict"


def answer(request: Request, review: Review, policies: Sequence[Policy], recorder: Recorder) -> Decision:
    """Admits or denies the object. `policies` are those that judged it."""
    if review.verdict.admitted:
        return _admit(review, policies)
    decision = _deny(request, review)
    if not request.dry_run:
        for event in _events(request, review.verdict.conflicts, policies, decision.denial):
            # Two budgets: Events on pods with ever new names must not crowd out those on the policies.
            budget = f"{request.namespace}/{'policies' if event.about.kind in RESOURCES else 'pods'}"
            if not recorder.record(event, budget):
                metrics.DROPPED_EVENTS.inc()
    return decision


def repeat_answer(request: Request, review: Review) -> Decision:
    """Gives the same answer with no trace, for an object that another gate's call records.

    The API server shows one denial, and drops a warning that it has shown.
    """
    if review.verdict.admitted:
        return Decision(DUPLICATE, warnings=[remark.text for remark in review.warnings])
    return Decision(DUPLICATE, denial(review.verdict, _noun(request)))


def ask_to_retry(review: Review, outcome: str) -> Decision:
    """Answers with a 429. kubectl and the controllers send the pod again, and it then gets today's defaults."""
    lines = (f"- {violation}" for violation in review.verdict.violations)
    headline = "the policies changed while the pod was being admitted, so send it again; with the defaults that it got:"
    return Decision(outcome, bounded([headline, *lines]), code=HTTPStatus.TOO_MANY_REQUESTS)


def _admit(review: Review, policies: Sequence[Policy]) -> Decision:
    metrics.decided((policy.id for policy in enforced(policies) if policy.binds_pod(review.verdict.pod)), "admitted")
    if not review.warnings and not review.audits:
        return ADMITTED
    metrics.decided((policy for remark in review.warnings for policy in remark.policies), "warned")
    metrics.decided((policy for remark in review.audits for policy in remark.policies), "audited")
    return Decision(
        "warned" if review.warnings else "audited",
        warnings=[remark.text for remark in review.warnings],
        audit=bounded(remark.text for remark in review.audits),
    )


def _deny(request: Request, review: Review) -> Decision:
    verdict = review.verdict
    metrics.denied(request.namespace)
    if conflicts := verdict.conflicts:
        (metrics.CONFLICTS if needs_administrator(conflicts) else metrics.TEAM_CONFLICTS).inc()
        metrics.decided((policy for conflict in conflicts for policy in conflict.policies), "conflict")
    else:
        metrics.decided((violation.policy for violation in verdict.violations), "denied")
    return Decision("conflict" if conflicts else "denied", denial(verdict, _noun(request)))


def _noun(request: Request) -> str:
    return "pod" if request.kind == "Pod" else request.kind


def _events(request: Request, conflicts: Sequence[Conflict], policies: Sequence[Policy], text: str) -> Iterator[Event]:
    """Yields the Events of a denial.

    A conflict gets one on each policy and exception, and one in the object's namespace, on its controller if it has
    one. A gated pod gets one for a denied update: whoever lifts the gate, such as Kueue, may only log the answer.
    """
    metadata, namespace = request.new["metadata"], request.namespace
    if request.kind == "Pod" and request.old and request.old["spec"].get("schedulingGates"):
        pod = ObjectRef.of("Pod", namespace, metadata["name"], metadata.get("uid", ""))
        yield Event(pod, UPDATE_DENIED_REASON, f"an update by {quote(request.user)} was denied: {text}")
    itself = {"apiVersion": request.new.get("apiVersion", "v1"), "kind": request.kind, "name": metadata.get("name", "")}
    owner = controller_of(metadata) or itself
    uids = {policy.id: policy.uid for policy in policies}
    granted = {exception.name: exception.uid for policy in policies for exception in policy.exceptions}
    for conflict in conflicts:
        concerned = [
            *(ObjectRef.of(policy.kind, *policy, uids[policy]) for policy in conflict.policies),
            *(ObjectRef.of(EXCEPTION, "", name, granted[name]) for name in conflict.exceptions),
            ObjectRef(owner["apiVersion"], owner["kind"], namespace, owner["name"], owner.get("uid", "")),
        ]
        message = f"a {_noun(request)} in namespace {quote(namespace)} was denied: {conflict}"
        yield from (Event(each, CONFLICT_REASON, message) for each in concerned)
