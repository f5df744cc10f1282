"""All that decides a pod's admission, gathered from files, from a cluster, or from files laid over a cluster."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from schedpolicy.api.claims import (
    CLAIM_KINDS,
    DEVICE_CLASS,
    ClaimName,
    Claims,
    GivenClaims,
    ServingClass,
    classes_in,
    is_claim,
    is_device_class,
    no_claims,
)
from schedpolicy.api.errors import UserError
from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, GROUP, TEAM_POLICY, Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import Taint
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.crds.validation import Problem
from schedpolicy.inspection.installation import Webhooks
from schedpolicy.inspection.nodes import trimmed
from schedpolicy.manifests.files import CONTEXT_KINDS, Manifest
from schedpolicy.manifests.schemas import name_problems, shape_problems
from schedpolicy.policy.analysis.impact import Running
from schedpolicy.policy.analysis.validation import resource_problems
from schedpolicy.policy.dryrun.apiserver import SYSTEM_CLASSES, Cluster
from schedpolicy.policy.evaluation.narrowing import has_any
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pinning import taints_of
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.store import KINDS, RULE_KINDS, ObjectId, PolicyStore, StoreChange
from schedpolicy.policy.variables import Namespace

POLICY_KINDS = (CLUSTER_POLICY, TEAM_POLICY)


@dataclass
class World(PolicyStore):
    """The policies, namespaces, classes, claims and nodes that a command judges pods by.

    It owns what was added to it. A cluster's claims and nodes are only fetched when they are first asked for, and the
    files' objects take the place of those of the same name.
    """

    scope: Scope
    platform: Platform
    # Its time is the present, unless `--at` sets another.
    index: PolicyIndex = field(default_factory=lambda: PolicyIndex(now=time.time()), kw_only=True)
    claims: dict[ClaimName, tuple[str, ...]] = field(default_factory=dict)  # the classes of those from files
    given_device_classes: dict[str, ServingClass] = field(default_factory=dict)
    stored_claims: Claims = no_claims  # a cluster's, which are fetched when a pod names them
    caveats: list[str] = field(default_factory=list)  # why a cluster's pods may fare otherwise than `scope` says
    gates: str = "off"  # as `PodWebhook.gates`
    webhooks: Webhooks = field(default_factory=Webhooks)  # how a cluster's pods may get past the policies
    limit_ranges: dict[str, list[Json]] = field(default_factory=dict)  # by namespace; only files have them
    summarized_nodes: dict[str, Labels] = field(default_factory=dict)  # some labels of some nodes that are hidden
    given_nodes: dict[str, Json] = field(default_factory=dict)  # those from files
    stored_nodes: Callable[[], Mapping[str, Json] | None] | None = None  # a cluster's; None if they are forbidden
    # Whether a PriorityClass that is not in `priority_classes` may exist all the same. See `may_have_class`.
    unseen_class: Callable[[str], bool] | None = None
    confined_to: str = ""  # the only namespace that its user may read, if so; it then knows no other

    def add(self, manifest: Json) -> StoreChange:
        """Takes in a policy or another object that bears on admission, in place of its namesake. It skips any other."""
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        if kind in KINDS:
            return super().add(manifest)
        if kind in CLAIM_KINDS:
            self.claims[ClaimName(kind, manifest["metadata"]["namespace"], name)] = classes_in(kind, manifest)
        elif kind == DEVICE_CLASS:
            self.given_device_classes[name] = ServingClass.parse(manifest)
        elif kind == "Node":
            self.given_nodes[name] = trimmed(manifest)
        return StoreChange(ObjectId.of(manifest), None, manifest)

    def load(self, manifests: Iterable[Manifest], namespace: str) -> None:
        """Takes in the manifests that bear on admission. Raises UserError for one that a cluster would refuse."""
        seen: dict[tuple[str, PolicyId], Manifest] = {}
        for manifest in filter(bears_on_admission, manifests):
            manifest.require(manifest_problems(manifest, self.platform))
            self.add(body := placed(manifest, namespace))
            once = manifest.kind in RULE_KINDS
            first = seen.setdefault((manifest.kind, PolicyId.of(body)), manifest) if once else manifest
            if first.body.get("spec") != body.get("spec"):
                raise UserError(f"{manifest.where()}: {manifest} is defined twice, first at {first.where()}; keep one")

    def load_limit_ranges(self, manifests: Iterable[Manifest], namespace: str) -> None:
        """Takes in the LimitRanges, in place of all others, for a command that makes new pods. Raises UserError."""
        self.limit_ranges = {}
        for manifest in filter(is_limit_range, manifests):
            manifest.require(shape_problems(manifest.body))
            body = placed(manifest, namespace)
            self.limit_ranges.setdefault(body["metadata"]["namespace"], []).append(body)

    def copy(self) -> "World":
        """A world that files can be laid over, leaving this one as it is."""
        tables: Json = {name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)}
        index = PolicyIndex(self.index.policies.values(), self.index.exceptions.values(), self.index.now)
        return replace(self, index=index, **tables)

    def only(self, name: str) -> "World":
        """What bears on one namespace, as it is now. Later changes to this world leave it alone."""
        bound = self.would_bind(name)
        policies = (replace(policy, exceptions=()) if policy.exceptions else policy for policy in bound)
        return replace(
            self,
            index=PolicyIndex(policies, (each for policy in bound for each in policy.exceptions), self.index.now),
            records={},
            specs={policy.id: self.specs[policy.id] for policy in bound},
            namespaces={name: self.namespace(name)},
            priority_classes=dict(self.priority_classes),
            runtime_classes=dict(self.runtime_classes),
        )

    def nodes(self) -> Mapping[str, Json]:
        """The nodes that are known, by name, each `trimmed`. With a cluster, it may raise ApiError."""
        stored = self._stored_nodes()
        return {**stored, **self.given_nodes} if self.given_nodes else stored

    def node(self, name: str) -> Json | None:
        return self.given_nodes.get(name) or self._stored_nodes().get(name)

    def node_labels(self, name: str) -> Labels | None:
        return node["metadata"]["labels"] if (node := self.node(name)) else self.summarized_nodes.get(name)

    @property
    def nodes_hidden(self) -> bool:
        """Whether there is a cluster whose nodes may not be listed."""
        return self.stored_nodes is not None and self.stored_nodes() is None

    def may_have_class(self, name: str) -> bool:
        """Whether a PriorityClass exists, or may. Unless `unseen_class` says otherwise, any that are known are all."""
        unseen = self.unseen_class(name) if self.unseen_class else not self.priority_classes
        return unseen or name in self.priority_classes or any(name == each.name for each in SYSTEM_CLASSES)

    def cluster(self) -> Cluster:
        """What a dry run of the API server needs to know, with Kubernetes' built-in PriorityClasses added."""
        classes = Classes([*SYSTEM_CLASSES, *self.priority_classes.values()])
        return Cluster(classes, self.runtime_classes, self.platform, self.device_classes, self.node_taints)

    def running(self, pod: Json, policies: Sequence[Policy]) -> Running:
        """Reads a stored pod, with what the policies ask about its claims and its node. It may raise ApiError."""
        running = Running.read(pod, self.platform).with_claims(pod, policies, self.device_classes)
        return running.with_node(policies, self.node_taints, self.platform)

    def node_taints(self, name: str) -> Sequence[Taint] | None:
        """The taints of a node, or None if it does not exist. Where no nodes are known, any node exists, untainted."""
        if node := self.node(name):
            return taints_of(node)
        return None if self.lists_nodes else ()

    @property
    def lists_nodes(self) -> bool:
        """Whether the nodes that are known are all that there are: a cluster's, or else the files' if they have any."""
        return not self.nodes_hidden and bool(self.given_nodes or self.stored_nodes)

    @property
    def device_classes(self) -> GivenClaims:
        """The world's claims and DeviceClasses. With a cluster, asking may raise ApiError."""
        return GivenClaims(self.claims, self.given_device_classes, self.stored_claims)

    def has_rule(self, names: frozenset[str]) -> bool:
        """Whether any policy or exception has one of these rules."""
        excepted = any(not names.isdisjoint(each.changes) for each in self.index.exceptions.values())
        return excepted or any(has_any(policy, names) for policy in self.index.policies.values())

    def bound(self, name: str, pod_labels: Labels | None = None) -> tuple[Policy, ...]:
        """The policies that bind a namespace. There are none if the webhook never sees it, or a pod so labelled."""
        return () if self.unseen(name, pod_labels) else self.would_bind(name)

    def would_bind(self, name: str) -> tuple[Policy, ...]:
        """The policies that bind a namespace, or would if the webhook saw it."""
        return self.index.bound(self.namespace(name))

    def unseen(self, name: str, pod_labels: Labels | None = None) -> str | None:
        """Why the webhook never sees the namespace or, given its labels, a pod in it."""
        reason = self.scope.excludes_namespace(*self.namespace(name))
        return reason or (None if pod_labels is None else self.scope.excludes_pod(pod_labels))

    def _stored_nodes(self) -> Mapping[str, Json]:
        return (self.stored_nodes and self.stored_nodes()) or {}

    def namespace(self, name: str) -> Namespace:
        """The namespace of this name. One that is not known has no labels of its own."""
        return self.namespaces.get(name) or unlabelled(name)


def unlabelled(name: str) -> Namespace:
    return Namespace.parse({"metadata": {"name": name}})


def uses_label_variables(policy: Policy) -> bool:
    return "$(namespace.labels" in str(policy.templates)


def is_ours(manifest: Manifest) -> bool:
    """Whether it is of one of this project's kinds, even a mistyped one: skipping that would leave a rule unchecked."""
    version = str(manifest.body.get("apiVersion", ""))
    return manifest.group == GROUP or (manifest.kind in RESOURCES and (not manifest.group or "schedpol" in version))


def is_relevant(manifest: Manifest) -> bool:
    """Whether it is of one of this project's kinds, a Namespace or a class."""
    return is_ours(manifest) or CONTEXT_KINDS.get(manifest.kind) == manifest.group


def is_limit_range(manifest: Manifest) -> bool:
    return manifest.kind == "LimitRange" and not manifest.group


def bears_on_admission(manifest: Manifest) -> bool:
    """Whether a `World` takes it in. A claim with only a `generateName` is one that no pod can name."""
    named_claim = is_claim(manifest.body) and "name" in manifest.body["metadata"]
    is_node = (manifest.group, manifest.kind) == ("", "Node")
    return is_relevant(manifest) or is_node or is_device_class(manifest.body) or named_claim


def manifest_problems(manifest: Manifest, platform: Platform) -> list[Problem]:
    """Why a cluster would refuse a manifest that bears on admission."""
    body = manifest.body
    if not is_ours(manifest):
        return shape_problems(body)
    if manifest.kind not in RESOURCES:
        meant = get_close_matches(manifest.kind[:64], RESOURCES, 1, 0)[0]
        return [Problem(("kind",), f"{GROUP} has no kind {quote(manifest.kind)}; did you mean {meant}?")]
    if body.get("apiVersion") != API_VERSION:
        return [Problem(("apiVersion",), f"must be {API_VERSION}")]
    metadata = shape_problems(body) or name_problems(body)
    return metadata + resource_problems(body, platform)


def placed(manifest: Manifest, namespace: str) -> Json:
    """The manifest's body, in `namespace` unless it names its own."""
    metadata = manifest.body["metadata"]
    return manifest.body | {"metadata": metadata | {"namespace": metadata.get("namespace") or namespace}}
