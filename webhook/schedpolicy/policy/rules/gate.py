"""What a rule tells the compiler of gates: CEL that is true only of a new pod on which the rule has nothing to say."""

from typing import NamedTuple

from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of, any_of, atom, literal, negated, one_of
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod_cel import REQUIRED_TERMS, expressions_of, values_of


class Proof(NamedTuple):
    """The CEL by which a gate tells that one rule has nothing to say to a new pod."""

    complies: Cel = TRUE  # `breaches` finds nothing; the pod has been validated
    complete: Cel = TRUE  # no default or node requirement would change it; it may not have been validated yet
    unmerged: Cel = TRUE  # `without_merged_labels` leaves it as it is


class Setting(NamedTuple):
    """What a rule's CEL must know of the cluster and of other policies. Its expression is `e`."""

    platform: Platform
    imposed: frozenset[Requirement]  # those that the rule surely does not hold against the pod's author
    imposed_keys: frozenset[str]  # those of every requirement that it may not

    def is_imposed(self) -> Cel:
        return any_of(
            *(
                all_of(
                    one_of("e.key", [key]),
                    one_of("e.operator", [operator]),
                    atom(f"{values_of('e').text} == {literal(listed)}"),
                )
                for key, operator, listed in sorted(self.imposed)
            )
        )

    def has_own(self, wanted: Cel = TRUE) -> Cel:
        """Returns CEL for a pod whose required node affinity has such an expression that counts as the author's."""
        own = all_of(wanted, negated(one_of("e.key", self.imposed_keys)))
        return REQUIRED_TERMS.some("t", expressions_of("t").some("e", own))


class GatedRule:
    """The part of a rule that the compiler of gates calls."""

    def proof(self, setting: Setting) -> Proof | None:
        """Returns how a gate can tell that a new pod needs no call for this rule. With None, each of its pods calls."""
        return None
