"""Calls the plugins' `reserve` and `unreserve`, so that what a plugin has reserved follows what the filters count.

Another package's plugin may give a device to only one pod at a time, and so must never have a victim and its preemptor
reserved together. While both are on a node, it sees the victim in the present and the preemptor when looking ahead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import LEAVING, PENDING, TERMINATING, Node, Pod
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.plugins.dynamic_resources.plugin import DynamicResources
from schedpolicy.engine.plugins.interface import Plugin, Refusal


@dataclass(slots=True)
class _Reserved:
    node: Node
    plugins: Sequence[Plugin]
    provisional: bool  # the pod counts on room that is not free yet
    told: list[Plugin]  # those of the plugins whose latest call for it was `reserve`


class ReserveSteps:
    """Remembers which plugins have reserved for each pod, so that every `reserve` is followed by one `unreserve`."""

    def __init__(self, cluster: Cluster, foreign: Sequence[Plugin], report: Callable[[Exception], None]) -> None:
        self.preempting: set[Plugin] = set()  # those whose checks have named a blocker; only they let go of victims
        self._cluster, self._foreign, self._report = cluster, foreign, report
        self._by_pod: dict[Pod, _Reserved] = {}
        self._found: DirtySet[Pod] = DirtySet()
        if foreign:
            cluster.observers.append(lambda _pod, node, _counted: self._follow(node))

    def __contains__(self, pod: Pod) -> bool:
        return pod in self._by_pod

    def reserve(self, pod: Pod, node: Node, plugins: Sequence[Plugin]) -> None:
        """Has the plugins reserve for the pod. Raises `Refusal`, after which the caller must `unreserve`."""
        if plugins:
            self._by_pod[pod] = _Reserved(node, plugins, self._cluster.later, list(plugins))
            for plugin in plugins:
                plugin.reserve(pod, node)

    def restore(self, pod: Pod, node: Node, plugins: Sequence[Plugin]) -> None:
        """Reserves again for a pod that gets its kept room back. If a plugin objects, its next attempt will find out.

        The plugin for devices is not asked. It gives the pod the devices that it had once it sees it on the node.
        """
        if plugins:
            built_in = [
                plugin
                for plugin in plugins
                if plugin not in self._foreign
                and (isinstance(plugin, DynamicResources) or self._call(plugin.reserve, pod, node))
            ]
            self._by_pod[pod] = _Reserved(node, plugins, True, built_in)

    def unreserve(self, pod: Pod) -> None:
        self._found.pop(pod, None)
        if reserved := self._by_pod.pop(pod, None):
            for plugin in reversed(reserved.told):
                self._call(plugin.unreserve, pod, reserved.node)

    def find(self, pod: Pod) -> None:
        """Notes a pod that is on a node without a trial, as every pod is after a restart."""
        if self._foreign and pod not in self._by_pod:
            self._found.mark(pod)

    def reserve_found(self) -> None:
        """Reserves for the pods that were found. Call it before any trial, once the plugins know every object."""
        nodes: dict[Node, None] = {}
        for pod in self._found.drain():
            if pod.node and pod not in self._by_pod:
                try:
                    plugins = [plugin for plugin in self._foreign if plugin.applies(pod)]
                except PluginError as error:
                    self._report(error)
                    continue
                if plugins:
                    self._by_pod[pod] = _Reserved(pod.node, plugins, pod.stage is PENDING, [])
                    nodes[pod.node] = None
        for node in nodes:
            self._follow(node)

    def _follow(self, node: Node) -> None:
        """Has other packages' plugins reserve for the node's pods that they should see now, and for no others."""
        here = {pod: each for pod in node.pods if (each := self._by_pod.get(pod)) and each.node is node}
        later, leaving = self._cluster.later, [pod for pod in here if pod.occupancy & LEAVING]
        missing = []
        for pod, reserved in here.items():
            for plugin in (each for each in reserved.plugins if each in self._foreign):
                if later:
                    hidden = pod.occupancy is TERMINATING and plugin in self.preempting
                else:
                    hidden = reserved.provisional and any(plugin in here[each].plugins for each in leaving)
                if hidden and plugin in reserved.told:
                    reserved.told.remove(plugin)
                    self._call(plugin.unreserve, pod, node)
                elif not hidden and plugin not in reserved.told:
                    missing.append((pod, plugin))
        for pod, plugin in missing:
            if self._call(plugin.reserve, pod, node):
                here[pod].told.append(plugin)

    def _call(self, step: Callable[[Pod, Node], None], pod: Pod, node: Node) -> bool:
        """Runs a step, and returns whether it succeeded. One plugin's failure must not keep others from being told."""
        try:
            step(pod, node)
        except Refusal:
            return False
        except PluginError as error:
            self._report(error)
            return False
        return True
