"""Finds the PodDisruptionBudgets that allow no eviction, by what they say or by how few pods their workloads have."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from schedpolicy.api.evictions import BUDGET, why_no_eviction
from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import quote
from schedpolicy.inspection.findings import Workload
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.workloads.built_in import template_of

_SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")


@dataclass
class _Budget:
    workload: Workload
    selector: Selector | None  # None selects no pod
    min_available: int | str | None
    fault: str | None  # why it allows no eviction, however many pods there are
    pods: int = 0
    replicas: int = 0

    def finding(self) -> str | None:
        """Why it allows no eviction, if so. Its workloads' replicas count where they are known, and else its pods."""
        if self.fault or self.min_available is None or not (total := self.replicas or self.pods):
            return self.fault
        least = self.min_available
        needed = least if isinstance(least, int) else math.ceil(int(least.removesuffix("%")) * total / 100)
        return f"spec.minAvailable is {quote(least)}, and its workload has only {total:,}" if needed >= total else None


class Budgets:
    """Owns a count of the pods and replicas under each budget. Give it all budgets before any pod or template."""

    def __init__(self) -> None:
        self._by_namespace = defaultdict[str, list[_Budget]](list)

    def add(self, budget: Json) -> None:
        metadata, spec = budget["metadata"], budget.get("spec") or {}
        workload = Workload(metadata["namespace"], BUDGET, metadata["name"])
        selector = Selector.parse(spec["selector"]) if "selector" in spec else None
        found = _Budget(workload, selector, spec.get("minAvailable"), why_no_eviction(budget))
        self._by_namespace[workload.namespace].append(found)

    def count(self, found: Json) -> None:
        """Counts a pod that is live, or the replicas of a template."""
        if not (budgets := self._by_namespace.get(found["metadata"]["namespace"])):
            return
        labels = template_of(found)["metadata"].get("labels") or {}
        for budget in (each for each in paced(budgets) if each.selector and each.selector.matches(labels)):
            if found["kind"] in _SCALED:
                budget.replicas += found["spec"].get("replicas", 1)
            elif found["kind"] == "Pod" and "deletionTimestamp" not in found["metadata"]:
                budget.pods += 1

    def blocking(self) -> Iterator[tuple[Workload, str, bool]]:
        """Each budget that allows no eviction, with the reason, and whether admission would see that too."""
        every: Iterable[_Budget] = (each for own in self._by_namespace.values() for each in own)
        return ((each.workload, finding, bool(each.fault)) for each in every if (finding := each.finding()))
