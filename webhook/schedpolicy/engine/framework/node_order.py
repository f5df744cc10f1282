"""Chooses among the nodes that every score ties: replicas apart, devices packed, and then by allocation."""

from collections.abc import Hashable, Mapping

import numpy as np

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.devices import COMPANIONS, Stock
from schedpolicy.engine.cache.nodes import ZONE, Mask, Numbers
from schedpolicy.engine.cache.pods import ACTIVE, KEPT, PLACEHOLDER, Node, Pod
from schedpolicy.engine.objects.requests import Amounts

_FEW_ZONES = 32  # up to here, a look at each zone costs less than one at each node


class NodeOrder:
    """Picks one node from those that fit. It keeps no state of its own.

    1. A pod that wants devices goes where it strands the fewest, and then where the fewest are left free.
    2. Any other pod goes to the zone, and then the node, with the fewest of its replicas.
    3. If that node has free devices, the pod takes one where it strands none instead.
    4. The nodes' allocation and names break the ties.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._nodes = cluster, cluster.nodes
        self._auto = cluster.config.node_order == "auto"
        self._ignored = {name for extender in cluster.config.extenders for name in extender.ignored_resources}

    def first(self, pod: Pod, mask: Mask) -> Node | None:
        stocks, topology = self._stocks(), self._cluster.topology
        request = dict(pod.info.request) if stocks else {}
        if stocks and (wanted := {name: stock for name, stock in stocks.items() if name in request}):
            return self._nodes.first(self._tightest(request, wanted, mask))
        replicas = topology.replicas_key(pod)
        if not topology.has(replicas) or pod.stage is PLACEHOLDER:
            replicas = None
        ideal = self._ideal(replicas, mask) if replicas else None
        node = ideal or self._nodes.first(self._apart(replicas, mask))
        if stocks and node and any(stock.free[node.row] > 0 for stock in stocks.values()):
            return self._nodes.first(self._harmless(request, stocks, self._apart(replicas, mask)))
        return node

    def _apart(self, replicas: Hashable, mask: Mask) -> Mask:
        """The nodes in the zones with the fewest of these replicas, and of them those with the fewest."""
        if not replicas:
            return mask
        topology = self._cluster.topology
        zoned = mask & topology.domains(ZONE).inside
        # Nodes in no zone stay in the running, so that replicas are spread over them by host alone.
        mask = highest(zoned, -topology.around(replicas, ZONE, ACTIVE | KEPT)) | (mask ^ zoned)
        return highest(mask, -topology.around(replicas, None, ACTIVE | KEPT))

    def _ideal(self, replicas: Hashable, mask: Mask) -> Node | None:
        """Finds the first node of `_apart` quickly: that of the emptiest zones, if it fits and has no replica."""
        topology, heads = self._cluster.topology, self._nodes.zone_heads()
        if len(heads) == 1:
            [(_, node)] = heads.values()
        elif heads and None not in heads and len(heads) <= _FEW_ZONES:
            codes = self._nodes.label(ZONE).values
            counts = topology.counts(replicas, topology.domains(ZONE), ACTIVE | KEPT).tolist()
            in_each_zone = map(counts.__getitem__, map(codes.__getitem__, heads))
            _, (_, node) = min(zip(in_each_zone, heads.values(), strict=True))
        else:
            return None
        return node if mask[node.row] and not topology.is_on(replicas, node) else None

    def _stocks(self) -> dict[str, Stock]:
        nodes, devices = self._nodes, self._nodes.devices
        if not (self._auto and (devices.offered or devices.counted_by_plugins)):
            return {}
        stocks = {name: count() for name, count in devices.counted_by_plugins.items()}
        for name in devices.offered.keys() - self._ignored:
            stocks[name] = Stock(nodes.room(name, self._cluster.later), nodes.allocatable(name))
        return stocks

    def _tightest(self, request: Amounts, stocks: Mapping[str, Stock], mask: Mask) -> Mask:
        """The nodes where the pod leaves the fewest devices stranded, and of them those with the fewest free.

        A device needs what the pods that hold one request for each, on average and with this pod among them.
        """
        rows = mask.nonzero()[0]
        if len(rows) < 2:
            return mask
        own = [request.get(name, 0) for name in COMPANIONS]
        room = self._room(rows) - _column(own)
        stranded, spare = np.zeros(len(rows)), np.zeros(len(rows))
        for name, stock in stocks.items():
            count, *theirs = self._nodes.devices.held(name)
            left = stock.free.take(rows) - float(request[name])
            stranded += _stranded(left, room, float(count + request[name]), _column(theirs) + _column(own))
            spare += left
        spare[stranded > stranded.min()] = np.inf
        tightest = np.zeros_like(mask)
        tightest[rows[spare == spare.min()]] = True
        return tightest

    def _harmless(self, request: Amounts, stocks: Mapping[str, Stock], mask: Mask) -> Mask:
        """The nodes where a pod that wants no device strands none, if there are such nodes.

        Here a device needs its even share of its node. By the average pod's needs, a large node would seem to have
        room to spare, and would then be too small for the pod that takes all its devices.
        """
        own, harmless = _column([request.get(name, 0) for name in COMPANIONS]), mask.copy()
        for stock in stocks.values():
            rows = (harmless & (stock.free > 0)).nonzero()[0]
            free, total, room = stock.free.take(rows), stock.total.take(rows), self._room(rows)
            whole = np.array([self._nodes.allocatable(name).take(rows) for name in COMPANIONS])
            harmless[rows] = _stranded(free, room - own, total, whole) == _stranded(free, room, total, whole)
        return harmless if np.count_nonzero(harmless) else mask

    def _room(self, rows: Numbers) -> Numbers:
        return np.array([self._nodes.room(name, self._cluster.later).take(rows) for name in COMPANIONS], float)


def highest(mask: Mask, column: Numbers) -> Mask:
    """Those of the nodes that have the highest number."""
    among = column[mask]
    return mask & (column == among[among.argmax()]) if len(among) else mask  # `max` takes ten times as long


def _stranded(free: Numbers, room: Numbers, count: Numbers | float, needs: Numbers) -> Numbers:
    """How many free devices the room is too small for, if `count` devices need `needs`. Both are by companion."""
    usable = np.floor(room * count / np.maximum(needs, 1)).min(0)
    stranded: Numbers = np.maximum(free - np.maximum(usable, 0), 0)
    return stranded


def _column(amounts: list[int]) -> Numbers:
    return np.array(amounts, float)[:, None]
