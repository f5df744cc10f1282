"""Finds Kueue's flavors that a namespace's policies rule out.

Kueue picks a flavor without asking any policy, and then writes its labels and tolerations into the pods. If admission
denies those, the Job holds quota and never runs.
"""

from collections.abc import Iterator, Mapping, Sequence

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.api.taints import Toleration
from schedpolicy.crds.validation import Problem
from schedpolicy.inspection.check.namespaces import CheckedNamespace
from schedpolicy.inspection.world import World, placed
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import (
    LABELS,
    SELECTOR,
    TEXT,
    TOLERATIONS,
    listed,
    problems_against,
    shape_problems,
    some,
)
from schedpolicy.policy.analysis.prediction import stages
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod

GROUP = "kueue.x-k8s.io"

_RULES = ("nodes", "nodeSelectors", "tolerations")  # those that judge what a flavor adds
_RESOURCE_GROUP = some(coveredResources=listed(TEXT), flavors=listed(some("name", name=TEXT)))
_SPECS = {
    "ResourceFlavor": some(nodeLabels=LABELS, tolerations=TOLERATIONS),
    "LocalQueue": some(clusterQueue=TEXT),
    "ClusterQueue": some(namespaceSelector=SELECTOR, resourceGroups=listed(_RESOURCE_GROUP)),
}


def is_kueues(manifest: Manifest) -> bool:
    return manifest.group == GROUP and manifest.kind in _SPECS


def kueue_problems(manifest: Manifest) -> list[Problem]:
    """What is wrong with the fields of one of Kueue's objects that are read here."""
    return shape_problems(manifest.body) or problems_against(some(spec=_SPECS[manifest.kind]), manifest.body)


def namespaces_with_queues(manifests: Sequence[Manifest], namespace: str) -> dict[str, set[str]]:
    """For each ClusterQueue that a LocalQueue names, the namespaces of those. `namespace` is the default."""
    found: dict[str, set[str]] = {}
    for local in (placed(each, namespace) for each in manifests if each.kind == "LocalQueue"):
        found.setdefault(local.get("spec", {}).get("clusterQueue", ""), set()).add(local["metadata"]["namespace"])
    return found


def ruled_out_flavors(
    manifests: Sequence[Manifest], world: World, tried: Mapping[str, CheckedNamespace], namespace: str
) -> Iterator[tuple[Manifest, str]]:
    """Each flavor that a ClusterQueue offers to a namespace whose policies deny its pods, with the reason."""
    flavors = {each.name: each for each in manifests if each.kind == "ResourceFlavor"}
    users = namespaces_with_queues(manifests, namespace)
    for queue in (each for each in manifests if each.kind == "ClusterQueue"):
        spec = queue.body.get("spec", {})
        served = _served(spec, users.get(queue.name), tried)
        for group in spec.get("resourceGroups", ()):
            for flavor in filter(None, (flavors.get(each["name"]) for each in group.get("flavors", ()))):
                pod = _pod_in(flavor, group, world)
                objections = {
                    name: _objection(pod._replace(namespace=name), tried[name].policies, world) for name in served
                }
                if names := [name for name, objection in objections.items() if objection]:
                    more = f" and {len(names) - 1:,} more" if names[1:] else ""
                    where = f"{queue} offers it to the namespace {names[0]}{more}"
                    yield flavor, f"{where}, where Jobs would hold quota while {objections[names[0]]}"


def _served(spec: Json, with_local_queue: set[str] | None, tried: Mapping[str, CheckedNamespace]) -> list[str]:
    """The namespaces that can use a ClusterQueue. If the files have no LocalQueue for it, any that it selects can."""
    selector = Selector.parse(spec["namespaceSelector"]) if "namespaceSelector" in spec else None

    def selected(checked: CheckedNamespace) -> bool:
        if with_local_queue and checked.origin != "given":  # its labels are not known
            return True
        return selector is not None and selector.matches(checked.namespace.labels)

    return [name for name in sorted(with_local_queue or tried) if name in tried and selected(tried[name])]


def _pod_in(flavor: Manifest, group: Json, world: World) -> PolicyPod:
    """A pod that requests the group's resources, as Kueue leaves it once it has admitted it in the flavor."""
    spec = flavor.body.get("spec", {})
    tolerations = (each for each in map(Toleration.parse, spec.get("tolerations", ())) if not world.platform.adds(each))
    return PolicyPod(
        resources=frozenset(group.get("coveredResources", ())),
        node_selector=spec.get("nodeLabels", {}),
        tolerations=tuple(tolerations),
    )


def _objection(pod: PolicyPod, policies: Sequence[Policy], world: World) -> str | None:
    """Why every candidate denies the pod for what its flavor added, if that is so."""
    classes = world.cluster().classes
    for chosen, latent in stages(policies):
        own = []
        for candidate in evaluate.options(pod, chosen):
            plain = candidate.attempt(PolicyPod(pod.namespace, resources=pod.resources), classes).violations
            found = candidate.attempt(pod, classes).violations
            own.append(next((each for each in found if each.rule in _RULES and each not in plain), None))
        if all(own):
            return f"their pods are denied{' once it is enforced' * latent} by {own[0]}"
    return None
