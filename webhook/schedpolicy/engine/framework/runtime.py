"""Runs the plugins."""

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Mask, Memo, Numbers
from schedpolicy.engine.cache.pods import PLACEHOLDER, Node, Pod
from schedpolicy.engine.events import Change
from schedpolicy.engine.framework.node_order import NodeOrder, highest
from schedpolicy.engine.framework.registry import FILTERS, SCORES, PluginError, implements, load
from schedpolicy.engine.framework.reserve_steps import ReserveSteps
from schedpolicy.engine.kinds import Kind
from schedpolicy.engine.objects.pod_info import NO_DATA, PodInfo
from schedpolicy.engine.objects.volumes import NO_VOLUMES
from schedpolicy.engine.plugins.dynamic_resources.plugin import DynamicResources
from schedpolicy.engine.plugins.inter_pod_affinity import InterPodAffinity, InterPodAntiAffinity
from schedpolicy.engine.plugins.interface import Check, Plugin, Refusal, Resolution
from schedpolicy.engine.plugins.node_resources_fit import NodeResourcesFit

FOR_PLACEHOLDERS = (NodeResourcesFit, InterPodAffinity, InterPodAntiAffinity)  # besides the static ones


class Pipeline:
    """The plugins that have something to do for one class of pods, by step, and the result of the static ones."""

    def __init__(self, plugins: Sequence[Plugin], pod: Pod, present: Mask) -> None:
        self.pre_filters, self.post_filters = doing(plugins, "pre_filter"), doing(plugins, "post_filter")
        self.scores, self.reservers = doing(plugins, "score"), doing(plugins, "reserve", "unreserve")
        self.gates = doing(plugins, "pre_permit", "permit", "pre_bind", "prepared")
        self.binders = doing(plugins, "bind")
        self.filters: list[Plugin] = []  # those that run in every trial
        self.static: list[Check] = []
        self.refusal: Refusal | None = None
        for plugin in doing(plugins, "filter"):
            if not (plugin.static and self._run_once(plugin, pod, present)):
                self.filters.append(plugin)
        self.allowed = passing(present, self.static)
        # Only filters and scores have a say, so a placement leaves nothing to undo.
        self.is_plain = not (self.refusal or self.pre_filters or self.reservers or self.gates or self.binders)

    def score(self, pod: Pod) -> list[Numbers]:
        """The columns of the plugins that prefer some nodes, the most significant first."""
        return [column for plugin in self.scores if (column := plugin.score(pod)) is not None]

    def _run_once(self, plugin: Plugin, pod: Pod, present: Mask) -> bool:
        """Runs a static filter and keeps its result. Returns False if more than a change to a node could alter that."""
        try:
            checks = list(plugin.filter(pod))
        except Refusal as refusal:
            if refusal.cured_by:
                return False
            self.refusal, checks = self.refusal or refusal, [Check(np.zeros_like(present), str(refusal))]
        if any(check.cured_by for check in checks):
            return False
        self.static += [check for check in checks if (present & ~check.passes).any()]
        return True


class Framework:
    """Owns the plugins, tells them what happens in the cluster, and asks them about pods.

    It keeps a `Pipeline` for each class of pods until a node changes.
    """

    def __init__(self, cluster: Cluster, report: Callable[[Exception], None]) -> None:
        """`report` is given the faults of plugins that no pod can be failed for."""
        self.cluster, self._report = cluster, report
        self._foreign = [load(name, cluster) for name in dict.fromkeys(cluster.config.plugins)]
        self._plugins = [kind(cluster) for kind in (*FILTERS, *SCORES)] + self._foreign
        self._resource_fit = next(each for each in self._plugins if isinstance(each, NodeResourcesFit))
        self._pipelines: Memo[Hashable, Pipeline] = cluster.nodes.memo(2048)
        self._order = NodeOrder(cluster)
        # A cluster without claims pays nothing for devices: their plugin follows it only from the first pod with one.
        self.devices = next(each for each in self._plugins if isinstance(each, DynamicResources))
        self._followers = doing(self._foreign, "add_pod", "remove_pod")
        self.resolvers = doing(self._foreign, "resolve_pod")  # besides the one for pods with claims
        self.watchers: dict[str, list[tuple[Plugin, Kind]]] = {}  # by the kind's name
        self.reserves = ReserveSteps(cluster, doing(self._foreign, "reserve", "unreserve"), report)
        self.demand = self._resource_fit.demand
        if self._followers:
            cluster.observers.append(self._tell_followers)
        for plugin in self._plugins:
            for kind in plugin.watches:
                if kind.name == "Pod":
                    raise UserError(
                        f"the plugin {plugin.name!r} cannot watch pods: it has read, add_pod and remove_pod"
                    )
                self.watchers.setdefault(kind.name, []).append((plugin, kind))
                if plugin in self._foreign:
                    cluster.watch(kind)

    # What plugins hear of the cluster

    def read(self, raw: Json, ours: bool) -> tuple[tuple[str, Hashable], ...]:
        """What each plugin reads from a pod.

        It raises `PluginError` unless the pod is bound, since the other plugins must still hear what such a pod uses.
        """
        data = NO_DATA
        for plugin in self._foreign:
            try:
                if ours or plugin in self._followers:
                    data += ((plugin.name, plugin.read(raw)),)
            except PluginError as error:
                self._report(error)
                if not raw["spec"].get("nodeName"):
                    raise
        return data

    def uses_devices(self, info: PodInfo) -> bool:
        """Whether the pod has claims, or requests an extended resource that a DeviceClass serves."""
        could_be_served = info.extended or info.grouping.task_groups
        return bool(info.resource_claims or (could_be_served and self.cluster.nodes.devices.serves(info)))

    def resolvers_of(self, pod: Pod) -> list[Plugin]:
        with_devices = pod.info.resolutions or self.uses_devices(pod.info)
        return [self.devices, *self.resolvers] if with_devices else self.resolvers

    def resolve(self, pod: Pod) -> tuple[Resolution, ...]:
        """Asks the plugins what the pod needs by way of other objects. The first pod with devices starts theirs."""
        if pod.info.ours and self.devices not in self._followers and self.uses_devices(pod.info):
            if not self._followers:
                self.cluster.observers.append(self._tell_followers)
            self._followers.append(self.devices)
            for kind in self.devices.watches:
                self.cluster.watch(kind)
        found = []
        for plugin in self.resolvers_of(pod):
            try:
                found.append(plugin.resolve_pod(pod))
            except PluginError as error:
                self._report(error)
                found.append(Resolution(pod.uid))
        return tuple(each for each in found if each is not None)

    def forget(self, pod: Pod) -> None:
        for plugin in self.resolvers_of(pod):
            self._tell(plugin.forget_pod, pod)

    def observe(self, kind_name: str, namespace: str, name: str, raw: Json | None) -> None:
        for plugin, kind in self.watchers.get(kind_name, ()):
            self._tell(plugin.observe, kind, namespace, name, raw)
            self.cluster.events.fire(kind)
            if plugin.static:
                self._pipelines.clear()
                self.cluster.events.fire(Change.NODE)

    def _tell_followers(self, pod: Pod, node: Node, counted: bool) -> None:
        for plugin in self._followers:
            self._tell(plugin.add_pod if counted else plugin.remove_pod, pod, node)

    def _tell(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except PluginError as error:
            self._report(error)

    # What they say about a pod

    def pipeline_key(self, pod: Pod) -> Hashable:
        """A value that is equal for pods that share a pipeline. The built-in static filters read only constraints."""
        info = pod.info
        served = info.extended is not None and self.cluster.nodes.devices.serves(info)
        needs = info.shape if self._foreign else info.constraints
        return needs, info.volumes is NO_VOLUMES, pod.stage is PLACEHOLDER, served

    def pipeline(self, pod: Pod) -> Pipeline:
        if found := self._pipelines.get(key := self.pipeline_key(pod)):
            return found
        real = pod.stage is not PLACEHOLDER
        plugins = [each for each in self._plugins if (real or each.static or isinstance(each, FOR_PLACEHOLDERS))]
        applying = [plugin for plugin in plugins if plugin.applies(pod)]
        return self._pipelines.keep(key, Pipeline(applying, pod, self.cluster.nodes.present))

    def filter(self, pod: Pod) -> tuple[Mask, list[Check]]:
        """The nodes that fit, and the checks that decided it. Raises `Refusal`."""
        pipeline = self.pipeline(pod)
        if pipeline.refusal:
            raise pipeline.refusal.with_traceback(None)
        for plugin in pipeline.pre_filters:
            plugin.pre_filter(pod)
        checks: list[Check] = []
        for plugin in pipeline.filters:
            checks += (own := list(plugin.filter(pod)))
            if self._foreign and any(check.blocker for check in own):
                self.reserves.preempting.add(plugin)
        return passing(pipeline.allowed, checks), pipeline.static + checks

    def kinds_of(self, pods: Iterable[Pod]) -> list[list[Pod]]:
        """Groups the pods that need the same room on the same nodes."""
        kinds: dict[Hashable, list[Pod]] = {}
        for pod in pods:
            kinds.setdefault((pod.info.request, self.pipeline_key(pod)), []).append(pod)
        return list(kinds.values())

    def copies(self, pod: Pod, room: Callable[[str], Numbers]) -> Numbers:
        """For each node, the most such pods that this room could take."""
        most = np.where(self.pipeline(pod).allowed, np.inf, 0)
        for name, amount in self.demand(pod):
            most = np.minimum(most, np.maximum(room(name), 0) // float(amount))
        return most

    def choose(self, pod: Pod) -> Node | None:
        """The best node that passes the filters. None if there is none, or if the pipeline is not plain.

        The node that is best whatever its room usually has room, so the room of all is checked only if it has not.
        Raises `Refusal`.
        """
        pipeline = self.pipeline(pod)
        if not pipeline.is_plain:
            return None
        mask, scores = pipeline.allowed, pipeline.score(pod)
        for plugin in pipeline.filters:
            if plugin is not self._resource_fit:
                mask = passing(mask, plugin.filter(pod))
        if self.cluster.nodes.favours_room:
            node = self.best(pod, mask, scores)
            if node is None or node.has_room_for(pod.info.request):
                return node
        return self.best(pod, passing(mask, self._resource_fit.filter(pod)), scores)

    def scores(self, pod: Pod) -> list[Numbers]:
        return self.pipeline(pod).score(pod)

    def best(self, pod: Pod, mask: Mask, scores: Iterable[Numbers] = ()) -> Node | None:
        """The best of these nodes. Each score keeps its best for the next, and the node order has the last word."""
        for column in scores:
            mask = highest(mask, column)
        return self._order.first(pod, mask)


def doing(plugins: Iterable[Plugin], *steps: str) -> list[Plugin]:
    """The plugins that implement any of these steps."""
    return [each for each in plugins if any(implements(each, step) for step in steps)]


def passing(mask: Mask, checks: Iterable[Check]) -> Mask:
    """The nodes of the mask that pass every check."""
    for check in checks:
        mask = mask & check.passes
    return mask
