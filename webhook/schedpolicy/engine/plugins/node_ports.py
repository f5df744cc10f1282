"""Two pods on a node cannot use the same host port and protocol, unless each names a different address."""

from collections.abc import Iterator

from schedpolicy.engine.objects.constraints import ANY_ADDRESS
from schedpolicy.engine.plugins.interface import Check, Plugin, Pod
from schedpolicy.engine.plugins.marks import free_of


class NodePorts(Plugin):
    def applies(self, pod: Pod) -> bool:
        return bool(pod.info.constraints.ports)

    def filter(self, pod: Pod) -> Iterator[Check]:
        for port in pod.info.constraints.ports:
            rivals = (None,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS)
            marks = [port._replace(address=address) for address in rivals]
            yield free_of(self.cluster, marks, f"with the host port {port.number}/{port.protocol} in use")
