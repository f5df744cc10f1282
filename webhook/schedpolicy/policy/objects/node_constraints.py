"""What a pod's hard node constraints mean: whether any node could meet them, and what they imply."""

from collections import defaultdict
from collections.abc import Iterable

from schedpolicy.api.selectors import NodeTerm, Requirement, integer
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.objects.last_result import keep_last_result
from schedpolicy.policy.objects.pod import PolicyPod

_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


class Label:
    """What one label can be under some requirements. A question costs the same however many of those there were."""

    __slots__ = ("_bounds", "_excluded", "_listed", "_optional")

    def __init__(self, requirements: Iterable[Requirement]) -> None:
        checkpoint()
        listed: set[str] | None = None
        excluded: set[str] = set()
        above, below, numeric, optional = -(2**63) - 1, 2**63, False, True
        for _, operator, values in requirements:
            if operator == "NotIn":
                excluded.update(values)
            elif operator == "DoesNotExist":
                listed = set()
            else:
                optional = False
                if operator == "In":
                    listed = set(values) if listed is None else listed.intersection(values)
                elif operator != "Exists":
                    numeric = True
                    if len(values) != 1 or (bound := integer(values[0])) is None:
                        listed = set()
                    else:
                        above, below = (max(above, bound), below) if operator == "Gt" else (above, min(below, bound))
        self._optional, self._excluded, self._bounds = optional, excluded, (above, below) if numeric else None
        # None stands for endless values. NotIn cannot exclude a number, which has many spellings: 6, 06, ...
        self._listed: set[str] | None = None if above + 1 < below else set()
        if listed is not None:
            self._listed = set(filter(self.accepts, listed)) if excluded or numeric else listed

    @property
    def possible(self) -> bool:
        """Whether the label can meet the requirements, by some value or by being absent."""
        return self._optional or self._listed is None or bool(self._listed)

    def accepts(self, value: str) -> bool:
        if self._listed is not None:
            return value in self._listed
        if self._bounds and ((number := integer(value)) is None or not self._bounds[0] < number < self._bounds[1]):
            return False
        return value not in self._excluded

    def implies(self, requirement: Requirement) -> bool:
        _, operator, values = requirement
        if operator == "NotIn":
            return not any(map(self.accepts, values))
        if operator == "Exists":
            return not self._optional
        if self._listed is None:
            return False
        return not self._optional and self._listed.issubset(values) if operator == "In" else not self._listed


def possible(requirements: Iterable[Requirement]) -> bool:
    """Whether one label can meet all these requirements, by some value or by being absent."""
    return Label(requirements).possible


def opposite(requirement: Requirement) -> Requirement:
    """Returns the requirement of a label selector that holds exactly when this one does not."""
    return requirement._replace(operator=_OPPOSITE[requirement.operator])


def by_key(requirements: Iterable[Requirement]) -> dict[str, list[Requirement]]:
    grouped = defaultdict(list)
    for requirement in requirements:
        grouped[requirement.key].append(requirement)
    return grouped


class Constraints:
    """A pod's `nodeSelector` and required node affinity, less the terms that no node could match."""

    def __init__(self, pod: PolicyPod) -> None:
        self._selector = pod.node_selector
        self._terms: list[dict[str, Label]] = [] if pod.required_terms else [{}]
        for term in paced(set(pod.required_terms)):
            labels = {key: Label(stated) for key, stated in by_key(term.expressions).items()}
            if _names_a_node(term) and all(map(self._can_have, labels, labels.values())):
                self._terms.append(labels)

    @property
    def possible(self) -> bool:
        return bool(self._terms)

    def imply(self, requirement: Requirement) -> bool:
        key = requirement.key
        if key in self._selector:
            return not self._terms or requirement.accepts(self._selector[key])
        return all(key in term and term[key].implies(requirement) for term in self._terms)

    def contradict(self, requirement: Requirement) -> bool:
        return self.imply(opposite(requirement))

    def _can_have(self, key: str, label: Label) -> bool:
        return label.accepts(self._selector[key]) if key in self._selector else label.possible


constraints_of = keep_last_result(Constraints)


def implies(given: Iterable[Requirement], wanted: Iterable[Requirement]) -> bool:
    """Whether all labels that meet the given requirements meet the wanted ones."""
    term = NodeTerm(tuple(given))
    return all(map(Constraints(PolicyPod(required_terms=() if term.empty else (term,))).imply, wanted))


def _names_a_node(term: NodeTerm) -> bool:
    return possible(term.fields) if term.fields else not term.empty
