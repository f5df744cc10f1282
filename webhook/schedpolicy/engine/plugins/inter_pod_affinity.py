"""Required pod affinity and anti-affinity."""

from collections.abc import Iterator

from schedpolicy.engine.cache.pods import KEPT, LINGERING, PLACEHOLDER
from schedpolicy.engine.events import arrival, departure
from schedpolicy.engine.objects.constraints import PodTerm
from schedpolicy.engine.plugins.interface import Check, Plugin, Pod

_CAUSE = "not matching the pod's affinity to other pods"


class InterPodAffinity(Plugin):
    """Keeps a pod to the nodes that have, in each term's domain, a pod that matches all the terms."""

    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.affinity)

    def filter(self, pod: Pod) -> Iterator[Check]:
        cluster = self.cluster
        yield from self._beside(pod, cluster.seen)
        if cluster.later and cluster.lingering:
            # A lingering pod may stay, or go at any moment, so a plan must work in both cases.
            yield from self._beside(pod, cluster.seen & ~LINGERING)

    def _beside(self, pod: Pod, seen: int) -> Iterator[Check]:
        """Checks each term against the pods that have one of these occupancies."""
        topology, terms = self.cluster.topology, pod.info.constraints.affinity
        selection = terms[0].selection
        divisions = [topology.domains(term.topology_key) for term in terms]
        # Pods that only want each other could never start, so the first may go wherever the labels exist.
        first = topology.selects(selection, pod) and not any(
            topology.counts(selection, d, seen).any() for d in divisions
        )
        for domains in divisions:
            # A nominated pod may never come, so it does not satisfy the affinity.
            near = topology.counts(selection, domains, seen & ~KEPT) > 0
            passes = domains.inside if first else near.take(domains.codes)
            yield Check(passes, _CAUSE, (arrival(selection), departure(selection)))


class InterPodAntiAffinity(Plugin):
    """Keeps a pod from the pods that it avoids, and from those that avoid it."""

    def filter(self, pod: Pod) -> list[Check]:
        own = pod.info.constraints.anti_affinity
        # The labels of a placeholder's pod are not known yet.
        others = () if pod.stage is PLACEHOLDER else self.cluster.topology.repelling(pod)
        return [*map(self._avoids, own), *map(self._is_avoided, others)] if own or others else []

    def _avoids(self, term: PodTerm) -> Check:
        return Check(
            self.cluster.topology.around(term.selection, term.topology_key, self.cluster.seen) == 0,
            "not matching the pod's anti-affinity",
            (departure(term.selection),),
            lambda other: self.cluster.topology.selects(term.selection, other),
        )

    def _is_avoided(self, term: PodTerm) -> Check:
        return Check(
            self.cluster.topology.around(term, term.topology_key, self.cluster.seen) == 0,
            "ruled out by another pod's anti-affinity",
            (departure(term),),
            lambda other: term in other.info.constraints.anti_affinity,
            personal=True,
        )
