"""A ReadWriteOncePod claim serves one pod in the cluster, and some inline disks one writer on a node."""

from collections.abc import Iterator

import numpy as np

from schedpolicy.api.syntax import quote
from schedpolicy.engine.events import departure
from schedpolicy.engine.objects.volumes import ClaimKey
from schedpolicy.engine.plugins.interface import Check, Plugin, Pod
from schedpolicy.engine.plugins.marks import free_of


class VolumeRestrictions(Plugin):
    def applies(self, pod: Pod) -> bool:
        return any(pod.info.volumes)

    def filter(self, pod: Pod) -> Iterator[Check]:
        cluster = self.cluster
        for disk in pod.info.volumes.disks:
            rivals = [disk._replace(read_only=False), *([] if disk.read_only else [disk._replace(read_only=True)])]
            yield free_of(cluster, rivals, f"with the disk {quote(disk.identity)} in use")
        for key in pod.info.volumes.claims:
            exclusive = "ReadWriteOncePod" in cluster.storage.claims[key].want.access_modes
            if exclusive and cluster.topology.rows_with(key, cluster.seen):
                yield self._in_use(key)

    def _in_use(self, key: ClaimKey) -> Check:
        return Check(
            np.zeros(self.cluster.nodes.size, np.bool_),
            f"unusable while another pod has the ReadWriteOncePod claim {quote(key.name)}",
            (departure(key),),
            lambda other: key in other.info.volumes.claims,
        )
