"""`nodeNames`: the nodes that a pod may name. `spec.nodeName` skips the scheduler, and with it most taints."""

from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.policy.objects.cel import all_of, any_of, negated, text_field
from schedpolicy.policy.objects.node_constraints_cel import operator
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.pod_cel import PINNED, PREFERRED_TERMS, every_required_term, fields_of, values_of
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.draft import NODE_NAME, Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names
from schedpolicy.policy.rules.node_group import NodeRule


class NodeNames(NodeRule, Names):
    name = "nodeNames"
    path = NODE_NAME

    def values(self, pod: PolicyPod) -> Iterator[tuple[str, str | None]]:
        yield "spec.nodeName", pod.node_name
        required = [field for term in pod.required_terms for field in term.fields if field != pod.pin]
        for field in (*required, *(field for term in pod.preferred_terms for field in term.fields)):
            if field.operator == "In":
                yield from (("a node in spec.affinity.nodeAffinity matchFields", name) for name in field.values)

    def proof(self, setting: Setting) -> Proof:
        permitted = any_of(negated(operator("f", "In")), values_of("f").every("v", self.permits("v")))
        required = any_of(every_required_term(fields_of("t").every("f", permitted)), PINNED)
        preferred = PREFERRED_TERMS.every("t", fields_of("t.preference").every("f", permitted))
        return Proof(all_of(self.permits_optional(text_field("object.spec", "nodeName")), required, preferred))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        return draft.remove(*cls.path)  # `nodes`, which is in its group, offers to remove `matchFields`
