"""What the API server does with a new pod: its own admission plugins, and its calls to the two webhooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.api.claims import Claims, no_claims
from schedpolicy.api.names import DEFAULTED_ANNOTATION, Json
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import Toleration
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import Edit
from schedpolicy.policy.evaluation.claims import with_claims
from schedpolicy.policy.evaluation.enforcement import Review, enforced, review_new
from schedpolicy.policy.evaluation.patch import edited, without_merged_labels
from schedpolicy.policy.model import Policy, reads_node
from schedpolicy.policy.objects.parse import Platform, read_new
from schedpolicy.policy.objects.pinning import NodeTaints, pinned, unchecked
from schedpolicy.policy.objects.pod import (
    DEFAULT_SCHEDULER,
    NODE_OUTAGES,
    OUTAGE_SECONDS,
    PREFERRED,
    REQUIRED,
    PolicyPod,
    label_keys,
)
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.rules.base import section

SYSTEM_CLASSES = (
    PriorityClass("system-cluster-critical", 2_000_000_000),
    PriorityClass("system-node-critical", 2_000_001_000),
)


class Refused(Exception):
    """The API server itself refuses the pod, whatever the policies say."""


@dataclass(frozen=True)
class Cluster:
    """All that decides a pod's admission, besides the policies. An unknown RuntimeClass is taken to add nothing."""

    classes: Classes
    runtime_classes: Mapping[str, Json] = field(default_factory=dict)
    platform: Platform = field(default_factory=Platform)
    claims: Claims = no_claims
    nodes: NodeTaints = unchecked  # asked only about a pod with `spec.nodeName`, and only if a rule reads them


class Creation(NamedTuple):
    """One pod's way through the API server: before and after, with the webhooks' answers."""

    arrived: Json  # as the API server would store it without any policy
    stored: Json  # if it is admitted
    edits: tuple[Edit, ...]
    review: Review

    @property
    def admitted(self) -> bool:
        return self.review.verdict.admitted


def create(manifest: Json, policies: Sequence[Policy], cluster: Cluster, user: str = "") -> Creation:
    """Creates a pod, which has `metadata.namespace`, under the policies that bind its namespace. Raises Refused."""
    classes = cluster.classes
    arrived = pod = _after_plugins(_with_managed_fields(manifest), cluster)
    edits: tuple[Edit, ...] = ()
    for call in range(2):  # after a webhook's change the plugins run once more, and then the webhook does
        parsed = _read(pod, policies, cluster, user)
        pod = without_merged_labels(pod, parsed, enforced(policies))
        added = evaluate.mutate(parsed, enforced(policies), classes)
        if not added:
            break
        edits += added
        pod = edited(pod, added) if call else _after_plugins(edited(pod, added), cluster)
    review = review_new(_read(pod, policies, cluster, user), policies, classes)
    return Creation(_stored(arrived), _stored(pod), edits, review)


def arriving(manifest: Json, cluster: Cluster, user: str = "", policies: Sequence[Policy] = ()) -> PolicyPod:
    """Returns the pod as the mutating webhook first sees it, with its claims if the policies read them.

    Raises Refused.
    """
    return _read(_after_plugins(_with_managed_fields(manifest), cluster), policies, cluster, user)


def _read(manifest: Json, policies: Sequence[Policy], cluster: Cluster, user: str) -> PolicyPod:
    pod = read_new(manifest, manifest["metadata"]["namespace"], cluster.classes, cluster.platform, user)
    pod = with_claims(pod, manifest, policies, cluster.claims)
    return pinned(pod, cluster.nodes, cluster.platform) if reads_node(pod, policies) else pod


def _with_managed_fields(manifest: Json) -> Json:
    """Records the two fields of which the webhook asks whether the author wrote them."""
    fields: Json = {"f:spec": {"f:priorityClassName": {}} if manifest["spec"].get("priorityClassName") else {}}
    if DEFAULTED_ANNOTATION in (manifest["metadata"].get("annotations") or ()):
        fields["f:metadata"] = {"f:annotations": {f"f:{DEFAULTED_ANNOTATION}": {}}}
    return manifest | {"metadata": manifest["metadata"] | {"managedFields": [{"fieldsV1": fields}]}}


def _after_plugins(manifest: Json, cluster: Cluster) -> Json:
    spec = manifest["spec"] | {"schedulerName": manifest["spec"].get("schedulerName") or DEFAULT_SCHEDULER}
    _resolve_priority(spec, cluster.classes)
    _tolerate_outages(spec)
    if (name := spec.get("runtimeClassName")) and (runtime_class := cluster.runtime_classes.get(name)):
        _merge_runtime_class(spec, name, runtime_class)
    return manifest | {"spec": spec}


def _resolve_priority(spec: Json, classes: Classes) -> None:
    name = spec.get("priorityClassName")
    found = classes.get(name) if name else classes.global_default or PriorityClass("", 0)
    if found is None:
        raise Refused(f"no PriorityClass with the name {quote(name)} exists")
    for key, value in (("priority", found.value), ("preemptionPolicy", found.preemption_policy)):
        if spec.setdefault(key, value) != value:
            raise Refused(f"spec.{key} is {quote(spec[key])}, but the pod's class gives {quote(value)}; leave it out")
    if found.name:
        spec["priorityClassName"] = found.name


def _tolerate_outages(spec: Json) -> None:
    own = spec.get("tolerations") or []
    keys = {t.get("key") or "" for t in own if (t.get("effect") or "NoExecute") == "NoExecute"}
    missing = [key for key in NODE_OUTAGES if keys.isdisjoint(("", key))]
    added = (Toleration(key, effect="NoExecute", seconds=OUTAGE_SECONDS).json() for key in missing)
    spec["tolerations"] = [*own, *added]


def _merge_runtime_class(spec: Json, name: str, runtime_class: Json) -> None:
    if overhead := (runtime_class.get("overhead") or {}).get("podFixed"):
        spec["overhead"] = overhead
    scheduling = runtime_class.get("scheduling")
    if scheduling is None:
        return
    for key, value in (scheduling.get("nodeSelector") or {}).items():
        if section(spec, "nodeSelector").setdefault(key, value) != value:
            raise Refused(f"spec.nodeSelector differs in {quote(key)} from that of the RuntimeClass {quote(name)}")
    every = [*spec["tolerations"], *(scheduling.get("tolerations") or ())]
    every = [{key: value for key, value in toleration.items() if value != ""} for toleration in every]
    kept: list[Json] = []
    for index, toleration in enumerate(every):
        checkpoint()
        others = (*kept, *(later for later in every[index + 1 :] if later != toleration))
        if not any(makes_redundant(other, toleration) for other in paced(others)):
            kept.append(toleration)
    spec["tolerations"] = kept


def makes_redundant(wide: Json, narrow: Json) -> bool:
    """Whether Kubernetes takes one toleration for a superset of another."""
    one, other = Toleration.parse(wide), Toleration.parse(narrow)
    outlasts = one.seconds is None or (other.seconds is not None and other.seconds <= one.seconds)
    # Kubernetes asks for a written `Equal` here, although an omitted operator means the same.
    equal = one.operator == narrow.get("operator") == "Equal" and one.value == other.value
    value = one.operator == "Exists" or equal
    return wide == narrow or (one.key in ("", other.key) and one.effect in ("", other.effect) and outlasts and value)


def _stored(manifest: Json) -> Json:
    """Returns the pod as it is stored, with `matchLabelKeys` and `mismatchLabelKeys` written into their selectors."""
    metadata = {name: value for name, value in manifest["metadata"].items() if name != "managedFields"}
    spec, labels = dict(manifest["spec"]), metadata.get("labels") or {}
    if constraints := spec.get("topologySpreadConstraints"):
        spec["topologySpreadConstraints"] = [_with_label_keys(constraint, labels) for constraint in constraints]
    for kind in {"podAffinity", "podAntiAffinity"}.intersection(spec.get("affinity") or ()):
        affinity = section(spec, "affinity", kind)
        if terms := affinity.get(REQUIRED):
            affinity[REQUIRED] = [_with_label_keys(term, labels) for term in terms]
        if terms := affinity.get(PREFERRED):
            affinity[PREFERRED] = [
                term | {"podAffinityTerm": _with_label_keys(term.get("podAffinityTerm") or {}, labels)}
                for term in terms
            ]
    return manifest | {"metadata": metadata, "spec": spec}


def _with_label_keys(term: Json, labels: Json) -> Json:
    added = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for key, operator in label_keys(term)
        if key in labels
    ]
    selector = term.get("labelSelector")
    if not added or selector is None:
        return term
    return term | {"labelSelector": selector | {"matchExpressions": [*selector.get("matchExpressions", ()), *added]}}
