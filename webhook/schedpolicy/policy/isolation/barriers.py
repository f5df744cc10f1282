"""The nodes that one policy closes to every pod that it binds, whatever else binds the pod.

There are three reasons, and each holds for an update of the pod too:

- The policy is faulty, so it denies every pod.
- The node fails a requirement that the pod's constraints must imply. The kubelet checks those even on a pinned pod.
- The policy forbids the narrowest toleration of one of the node's taints, and so every wider one. A pod that names the
  node is judged as if it had that toleration.
"""

from collections.abc import Iterator
from typing import NamedTuple

from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.policy.isolation.pool import NodeSet, Pool
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.patterns import FRESH
from schedpolicy.policy.rules.tolerations import Taints, Tolerations


class Barrier(NamedTuple):
    nodes: NodeSet
    why: str


def barriers(policy: Policy, pool: Pool, nodes: NodeSet) -> Iterator[Barrier]:
    """Yields why the policy closes some of these nodes. No node is in two barriers."""
    if policy.invalid or policy.unresolved or policy.disputes:
        yield Barrier(nodes, f"{policy.id} denies every pod that it binds: {_fault(policy)}")
        return
    for rule in policy.rules.values():
        for requirement in (*rule.imposed, *rule.demanded):
            if failing := nodes & ~pool.matching(requirement):
                yield Barrier(failing, f"{policy.id} keeps pods to {requirement}")
                nodes ^= failing
    for tolerations in Tolerations.among(policy.rules.values()):
        values = sorted({entry.value for entry in tolerations.entries() if entry.value is not None})
        for (key, effect), tainted in pool.tainted.items():
            if not (rest := nodes & tainted):
                continue
            # The rule treats all the values that it does not mention alike.
            for value in (*values, FRESH):
                hit = rest if value == FRESH else rest & pool.taints.get(Taint(key, value, effect), 0)
                rest ^= hit
                if hit and tolerations.objection(Taints(key, value, effect)):
                    yield Barrier(hit, f"{policy.id} denies {_tolerations(key, effect, pool, hit)}")
                    nodes ^= hit


def closed_by(policy: Policy, pool: Pool, nodes: NodeSet) -> NodeSet:
    """Returns those of the nodes that the policy closes."""
    return sum(barrier.nodes for barrier in barriers(policy, pool, nodes))


def _tolerations(key: str, effect: str, pool: Pool, nodes: NodeSet) -> str:
    """Describes the tolerations that these nodes' taints with this key and effect need."""
    _, first = next(pool.members(nodes))
    taint = next(taint for taint in first.taints if (taint.key, taint.effect) == (key, effect))
    return f"the toleration {Toleration.of(taint)}" + " and those of other values" * bool(nodes & ~pool.taints[taint])


def _fault(policy: Policy) -> str:
    return "it is invalid" if policy.invalid else str(policy.unresolved or "its exceptions disagree")
