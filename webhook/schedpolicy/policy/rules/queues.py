"""`queues`: the queues that a pod may join by its label, and the one that it joins by default."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

from schedpolicy.api.names import QUEUE_LABEL, TASK_GROUPS, Json
from schedpolicy.api.syntax import quote
from schedpolicy.policy.objects.cel import TRUE, all_of, literal, negated, one_of
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.pod_cel import NAMES_NO_NODE
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import AdmissionRule, Breach, Imposed, PodChange
from schedpolicy.policy.rules.base import Rule, section
from schedpolicy.policy.rules.draft import NODE_NAME, Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names
from schedpolicy.policy.rules.node_names import NodeNames


@dataclass(frozen=True)
class SetQueue(PodChange):
    name: str
    slot = ("queues", "")

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return pod._replace(labels={**pod.labels, QUEUE_LABEL: self.name})

    def write(self, manifest: Json) -> None:
        section(manifest["metadata"], "labels")[QUEUE_LABEL] = self.name

    def __str__(self) -> str:
        return f"queue {quote(self.name)}"


class Queues(Names):
    """Judges a pod's queue label.

    A pod that names its node never meets the scheduler, so no queue's `max` would stop it. This rule therefore denies
    such a pod, unless its policy has a `nodeNames` rule to decide that.
    """

    name = "queues"
    path = ("metadata", "labels", QUEUE_LABEL)

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        self._has_keys = self._denies_node_name = bool(raw)

    def beside(self, siblings: Mapping[str, AdmissionRule]) -> Self:
        rule = copy(self)
        rule._denies_node_name = self._has_keys and NodeNames.name not in siblings
        return rule

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        yield from super().breaches(pod, imposed)
        if pod.node_name and self._denies_node_name:
            finding = f"spec.nodeName is {quote(pod.node_name)}, which skips the scheduler and so every queue's max"
            cure = "choose the node with node affinity, or have a nodeNames rule added to this policy"
            yield Breach("nodeName", finding, cure)

    def no_stricter_than(self, other: Self) -> bool:
        return self._denies_node_name <= other._denies_node_name and super().no_stricter_than(other)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        return (*super().repairs(draft, rules), *draft.remove(*NODE_NAME))

    def values(self, pod: PolicyPod) -> Iterable[tuple[str, str | None]]:
        return ((f"the label {QUEUE_LABEL}", pod.labels.get(QUEUE_LABEL)),)

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        return (SetQueue(self.default),) if self.default and QUEUE_LABEL not in pod.labels else ()

    def proof(self, setting: Setting) -> Proof:
        name = f'object.metadata.?labels[?{literal(QUEUE_LABEL)}].orValue("")'
        complies = all_of(self.permits_optional(name), NAMES_NO_NODE if self._denies_node_name else TRUE)
        return Proof(complies, negated(one_of(name, [""])) if self.default else TRUE)

    @classmethod
    def with_value(cls, pod: PolicyPod, value: str) -> PolicyPod:
        return pod._replace(labels={**pod.labels, QUEUE_LABEL: value})

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        if str(SetQueue(pod.labels.get(QUEUE_LABEL, ""))) not in recorded:
            return pod
        return pod._replace(labels={key: value for key, value in pod.labels.items() if key != QUEUE_LABEL})

    def update_breaches(self, old: PolicyPod, new: PolicyPod) -> Iterator[Breach]:
        if self.default and QUEUE_LABEL in old.labels and QUEUE_LABEL not in new.labels:
            yield Breach("default", f"the label {QUEUE_LABEL} is removed", "a queue that it defaults must stay set")
        elif (
            self.default
            and QUEUE_LABEL not in new.labels
            and any("/" in name for name in new.resources - old.resources)
        ):
            # An update gets no default, so its task groups would hold extended resources outside the queue.
            yield Breach("default", f"{TASK_GROUPS} asks for more", f"set the label {QUEUE_LABEL} with it")
