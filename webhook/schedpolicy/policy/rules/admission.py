"""What admission asks of a rule: how a pod breaks it, and what it adds to a pod."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes

# The node requirements that `nodes` rules add to a pod, and that a given policy does not hold against its author.
Imposed = frozenset[Requirement]
Group = tuple[str, ...]  # names of rules


class Breach(NamedTuple):
    """One way in which a pod breaks a rule."""

    key: str  # the part of the rule, such as `denied`
    finding: str  # the pod's field and value; on an update, the same finding is the same violation
    permitted: str
    value: str | None = None  # the pod's name, label value or taint value that is at fault, if there is one


class PodChange(ABC):
    """A default, or a requirement that `nodes` adds. Changes are equal when they do the same."""

    @property
    @abstractmethod
    def slot(self) -> tuple[str, str]:
        """The rule's name, and the key within it. Two defaults for one slot compete."""

    @abstractmethod
    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        """Returns the pod with the change, or the very same pod if it has that value already."""

    @abstractmethod
    def write(self, manifest: Json) -> None:
        """Makes the change in a manifest. Only the manifest itself, its metadata and its spec are edited in place."""

    @abstractmethod
    def __str__(self) -> str:
        """Words the change for the `defaulted` annotation. Stored pods have these words, so they may never change."""

    @classmethod
    def apply_all(cls, changes: Sequence[Self], pod: PolicyPod, classes: Classes) -> PolicyPod:
        """Applies several changes of this type. A type overrides this if they cost less together."""
        for change in changes:
            checkpoint()
            pod = change.apply(pod, classes)
        return pod

    @classmethod
    def write_all(cls, changes: Sequence[Self], manifest: Json) -> None:
        """Writes several changes of this type. A type overrides this if they cost less together."""
        for change in changes:
            checkpoint()
            change.write(manifest)

    def lacks_class(self, classes: Classes) -> bool:
        """Whether it names a PriorityClass that does not exist."""
        return False

    def narrows(self, written: Constraints) -> bool:
        """Whether it rules out nodes that a pod with these constraints could otherwise run on."""
        return False

    def namespaces(self) -> Sequence[str]:
        """Returns the namespaces that it names. In those, a rule may judge it otherwise than elsewhere."""
        return ()


class AdmissionRule(ABC):
    """The part of a rule that the evaluator calls. Only `__init__` and `breaches` have no default."""

    name: ClassVar[str]  # its key in `spec.rules`
    # The rules that read the same fields, and so are solved and repaired together. Empty if there is only this one.
    group: ClassVar[Group] = ()
    judges_imposed: ClassVar[bool] = False  # whether the requirements that `nodes` rules add can change its verdict

    default: object = None  # equal for two rules exactly if they default alike
    reads_node = False  # whether it judges the taints of the node that a pod names
    imposed: tuple[Requirement, ...] = ()  # the node requirements that it adds to pods
    demanded: tuple[Requirement, ...] = ()  # the node requirements that a pod must already imply

    @abstractmethod
    def __init__(self, raw: Json) -> None:
        """Compiles a rule that has passed the schema. From `{}` comes a rule that permits every pod."""

    @abstractmethod
    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterable[Breach]:
        """Yields each way in which the pod, as it stands, breaks the rule."""

    def update_breaches(self, old: PolicyPod, new: PolicyPod) -> Iterable[Breach]:
        """Yields what is wrong with an update, even if the new pod is fine by itself."""
        return ()

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        """Yields the defaults for the slots that the pod leaves unset."""
        return ()

    def beside(self, siblings: Mapping[str, "AdmissionRule"]) -> Self:
        """Returns the rule as it reads beside the other rules of its policy."""
        return self

    def without_merged_labels(self, manifest: Json) -> Json:
        """Returns a stored pod's copy, less what the API server wrote into this rule's defaults when it stored it."""
        return manifest
