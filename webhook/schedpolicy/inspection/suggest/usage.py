"""What a group of namespaces uses, and the tightest short rules that allow it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from schedpolicy.api.evictions import BUDGET
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_VALUE, quote
from schedpolicy.inspection.findings import Workload
from schedpolicy.policy.objects.pod import DEFAULT_GRACE_SECONDS, OUTAGE_SECONDS, PolicyPod
from schedpolicy.policy.rules.node_group import EVERY, asks
from schedpolicy.policy.rules.tolerations import Taints

MAX_VALUES = 12  # of one label or taint; past this, the rule allows any value, so that it stays short
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Usage:
    """Owns all that a group's pods use, as admission would leave them. Its `rules` always allow each of those pods."""

    def __init__(self) -> None:
        self.dangers = defaultdict[str, set[Workload]](set)  # by what they do
        self.classes: set[str | None] = set()
        self.longest_deadline: float = 0
        self._schedulers, self._blockers, self._taints = set[str](), set[str](), set[Taints]()
        self._selected = defaultdict[str, set[str]](set)
        self._grace, self._stay = DEFAULT_GRACE_SECONDS, float(OUTAGE_SECONDS)

    def add(self, workload: Workload, pod: PolicyPod) -> None:
        self.classes.add(pod.priority_class)
        self.longest_deadline = max(self.longest_deadline, pod.deadline or math.inf)
        self.allow(pod)
        for danger in _dangers(pod):
            self.dangers[danger].add(workload)

    def add_budget(self, budget: Workload) -> None:
        """Takes a PodDisruptionBudget that allows no eviction."""
        self._blockers.add(BUDGET)
        self.dangers["allows no eviction, which blocks a drain"].add(budget)

    def allow(self, pod: PolicyPod) -> None:
        """Widens the rules for a pod, which need not be any workload's."""
        self.classes.update(filter(None, [pod.priority_class]))
        self._schedulers.add(pod.scheduler)
        self._blockers.update(pod.blockers)
        self._taints.update(Taints.tolerated_by(each)._replace(comparison=None) for each in pod.tolerations)
        self._taints.update(Taints(*taint) for taint in pod.skipped_taints)
        self._taints.update([Taints(EVERY)] * pod.node_missing)
        for key, value in pod.node_selector.items():
            self._selected[key].add(value)
        for requirement in (r for term in (*pod.required_terms, *pod.preferred_terms) for r in term.expressions):
            for value in asks(requirement):
                self._selected[requirement.key].add(value)
        self._grace, self._stay = max(self._grace, pod.grace_seconds), max(self._stay, pod.outage_seconds)

    def rules(self, may_exist: Callable[[str], bool]) -> Json:
        """The rules, without any default. One that would have to allow everything is left out."""
        # `check` takes a name that no class has for a slip, so a class that is gone is written as a pattern.
        classes = [name if may_exist(name) else f"{name}*" for name in sorted(filter(None, self.classes))]
        taints = self._taint_entries()
        rules = {
            "priorityClassNames": {"allowed": classes},
            "schedulerNames": {"allowed": sorted(self._schedulers)},
            "tolerations": None if taints == [{"key": EVERY}] else {"allowed": taints},
            "nodeSelectors": {"allowed": {key: _values(self._selected[key]) for key in sorted(self._selected)}},
            "terminationGracePeriodSeconds": {"max": self._grace},
            "tolerationSeconds": None if self._stay == math.inf else {"max": int(self._stay)},
            "evictionBlockers": {"allowed": sorted(self._blockers)},
        }
        return {name: rule for name, rule in rules.items() if rule}

    def _taint_entries(self) -> list[Json]:
        """An entry for each set of taints that no other one contains."""
        values = defaultdict[tuple[str, str], set[str]](set)
        for key, value, effect, _ in self._taints:
            values[key, effect].add(EVERY if value is None else value)
        merged = {
            Taints(key, None if value == EVERY else value, effect)
            for (key, effect), own in values.items()
            for value in _values(own)
        }
        kept = (each for each in merged if not any(wider in merged for wider in _wider(each)))
        fields = ({"key": each.key, "value": each.value, "effect": each.effect or None} for each in kept)
        return sorted(({name: value for name, value in each.items() if value is not None} for each in fields), key=str)


def _values(values: set[str]) -> list[str]:
    listable = len(values) <= MAX_VALUES and all(map(LABEL_VALUE.accepts, values))
    return sorted(values) if listable else [EVERY]


def _wider(taints: Taints) -> set[Taints]:
    """The other sets of taints that a toleration can have, and that contain this one."""
    keys, values, effects = (taints.key, EVERY), (taints.value, None), (taints.effect, "")
    return {Taints(key, value, effect) for key in keys for value in values for effect in effects} - {taints}


def _dangers(pod: PolicyPod) -> Iterator[str]:
    if (pod.priority_class or "").startswith("system-"):
        yield f"has the system class {pod.priority_class}, which outranks every tenant"
    for toleration in pod.tolerations:
        if not toleration.key:
            yield " ".join(filter(None, ("tolerates every", toleration.effect, "taint, so no pool is closed to it")))
        elif toleration.key in _CONTROL_PLANE:
            yield "tolerates the control plane's taint"
    if pod.node_missing:
        yield f"names the node {quote(pod.node_name)}, which does not exist, so no rule on tolerations can admit it"
    elif pod.skipped_taints:
        yield "names its node, and so skips that node's taints"
    if pod.outage_seconds == math.inf and all(toleration.key for toleration in pod.tolerations):
        yield "stays on a node that is down for ever"
    yield from (f"blocks a drain with {name}" for name in pod.blockers)
