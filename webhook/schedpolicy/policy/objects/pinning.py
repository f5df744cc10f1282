"""What a pod gains by naming its node: `spec.nodeName` skips the scheduler, and so the node's NoSchedule taints."""

from collections.abc import Callable, Sequence

from schedpolicy.api.names import Json
from schedpolicy.api.taints import Taint
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.pod import PolicyPod

# Gives the taints of the node with this name, or None if there is no such node.
NodeTaints = Callable[[str], Sequence[Taint] | None]

# These taints tell a node's state, not whose it is. Agents must reach such a node, so no rule holds them against a pod.
LIFECYCLE_TAINTS = Patterns(
    [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/unschedulable",
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.kubernetes.io/out-of-service",
        "node.cloudprovider.kubernetes.io/*",
        "node.cluster.x-k8s.io/uninitialized",
        "cloud.google.com/impending-node-termination",
        "aws-node-termination-handler/*",
        "NodeWithImpairedVolumes",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        "startup-taint.cluster-autoscaler.kubernetes.io/*",
        "status-taint.cluster-autoscaler.kubernetes.io/*",
        "ignore-taint.cluster-autoscaler.kubernetes.io/*",
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "karpenter.sh/unregistered",
    ]
)


def is_lifecycle(taint: Taint) -> bool:
    return LIFECYCLE_TAINTS.covers(taint.key)


def is_judged(taint: Taint, platform: Platform) -> bool:
    """Whether rules can keep a pod from this taint: it lasts, and the platform's own tolerations do not cover it."""
    return not is_lifecycle(taint) and not any(toleration.tolerates(taint) for toleration in platform.extra)


def unchecked(_: str) -> Sequence[Taint]:
    """Stands in where the nodes are not known: every node exists, and has no taint."""
    return ()


def taints_of(node: Json) -> list[Taint]:
    return list(map(Taint.parse, (node.get("spec") or {}).get("taints") or ()))


def taints_from(find_node: Callable[[str], Json | None]) -> NodeTaints:
    """Turns a look-up of Nodes into one of their taints."""
    return lambda name: None if (node := find_node(name)) is None else taints_of(node)


def pinned(pod: PolicyPod, nodes: NodeTaints, platform: Platform) -> PolicyPod:
    """Returns a new pod with the taints that it skips by naming its node. One that names none is returned as it is."""
    if not pod.node_name:
        return pod
    if (taints := nodes(pod.node_name)) is None:
        return pod._replace(node_missing=True)
    skipped = (taint for taint in taints if taint.effect == "NoSchedule" and is_judged(taint, platform))
    return pod._replace(skipped_taints=tuple(sorted(skipped)))
