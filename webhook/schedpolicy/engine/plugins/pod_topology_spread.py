"""Topology spread. A hard constraint keeps a domain within `maxSkew` of the emptiest, and a soft one prefers it."""

from collections.abc import Iterator

import numpy as np

from schedpolicy.engine.cache.pods import ACTIVE, KEPT
from schedpolicy.engine.cache.topology_counts import Domains
from schedpolicy.engine.events import arrival, departure
from schedpolicy.engine.objects.constraints import NodeRules, Spread
from schedpolicy.engine.plugins.interface import Check, Cluster, Mask, Numbers, Plugin, Pod


class PodTopologySpread(Plugin):
    """Keeps a pod from the nodes on which it would break a `DoNotSchedule` constraint."""

    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.hard_spread)

    def filter(self, pod: Pod) -> Iterator[Check]:
        constraints = pod.info.constraints
        for spread in constraints.hard_spread:
            labelled = self.cluster.topology.domains(spread.topology_key).inside
            yield Check(labelled, f"without the label {spread.topology_key} that the pod spreads over")
        for spread in constraints.hard_spread:
            yield self._within_skew(
                pod, spread, _domains(self.cluster, constraints.node, spread, constraints.hard_spread)
            )

    def _within_skew(self, pod: Pod, spread: Spread, domains: Domains) -> Check:
        topology, selection = self.cluster.topology, spread.selection
        counts = topology.counts(selection, domains, ACTIVE | KEPT)
        # A nominated pod fills its own domain, but may never come, so it does not raise the minimum.
        certain = topology.counts(selection, domains, ACTIVE) if self.cluster.keeps_room else counts
        used = certain.take(domains.used)
        fewest = int(used[used.argmin()]) if len(used) >= spread.min_domains else 0  # `min` is several times slower
        most = fewest + spread.max_skew - topology.selects(selection, pod)
        return Check(
            (counts <= most).take(domains.codes),
            f"where the pod would skew its spread over {spread.topology_key}",
            (arrival(selection), departure(selection)),
            lambda other: topology.selects(selection, other),
        )


class PodTopologySpreadScore(Plugin):
    """Prefers the nodes whose domains have the fewest pods of the `ScheduleAnyway` constraints."""

    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.soft_spread)

    def score(self, pod: Pod) -> Numbers:
        constraints = pod.info.constraints
        crowding = np.zeros(self.cluster.nodes.size)
        for spread in constraints.soft_spread:
            domains = _domains(self.cluster, constraints.node, spread, constraints.soft_spread)
            counts = self.cluster.topology.counts(spread.selection, domains, ACTIVE | KEPT)
            crowding += np.where(domains.inside, counts.take(domains.codes), np.inf)
        return -crowding


def _domains(cluster: Cluster, rules: NodeRules, spread: Spread, together: tuple[Spread, ...]) -> Domains:
    """The domains of a constraint, of the nodes that have every constraint's label and that its policies include."""
    nodes = cluster.nodes

    def eligible() -> Mask:
        mask = nodes.selected_by(rules) if spread.honors_affinity else nodes.present
        if spread.honors_taints:
            mask = mask & ~nodes.taints().among(each for values in nodes.untolerated(rules).values() for each in values)
        for each in together:
            mask = mask & cluster.topology.domains(each.topology_key).inside
        return mask

    return cluster.topology.domains_within(spread.topology_key, (rules, spread, together), eligible)
