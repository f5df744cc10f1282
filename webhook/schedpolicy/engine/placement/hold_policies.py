"""Where a task group's pods could run: by the group's own fields, as far as the namespace's policies allow them.

Admission never sees a hold, and its annotation can be edited. So a pod such as the group would have is judged here, by
the same code as in the webhook.
"""

import math
from collections.abc import Hashable
from dataclasses import replace

import orjson

from schedpolicy.api.names import API_VERSION, Json
from schedpolicy.api.taints import Toleration
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Memo
from schedpolicy.engine.kinds import Kind, Unavailable
from schedpolicy.engine.objects.constraints import Constraints, NodeRules, constraints_of
from schedpolicy.engine.objects.pod_groups import TaskGroup
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.engine.objects.requests import Request, quantities
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.evaluate import admit
from schedpolicy.policy.evaluation.messages import reasons
from schedpolicy.policy.evaluation.patch import edited
from schedpolicy.policy.objects.parse import Platform, read_new
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.store import RULE_KINDS, PolicyStore
from schedpolicy.policy.variables import Namespace

_KINDS = [Kind(API_VERSION, kind, optional=True) for kind in RULE_KINDS]
HOLD_KINDS = {kind.name: kind for kind in (*_KINDS, Kind("scheduling.k8s.io/v1", "PriorityClass", optional=True))}
_NOWHERE = Constraints(NodeRules(terms=()))


class HoldPolicies:
    """Owns the scheduler's store of policies, and remembers each verdict until the store or a namespace changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = PolicyStore()
        self._index = self._store.index
        self._unknown: set[str] = set()  # the kinds that cannot be listed
        self._judged: Memo[Hashable, tuple[Constraints, str]] = Memo(1024)

    def update(self, kind: str, namespace: str, name: str, raw: Json | None) -> None:
        known = HOLD_KINDS[kind]
        if raw is None:
            self._store.remove(known.kind, namespace, name)
        else:
            self._store.add(raw | {"apiVersion": known.api_version, "kind": known.kind})
        self.forget()

    def next_expiry(self) -> float | None:
        return self._index.next_expiry if math.isfinite(self._index.next_expiry) else None

    def set_time(self, now: float) -> bool:
        """Moves the clock, and returns whether that changes which exceptions are in effect."""
        if changed := self._index.set_time(now):
            self.forget()
        return bool(changed)

    def set_availability(self, kind: str, fault: Unavailable | None) -> bool:
        """Notes whether a kind can be listed, and returns whether that changes anything."""
        unknown = fault not in (None, Unavailable.NOT_INSTALLED)
        changed = unknown != (kind in self._unknown)
        (self._unknown.add if unknown else self._unknown.discard)(kind)
        if changed:
            self.forget()
        return changed

    def forget(self, namespace: str = "") -> None:
        self._judged.clear()
        self._index.forget(namespace)

    def constraints(self, owner: PodInfo, group: TaskGroup) -> tuple[Constraints, str]:
        """Returns where the group's pods could run and, if that is nowhere, why."""
        key = (owner.namespace, owner.grouping.declarer, owner.request, group)
        return self._judged.get(key) or self._judged.keep(key, self._judge(owner, group))

    def _judge(self, owner: PodInfo, group: TaskGroup) -> tuple[Constraints, str]:
        declarer: Json = orjson.loads(owner.grouping.declarer)
        namespace = Namespace(owner.namespace, self._cluster.topology.namespaces.get(owner.namespace, {}))
        policies, classes = enforced(self._index.bound(namespace)), self._store.classes
        # The owner was admitted with these, which admission plugins add by themselves.
        added = (each for each in owner.constraints.node.tolerations if _is_automatic(each, owner))
        platform = Platform(frozenset(added))

        def manifest(fields: Json, request: Request) -> Json:
            container = {"resources": {"requests": quantities(dict(request))}}
            return declarer | {"spec": declarer["spec"] | fields | {"containers": [container]}}

        def read(found: Json) -> PolicyPod:
            return read_new(found, owner.namespace, classes, platform)

        wanted = manifest(orjson.loads(group.placement), group.request)
        verdict = admit(read(wanted), policies, classes)
        if verdict.admitted and not self._unknown:
            return _hard(owner, edited(wanted, verdict.edits)), ""
        # Otherwise only where the owner may run too.
        beside = manifest({}, group.request)
        pod, owners = read(beside), read(manifest({}, owner.request))
        narrowed = admit(pod, policies, classes)
        if narrowed.admitted or all(each.binds_pod(owners) for each in policies if each.binds_pod(pod)):
            found = _hard(owner, edited(beside, narrowed.edits))
            return replace(found, node=replace(found.node, selector=found.node.selector + group.selector)), ""
        return _NOWHERE, f"the namespace's policies would deny its pods: {reasons(narrowed)[0][1]}"


def _is_automatic(toleration: Toleration, owner: PodInfo) -> bool:
    return toleration.key.startswith("node.kubernetes.io/") or toleration.key in dict(owner.request)


def _hard(owner: PodInfo, manifest: Json) -> Constraints:
    found = constraints_of(owner.namespace, owner.labels, manifest["spec"])
    return Constraints(found.node, affinity=found.affinity, anti_affinity=found.anti_affinity)
