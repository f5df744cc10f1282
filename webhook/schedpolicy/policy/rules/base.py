"""`Rule`, which has one part for each caller.

| part | in | asked by |
|---|---|---|
| `AdmissionRule` | `admission.py` | the evaluator |
| `AnalysedRule` | here | conflicts, shadowing, repairs and audits |
| `CheckedRule` | here | validation and `check` |
| `GatedRule` | `gate.py` | the compiler of gates |

Their defaults suit a rule that a plain pod satisfies and that adds nothing to pods.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.crds.schema import INT32
from schedpolicy.crds.validation import Path, Problem
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.last_result import keep_last_result
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import AdmissionRule, Breach, Group, Imposed, PodChange
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import GatedRule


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
    base: PolicyPod  # has only what the policies add to the pod in question, and a witness must keep that
    defaulted: bool  # whether the policies put anything into `base`
    classes: Classes


class AnalysedRule(AdmissionRule):
    """The part of a rule that conflicts, shadowing, repairs and audits call."""

    reads_class: ClassVar[Literal["name", "value"] | None] = None  # what it judges of the pod's PriorityClass
    judges_defaults_of: ClassVar[Group] = ()  # the rules whose defaults can change its verdict
    met_by_node: ClassVar[bool] = False  # whether a running pod meets it by being on a node that matches `imposed`

    @classmethod
    def witnesses(cls, search: Search) -> Iterable[PolicyPod]:
        """Yields pods to try on the whole group. If any pod at all could satisfy it, one of these must."""
        return (search.base,)

    def no_stricter_than(self, other: Self) -> bool:
        """Whether it admits every pod that the other does, each with its own default. When in doubt, it says no."""
        return False

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence["Rule"]) -> Iterable[Step]:
        """Yields edits that could help a pod to satisfy the group's `rules`, the mildest first."""
        return ()

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        """Returns the pod without what such a rule added. `recorded` has the words of each change made to it."""
        return pod

    @classmethod
    def summary(cls, raw: Json) -> Json:
        """Returns what `explain` shows of the rule: a row for each key."""
        return raw

    def every_default(self) -> Iterable[PodChange]:
        """Yields each default that some pod could get."""
        return self.defaults(PolicyPod(), frozenset())

    def default_labels(self) -> Iterable[str]:
        """Yields the pod labels that decide whether a pod gets a default."""
        return ()

    def class_patterns(self) -> Iterable[str]:
        """Yields the names and patterns of PriorityClasses that it tells apart."""
        return ()

    def priority_bounds(self) -> tuple[int, int]:
        """Returns the lowest and the highest priority that it permits."""
        return -INT32, INT32


class CheckedRule(AdmissionRule):
    """The part of a rule that validation and `check` call, to find what is wrong within one policy."""

    default_checked_by: ClassVar[Group] = ()  # the other rules of its policy that must permit its default
    only_for_batch: ClassVar[bool] = False  # whether it would end or deny the pods of a Deployment

    def dead_entries(self) -> Iterable[tuple[Path, str]]:
        """Yields the path and the text of each `required` or `allowed` entry that `denied` covers wholly."""
        return ()

    def objections_to_default(self, pod: PolicyPod) -> Iterable[Breach]:
        """Yields why it rejects the one default that the pod has. That the pod lacks all else is no objection."""
        return (breach for breach in self.breaches(pod, frozenset()) if breach.key != "required")

    def platform_problems(self, platform: Platform) -> Iterable[Problem]:
        """Yields the entries that this cluster gives no meaning, by their paths in the rule."""
        return ()

    def node_requirements(self) -> Iterable[tuple[Path, Requirement]]:
        """Yields what it makes true of the node of a pod that asks for nothing, by paths in the rule."""
        return ()

    def contradictions(self, siblings: Mapping[str, "Rule"]) -> Iterable[Contradiction]:
        """Yields any other reason why no pod could satisfy it beside `siblings`, the rules of its policy."""
        return ()

    def hints(
        self, siblings: Mapping[str, "Rule"], imposed: Iterable[Requirement] | None, classes: Classes | None
    ) -> Iterable[Hint]:
        """Yields what is legal in the rule, but seldom meant.

        `imposed` is what other policies add to all of its pods. That and `classes` are None if they are unknown.
        """
        return ()


class Rule(AnalysedRule, CheckedRule, GatedRule):
    """One entry of `spec.rules`, compiled. Instances never change, and know nothing of their policy.

    A new rule is a subclass in a file of its own, listed in `registry.py`, with a schema in `crds/policy_schema.py`.
    It needs only `__init__` and `breaches`. Most start from one of three shapes: `Limit`, `Names` or `EntryList`.
    """

    @classmethod
    def among(cls, rules: Iterable["Rule"]) -> list[Self]:
        """Returns the rules that are of this type."""
        return [rule for rule in rules if isinstance(rule, cls)]


@keep_last_result
def own_terms(pod: PolicyPod, imposed: Imposed) -> Sequence[NodeTerm]:
    """Returns the required node affinity that the pod's author wrote. A term only imposed or pinned drops out."""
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
    """Returns the mapping at a path, copied on the way down, so that editing it leaves the original as it was."""
    for name in path:
        child = parent[name] = dict(parent.get(name) or {})
        parent = child
    return parent


def extend(parent: Json, name: str, items: Iterable[Json]) -> None:
    parent[name] = [*(parent.get(name) or ()), *items]
