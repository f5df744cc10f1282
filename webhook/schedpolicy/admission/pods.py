"""Decides on pods and device claims: the mutating call adds defaults, and the validating call has the last word."""

from collections.abc import Sequence
from http import HTTPStatus

from schedpolicy.admission import metrics
from schedpolicy.admission.cache import Cache
from schedpolicy.admission.review import ADMITTED, DUPLICATE, Decision, Request
from schedpolicy.api.claims import CLAIM_KINDS
from schedpolicy.api.names import EXCEPTION
from schedpolicy.api.owners import controller_of
from schedpolicy.api.syntax import quote
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.events import Event, Recorder
from schedpolicy.kube.paths import API_VERSIONS
from schedpolicy.policy.analysis.impact import needs_other_defaults
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.claims import claim_policies, review_claim, with_claims
from schedpolicy.policy.evaluation.conflicts import Conflict
from schedpolicy.policy.evaluation.enforcement import Review, enforced, review_new, review_update
from schedpolicy.policy.evaluation.messages import bounded, denial, needs_administrator
from schedpolicy.policy.evaluation.patch import edited, json_patch, without_merged_labels
from schedpolicy.policy.gates.recording import first_gate, recording_gate
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.parse import Platform, is_mirror, read_new, read_update
from schedpolicy.policy.objects.pod import Pod
from schedpolicy.policy.objects.priority_classes import Classes

CONFLICT_REASON = "PolicyConflict"


class Pods:
    def __init__(self, cache: Cache, platform: Platform, recorder: Recorder) -> None:
        self._cache, self._platform, self._recorder = cache, platform, recorder

    def mutate(self, request: Request) -> Decision:
        policies = enforced(self._policies(request)) if request.operation == "CREATE" else []
        if not any(policy.adds for policy in policies):
            return ADMITTED
        classes = self._cache.classes()
        pod = self._new_pod(request, policies, classes)
        edits = evaluate.mutate(pod, policies, classes)
        result = edited(without_merged_labels(request.new, pod, policies), edits)
        if result is request.new:
            return ADMITTED
        metrics.decided((policy for edit in edits for policy in edit.policies), "defaulted")
        return Decision("defaulted", patch=json_patch(request.new, result))

    def validate(self, request: Request) -> Decision:
        if request.kind in CLAIM_KINDS:
            return self._validate_claim(request)
        if not (policies := self._policies(request)):
            return ADMITTED
        if request.operation == "CREATE":
            classes = self._cache.classes()
            pod = self._new_pod(request, policies, classes)
            review = review_new(pod, policies, classes)
            duplicate = bool(request.gate) and request.gate != recording_gate(pod, policies, classes)
            if (
                not review.verdict.admitted
                and needs_other_defaults(pod, request.new, enforced(policies), classes)
                and self._cache.changes.affect(self._cache.namespace(request.namespace))
            ):
                return _retry(review)._replace(outcome=DUPLICATE if duplicate else "retry")
            if duplicate:
                return _duplicate(request, review)
        else:
            claims = self._cache.claims()
            # Both have the claims of the stored pod: an update can change only what its status says of them.
            old, new = (
                with_claims(version, request.old, policies, claims, stored=True)
                for version in read_update(request.old, request.new, request.namespace, self._platform)
            )
            review = review_update(old, new, policies)
        return self._admit(review, policies) if review.verdict.admitted else self._deny(request, review, policies)

    def _validate_claim(self, request: Request) -> Decision:
        if request.operation != "CREATE":  # its spec cannot change
            return ADMITTED
        policies = claim_policies(self._cache.bound(request.namespace))
        review = review_claim(request.kind, request.new, request.namespace, policies)
        if request.gate and request.gate != first_gate(policies, request.namespace):
            return _duplicate(request, review)
        return self._admit(review, policies) if review.verdict.admitted else self._deny(request, review, policies)

    def _new_pod(self, request: Request, policies: Sequence[Policy], classes: Classes) -> Pod:
        pod = read_new(request.new, request.namespace, classes, self._platform, request.user)
        if "resourceClaims" in request.new["spec"]:
            pod = with_claims(pod, request.new, policies, self._cache.claims())
        return pod

    def _policies(self, request: Request) -> Sequence[Policy]:
        if request.kind != "Pod" or request.operation not in ("CREATE", "UPDATE"):
            return ()
        if request.operation == "CREATE" and is_mirror(request.new, request.groups):
            return ()
        return self._cache.bound(request.namespace)

    def _admit(self, review: Review, policies: Sequence[Policy]) -> Decision:
        metrics.decided(
            (policy.id for policy in enforced(policies) if policy.binds_pod(review.verdict.pod)), "admitted"
        )
        if not review.warnings and not review.audits:
            return ADMITTED
        metrics.decided((policy for remark in review.warnings for policy in remark.policies), "warned")
        metrics.decided((policy for remark in review.audits for policy in remark.policies), "audited")
        return Decision(
            "warned" if review.warnings else "audited",
            warnings=[remark.text for remark in review.warnings],
            audit=bounded(remark.text for remark in review.audits),
        )

    def _deny(self, request: Request, review: Review, policies: Sequence[Policy]) -> Decision:
        verdict = review.verdict
        metrics.denied(request.namespace)
        if not (conflicts := verdict.conflicts):
            metrics.decided((violation.policy for violation in verdict.violations), "denied")
            return Decision("denied", denial(verdict, _noun(request)))
        (metrics.CONFLICTS if needs_administrator(conflicts) else metrics.TEAM_CONFLICTS).inc()
        metrics.decided((policy for conflict in conflicts for policy in conflict.policies), "conflict")
        for event in () if request.dry_run else _events(request, conflicts, policies):
            # Two budgets: Events on pods with ever new names must not crowd out those on the policies.
            budget = f"{request.namespace}/{'policies' if event.kind in RESOURCES else 'pods'}"
            if not self._recorder.record(event, budget):
                metrics.DROPPED_EVENTS.inc()
        return Decision("conflict", denial(verdict))


def _noun(request: Request) -> str:
    return "pod" if request.kind == "Pod" else request.kind


def _duplicate(request: Request, review: Review) -> Decision:
    """The same answer, with no trace. The API server shows one denial, and drops a warning that it has shown."""
    if review.verdict.admitted:
        return Decision(DUPLICATE, warnings=[remark.text for remark in review.warnings])
    return Decision(DUPLICATE, denial(review.verdict, "pod" if review.verdict.conflicts else _noun(request)))


def _retry(review: Review) -> Decision:
    """kubectl and the controllers send the pod again, and it then gets today's defaults."""
    lines = (f"- {violation}" for violation in review.verdict.violations)
    headline = "the policies changed while the pod was being admitted, so send it again; with the defaults that it got:"
    return Decision("retry", bounded([headline, *lines]), code=HTTPStatus.TOO_MANY_REQUESTS)


def _events(request: Request, conflicts: Sequence[Conflict], policies: Sequence[Policy]) -> list[Event]:
    """One on each policy and exception, and one in the pod's namespace: on its controller, if it has one."""
    metadata = request.new["metadata"]
    itself = {"apiVersion": API_VERSIONS[request.kind], "kind": request.kind, "name": metadata.get("name", "")}
    owner = controller_of(metadata) or itself
    uids = {policy.id: policy.uid for policy in policies}
    granted = {exception.name: exception.uid for policy in policies for exception in policy.exceptions}
    events: list[Event] = []
    for conflict in conflicts:
        message = f"a {_noun(request)} in namespace {quote(request.namespace)} was denied: {conflict}"
        events += (Event(p.kind, p.namespace, p.name, uids[p], CONFLICT_REASON, message) for p in conflict.policies)
        events += (Event(EXCEPTION, "", name, granted[name], CONFLICT_REASON, message) for name in conflict.exceptions)
        subject = owner["kind"], request.namespace, owner["name"], owner.get("uid", "")
        events.append(Event(*subject, CONFLICT_REASON, message, api_version=owner["apiVersion"]))
    return events
