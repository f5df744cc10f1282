"""What a pod demands and prefers of its node and its neighbours. Pods that agree share one `Constraints`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels, NodeTerm, Requirement, Selector
from schedpolicy.api.taints import Taint, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ANY_ADDRESS = "0.0.0.0"

_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
_NOTHING = Selector((Requirement("", "In", ()),))  # what an absent labelSelector selects


@dataclass(frozen=True, slots=True, eq=False)
class NodeRules:
    """The hard constraints that only a change to a node can satisfy."""

    selector: tuple[Requirement, ...] = ()
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class PodMatcher(NamedTuple):
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def matches(self, namespace: str, labels: Labels, namespaces: Mapping[str, Labels]) -> bool:
        by_labels = self.namespace_selector
        inside = namespace in self.namespaces or (
            by_labels is not None and by_labels.matches(namespaces.get(namespace, {}))
        )
        return inside and self.selector.matches(labels)


Selection = frozenset[PodMatcher]  # the pods that all of these match


class PodTerm(NamedTuple):
    selection: Selection
    topology_key: str


class Spread(NamedTuple):
    selection: Selection
    topology_key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class Port(NamedTuple):
    protocol: str
    number: int
    address: str | None  # None stands for the port on whichever address


@dataclass(frozen=True, eq=False)
class Constraints:
    """A pod's constraints. `constraints_of` gives equal pods one object, so it is compared by identity."""

    node: NodeRules
    preferred_nodes: tuple[tuple[int, NodeTerm], ...] = ()
    affinity: tuple[PodTerm, ...] = ()  # all with one selection, since a pod counts only if it matches every term
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[tuple[int, PodTerm], ...] = ()  # with a negative weight for anti-affinity
    hard_spread: tuple[Spread, ...] = ()
    soft_spread: tuple[Spread, ...] = ()
    ports: tuple[Port, ...] = ()
    has_resource_claims: bool = False
    marks: tuple[Hashable, ...] = ()  # what a placed pod is counted under, for the sake of later pods
    own_label_keys: tuple[str, ...] = ()  # those of its own labels on which its hard constraints depend
    features: tuple[str, ...] = ()  # that its node must declare
    size: int = 0  # of all this as JSON, in bytes

    @cached_property
    def node_label_keys(self) -> frozenset[str]:
        """The labels of nodes on which its hard constraints depend."""
        selecting = (*self.node.selector, *(each for term in self.node.terms or () for each in term.expressions))
        dividing: tuple[PodTerm | Spread, ...] = (*self.affinity, *self.anti_affinity, *self.hard_spread)
        return frozenset([*(each.key for each in selecting), *(each.topology_key for each in dividing)])

    @cached_property
    def selections(self) -> frozenset[Selection]:
        preferred = (term for _, term in self.preferred_pods)
        terms: tuple[PodTerm | Spread, ...] = (
            *self.affinity,
            *self.anti_affinity,
            *preferred,
            *self.hard_spread,
            *self.soft_spread,
        )
        return frozenset(each.selection for each in terms)


UNCONSTRAINED = Constraints(NodeRules())

_known: WeakValueDictionary[bytes, Constraints] = WeakValueDictionary()


def constraints_of(namespace: str, labels: Labels, spec: Json) -> Constraints:
    """Reads a pod's constraints, or finds the equal ones that another pod has."""
    ports, features = _host_ports(spec), _node_features(spec)
    scope = namespace if "affinity" in spec or "topologySpreadConstraints" in spec else ""
    key = orjson.dumps([scope, *map(spec.get, _FIELDS), bool(spec.get("resourceClaims")), features, *map(list, ports)])
    if b'atchLabelKeys"' in key:
        strings = set(key.decode().split('"'))
        key += orjson.dumps({name: value for name, value in labels.items() if name in strings})
    found = _known.get(key)
    if found is None:
        found = _known[key] = _parse(namespace, labels, spec, ports, len(key))
    return found


def node_selector(labels: Json | None) -> tuple[Requirement, ...]:
    return Selector.parse({"matchLabels": labels}).requirements


def node_terms(required: Json | None) -> tuple[NodeTerm, ...] | None:
    """Reads a NodeSelector. None allows every node, and no terms allow none."""
    return None if required is None else tuple(map(NodeTerm.parse, required.get("nodeSelectorTerms") or ()))


def label_selector(raw: Json | None) -> Selector:
    return _NOTHING if raw is None else Selector.parse(raw)


def _parse(namespace: str, labels: Labels, spec: Json, ports: tuple[Port, ...], size: int) -> Constraints:
    nodes, near, far = (
        (spec.get("affinity") or {}).get(kind) or {} for kind in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    wanted = [_pod_term(raw, namespace, labels) for raw in near.get(REQUIRED) or ()]
    all_wanted = frozenset(matcher for term in wanted for matcher in term.selection)
    avoided = tuple(dict.fromkeys(_pod_term(raw, namespace, labels) for raw in far.get(REQUIRED) or ()))
    spreads = [
        (raw.get("whenUnsatisfiable") == "ScheduleAnyway", _spread(raw, namespace, labels))
        for raw in spec.get("topologySpreadConstraints") or ()
    ]
    hard_spread = tuple(spread for soft, spread in spreads if not soft)
    own_matchers = all_wanted.union(*(spread.selection for spread in hard_spread))
    return Constraints(
        node=NodeRules(
            node_selector(spec.get("nodeSelector")),
            node_terms(nodes.get(REQUIRED)),
            tuple(map(Toleration.parse, spec.get("tolerations") or ())),
        ),
        preferred_nodes=tuple(
            (int(raw["weight"]), NodeTerm.parse(raw.get("preference") or {})) for raw in nodes.get(PREFERRED) or ()
        ),
        affinity=tuple(PodTerm(all_wanted, term.topology_key) for term in wanted),
        anti_affinity=avoided,
        preferred_pods=tuple(
            (sign * int(raw["weight"]), _pod_term(raw["podAffinityTerm"], namespace, labels))
            for sign, section in ((1, near), (-1, far))
            for raw in section.get(PREFERRED) or ()
        ),
        hard_spread=hard_spread,
        soft_spread=tuple(spread for soft, spread in spreads if soft),
        ports=ports,
        size=size,
        has_resource_claims=bool(spec.get("resourceClaims")),
        features=_node_features(spec),
        marks=(*avoided, *dict.fromkeys(mark for port in ports for mark in (port, port._replace(address=None)))),
        own_label_keys=tuple(sorted({each.key for matcher in own_matchers for each in matcher.selector.requirements})),
    )


def _pod_term(raw: Json, namespace: str, labels: Labels) -> PodTerm:
    by_labels = raw.get("namespaceSelector")
    listed = raw.get("namespaces") or ([namespace] if by_labels is None else ())
    matcher = PodMatcher(
        _pod_selector(raw, labels), frozenset(listed), None if by_labels is None else Selector.parse(by_labels)
    )
    return PodTerm(frozenset([matcher]), raw["topologyKey"])


def _spread(raw: Json, namespace: str, labels: Labels) -> Spread:
    selector = _pod_selector(raw, labels)
    # kube-scheduler counts no pod for an empty selector here, though it counts every pod for one in an affinity.
    matcher = PodMatcher(selector if selector.requirements else _NOTHING, frozenset([namespace]))
    return Spread(
        frozenset([matcher]),
        raw["topologyKey"],
        int(raw["maxSkew"]),
        int(raw.get("minDomains") or 1),
        raw.get("nodeAffinityPolicy") != "Ignore",
        raw.get("nodeTaintsPolicy") == "Honor",
    )


def _pod_selector(raw: Json, labels: Labels) -> Selector:
    """The labelSelector with the pod's own values for `matchLabelKeys`, unless the API server has merged them in."""
    selector = label_selector(raw.get("labelSelector"))
    present = {requirement.key for requirement in selector.requirements}
    own = [
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in raw.get(field) or ()
        if key in labels and key not in present
    ]
    return Selector(tuple(sorted((*selector.requirements, *own))))


def _host_ports(spec: Json) -> tuple[Port, ...]:
    containers, ports = spec["containers"], []
    if initial := spec.get("initContainers"):
        containers = [*containers, *(each for each in initial if each.get("restartPolicy") == "Always")]
    for container in containers:
        for port in container.get("ports") or ():
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                ports.append(Port(port.get("protocol") or "TCP", int(number), port.get("hostIP") or ANY_ADDRESS))
    return tuple(ports)


def _node_features(spec: Json) -> tuple[str, ...]:
    """The features that a kubelet must have, or else it refuses the pod."""
    features = (
        {"UserNamespacesHostNetworkSupport"} if spec.get("hostUsers") is False and spec.get("hostNetwork") else set()
    )
    for container in (*spec["containers"], *(spec.get("initContainers") or ())):
        for rule in container.get("restartPolicyRules") or ():
            if rule.get("action") == "RestartAllContainers":
                features.add("RestartAllContainersOnContainerExits")
        for mount in container.get("volumeMounts") or ():
            if mount.get("bindMountOptions"):
                features.add("VolumeBindMountOptions")
    return tuple(sorted(features)) if features else ()
