"""PodDisruptionBudgets, and the evictions that have been planned but that their status does not show yet."""

from dataclasses import dataclass, field

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.objects.constraints import label_selector


@dataclass(eq=False)
class Budget:
    """One PodDisruptionBudget, with the evictions that its status has yet to count."""

    selector: Selector = field(default_factory=Selector)
    allowed: int = 0
    spares_unready: bool = False  # the Eviction API lets a pod that is not Ready go for free
    in_flight: set[Pod] = field(default_factory=set)
    evicted: set[Pod] = field(default_factory=set)

    @property
    def left(self) -> int:
        return self.allowed - len(self.in_flight) - len(self.evicted)

    def charges_for(self, pod: Pod) -> bool:
        return not (pod.unready and self.spares_unready)


class Budgets:
    """Owns every budget, by namespace and name."""

    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}

    def covering(self, pod: Pod) -> list[Budget]:
        """The budgets that select the pod. The Eviction API consults none for a pod in the phase Pending."""
        budgets = self._by_namespace.get(pod.info.namespace) if pod.started else None
        return [each for each in budgets.values() if each.selector.matches(pod.info.labels)] if budgets else []

    def update(self, namespace: str, name: str, raw: Json | None) -> Budget | None:
        """Takes in a budget, or its deletion. Returns it if it may now allow an eviction that it did not."""
        if raw is None:
            removed = self._by_namespace.get(namespace, {}).pop(name, None)
            if not self._by_namespace.get(namespace):
                self._by_namespace.pop(namespace, None)
            return removed
        spec, status = raw.get("spec") or {}, raw.get("status") or {}
        budget = self._by_namespace.setdefault(namespace, {}).setdefault(name, Budget())
        left, selector, spared_unready = budget.left, budget.selector, budget.spares_unready
        current = status.get("observedGeneration", 0) >= raw["metadata"].get("generation", 0)
        budget.selector = label_selector(spec.get("selector"))
        budget.allowed = int(status.get("disruptionsAllowed", 0)) if current else 0
        budget.spares_unready = spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow" or (
            status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
        )
        budget.in_flight = {pod for pod in budget.in_flight if pod.name not in (status.get("disruptedPods") or ())}
        budget.evicted.clear()
        looser = budget.left > left or budget.spares_unready > spared_unready or budget.selector != selector
        return budget if looser else None

    def spend(self, pod: Pod) -> None:
        """Charges an eviction that is being sent to the budgets that select the pod."""
        for budget in self.covering(pod):
            if budget.charges_for(pod):
                budget.in_flight.add(pod)

    def settle(self, pod: Pod, evicted: bool) -> list[Budget]:
        """Ends what `spend` began, and returns the budgets that have more left for it."""
        charged = [each for each in self._by_namespace.get(pod.info.namespace, {}).values() if pod in each.in_flight]
        for budget in charged:
            budget.in_flight.remove(pod)
            if evicted:
                budget.evicted.add(pod)
        return [] if evicted else charged
