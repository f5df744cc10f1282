"""Device claims: what they add to the pods that name them, and the verdict on a claim or a template itself."""

from collections.abc import Sequence

from schedpolicy.api.claims import CLASS_RESOURCE, Claims, class_fields, class_serving_each, named_by
from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.evaluation.enforcement import Review, review_new
from schedpolicy.policy.evaluation.narrowing import has_any, narrowed
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import CLAIM_RULES


def may_use_devices(pod: PolicyPod, manifest: Json) -> bool:
    """Whether the pod has claims or extended resources. If not, `with_claims` changes nothing."""
    return "resourceClaims" in manifest["spec"] or any("/" in name for name in paced(pod.resources))


def with_claims(
    pod: PolicyPod, manifest: Json, policies: Sequence[Policy], claims: Claims, *, stored: bool = False
) -> PolicyPod:
    """Adds to the pod the device classes that it uses, and both spellings of each as resources.

    A class is used by a claim or a template that names it, and by a request for an extended resource that it serves.
    `claims` is asked only if a policy could tell the difference.

    For a `stored` pod, the claim that was made from a template counts, as the template may have been replaced since.
    One that is gone then counts for nothing: only a new pod is denied for that.
    """
    if not may_use_devices(pod, manifest):
        return pod
    selectors = [each.resource_selector for each in policies if each.resource_selector and each.selects_classes]
    by_class = any(each.mentions(f"{CLASS_RESOURCE}*") for each in selectors)
    reads_classes = by_class or any(map(judges_claims, policies))
    requested = {name.removeprefix(CLASS_RESOURCE) for name in paced(pod.resources) if name.startswith(CLASS_RESOURCE)}
    if not (reads_classes or (selectors and (requested or manifest["spec"].get("resourceClaims")))):
        return pod
    known = claims.device_classes()
    serving = class_serving_each(known)
    by_resource = any(each.mentions(resource) for each in selectors for resource in serving)
    if not (reads_classes or by_resource):
        return pod
    fields, missing = _claimed(manifest, pod.namespace, claims, stored)
    fields |= {(f"the device class that serves {name}", serving[name]) for name in pod.resources & serving.keys()}
    used = requested | {name for _, name in fields}
    served = {known[name].resource for name in used if name in known and known[name].resource}
    return pod._replace(
        resources=pod.resources | served | {CLASS_RESOURCE + name for name in used},
        device_classes=tuple(sorted(fields)),
        missing_claims=tuple(sorted(missing)) if by_class or by_resource else (),
    )


def _claimed(manifest: Json, namespace: str, claims: Claims, stored: bool) -> tuple[set[tuple[str, str]], set[str]]:
    """Returns the classes that the pod's claims and templates name, each with its place, and the missing objects."""
    fields, missing = set[tuple[str, str]](), set[str]()
    for named, made in named_by(manifest, namespace):
        classes = claims(made) if stored and made else None
        if classes is None:
            classes = claims(named)
        if classes is None and not stored:
            missing.add(str(named))
        fields.update((f"a device class of {named}", name) for name in classes or ())
    return fields, missing


def review_claim(kind: str, manifest: Json, namespace: str, policies: Sequence[Policy]) -> Review:
    """Judges a new claim or template by `claim_policies`, as a pod that has nothing but its classes."""
    stand_in = PolicyPod(namespace, device_classes=tuple(class_fields(kind, manifest)))
    return review_new(stand_in, policies, Classes())


def claim_policies(policies: Sequence[Policy]) -> list[Policy]:
    """Returns the policies that judge claims, each without its other rules."""
    judging = filter(judges_claims, policies)
    return [narrowed(policy, CLAIM_RULES) for policy in judging if policy.binds_claims or policy.invalid]


def judges_claims(policy: Policy) -> bool:
    """Whether the policy or one of its exceptions has a rule on claims, even one that cannot be read."""
    return has_any(policy, CLAIM_RULES)
