"""What another package's plugin sees of the cluster. It can change nothing through these, and they keep their names."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from schedpolicy.api.selectors import Labels, Requirement
from schedpolicy.api.taints import Taint
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Mask, Memo
from schedpolicy.engine.cache.pods import PLACEHOLDER, Node, Pod
from schedpolicy.engine.objects.node_spec import ABSENT
from schedpolicy.engine.objects.requests import Request


class PodFacts(NamedTuple):
    namespace: str
    labels: Labels
    created: float  # a Unix time
    request: Request  # pairs of a resource and an amount: thousandths of a CPU, and whole units of the rest
    priority: int
    ours: bool  # it names this scheduler
    queue: str  # the SchedulingQueue of such a pod, if it is in one


class NodeFacts(NamedTuple):
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Mapping[str, int]


class PodView:
    """A pod. It is the same object in every step, so it can be a key."""

    __slots__ = ("_pod",)

    def __init__(self, pod: Pod) -> None:
        self._pod = pod

    @property
    def name(self) -> str:
        return self._pod.name

    @property
    def uid(self) -> str:
        return self._pod.uid

    @property
    def info(self) -> PodFacts:
        info = self._pod.info
        labels = MappingProxyType(info.labels)
        return PodFacts(info.namespace, labels, info.created, info.request, info.priority, info.ours, info.queue)

    def data(self, plugin: str) -> Hashable:
        """What that plugin's `read` returned for this pod."""
        return dict(self._pod.info.plugin_data).get(plugin)

    def __repr__(self) -> str:
        return repr(self._pod)


class NodeView:
    """A node. It is the same object in every step, so it can be a key."""

    __slots__ = ("_cluster", "_node")

    def __init__(self, node: Node, cluster: Cluster) -> None:
        self._node, self._cluster = node, cluster

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def row(self) -> int:
        """Its place in the array of a check or a score."""
        return self._node.row

    @property
    def info(self) -> NodeFacts:
        info = self._node.info
        return NodeFacts(MappingProxyType(info.labels), info.taints, info.cordoned, MappingProxyType(info.allocatable))

    @property
    def pods(self) -> tuple[PodView, ...]:
        """The pods that filters count on it: those for which `add_pod` has run."""
        seen = self._cluster.seen
        return tuple(pod_view(pod) for pod in self._node.pods if pod.occupancy & seen and pod.stage is not PLACEHOLDER)

    def __repr__(self) -> str:
        return self.name


class NodesView:
    """The nodes, as the rows of a table."""

    __slots__ = ("_by_name", "_cluster")

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_name: Memo[None, Mapping[str, NodeView]] = cluster.nodes.memo(1)

    @property
    def size(self) -> int:
        """The length of the array of a check or a score. Some rows have no node."""
        return self._cluster.nodes.size

    @property
    def by_name(self) -> Mapping[str, NodeView]:
        if None not in self._by_name:
            present = (node for node in self._cluster.nodes.by_name.values() if node.info is not ABSENT)
            self._by_name.keep(None, MappingProxyType({node.name: node_view(node, self._cluster) for node in present}))
        return self._by_name[None]

    def meeting(self, requirements: Iterable[Requirement]) -> Mask:
        """Whether each row has a node whose labels meet all the requirements."""
        return self._cluster.nodes.meeting(requirements)


class UnresolvedView:
    __slots__ = ("_cluster",)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def publish(self, pod: PodView) -> None:
        """Has `resolve_pod` run again for the pod."""
        self._cluster.unresolved.publish(pod._pod)


class ClusterView(NamedTuple):
    nodes: NodesView
    unresolved: UnresolvedView


def cluster_view(cluster: Cluster) -> ClusterView:
    return ClusterView(NodesView(cluster), UnresolvedView(cluster))


def pod_view(pod: Pod) -> PodView:
    if not isinstance(pod.view, PodView):
        pod.view = PodView(pod)
    return pod.view


def node_view(node: Node, cluster: Cluster) -> NodeView:
    if not isinstance(node.view, NodeView):
        node.view = NodeView(node, cluster)
    return node.view
