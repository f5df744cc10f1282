"""Decides on pods and on what bears on their scheduling: device claims, disruption budgets and PodGroups."""

from collections.abc import Sequence

from schedpolicy.admission import metrics
from schedpolicy.admission.answers import answer, ask_to_retry, repeat_answer
from schedpolicy.admission.cache import Cache
from schedpolicy.admission.review import ADMITTED, DUPLICATE, Decision, Request
from schedpolicy.api.claims import CLAIM_KINDS
from schedpolicy.api.evictions import BUDGET
from schedpolicy.kube.event_writer import Recorder
from schedpolicy.policy.analysis.impact import needs_other_defaults
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.budgets import budget_policies, review_budget
from schedpolicy.policy.evaluation.claims import claim_policies, may_use_devices, review_claim, with_claims
from schedpolicy.policy.evaluation.enforcement import Review, enforced, review_new, review_update
from schedpolicy.policy.evaluation.patch import edited, json_patch, without_merged_labels
from schedpolicy.policy.evaluation.pod_groups import POD_GROUP, pod_group_policies, review_pod_group
from schedpolicy.policy.gates.recording import first_gate, recording_gate
from schedpolicy.policy.gates.take_back import has_defaults, has_native_defaults, taken_back
from schedpolicy.policy.model import Policy, reads_node
from schedpolicy.policy.objects.parse import Platform, is_mirror, read_new, read_update
from schedpolicy.policy.objects.pinning import pinned, taints_from
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes


class Pods:
    """The handlers of the routes `mutate` and `validate`. They keep no state, and only `validate` ever denies."""

    def __init__(self, cache: Cache, platform: Platform, recorder: Recorder) -> None:
        self._cache, self._platform, self._recorder = cache, platform, recorder

    def mutate(self, request: Request) -> Decision:
        """Gives a new pod its defaults. One that will be denied is left as its author sent it.

        Native defaults that the API server has already given are taken back first, so the pod is decided on afresh.
        """
        if not has_native_defaults(request.new):
            return self._give_defaults(request)
        sent = taken_back(request.new, self._cache.classes())
        decision = self._give_defaults(request._replace(new=sent))
        unmark = {"op": "remove", "path": "/status/reason"}
        return decision._replace(patch=[unmark, *json_patch(request.new, sent), *decision.patch])

    def validate(self, request: Request) -> Decision:
        """Has the last word on an object, as it will be stored."""
        match request.kind, request.operation:
            case "Pod", "CREATE":
                return self._validate_new_pod(request)
            case "Pod", "UPDATE":
                return self._validate_pod_update(request)
            case kind, "CREATE" if kind in CLAIM_KINDS:  # a claim's spec cannot change
                return self._validate_claim(request)
            case kind, "CREATE" | "UPDATE" if kind == BUDGET:
                policies = budget_policies(self._cache.bound(request.namespace))
                review = review_budget(request.new, request.namespace, policies, request.old)
            case kind, "CREATE" | "UPDATE" if kind == POD_GROUP:
                policies = pod_group_policies(self._cache.bound(request.namespace))
                review = review_pod_group(request.new, request.namespace, policies, self._cache.classes())
            case _:
                return ADMITTED
        return answer(request, review, policies, self._recorder)

    def _give_defaults(self, request: Request) -> Decision:
        is_new_pod = request.kind == "Pod" and request.operation == "CREATE"
        policies = enforced(self._policies_for_new_pod(request)) if is_new_pod else []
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

    def _validate_new_pod(self, request: Request) -> Decision:
        if not (policies := self._policies_for_new_pod(request)):
            return ADMITTED
        classes = self._cache.classes()
        pod = self._new_pod(request, policies, classes)
        review = review_new(pod, policies, classes)
        duplicate = bool(request.gate) and request.gate != recording_gate(pod, policies, classes)
        if not review.verdict.admitted:
            review = self._denial_as_sent(request, policies, classes) or review
            if needs_other_defaults(pod, request.new, enforced(policies), classes) and self._cache.changes.affect(
                self._cache.namespace(request.namespace)
            ):
                return ask_to_retry(review, DUPLICATE if duplicate else "retry")
        return repeat_answer(request, review) if duplicate else answer(request, review, policies, self._recorder)

    def _denial_as_sent(self, request: Request, policies: Sequence[Policy], classes: Classes) -> Review | None:
        """Explains a denied pod as its author sent it: the API server gives native defaults also to such a pod."""
        if not has_defaults(request.new):
            return None
        sent = self._new_pod(request._replace(new=taken_back(request.new, classes)), policies, classes)
        denied = evaluate.edits_if_admitted(sent, enforced(policies), classes) is None
        return review_new(sent, policies, classes) if denied else None

    def _validate_pod_update(self, request: Request) -> Decision:
        if not (policies := self._cache.bound(request.namespace)):
            return ADMITTED
        claims = self._cache.claims()
        # Both have the claims of the stored pod: an update can change only what its status says of them.
        old, new = (
            with_claims(version, request.old, policies, claims, stored=True)
            for version in read_update(request.old, request.new, request.namespace, self._platform)
        )
        return answer(request, review_update(old, new, policies), policies, self._recorder)

    def _validate_claim(self, request: Request) -> Decision:
        policies = claim_policies(self._cache.bound(request.namespace))
        review = review_claim(request.kind, request.new, request.namespace, policies)
        if request.gate and request.gate != first_gate(policies, request.namespace):
            return repeat_answer(request, review)
        return answer(request, review, policies, self._recorder)

    def _new_pod(self, request: Request, policies: Sequence[Policy], classes: Classes) -> PolicyPod:
        """Reads a new pod, and fetches its claims and its node if a policy reads those."""
        pod = read_new(request.new, request.namespace, classes, self._platform, request.user)
        if may_use_devices(pod, request.new):
            pod = with_claims(pod, request.new, policies, self._cache.claims())
        return pinned(pod, taints_from(self._cache.node), self._platform) if reads_node(pod, policies) else pod

    def _policies_for_new_pod(self, request: Request) -> Sequence[Policy]:
        return () if is_mirror(request.new, request.groups) else self._cache.bound(request.namespace)
