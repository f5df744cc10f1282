"""A CSI driver attaches only so many volumes to a node, a shared one counting once, and may ask to be there first."""

from collections.abc import Iterator

import numpy as np

from schedpolicy.engine.cache.counters import enrol_under
from schedpolicy.engine.cache.nodes import Memo
from schedpolicy.engine.cache.pods import PLACEHOLDER
from schedpolicy.engine.objects.volumes import Attachment
from schedpolicy.engine.plugins.interface import Change, Check, Cluster, Node, Numbers, Plugin, Pod


class _Ledger:
    """What one driver has attached to the nodes that limit it."""

    def __init__(self, size: int) -> None:
        self.revisions: Numbers = np.full(size, -1)
        self.spare: Numbers = np.full(size, np.inf)
        self.by_row: dict[int, set[Attachment]] = {}
        self.rows: dict[Attachment, dict[int, None]] = {}

    def record(self, row: int, limit: float, attached: set[Attachment]) -> None:
        for attachment in self.by_row.pop(row, ()):
            enrol_under(self.rows, attachment, row, -1)
        self.by_row[row], self.spare[row] = attached, limit - len(attached)
        for attachment in attached:
            enrol_under(self.rows, attachment, row, 1)


class NodeVolumeLimits(Plugin):
    """Checks each driver's limit, from a ledger in which only the nodes that have changed are counted again."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._ledgers: Memo[tuple[str, int], _Ledger] = cluster.nodes.memo(32)

    def applies(self, pod: Pod) -> bool:
        return any(pod.info.volumes)

    def filter(self, pod: Pod) -> Iterator[Check]:
        storage = self.cluster.storage
        wanted = self._attachments(pod) if storage.limits or storage.required_drivers else set()
        drivers = {attachment.driver for attachment in wanted}
        for driver in sorted(storage.required_drivers & drivers.union(pod.info.volumes.drivers)):
            yield Check(storage.installed(driver), f"without the CSI driver {driver}", (Change.STORAGE,))
        for driver in sorted(drivers):
            yield self._within_limit(driver, [each for each in wanted if each.driver == driver])

    def _within_limit(self, driver: str, wanted: list[Attachment]) -> Check:
        ledger = self._ledger(driver)
        new = np.full(self.cluster.nodes.size, len(wanted))
        for attachment in wanted:
            new[list(ledger.rows.get(attachment, ()))] -= 1
        return Check(
            (new == 0) | (new <= ledger.spare),
            f"at the limit of attached {driver} volumes",
            (Change.STORAGE,),
            lambda other: any(attachment.driver == driver for attachment in self._attachments(other)),
        )

    def _ledger(self, driver: str) -> _Ledger:
        nodes, key = self.cluster.nodes, (driver, self.cluster.seen)
        ledger = self._ledgers.get(key) or self._ledgers.keep(key, _Ledger(nodes.size))
        revisions = nodes.revisions()
        for row in np.flatnonzero((revisions != ledger.revisions) & nodes.present).tolist():
            node = nodes.at(row)
            limit = self.cluster.storage.limits.get(node.name, {}).get(driver, np.inf)
            attached = self._attached(node) if limit < np.inf else set()
            ledger.record(row, limit, {each for each in attached if each.driver == driver})
        ledger.revisions = revisions.copy()
        return ledger

    def _attached(self, node: Node) -> set[Attachment]:
        """The volumes that a node has attached: those of its pods, and those whose pod is gone."""
        storage = self.cluster.storage
        counted: set[Attachment] = set()
        leaving: set[Attachment] = set()
        for pod in node.pods:
            if pod.stage is not PLACEHOLDER and any(pod.info.volumes):
                (counted if pod.occupancy & self.cluster.seen else leaving).update(self._attachments(pod))
        volumes = map(storage.volumes.get, storage.attached.get(node.name, {}).values())
        return counted | ({volume.attachment for volume in volumes if volume and volume.attachment} - leaving)

    def _attachments(self, pod: Pod) -> set[Attachment]:
        volumes = pod.info.volumes
        return {*volumes.attachments, *filter(None, map(self.cluster.storage.attachment, volumes.claims))}
