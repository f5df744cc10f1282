"""What the rules on nodes share. They all read a pod's node constraints, so one witness has to suit them all."""

from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.objects.node_constraints import Label, by_key, implies
from schedpolicy.policy.objects.patterns import FRESH
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.admission import Imposed
from schedpolicy.policy.rules.base import Rule, Search

EVERY = "*"  # among a label's values


def asks(requirement: Requirement) -> Iterable[str]:
    """Yields the values that a requirement asks for."""
    if requirement.operator == "In":
        return requirement.values
    return () if requirement.operator in ("NotIn", "DoesNotExist") else (EVERY,)


class NodeRule(Rule):
    """A rule of the node group. It answers what a pod may ask for, so that one witness can be built for all."""

    group = ("nodes", "nodeSelectors", "nodeAffinities", "nodeNames")

    def permits_affinity(self, kind: str) -> bool:
        """Whether a pod may have `required`, or `preferred`, node affinity of its own."""
        return True

    def permits_label(self, key: str, value: str) -> bool:
        """Whether a pod may ask for nodes with this label."""
        return True

    def allowed_values(self, key: str) -> Iterable[str]:
        return ()

    @classmethod
    def witnesses(cls, search: Search) -> Iterator[PolicyPod]:
        """Builds, label by label, the pod that is most likely to pass. One term is enough."""
        base, rules = search.base, NodeRule.among(rule for rule, _ in search.rules)
        may_require = all(rule.permits_affinity("required") for rule in rules)
        may_prefer = all(rule.permits_affinity("preferred") for rule in rules)
        imposed = {requirement for rule in rules for requirement in rule.imposed}
        # The pod must imply each `nodes` requirement. The simplest way is to state it, if every policy permits that.
        term = {requirement for own in base.required_terms for requirement in own.expressions}
        judges = [(rule, unjudged) for rule, unjudged in search.rules if rule.judges_imposed]
        term.update(requirement for requirement in imposed - term if may_state(requirement, judges))
        selector, stated = dict(base.node_selector), by_key(term)
        for key, wanted in by_key(imposed.union(*(rule.demanded for rule in rules))).items():
            if key not in selector and not implies(stated[key], wanted):
                value, exclusion = _way_to_imply(key, stated[key], wanted, rules)
                selector.update({} if value is None else {key: value})
                term.update([exclusion] if exclusion and may_require else [])
        if may_require:
            term.add(Requirement(FRESH, "DoesNotExist"))
        yield base._replace(
            node_selector=selector,
            required_terms=(NodeTerm(tuple(term)),) if term else (),
            preferred_terms=base.preferred_terms or ((NodeTerm(),) if may_prefer else ()),
        )


def may_state(requirement: Requirement, judges: Sequence[tuple[Rule, Imposed]]) -> bool:
    """Whether every judge lets a pod have this requirement in its node affinity."""
    checkpoint()
    return all(
        rule.permits_affinity("required") and all(rule.permits_label(requirement.key, v) for v in asks(requirement))
        for rule in NodeRule.among(rule for rule, imposed in judges if requirement not in imposed)
    )


def _way_to_imply(
    key: str, stated: list[Requirement], wanted: list[Requirement], rules: Sequence[NodeRule]
) -> tuple[str | None, Requirement | None]:
    """Returns a `nodeSelector` value, or else a `NotIn`, that makes what is stated imply what is wanted."""
    values = {FRESH, *(value for requirement in (*stated, *wanted) for value in requirement.values)}
    values.update(value for rule in rules for value in rule.allowed_values(key))
    values.discard(EVERY)
    good = set(filter(Label((*stated, *wanted)).accepts, paced(values)))
    for value in sorted(good):
        if all(rule.permits_label(key, value) for rule in rules):
            return value, None
    # No fitting value may be asked for. `NotIn` counts as asking for nothing, so exclude the other values instead.
    return None, Requirement(key, "NotIn", tuple(sorted(values - good)))
