"""The steps that a plugin can implement, and what they return. `framework/registry.py` lists the built-in ones."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from schedpolicy.api.names import Json
from schedpolicy.engine.cache.cluster import Cluster as Cluster
from schedpolicy.engine.cache.nodes import Mask as Mask
from schedpolicy.engine.cache.nodes import Numbers as Numbers
from schedpolicy.engine.cache.pods import Node as Node
from schedpolicy.engine.cache.pods import Pod as Pod
from schedpolicy.engine.decisions import Patch as Patch
from schedpolicy.engine.events import Change as Change
from schedpolicy.engine.events import Topic
from schedpolicy.engine.kinds import Kind as Kind
from schedpolicy.engine.objects.pod_info import Resolution as Resolution

ClusterT = TypeVar("ClusterT")
PodT = TypeVar("PodT")
NodeT = TypeVar("NodeT")


class Check(NamedTuple):
    """One test of every node."""

    passes: Mask  # by row
    cause: str  # describes the nodes that fail, after their number: "3 with insufficient cpu"
    cured_by: tuple[Topic, ...] = ()  # what could make one pass, besides a change to a node
    # The pods on a failing node whose eviction could make it pass. A number says how much of the way each would go.
    blocker: Callable[[Any], int] | None = None
    personal: bool = False  # it depends on the pod's labels, and so says nothing about others of its class


class Refusal(Exception):
    """The pod cannot be placed, on any node. The text is its message."""

    def __init__(self, message: str, *cured_by: Topic) -> None:
        super().__init__(message)
        self.cured_by = cured_by


class Steps(Generic[ClusterT, PodT, NodeT]):
    """The steps of a plugin. It overrides those that it needs, and none may block or do I/O.

    A failure to fit is shared by all pods with the same namespace, request, constraints, volumes, `read` value and
    resolution. So `applies`, `pre_filter` and `filter` may depend on nothing else about a pod.
    """

    name = ""  # that of its class, or for another package's plugin, of its entry point
    static: ClassVar[bool] = False  # its filter reads only the nodes' own fields, so it is run once for a class of pods
    watches: ClassVar[Sequence[Kind]] = ()  # the kinds for `observe`; each is also a topic, which fires on a change

    def __init__(self, cluster: ClusterT) -> None:
        self.cluster = cluster

    def observe(self, kind: Kind, namespace: str, name: str, obj: Json | None) -> None:
        """An object of a watched kind has been created or changed, or with None, deleted."""

    def add_pod(self, pod: PodT, node: NodeT) -> None:
        """Filters now count the pod on the node. It may be any scheduler's, found at start, or only tried there."""

    def remove_pod(self, pod: PodT, node: NodeT) -> None:
        """Filters no longer count it: it is gone, a trial is undone, or a preemption trial takes it as gone."""

    def read(self, pod: Json) -> Hashable:
        """What the plugin needs from a pod's JSON, which the engine does not keep. `pod.data(name)` returns it."""
        return None

    def resolve_pod(self, pod: PodT) -> Resolution | None:
        """What the pod needs by way of other objects. Runs when it changes, and after `cluster.unresolved.publish`."""
        return None

    def forget_pod(self, pod: PodT) -> None:
        """A pod that `resolve_pod` has seen is gone."""

    def applies(self, pod: PodT) -> bool:
        """Whether to run the steps below."""
        return True

    def pre_filter(self, pod: PodT) -> None:
        """Raises `Refusal` if no node can do."""

    def filter(self, pod: PodT) -> Iterable[Check]:
        return ()

    def post_filter(self, pod: PodT, checks: Sequence[Check]) -> str | None:
        """Runs when no node fits and preemption cannot help. What it returns is added to the pod's message."""
        return None

    def score(self, pod: PodT) -> Numbers | None:
        """A number for each node, the higher the better. It decides only between nodes that earlier scores tie."""
        return None

    def reserve(self, pod: PodT, node: NodeT) -> None:
        """This scheduler's pod is put on the node, perhaps only in a trial, or found there. May raise `Refusal`."""

    def unreserve(self, pod: PodT, node: NodeT) -> None:
        """The trial is undone, the bind has failed, or the pod has ended. It must be safe without a `reserve`.

        If the plugin's checks name a `blocker`, a preemption trial also unreserves its victims, and later reserves them
        again.
        """

    def pre_permit(self, pod: PodT, node: NodeT) -> Iterable[Patch]:
        """Writes that `permit` may wait for, such as a new object. They are made once for a placement, and stay."""
        return ()

    def permit(self, pod: PodT, node: NodeT) -> bool:
        """False makes the pod and its gang wait in their room, to be asked again after events. May raise `Refusal`."""
        return True

    def pre_bind(self, pod: PodT, node: NodeT) -> Iterable[Patch]:
        """Changes to other objects that must be made before the bind."""
        return ()

    def prepared(self, pod: PodT, node: NodeT) -> bool:
        """Whether those changes have taken effect. Asked like `permit`."""
        return True

    def undo_pre_bind(self, pod: PodT, node: NodeT) -> Iterable[Patch]:
        """The pod will not be bound after all: what takes back its `pre_bind`, of which any part may have been applied.

        If one of these patches fails, the step runs again a little later.
        """
        return ()

    def on_unschedulable(self, pod: PodT) -> Iterable[Patch]:
        """A pod that has a resolution cannot be placed: what gives up all that other objects hold for it.

        That may be an earlier run's `pre_bind`. If one of these patches fails, the step runs again a little later.
        """
        return ()

    def bind(self, pod: PodT, node: NodeT) -> Mapping[str, str]:
        """Annotations for the Binding, which the API server copies to the pod as it binds it."""
        return {}


class Plugin(Steps[Cluster, Pod, Node]):
    """A plugin as the engine calls it: a built-in one, or one of another package that `registry.load` has wrapped."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__
