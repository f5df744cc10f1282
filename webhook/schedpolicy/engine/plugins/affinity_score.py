"""Preferred node affinity and preferred pod (anti-)affinity."""

import numpy as np

from schedpolicy.engine.plugins.interface import Numbers, Plugin, Pod


class AffinityScore(Plugin):
    """Scores a node by the total weight of the terms that it meets. Each term counts once."""

    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.preferred_nodes or pod.info.constraints.preferred_pods)

    def score(self, pod: Pod) -> Numbers:
        cluster, constraints = self.cluster, pod.info.constraints

        def node_weights() -> Numbers:
            weights = np.zeros(cluster.nodes.size, np.int64)
            for weight, term in constraints.preferred_nodes:
                weights += weight * cluster.nodes.matching((term,))
            return weights

        total = cluster.nodes.remembered((self.name, constraints), node_weights)
        for weight, term in constraints.preferred_pods:
            total = total + weight * (cluster.topology.around(term.selection, term.topology_key, cluster.seen) > 0)
        return total


class InterPodAffinityScore(Plugin):
    """Breaks ties by the number of pods behind each term, so that replicas that avoid each other stay even."""

    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.preferred_pods)

    def score(self, pod: Pod) -> Numbers:
        total = np.zeros(self.cluster.nodes.size, np.int64)
        for weight, term in pod.info.constraints.preferred_pods:
            total += weight * self.cluster.topology.around(term.selection, term.topology_key, self.cluster.seen)
        return total
