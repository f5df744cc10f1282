"""`priorityClassNames`: the PriorityClasses that a pod may name, and the one that it gets by default."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from schedpolicy.api.names import DEFAULTED_ANNOTATION, Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of, any_of, atom, literal, negated, one_of, text_field
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.pod_cel import authored
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Imposed, PodChange
from schedpolicy.policy.rules.base import Contradiction, Hint, Rule, Search
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names
from schedpolicy.policy.rules.priority import CLASS_RULES, Priority


@dataclass(frozen=True)
class SetClass(PodChange):
    name: str
    slot = ("priorityClassNames", "")

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        if self.name == pod.priority_class:
            return pod
        found = classes.get(self.name)
        return pod._replace(priority_class=self.name, class_filled_in=False, priority=found.value if found else 0)

    def write(self, manifest: Json) -> None:
        # The API server resolved these two for the former class. It fills them in again only if they are absent.
        manifest["spec"].pop("priority", None)
        manifest["spec"].pop("preemptionPolicy", None)
        manifest["spec"]["priorityClassName"] = self.name

    def lacks_class(self, classes: Classes) -> bool:
        return classes.get(self.name) is None

    def __str__(self) -> str:
        return f"priorityClassName {quote(self.name)}"


def _recorded(name: str) -> Cel:
    """Returns CEL for a class that some policy has set. A forged record gains nothing: the author may name a class."""
    record = f'object.metadata.?annotations[?{literal(DEFAULTED_ANNOTATION)}].orValue("")'
    line = f'" set priorityClassName \\"" + {name} + "\\""'
    return atom(f"size({record}) <= 1024 && {record}.contains({line})", 4000)


class PriorityClassNames(Names):
    """Judges the name of a pod's class. A globalDefault that the author did not name counts as unset for a default."""

    name = "priorityClassNames"
    group = CLASS_RULES
    reads_class = "name"
    path = ("spec", "priorityClassName")

    def values(self, pod: PolicyPod) -> Iterable[tuple[str, str | None]]:
        return (("spec.priorityClassName", pod.priority_class),)

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        unset = pod.priority_class is None or pod.class_filled_in
        return (SetClass(self.default),) if self.default and unset else ()

    def proof(self, setting: Setting) -> Proof:
        name = text_field("object.spec", "priorityClassName")
        # A class that the client did not write may be the globalDefault, which counts as unset.
        chosen = all_of(negated(one_of(name, [""])), any_of(authored("priorityClassName"), _recorded(name)))
        complete = any_of(one_of(name, [self.default]), chosen) if self.default else TRUE
        return Proof(self.permits_optional(name), complete)

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        was_set = str(SetClass(pod.priority_class or "")) in recorded
        return pod._replace(priority_class=None, priority=0) if was_set else pod

    @classmethod
    def witnesses(cls, search: Search) -> Iterable[PolicyPod]:
        return Priority.witnesses(search)  # only a class that exists will do

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        return draft.remove(*cls.path)  # `priority`, which is in its group, offers each class that exists

    def class_patterns(self) -> Iterable[str]:
        return filter(None, (*self.patterns(), self.default))

    def contradictions(self, siblings: Mapping[str, Rule]) -> Iterator[Contradiction]:
        bounds = siblings.get(Priority.name)
        if bounds and not any(bounds.contradictions(siblings)) and (key := self.forbids_all()):
            for breach in bounds.breaches(PolicyPod(), frozenset()):
                reason = f"a pod may have no class, so its priority is 0; {breach.permitted}"
                yield Contradiction((self.name, key), (bounds.name, breach.key), reason)

    def hints(
        self, siblings: Mapping[str, Rule], imposed: Iterable[Requirement] | None, classes: Classes | None
    ) -> Iterator[Hint]:
        yield from super().hints(siblings, imposed, classes)
        for key, patterns in (("required", self.required), ("allowed", self.allowed), ("denied", self.denied)):
            if classes and patterns and (unknown := sorted(patterns.literals - classes.known.keys())):
                yield Hint(key, "unknown-class", f"no PriorityClass is named {listing(map(quote, unknown))}")
