"""`evictionBlockers`: the annotations and the budgets by which a tenant may keep its pods from being evicted."""

from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.api.evictions import BLOCKING_VALUES, BUDGET, blocking_annotations
from schedpolicy.policy.objects.cel import Cel, all_of, any_of, atom, literal, negated, one_of
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names


class EvictionBlockers(Names):
    name = "evictionBlockers"

    def values(self, pod: PolicyPod) -> Iterator[tuple[str, str | None]]:
        yield from (("an annotation that blocks the pod's eviction", name) for name in pod.blockers)
        if pod.budget:
            yield f"{pod.budget}, so no pod could be evicted; the blocker", BUDGET

    def proof(self, setting: Setting) -> Proof:
        return Proof(all_of(*(_does_not_block(name) for name in BLOCKING_VALUES if self.objection(name))))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        return (step for name in BLOCKING_VALUES for step in draft.remove("metadata", "annotations", name))


def _does_not_block(name: str) -> Cel:
    """Returns CEL for a pod that lacks the annotation, or has the `true` or `false` that does not block."""
    value = f"object.metadata.?annotations[?{literal(name)}]"
    harmless = [each for each in ("true", "false") if not blocking_annotations({name: each})]
    return any_of(negated(atom(f"{value}.hasValue()")), one_of(f'{value}.orValue("")', harmless))
