"""Kueue's ClusterQueues and cohorts, which become queues, and who may use them, which becomes policies."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.selectors import Labels, Selector
from schedpolicy.api.syntax import quote
from schedpolicy.crds.pod_schema import label_selector
from schedpolicy.crds.queue_schema import AMOUNT
from schedpolicy.engine.objects.requests import amounts, quantity
from schedpolicy.inspection.importers.kueue_resources import ResourceNames
from schedpolicy.inspection.importers.results import NAMED, Input, Results, Source
from schedpolicy.inspection.world import unlabelled
from schedpolicy.manifests.schemas import TEXT, listed, some
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.objects.patterns import listing

GROUP = "kueue.x-k8s.io"

_PARENT = ("cohortName", "cohort", "parentName", "parent")  # as ClusterQueue and Cohort spell it in each version
_FIGURES = ("nominalQuota", "borrowingLimit", "lendingLimit")
_QUOTA = some("name nominalQuota", name=TEXT, **dict.fromkeys(_FIGURES, AMOUNT))
_GROUPS = listed(some(flavors=listed(some("name", name=TEXT, resources=listed(_QUOTA)))))
_SHARED = {"resourceGroups": _GROUPS, "fairSharing": some(weight=AMOUNT), **dict.fromkeys(_PARENT, TEXT)}
_OWN = {"namespaceSelector": label_selector(""), "preemption": some(borrowWithinCohort=some())}
_SHAPES = {
    "Cohort": some(metadata=NAMED, spec=some(**_SHARED)),
    "ClusterQueue": some(metadata=NAMED, spec=some(**_SHARED, **_OWN)),
    "LocalQueue": some("spec", metadata=NAMED, spec=some("clusterQueue", clusterQueue=TEXT)),
    "ResourceFlavor": some(metadata=NAMED, spec=some()),
}
_CHECKS = "nothing is asked before a pod is placed; a controller can hold pods back with a scheduling gate"
_OTHER_KINDS = {
    "WorkloadPriorityClass": "priority comes from a pod's own class; create a PriorityClass with this value",
    "AdmissionCheck": _CHECKS,
    "Topology": "pods are kept together by their own pod affinity",
}
KINDS = (*_SHAPES, *_OTHER_KINDS)

_CURES = {
    "queueingStrategy": "a pod that does not fit blocks nobody; set reserveAfter so that large jobs do not starve",
    "stopPolicy": "a queue cannot be stopped; a max of 0 pods keeps new ones waiting",
    "admissionChecks": _CHECKS,
    "admissionChecksStrategy": _CHECKS,
    "admissionScope": "set usageHalfLife on the parent that orders fair, so that past borrowing counts",
    "nodeLabels": "a queue has no nodes of its own; confine its users' pods with a policy's rule nodes",
    "tolerations": "a queue adds no tolerations; add them with a policy's tolerations.default",
    "topologyName": _OTHER_KINDS["Topology"],
}
# What the scheduler does anyway.
_BUILT_IN = {
    "queueingStrategy": "BestEffortFIFO",
    "stopPolicy": "None",
    "admissionScope": {"admissionMode": "NoAdmissionFairSharing"},
}
_KUEUE = Source("Kueue", None)


class KindAndName(NamedTuple):
    kind: str
    name: str


@dataclass(eq=False)
class Member:
    """A ClusterQueue or a cohort. Its amounts are summed over the flavors."""

    spec: Json
    source: Source
    is_cohort: bool
    name: str = ""  # of its SchedulingQueue
    parent: "Member | None" = None
    children: "list[Member]" = field(default_factory=list)
    nominal: dict[str, int] = field(default_factory=dict)  # with all below it, once the tree is built
    borrowable: dict[str, float] = field(default_factory=dict)  # infinite without a limit

    @property
    def cohort(self) -> str:
        return next((self.spec[name] for name in _PARENT if self.spec.get(name)), "")

    @property
    def weight(self) -> int:
        """In thousandths."""
        return milli(self.spec.get("fairSharing", {}).get("weight", 1))


def convert(inputs: list[Input], namespaces: Mapping[str, Labels], names: ResourceNames, results: Results) -> None:
    """Converts Kueue's objects. `namespaces` has the labels of each Namespace that is known."""
    members: dict[KindAndName, Member] = {}
    local_queues = []
    for body, source in inputs:
        kind = body["kind"]
        if kind in _OTHER_KINDS:
            results.lose(source, (), _OTHER_KINDS[kind])
            continue
        source.require_values(_SHAPES[kind], body)
        spec = body.get("spec", {})
        if kind == "ResourceFlavor":
            # The nodes' real taints keep pods off them.
            _report_rest(spec, {"nodeTaints"}, source, results)
        elif kind == "LocalQueue":
            local_queues.append(Input(body, source))
        else:
            first = members.setdefault(
                KindAndName(kind, body["metadata"]["name"]), Member(spec, source, kind == "Cohort")
            )
            if first.spec != spec:
                results.lose(source, (), "it is defined twice, and the first is imported")
    tops = _build_tree(members, names, results)
    for top in tops:
        _add_queues(top, results)
    cluster_queues = {key.name: member for key, member in members.items() if key.kind == "ClusterQueue"}
    for member in cluster_queues.values():
        _report_rest(member.spec, {*_SHARED, *_OWN, "flavorFungibility"}, member.source, results)
        _report_preemption(member, results)
        _deny_other_namespaces(member, results)
    _allow_local_queues(local_queues, cluster_queues, namespaces, results)
    if tops:
        message = (
            f"pods join a queue with the label {QUEUE_LABEL} and schedulerName: schedpolicy, and the pods of a job "
            "start together only as a gang; a resource that no ClusterQueue of a cohort lists is not limited"
        )
        results.note(_KUEUE, (), message)
        if not names.configured and any("/" in name for top in tops for name in top.nominal):
            message = "if its configuration has deviceClassMappings, import that too, or those quotas limit nothing"
            results.note(_KUEUE, (), message)


def _report_rest(spec: Json, handled: set[str], source: Source, results: Results) -> None:
    for name, value in spec.items():
        if name not in handled and value and value != _BUILT_IN.get(name):
            results.lose(source, ("spec", name), _CURES.get(name, "has no equivalent"))


def _build_tree(members: dict[KindAndName, Member], names: ResourceNames, results: Results) -> list[Member]:
    """Adds the cohorts that are only named, and returns the members that are in none."""
    for member in list(members.values()):
        if member.is_cohort:
            _report_rest(member.spec, set(_SHARED), member.source, results)
        _read_quotas(member, names, results)
        if member.cohort:
            implied = Member({}, Source(f"cohort {member.cohort}", None), is_cohort=True)
            members.setdefault(KindAndName("Cohort", member.cohort), implied)
    taken: set[str] = set()
    for key in sorted(members):  # ClusterQueues first, so that they keep the names that pods use
        clashes = key.kind == "Cohort" and KindAndName("ClusterQueue", key.name) in members
        wanted = f"{key.name}-cohort" if clashes else key.name
        members[key].name = results.queue_name(members[key].source, ("metadata", "name"), key.name, wanted, taken)
        taken.add(members[key].name)
    named = {member.name: member for member in members.values()}
    tree = QueueTree({name: m.cohort and members[KindAndName("Cohort", m.cohort)].name for name, m in named.items()})
    for name, cycle in tree.cycles.items():
        results.lose(named[name].source, ("spec",), f"its parent is left out, since {listing(cycle)} form a cycle")
    for name, parent in reversed(tree.parents.items()):
        if parent in named:
            named[name].parent = named[parent]
            named[parent].children.append(named[name])
            for resource, amount in named[name].nominal.items():
                named[parent].nominal[resource] = named[parent].nominal.get(resource, 0) + amount
    return [named[name] for name in sorted(named) if named[name].parent is None]


def _read_quotas(member: Member, names: ResourceNames, results: Results) -> None:
    for place, group in enumerate(member.spec.get("resourceGroups", ())):
        path, flavors = ("spec", "resourceGroups", place, "flavors"), group.get("flavors", ())
        if len(flavors) > 1:
            summed = listing(flavor["name"] for flavor in flavors)
            results.lose(member.source, path, f"a queue has one figure for each resource, so {summed} are added up")
        for index, flavor in enumerate(flavors):
            for position, quota in enumerate(flavor.get("resources", ())):
                where = (*path, index, "resources", position)
                if not (name := names.translate(quota["name"], member.source, where)):
                    continue
                given = {key: amounts({name: value})[name] for key, value in quota.items() if key in _FIGURES}
                member.nominal[name] = member.nominal.get(name, 0) + given["nominalQuota"]
                member.borrowable[name] = member.borrowable.get(name, 0) + given.get("borrowingLimit", math.inf)
                # A cohort's limit is on all the quota below it, so it may bind even above the cohort's own.
                if "lendingLimit" in given and (given["lendingLimit"] < given["nominalQuota"] or member.is_cohort):
                    message = "all idle room is lent, and taken back when it is needed"
                    results.lose(member.source, (*where, "lendingLimit"), message)
                for key in sorted(quota.keys() - {"name", *_FIGURES}):
                    results.lose(member.source, (*where, key), "has no equivalent")


def _add_queues(top: Member, results: Results) -> None:
    stack = [(top, 1)]
    while stack:
        member, weight = stack.pop()
        guaranteed = {name: member.nominal.get(name, 0) for name in top.nominal}
        most = {name: amount + _borrowable(member, name) for name, amount in guaranteed.items()}
        resources = {
            bound: {name: quantity(name, int(amount)) for name, amount in figures.items() if amount < math.inf}
            for bound, figures in (("guaranteed", guaranteed), ("max", most))
        }
        spec = {
            "parent": member.parent and member.parent.name,
            "sharing": None if member.parent else "quota",
            "ordering": "fair" if any("fairSharing" in child.spec for child in member.children) else None,
            "weight": weight if weight > 1 else None,
            "resources": {bound: figures for bound, figures in resources.items() if figures},
        }
        results.add_queue(member.source, (), member.name, spec)
        # Kueue's weights may be fractions, and only their ratios count.
        unit = math.gcd(1000, *(child.weight for child in member.children))
        for child in sorted(member.children, key=lambda child: child.name, reverse=True):
            if not child.weight:
                results.lose(child.source, ("spec", "fairSharing", "weight"), "a weight is at least 1")
            stack.append((child, child.weight // unit))


def _borrowable(member: Member, resource: str) -> float:
    """Kueue gives a ClusterQueue none of a resource that it does not list."""
    return member.borrowable.get(resource, math.inf if member.is_cohort else 0) if member.parent else 0


def _report_preemption(member: Member, results: Results) -> None:
    given, wider = member.spec.get("preemption", {}), []
    if given.get("withinClusterQueue", "Never") == "LowerOrNewerEqualPriority":
        message = "within a queue, a pod evicts only those with a lower priority"
        results.lose(member.source, ("spec", "preemption", "withinClusterQueue"), message)
    elif given.get("withinClusterQueue") != "LowerPriority":
        wider.append("evict lower priorities in it (withinClusterQueue: LowerPriority)")
    if member.parent and given.get("reclaimWithinCohort") != "Any":
        wider.append("take back its guarantee from any borrower (reclaimWithinCohort: Any)")
    if member.parent and given.get("borrowWithinCohort") != {"policy": "LowerPriority"}:
        wider.append("evict any borrower with a lower priority (borrowWithinCohort: LowerPriority)")
    if wider:
        message = f"this queue's pods will {', and '.join(wider)}; a pod with preemptionPolicy: Never evicts nobody"
        results.lose(member.source, ("spec", "preemption"), message)


def _deny_other_namespaces(member: Member, results: Results) -> None:
    """Denies the queue to other namespaces. Failing one requirement is enough for that, so each has a policy."""
    # These namespaces do not use the queue, so their pods that name a node get round no max.
    rules = {"queues": {"denied": [member.name]}, "nodeNames": {}}
    if "namespaceSelector" not in member.spec:
        message = "without a namespaceSelector Kueue lets no namespace use it; here any may, unless a policy denies it"
        results.lose(member.source, ("spec",), message)
    for number, each in enumerate(Selector.parse(member.spec.get("namespaceSelector", {})).requirements, 1):
        others = {"matchExpressions": [opposite(each).json()]}
        results.add_policy(member.source, f"kueue-{member.name}-denied-{number}", {"namespaceSelector": others}, rules)


def _allow_local_queues(
    local_queues: list[Input], cluster_queues: dict[str, Member], namespaces: Mapping[str, Labels], results: Results
) -> None:
    by_namespace: dict[str, dict[str, tuple[Member, Source]]] = defaultdict(dict)
    for body, source in local_queues:
        spec, namespace = body["spec"], body["metadata"].get("namespace") or "default"
        _report_rest(spec, {"clusterQueue"}, source, results)
        if results.exempt.covers(namespace):
            results.lose(source, (), "the namespace is exempt from policies")
        elif member := cluster_queues.get(spec["clusterQueue"]):
            by_namespace[namespace][body["metadata"]["name"]] = member, source
        else:
            results.lose(source, ("spec", "clusterQueue"), f"there is no ClusterQueue {quote(spec['clusterQueue'])}")
    for namespace, queues in by_namespace.items():
        allowed = sorted({member.name for member, _ in queues.values()})
        member, source = queues.get("default") or next(iter(queues.values()))
        rule: Json = {"allowed": allowed}
        labels = {**namespaces.get(namespace, {}), **unlabelled(namespace).labels}
        if not Selector.parse(member.spec.get("namespaceSelector", {})).matches(labels):
            # A default that another policy denies would keep every pod out of the namespace.
            message = f"the queue is no default, since the Namespace {namespace} is not known to match its selector"
            results.note(source, (), message)
        elif "default" in queues or len(allowed) == 1:
            rule["default"] = member.name
        results.add_policy(source, f"kueue-{namespace}", {"namespaces": [namespace]}, {"queues": rule})
