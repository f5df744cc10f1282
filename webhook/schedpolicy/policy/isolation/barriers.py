"""The nodes that one policy closes to every pod that it binds, whatever else binds the pod.

There are three reasons, and each holds for an update of the pod too:

- The policy is faulty, so it denies every pod.
- The node fails a requirement that the pod's constraints must imply. The kubelet checks those even on a pinned pod.
- The policy forbids the narrowest toleration of one of the node's taints, and so every wider one. A pod that names the
  node is judged as if it had that toleration.
"""

from collections.abc import Iterator
from typing import NamedTuple

from schedpolicy.api.taints import Toleration
from schedpolicy.policy.isolation.pool import NodeSet, Pool
from schedpolicy.policy.model import Policy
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
        for taint, tainted in pool.tainted.items():
            if (hit := nodes & tainted) and tolerations.objection(Taints(*taint)):
                yield Barrier(hit, f"{policy.id} denies the toleration {Toleration.of(taint)}")
                nodes ^= hit


def closed_by(policy: Policy, pool: Pool, nodes: NodeSet) -> NodeSet:
    """Returns those of the nodes that the policy closes."""
    return sum(barrier.nodes for barrier in barriers(policy, pool, nodes))


def _fault(policy: Policy) -> str:
    return "it is invalid" if policy.invalid else str(policy.unresolved or "its exceptions disagree")
