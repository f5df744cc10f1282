"""The risks `no-node` and `stranded`: policies leave a pod, or some of a DaemonSet's pods, nowhere to run."""

from collections.abc import Sequence
from functools import cached_property

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.api.taints import Toleration
from schedpolicy.inspection.risks.empty_nodes import NO_SIZE, EmptyNodes, Placement, size_of
from schedpolicy.inspection.risks.volumes import VolumeReader, claim_names
from schedpolicy.inspection.world import World
from schedpolicy.policy.analysis.impact import pool
from schedpolicy.policy.objects.parse import read_new
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.workloads.built_in import daemon_tolerations


class Placements:
    """Compares where a pod could run with and without what policies do to it. It reads the nodes when first asked."""

    def __init__(self, world: World, nodes: EmptyNodes, volumes: VolumeReader) -> None:
        self._world, self._unfilled, self._volumes = world, nodes, volumes

    @cached_property
    def _nodes(self) -> EmptyNodes:
        self._unfilled.follow(self._world.nodes())
        return self._unfilled

    def why_no_node(
        self, pod: PolicyPod, placement: Placement, otherwise: Sequence[Placement], spec: Json
    ) -> str | None:
        """Why the pod fits no node with its `placement`, if it would fit one with a placement that it has `otherwise`.

        It is tried by labels and taints, then with its size, and then with its volumes too. So the answer names what is
        in the way, and policies are not blamed for a pod that fits nowhere without them.
        """
        nodes, size = self._nodes, size_of(spec)
        storage = self._volumes.behind(pod.namespace, claim_names(spec)) if nodes.nodes else []
        if nodes.any_fits(placement, size, storage):
            return None
        claims = listing(each["metadata"]["name"] for each in storage if each["kind"] == "PersistentVolumeClaim")
        matched = nodes.any_fits(placement._replace(tolerations=frozenset([Toleration()])))
        trials: list[tuple[bytes, list[Json], str]] = [
            (NO_SIZE, [], "has only taints that it tolerates" if matched else "exists"),
            (size, [], "is large enough for it"),
            (size, storage, f"can reach the volume of its claim {claims}"),
        ]
        for size, storage, lack in trials:
            if not nodes.any_fits(placement, size, storage):
                if not any(nodes.any_fits(other, size, storage) for other in otherwise):
                    return None
                where = f" named {pod.node_name}" if pod.node_name else ""
                where += "" if (labels := pool(pod)) == "any" else f" with {labels}"
                return f"its next pod would stay Pending, as no node{where} {lack}; an autoscaler may add one"
        return None

    def why_stranded(self, template: Json, pod: PolicyPod) -> str | None:
        """Which nodes a DaemonSet's controller makes pods for, but that its `pod` rules out once it is admitted."""
        written = read_new(template, pod.namespace, Classes(), self._world.platform)
        added = daemon_tolerations(bool(template["spec"].get("hostNetwork")))
        chosen = Placement.of(written._replace(tolerations=(*written.tolerations, *added)), self._world.platform)
        # The controller has replaced the template's terms with the node's name, and policies add to that.
        terms = tuple(NodeTerm(term.expressions) for term in pod.required_terms if term.expressions)
        kept = Placement(tuple(pod.node_selector.items()), terms, frozenset([Toleration()]))
        if not (names := sorted(set(self._nodes.fitting(chosen)).difference(self._nodes.fitting(kept)))):
            return None
        count = f"{len(names):,} nodes" if names[1:] else "1 node"
        cure = f"keep its template to nodes with {pool(pod)}"
        return f"its pods for {count} would stay Pending ({listing(names)}); {cure}"
