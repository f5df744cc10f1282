"""The two questions of `node_constraints` in CEL, for the ways in which pods usually state their constraints."""

from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.objects.cel import Cel, all_of, any_of, atom, has_key, literal, meets, negated, one_of
from schedpolicy.policy.objects.pod_cel import (
    MAX_ITEMS,
    NODE_SELECTOR,
    REQUIRED_TERMS,
    expressions_of,
    fields_of,
    values_of,
)

_NEGATIVE = ("NotIn", "DoesNotExist")


def operator(expression: str, *names: str) -> Cel:
    return one_of(f"{expression}.operator", names)


def implied(requirement: Requirement) -> Cel:
    """Returns CEL for a pod whose `nodeSelector`, or else each of whose required terms, implies the requirement."""
    selected = has_key(NODE_SELECTOR.text, requirement.key)
    stated = expressions_of("t").some("e", all_of(one_of("e.key", [requirement.key]), _implies(requirement)))
    return any_of(
        all_of(selected, meets(NODE_SELECTOR.text, requirement)),
        all_of(negated(selected), negated(REQUIRED_TERMS.empty), REQUIRED_TERMS.every("t", stated)),
    )


def _implies(requirement: Requirement) -> Cel:
    own, listed = values_of("e"), one_of("v", requirement.values)
    if requirement.operator == "In":
        return all_of(operator("e", "In"), own.every("v", listed))
    if requirement.operator == "NotIn":
        excludes = (atom(f"{literal(value)} in {own.text}", MAX_ITEMS) for value in requirement.values)
        return any_of(
            all_of(operator("e", "NotIn"), own.short, *excludes),
            all_of(operator("e", "In"), own.every("v", negated(listed))),
            operator("e", "DoesNotExist"),
        )
    return operator("e", *{"Exists": ("In", "Exists"), "DoesNotExist": ("DoesNotExist",)}[requirement.operator])


def _accepts(expression: str, value: str) -> Cel:
    listed = f"({value} in {values_of(expression).text})"
    by_list = atom(f'{listed} == ({expression}.operator == "In")', MAX_ITEMS)
    return any_of(operator(expression, "Exists"), all_of(operator(expression, "In", "NotIn"), by_list))


def _possible_term() -> Cel:
    """Returns CEL for a term that some node could match.

    Each key has a value that suits all its expressions: the selector's, or the first of its shortest `In`.
    """
    own, other_key = values_of("e").text, atom("f.key != e.key")
    shorter = atom(f'f.key == e.key && f.operator == "In" && size({values_of("f").text}) < size({own})')
    listed = all_of(
        atom(f"size({own}) > 0"),
        any_of(
            expressions_of("t").every("f", any_of(other_key, _accepts("f", "e.values[0]"))),
            expressions_of("t").some("f", shorter),
        ),
    )
    absent = expressions_of("t").every("f", any_of(other_key, operator("f", *_NEGATIVE)))
    selected = atom(f"e.key in {NODE_SELECTOR.text}")
    free = any_of(
        all_of(operator("e", "In"), listed),
        operator("e", "NotIn", "Exists"),
        all_of(operator("e", "DoesNotExist"), absent),
    )
    suits = any_of(all_of(selected, _accepts("e", "object.spec.nodeSelector[e.key]")), all_of(negated(selected), free))
    return all_of(
        atom(f"size({fields_of('t').text}) <= 1 && size({fields_of('t').text}) + size({expressions_of('t').text}) > 0"),
        expressions_of("t").every("e", values_of("e").short),
        expressions_of("t").every("e", suits),
    )


# Some node could meet the hard constraints. Only for a pod that the API server has validated.
POSSIBLE = any_of(REQUIRED_TERMS.empty, REQUIRED_TERMS.some("t", _possible_term()))
