"""`runtimeClassNames`: the RuntimeClasses that a pod may name, for instance to keep a tenant in a sandbox."""

from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.policy.objects.cel import text_field
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.draft import RUNTIME_CLASS, Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names


class RuntimeClassNames(Names):
    name = "runtimeClassNames"
    path = RUNTIME_CLASS

    def values(self, pod: PolicyPod) -> Iterable[tuple[str, str | None]]:
        return (("spec.runtimeClassName", pod.runtime_class),)

    def proof(self, setting: Setting) -> Proof:
        return Proof(self.permits_optional(text_field("object.spec", "runtimeClassName")))

    @classmethod
    def with_value(cls, pod: PolicyPod, value: str) -> PolicyPod:
        return pod._replace(runtime_class=value)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        """Yields the classes to switch to: only existing ones, if any is known, as the API server refuses others."""
        own = cls.among(rules)
        known = [*draft.remove(*cls.path), *(Step("set", cls.path, name) for name in sorted(draft.runtime_classes))]
        for step in known if draft.runtime_classes else super().repairs(draft, rules):
            if step.action == "remove" or not any(rule.objection(step.value) for rule in own):
                yield step
