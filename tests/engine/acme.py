"""Plugins as another package would write them. The fixture `acme` gives them entry points."""

from collections import Counter

import numpy as np

from schedpolicy.api.selectors import Requirement
from schedpolicy.engine.plugins import Change, Check, Kind, Patch, Plugin, Refusal, Resolution

DONGLE = {"example.com/dongle": "yes"}
TICKET = Kind("example.com/v1", "Ticket")


def where(cluster, test):
    passes = np.zeros(cluster.nodes.size, bool)
    passes[[node.row for node in cluster.nodes.by_name.values() if test(node)]] = True
    return passes


class _Dongle(Plugin):
    """Each node has one dongle, for the pods with the annotation."""

    def read(self, pod):
        return "example.com/dongle" in pod["metadata"].get("annotations", {})

    def applies(self, pod):
        return pod.data(self.name)

    def filter(self, pod):
        free = where(self.cluster, lambda node: not self.in_use(node))
        yield Check(free, "whose dongle is in use", (Change.ROOM,), lambda other: other.data(self.name))


class Counting(_Dongle):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.users = Counter()

    def in_use(self, node):
        return self.users[node.name] > 0

    def add_pod(self, pod, node):
        self.users[node.name] += pod.data(self.name)

    def remove_pod(self, pod, node):
        self.users[node.name] -= pod.data(self.name)


class Reserving(_Dongle):
    """It knows only `reserve`, and only one holder for each node."""

    def __init__(self, cluster):
        super().__init__(cluster)
        self.holders = {}

    def in_use(self, node):
        return node.name in self.holders

    def reserve(self, pod, node):
        if self.holders.setdefault(node.name, pod) is not pod:
            raise Refusal("the dongle is in use", Change.ROOM)

    def unreserve(self, pod, node):
        if self.holders.get(node.name) is pod:
            del self.holders[node.name]


class Tenancy(Plugin):
    static = True

    def filter(self, pod):
        nodes = self.cluster.nodes
        yield Check(nodes.meeting([Requirement("tenant", "In", (pod.info.namespace,))]), "of another tenant")
        if dict(pod.info.request).get("cpu", 0) > 1000:
            yield Check(where(self.cluster, lambda node: node.info.labels["size"] == "large"), "too small")


class Alone(Plugin):
    def filter(self, pod):
        yield Check(where(self.cluster, lambda node: not node.pods), "not empty", (Change.ROOM,))


class StaticAlone(Alone):
    static = True


class Tickets(Plugin):
    """A pod needs the Ticket with its name, which records its node."""

    watches = (TICKET,)

    def __init__(self, cluster):
        super().__init__(cluster)
        self.tickets = {}

    def observe(self, kind, namespace, name, obj):
        self.tickets[namespace, name] = obj

    def read(self, pod):
        return pod["metadata"]["namespace"], pod["metadata"]["name"]

    def pre_filter(self, pod):
        if not self.tickets.get(pod.data(self.name)):
            raise Refusal("it has no ticket", TICKET)

    def pre_bind(self, pod, node):
        yield self._patch(pod, {"metadata": {"labels": {"used": "yes"}}})
        yield self._patch(pod, {"status": {"node": node.name}}, "status")

    def prepared(self, pod, node):
        return "hold" not in self.tickets[pod.data(self.name)]

    def undo_pre_bind(self, pod, node):
        yield self._patch(pod, {"status": {"node": None}}, "status")

    def _patch(self, pod, body, subresource=""):
        guard = {"resourceVersion": self.tickets[pod.data(self.name)]["metadata"]["resourceVersion"]}
        return Patch(
            TICKET.name, *pod.data(self.name), body | {"metadata": body.get("metadata", {}) | guard}, subresource
        )


class Licences(Plugin):
    holders, open = set(), False

    def score(self, pod):
        return np.arange(self.cluster.nodes.size)

    def reserve(self, pod, node):
        if len(self.holders) == 2:
            raise Refusal("no licence is left", "pod removed")
        self.holders.add(pod.name)

    def unreserve(self, pod, node):
        self.holders.discard(pod.name)

    def permit(self, pod, node):
        return self.open

    def pre_bind(self, pod, node):
        yield Patch("Node", None, node.name, {"metadata": {"annotations": {pod.name: "licensed"}}})

    def bind(self, pod, node):
        return {"example.com/licence": "1"}

    def post_filter(self, pod, checks):
        return "Ask the licence desk"


class Seats(Plugin):
    """Each pod counts toward its queue with as many seats as the one Ticket says."""

    watches = (TICKET,)

    def __init__(self, cluster):
        super().__init__(cluster)
        self.seats, self.pods = 1, set()

    def observe(self, kind, namespace, name, obj):
        self.seats = obj["seats"]
        for pod in self.pods:
            self.cluster.unresolved.publish(pod)

    def resolve_pod(self, pod):
        self.pods.add(pod)
        return Resolution(self.seats, (("example.com/seats", self.seats),))

    def forget_pod(self, pod):
        self.pods.remove(pod)


class Nosy(Plugin):
    seen = None

    def reserve(self, pod, node):
        Nosy.seen = self.cluster, pod, node


class Faulty(Plugin):
    def read(self, pod):
        return pod["metadata"]["name"] if pod["metadata"]["name"] != "read" else []

    def filter(self, pod):
        return [1 / 0] if pod.data(self.name) == "filter" else []

    def score(self, pod):
        return np.zeros(1) if pod.data(self.name) == "score" else None

    def permit(self, pod, node):
        return {"fine": True, "add_pod": True}[pod.name]

    def add_pod(self, pod, node):
        assert pod.name != "add_pod"


def install(folder):
    """Makes the folder a place where these plugins are installed, each under its name in lower case."""
    (metadata := folder / "acme-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: acme\nVersion: 1\n")
    kinds = [Counting, Reserving, Tenancy, Alone, StaticAlone, Tickets, Licences, Faulty, Seats, Nosy]
    lines = [f"{kind.__name__.lower()} = {__name__}:{kind.__name__}" for kind in kinds]
    lines += ["generation = documented:Generation", "dongle = documented:Dongle", f"wrong = {__name__}:np"]
    (metadata / "entry_points.txt").write_text("\n".join(["[schedpolicy.plugins]", *lines]))
