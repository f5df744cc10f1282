"""What every rule and every change to a pod can do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.crds.schema import INT32
from schedpolicy.crds.validation import Path, Problem
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.objects.last_result import keep_last_result
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import Pod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting

# The node requirements that `nodes` rules add to a pod, and that a given policy does not hold against its author.
Imposed = frozenset[Requirement]
Group = tuple[str, ...]  # names of rules


class Breach(NamedTuple):
    """One way in which a pod breaks a rule."""

    key: str  # the part of the rule, such as `denied`
    finding: str  # the pod's field and value; on an update, the same finding is the same violation
    permitted: str
    value: str | None = None  # the pod's name, label value or taint value that is at fault, if there is one


class Contradiction(NamedTuple):
    """Two parts of one policy that cannot both hold: their paths under `spec.rules`, and what is wrong."""

    one: Path
    other: Path
    reason: str


class Hint(NamedTuple):
    """Something in a rule that is legal, but seldom meant."""

    key: str
    code: str
    message: str


class Search(NamedTuple):
    """The search for a pod that satisfies one group of rules, from several policies."""

    rules: Sequence[tuple["Rule", Imposed]]
    base: Pod  # has only what the policies add to the pod in question, and a witness must keep that
    defaulted: bool  # whether the policies put anything into `base`
    classes: Classes


class Change(ABC):
    """A default, or a requirement that `nodes` adds. Changes are equal when they do the same."""

    @property
    @abstractmethod
    def slot(self) -> tuple[str, str]:
        """The rule's name, and the key within it. Two defaults for one slot compete."""

    @abstractmethod
    def apply(self, pod: Pod, classes: Classes) -> Pod: ...

    @abstractmethod
    def write(self, manifest: Json) -> None:
        """Makes the change in a manifest. Only the manifest itself, its metadata and its spec are edited in place."""

    @abstractmethod
    def __str__(self) -> str:
        """Its words in the `defaulted` annotation. Stored pods have them, so they may never change."""

    @classmethod
    def apply_all(cls, changes: Sequence[Self], pod: Pod, classes: Classes) -> Pod:
        """For a type whose changes cost less together than one by one. So is `write_all`."""
        for change in changes:
            checkpoint()
            pod = change.apply(pod, classes)
        return pod

    @classmethod
    def write_all(cls, changes: Sequence[Self], manifest: Json) -> None:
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
        """The namespaces that it names. In those, a rule may judge it otherwise than elsewhere."""
        return ()


class Rule(ABC):
    """One entry of `spec.rules`, compiled. The evaluator and the analyses know rules only through this class.

    A new rule is a subclass in a file of its own, listed in `registry.py`, with a schema in `crds/policy_schema.py`.
    What no rule can do without is abstract. Instances never change, and know nothing of their policy.
    """

    name: ClassVar[str]
    # The rules that read the same fields, and so are solved and repaired together. Empty if there is only this one.
    group: ClassVar[Group] = ()
    reads_class: ClassVar[Literal["name", "value"] | None] = None  # what it judges of the pod's PriorityClass
    judges_defaults_of: ClassVar[Group] = ()  # the rules whose defaults can change its verdict
    judges_imposed: ClassVar[bool] = False  # whether the requirements that `nodes` rules add can change its verdict
    met_by_node: ClassVar[bool] = False  # whether a running pod meets it by being on a node that matches `imposed`
    default_checked_by: ClassVar[Group] = ()  # the other rules of its policy that must permit its default

    default: object = None  # equal for two rules exactly if they default alike
    reads_node = False  # whether it judges the taints of the node that a pod names
    imposed: tuple[Requirement, ...] = ()  # the node requirements that it adds to pods
    demanded: tuple[Requirement, ...] = ()  # the node requirements that a pod must already imply

    @abstractmethod
    def __init__(self, raw: Json) -> None:
        """`raw` has passed the schema. From `{}` comes a rule that permits every pod."""

    @classmethod
    def among(cls, rules: Iterable["Rule"]) -> list[Self]:
        """The rules that are of this type."""
        return [rule for rule in rules if isinstance(rule, cls)]

    @classmethod
    def summary(cls, raw: Json) -> Json:
        """What `explain` shows of the rule: a row for each key."""
        return raw

    def beside(self, siblings: Mapping[str, "Rule"]) -> Self:
        """Returns the rule as it reads beside the other rules of its policy."""
        return self

    # Admission

    @abstractmethod
    def breaches(self, pod: Pod, imposed: Imposed) -> Iterable[Breach]: ...

    def update_breaches(self, old: Pod, new: Pod) -> Iterable[Breach]:
        """What is wrong with an update, even if the new pod is fine by itself."""
        return ()

    def defaults(self, pod: Pod, imposed: Imposed) -> Iterable[Change]:
        """The defaults for the slots that the pod leaves unset."""
        return ()

    def without_merged_labels(self, manifest: Json) -> Json:
        """A copy of a stored pod, less what the API server wrote into this rule's defaults when it stored the pod."""
        return manifest

    def proof(self, setting: Setting) -> Proof | None:
        """How a gate can tell that a new pod needs no call for this rule. Without one, each pod that it binds calls."""
        return None

    # Conflicts, shadowing, repairs and audits

    @classmethod
    @abstractmethod
    def witnesses(cls, search: Search) -> Iterable[Pod]:
        """Pods to try on the whole group. If any pod at all could satisfy it, one of these must."""

    @abstractmethod
    def no_stricter_than(self, other: Self) -> bool:
        """Whether it admits every pod that the other does, each with its own default. When in doubt, False."""

    @classmethod
    @abstractmethod
    def repairs(cls, draft: Draft, rules: Sequence["Rule"]) -> Iterable[Step]:
        """Edits that could help a pod to satisfy the group's `rules`. Those that keep more of the draft come first."""

    @classmethod
    @abstractmethod
    def undo_defaults(cls, pod: Pod, recorded: Collection[str]) -> Pod:
        """The pod without what such a rule added. `recorded` has the words of each change that was made to it."""

    def every_default(self) -> Iterable[Change]:
        """Each default that some pod could get."""
        return self.defaults(Pod(), frozenset())

    def default_labels(self) -> Iterable[str]:
        """The pod labels that decide whether a pod gets a default."""
        return ()

    def barriers(self, pod: Pod, imposed: Imposed) -> Iterable[Breach]:
        """For `explain`: the breaches by the tolerations and selectors with which the pod would reach a node."""
        return ()

    def class_patterns(self) -> Iterable[str]:
        """The names and patterns of PriorityClasses that it tells apart."""
        return ()

    def priority_bounds(self) -> tuple[int, int]:
        return -INT32, INT32

    # Checks of one policy

    def dead_entries(self) -> Iterable[tuple[Path, str]]:
        """The `required` and `allowed` entries that `denied` covers wholly: each one's path in the rule, and text."""
        return ()

    def objections_to_default(self, pod: Pod) -> Iterable[Breach]:
        """Why it rejects the one default that the pod has. That the pod lacks everything else is no objection."""
        return (breach for breach in self.breaches(pod, frozenset()) if breach.key != "required")

    def platform_problems(self, platform: Platform) -> Iterable[Problem]:
        """The entries that this cluster gives no meaning, by their paths in the rule."""
        return ()

    def node_requirements(self) -> Iterable[tuple[Path, Requirement]]:
        """What it makes true of the node of a pod that asks for nothing, by paths in the rule."""
        return ()

    def contradictions(self, siblings: Mapping[str, "Rule"]) -> Iterable[Contradiction]:
        """Any other reason why no pod could satisfy it beside `siblings`, the rules of its policy."""
        return ()

    def hints(
        self, siblings: Mapping[str, "Rule"], imposed: Iterable[Requirement] | None, classes: Classes | None
    ) -> Iterable[Hint]:
        """`imposed` is what other policies add to all of its pods. That and `classes` are None if they are unknown."""
        return ()


@keep_last_result
def own_terms(pod: Pod, imposed: Imposed) -> Sequence[NodeTerm]:
    """The required node affinity that the pod's author wrote. A term that was only imposed or pinned drops out."""
    terms = []
    for term in paced(pod.required_terms):
        own = NodeTerm(
            tuple(requirement for requirement in term.expressions if requirement not in imposed),
            tuple(requirement for requirement in term.fields if requirement != pod.pin),
        )
        if term.empty or not own.empty:
            terms.append(own)
    return terms


def section(parent: Json, *path: str) -> Json:
    """The mapping at a path, copied on the way down, so that editing it leaves the original manifest as it was."""
    for name in path:
        child = parent[name] = dict(parent.get(name) or {})
        parent = child
    return parent


def extend(parent: Json, name: str, items: Iterable[Json]) -> None:
    parent[name] = [*(parent.get(name) or ()), *items]
