"""Works out the defaults that the API server may give a namespace's pods by itself.

A plan has what the real evaluator gives a pod that states nothing. It may leave a default out, because the gates then
find the pod unsettled and the webhook starts afresh. It must never have one that the webhook would not give.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from schedpolicy.api.names import NAMESPACE_NAME_LABEL
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import candidates
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.patch import MAX_ANNOTATION
from schedpolicy.policy.gates.proofs import why_uncompiled
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import PodChange
from schedpolicy.policy.rules.node_selectors import SelectNodes
from schedpolicy.policy.rules.nodes import Confine
from schedpolicy.policy.rules.priority_class_names import SetClass
from schedpolicy.policy.rules.queues import SetQueue
from schedpolicy.policy.rules.scheduler_names import SetScheduler
from schedpolicy.policy.rules.tolerations import AddTolerations
from schedpolicy.policy.variables import labels_read

MAX_TOLERATIONS = 8  # for one key; the annotation must list them all, or the webhook could not take them back


class Slot(StrEnum):
    """The part of a pod that a step fills."""

    CLASS = "class"
    SCHEDULER = "scheduler"
    QUEUE = "queue"
    SELECTOR = "selector"
    TOLERATION = "toleration"
    NODES = "nodes"


class NativeStep(NamedTuple):
    """One default, as texts."""

    slot: Slot
    line: str  # of the `defaulted` annotation; empty if the step before has it
    arguments: tuple[str, ...]  # a name, or a key and what belongs to it


class Plan(NamedTuple):
    """The native defaults of a namespace, or the reason why it has none."""

    steps: tuple[NativeStep, ...] = ()
    obstacle: str = ""


def plan(policies: Sequence[Policy], classes: Classes) -> Plan:
    """Returns the plan for a namespace that these policies bind, as `PolicyIndex.bound` gives them."""
    policies = enforced(policies)
    adding = [policy for policy in policies if policy.adds]
    if not adding:
        return Plan()
    for policy in policies:
        if why := _why_hard(policy):
            return Plan(obstacle=f"{policy.id}: {why}")
    trial = candidates(adding)[0].edit(PolicyPod(), classes)
    if not trial.holds or evaluate.admit(PolicyPod(), policies, classes).conflicts:
        return Plan(obstacle="the policies conflict")
    if len("\n".join(map(str, trial.edits))) > MAX_ANNOTATION:
        return Plan(obstacle="the defaults are too many")
    return Plan(tuple(step for edit in trial.edits for step in _steps(edit.change, str(edit))))


def left_to_the_webhook(policy: Policy) -> list[str]:
    """Returns the names of the policy's rules that have a default which no plan has."""
    rules = sorted(policy.rules.items())
    return [name for name, rule in rules if not all(any(_steps(change, "")) for change in rule.every_default())]


def deciding_labels(policies: Iterable[Policy]) -> frozenset[str]:
    """Returns the keys of the namespace labels on which a plan can depend."""
    keys: set[str] = set()
    for policy in enforced(list(policies)):
        if policy.namespace_selector:
            keys.update(requirement.key for requirement in policy.namespace_selector.requirements)
        keys.update(labels_read(policy.templates))
    return frozenset(keys - {NAMESPACE_NAME_LABEL})


def _why_hard(policy: Policy) -> str | None:
    """Returns why the policy makes a pod's defaults depend on more than its namespace, if it does.

    `excludeDaemonSets` does not: no plan touches a pod that the DaemonSet controller creates.
    """
    if policy.exceptions:
        return "it has an exception"
    if policy.adds and policy.has_selector:
        return "it gives defaults to only some pods"
    return why_uncompiled(policy)


def _steps(change: PodChange, line: str) -> Iterator[NativeStep]:
    """Yields the steps that make a change. There are none for one that is left to the webhook."""
    match change:
        case SetClass(name):
            yield NativeStep(Slot.CLASS, line, (name,))
        case SetScheduler(name):
            yield NativeStep(Slot.SCHEDULER, line, (name,))
        case SetQueue(name):
            yield NativeStep(Slot.QUEUE, line, (name,))
        case SelectNodes(key, value):
            yield NativeStep(Slot.SELECTOR, line, (key, value))
        case Confine(requirement):
            key, operator, values = requirement
            yield NativeStep(Slot.NODES, line, (key, operator, ",".join(values)))
        case AddTolerations(key, tolerations) if key and len(tolerations) <= MAX_TOLERATIONS:
            for index, toleration in enumerate(tolerations):
                seconds = "" if toleration.seconds is None else str(toleration.seconds)
                yield NativeStep(Slot.TOLERATION, "" if index else line, (*toleration[:4], seconds))
