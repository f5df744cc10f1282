"""Serves extended resources, such as `nvidia.com/gpu`, from DeviceClasses.

A node that has the resource in its allocatable serves it from there. On any other node the pod gets a claim:

1. `ServedResources` tells the node table the most that each such node could serve. So the quick counts by room, on
   which gangs, holds and preemption rely, hold for these nodes too.
2. The plugin searches for devices as if the pod had the claim that `draft` describes.
3. Once the pod is placed, `announcing` names that claim in the pod's status and creates it. From then on it is written
   like any other claim.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import orjson

from schedpolicy.api.claims import CLAIM, CLASS_RESOURCE, class_serving_each
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.devices import extended_names
from schedpolicy.engine.kinds import RESOURCE_CLAIM
from schedpolicy.engine.objects.extended_resources import ContainerRequest
from schedpolicy.engine.objects.node_spec import ABSENT
from schedpolicy.engine.objects.requests import Amounts, Request, combined
from schedpolicy.engine.objects.resource_claims import claim_spec
from schedpolicy.engine.plugins.dynamic_resources.inventory import Inventory
from schedpolicy.engine.plugins.dynamic_resources.ledger import ClaimRef, Draft, Ledger
from schedpolicy.engine.plugins.interface import Cluster, Mask, Node, Patch, Pod

_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
_PLENTY = 2**20  # stands for the room on a shared device, or on a network, which only a search can tell


class ServedResources:
    """Keeps `nodes.devices.provided`, each node's `served`, and the queues' aliases in step with the inventory.

    Nodes are told only of the resources that some pod has requested, so that a cluster with none pays nothing.
    """

    def __init__(self, cluster: Cluster, inventory: Inventory, ledger: Ledger) -> None:
        self._cluster, self._inventory, self._ledger, self._devices = cluster, inventory, ledger, cluster.nodes.devices
        self._requested: set[str] = set()
        self._everywhere: set[str] = set()  # those of them with a device that belongs to no one node
        self._capacity = Counter[str]()  # what this has added to the cluster's capacity
        self._devices.served_on, self._devices.claimed_room = self._served_on, self._claimed_room

    def classes_changed(self) -> None:
        """Works out anew which class serves what, and has the pods that could be affected resolved again."""
        cluster, classes = self._cluster, self._inventory.classes
        named = class_serving_each({name: each.serving for name, each in classes.items()})
        provided = named | {CLASS_RESOURCE + name: name for name in classes}
        spellings = {name: each.serving.resource for name, each in classes.items() if each.serving.resource}
        if (provided, spellings) != (self._devices.provided, self._devices.spellings):
            self._devices.provided, self._devices.spellings = provided, spellings
            self._requested &= provided.keys()
            cluster.queues.set_aliases({resource: CLASS_RESOURCE + name for resource, name in named.items()})
            for pod in cluster.pods.values():
                if pod.info.ours and (pod.info.extended or pod.info.resource_claims or pod.info.grouping.task_groups):
                    cluster.unresolved.publish(pod)
            cluster.events.fire_all()  # a pod that lacked room for such a resource does not listen for devices
        self.update_nodes(list(cluster.nodes.by_name))

    def note_requests(self, pod: Pod) -> None:
        """Tells the nodes of any served resource that this pod is the first to request."""
        if new := (self._devices.provided.keys() & extended_names(pod.info)) - self._requested:
            self._requested |= new
            self.update_nodes(list(self._cluster.nodes.by_name))

    def by_nodes(self, pod: Pod) -> Iterator[tuple[Mask, Draft | None]]:
        """Divides the nodes by the claim that the pod would need on them."""
        nodes, resources = self._cluster.nodes, self._resources(pod)
        groups: list[tuple[Mask, tuple[str, ...]]] = [(nodes.present, ())]
        for name in resources:
            offers = np.greater(nodes.allocatable(name), 0)
            halves = [((mask & offers, names), (mask & ~offers, (*names, name))) for mask, names in groups]
            groups = [half for pair in halves for half in pair if half[0].any()]
        return ((mask, self._draft(pod, names)) for mask, names in groups)

    def draft(self, pod: Pod, node: Node) -> Draft | None:
        """The claim that the pod needs on this node, if it needs one."""
        return self._draft(pod, [name for name in self._resources(pod) if not node.info.allocatable.get(name)])

    def _resources(self, pod: Pod) -> list[str]:
        extended = pod.info.extended
        return sorted({each.resource for each in extended.requests} & self._devices.provided.keys()) if extended else []

    def _draft(self, pod: Pod, resources: Sequence[str]) -> Draft | None:
        if not (resources and pod.info.extended):
            return None
        requests, mappings = [], []
        for resource in resources:
            counts, uses = _shared_out([each for each in pod.info.extended.requests if each.resource == resource])
            way = {"deviceClassName": self._devices.provided[resource], "allocationMode": "ExactCount"}
            requests += [{"name": name, "exactly": way | {"count": count}} for name, count in counts.items()]
            mappings += [{"containerName": who, "resourceName": resource, "requestName": name} for who, name in uses]
        written = {"devices": {"requests": sorted(requests, key=lambda each: str(each["name"]))}}
        # The name follows from the spec, which cannot change. So an attempt can be repeated, by any replica.
        suffix = hashlib.sha256(pod.uid.encode() + orjson.dumps(written)).hexdigest()[:10]
        name = ClaimRef(pod.info.namespace, f"{pod.name[:200].rstrip('.-')}-extended-resources-{suffix}")
        return Draft(name, resources, claim_spec(written), written, mappings)

    def update_nodes(self, names: Collection[str]) -> None:
        """Brings the cluster's capacity up to date, and what these nodes could serve."""
        nodes = self._cluster.nodes
        self._count_capacity()
        everywhere = {resource for resource in self._requested if self._most("", resource)}
        if everywhere != self._everywhere:
            self._everywhere, names = everywhere, list(nodes.by_name)
        for name in names:
            if (node := nodes.by_name.get(name)) and node.info is not ABSENT and (self._requested or node.info.served):
                self._cluster.update_node(name, node.info)

    def _count_capacity(self) -> None:
        """Counts the devices of each serving class in the cluster's capacity of its extended resource too."""
        capacity, provided = self._cluster.nodes.capacity, self._devices.provided
        for resource in {*provided, *self._capacity}:
            count = capacity.get(CLASS_RESOURCE + provided.get(resource, ""), 0)
            if not resource.startswith(CLASS_RESOURCE) and (change := count - self._capacity[resource]):
                adjust(self._capacity, resource, change)
                capacity[resource] = capacity.get(resource, 0) + change
                self._cluster.nodes.resized.publish(None)

    def _served_on(self, node: str) -> Amounts:
        most = {name: _PLENTY if name in self._everywhere else self._most(node, name) for name in self._requested}
        return {name: amount for name, amount in most.items() if amount}

    def _claimed_room(self, pod: Pod) -> Request:
        """The least that the pod's own new claims take of the served resources that each node has for itself."""
        if not (counted := self._requested - self._everywhere):
            return ()
        least = Counter[str]()
        for claim in self._ledger.listed_by(pod):
            if claim.seen and not claim.seen.allocation and len(claim.users) == 1:
                least += claim.seen.spec.least
        claimed = tuple((CLASS_RESOURCE + name, count) for name, count in least.items())
        return tuple(each for each in combined(claimed, self._devices.other_spellings(claimed)) if each[0] in counted)

    def _most(self, node: str, resource: str) -> int:
        """Counts the node's devices in every class whose claims count as the resource."""
        inventory = self._inventory
        devices = {
            device
            for name, found in inventory.classes.items()
            if resource in (found.serving.resource, CLASS_RESOURCE + name)
            for each in inventory.by_node.get(node, ())
            for device in inventory.matching(each, found.selectors).devices
        }
        return sum(_PLENTY if device.shared else 1 for device in devices)


def announcing(pod: Pod, draft: Draft | None) -> Patch:
    """The patch that names the claim in the pod's status, where the kubelet looks for it, or that says it has none."""
    value = draft and {"resourceClaimName": draft.name.name, "requestMappings": draft.mappings}
    body = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": value}}
    return Patch("Pod", pod.info.namespace, pod.name, body, "status")


def creating(pod: Pod, draft: Draft) -> Patch:
    """The write that creates the claim. The pod owns it, so it goes with the pod."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {**draft.name._asdict(), "annotations": {_ANNOTATION: "true"}, "ownerReferences": [owner]}
    body = {"apiVersion": RESOURCE_CLAIM.api_version, "kind": CLAIM, "metadata": metadata, "spec": draft.written}
    return Patch(RESOURCE_CLAIM.name, *draft.name, body, create=True)


def _shared_out(containers: list[ContainerRequest]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Returns the number of devices for each request of the claim, and the requests that each container uses.

    A container that lasts has a request of its own. An init container borrows those of the containers that start
    after it, and the init containers share one more request for what that leaves them short of.
    """
    counts = {each.name: each.number for each in containers if each.lasts}
    uses = [(each.container, each.name) for each in containers if each.lasts]
    short: dict[ContainerRequest, int] = {}
    for index, initial in enumerate(containers):
        if initial.lasts:
            continue
        lacking = initial.number
        # Kubernetes 1.34 allows a container only one request, so any that is enough by itself comes first.
        for later in sorted(containers[index:], key=lambda each: each.number < initial.number):
            if later.lasts and lacking > 0:
                uses.append((initial.container, later.name))
                lacking -= later.number
        if lacking > 0:
            short[initial] = lacking
    if short:
        largest = max(short, key=short.__getitem__)
        counts[largest.name] = short[largest]
        uses += [(each.container, largest.name) for each in short]
    return counts, uses
