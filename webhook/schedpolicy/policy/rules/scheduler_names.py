"""`schedulerNames`: the schedulers that a pod may name, and the one that it gets by default."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.policy.objects.cel import negated, one_of, text_field
from schedpolicy.policy.objects.pod import DEFAULT_SCHEDULER, PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Imposed, PodChange
from schedpolicy.policy.rules.base import Contradiction, Rule
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names

# The names that a pod arrives with if its author wrote none. GKE's optimize-utilization profile writes the second.
UNSET = (DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler")


@dataclass(frozen=True)
class SetScheduler(PodChange):
    name: str
    slot = ("schedulerNames", "")

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return pod if self.name == pod.scheduler else pod._replace(scheduler=self.name)

    def write(self, manifest: Json) -> None:
        manifest["spec"]["schedulerName"] = self.name

    def __str__(self) -> str:
        return f"schedulerName {quote(self.name)}"


class SchedulerNames(Names):
    name = "schedulerNames"
    path = ("spec", "schedulerName")
    unset = UNSET

    def values(self, pod: PolicyPod) -> Iterable[tuple[str, str | None]]:
        return (("spec.schedulerName", pod.scheduler),)

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        # The API server fills the name in first, so a pod that chose default-scheduler looks like one that did not.
        return (SetScheduler(self.default),) if self.default and pod.scheduler in UNSET else ()

    def proof(self, setting: Setting) -> Proof:
        name = text_field("object.spec", "schedulerName", DEFAULT_SCHEDULER)
        replaced = [each for each in UNSET if each != self.default] if self.default else []
        return Proof(self.permits(name), negated(one_of(name, replaced)))

    @classmethod
    def with_value(cls, pod: PolicyPod, value: str) -> PolicyPod:
        return pod._replace(scheduler=value)

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        return pod._replace(scheduler=DEFAULT_SCHEDULER) if str(SetScheduler(pod.scheduler)) in recorded else pod

    def contradictions(self, siblings: Mapping[str, Rule]) -> Iterator[Contradiction]:
        if key := self.forbids_all():
            yield Contradiction((self.name, key), (self.name, key), "every pod has a scheduler, but none may")
