"""Lists the built-in plugins, and loads and guards those of other packages."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, cast

import numpy as np

from schedpolicy.api.errors import UserError
from schedpolicy.engine import plugins
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import Node, Pod
from schedpolicy.engine.plugins.affinity_score import AffinityScore, InterPodAffinityScore
from schedpolicy.engine.plugins.dynamic_resources.plugin import DynamicResources
from schedpolicy.engine.plugins.inter_pod_affinity import InterPodAffinity, InterPodAntiAffinity
from schedpolicy.engine.plugins.interface import Check, Plugin, Refusal, Steps
from schedpolicy.engine.plugins.node_affinity import NodeAffinity
from schedpolicy.engine.plugins.node_declared_features import NodeDeclaredFeatures
from schedpolicy.engine.plugins.node_ports import NodePorts
from schedpolicy.engine.plugins.node_resources_fit import NodeResourcesFit
from schedpolicy.engine.plugins.node_unschedulable import NodeUnschedulable
from schedpolicy.engine.plugins.node_volume_limits import NodeVolumeLimits
from schedpolicy.engine.plugins.pod_topology_spread import PodTopologySpread, PodTopologySpreadScore
from schedpolicy.engine.plugins.taint_toleration import TaintToleration, TaintTolerationScore
from schedpolicy.engine.plugins.view import cluster_view, node_view, pod_view
from schedpolicy.engine.plugins.volume_binding import VolumeBinding
from schedpolicy.engine.plugins.volume_restrictions import VolumeRestrictions

ENTRY_POINTS = "schedpolicy.plugins"

FILTERS: tuple[type[Plugin], ...] = (
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodeDeclaredFeatures,
    DynamicResources,
    NodeResourcesFit,
    NodePorts,
    VolumeBinding,
    VolumeRestrictions,
    NodeVolumeLimits,
    PodTopologySpread,
    InterPodAffinity,
    InterPodAntiAffinity,
)
SCORES: tuple[type[Plugin], ...] = (
    AffinityScore,
    TaintTolerationScore,
    PodTopologySpreadScore,
    InterPodAffinityScore,
)  # the most significant first

_MAY_REFUSE = {"pre_filter", "filter", "post_filter", "score", "reserve"}
_MAY_REFUSE |= {"pre_permit", "permit", "pre_bind", "prepared", "bind"}
_STEPS = [name for name, value in vars(Steps).items() if callable(value) and not name.startswith("_")]


class PluginError(Exception):
    """Another package's plugin has raised, or returned nonsense."""


def implements(plugin: Plugin, step: str) -> bool:
    return getattr(type(plugin), step) is not getattr(Steps, step)


def load(name: str, cluster: Cluster) -> Plugin:
    """Makes the plugin with this entry point. Raises UserError."""
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        others = f"there are {', '.join(sorted(installed.names))}" if installed.names else "there is none"
        raise UserError(f"no installed package has the plugin {name!r} in the entry points {ENTRY_POINTS}; {others}")
    try:
        kind = installed[name].load()
        if not (isinstance(kind, type) and issubclass(kind, plugins.Plugin)):
            raise TypeError(f"{installed[name].value} is not a subclass of schedpolicy.engine.plugins.Plugin")
        plugin = cast(Plugin, kind(cluster_view(cluster)))  # which it is once its steps are guarded
    except Exception as error:
        raise UserError(f"the plugin {name!r} cannot be loaded: {error}") from error
    plugin.name = name
    for step in _STEPS:
        if implements(plugin, step):
            setattr(plugin, step, _guarded(plugin, step, cluster))
    return plugin


def _guarded(plugin: Plugin, step: str, cluster: Cluster) -> Callable[..., Any]:
    """Wraps a step so that it is given views, and so that its fault is a `PluginError`, which fails only one pod."""
    run = getattr(plugin, step)

    def view(argument: object) -> object:
        if isinstance(argument, Node):
            return node_view(argument, cluster)
        return pod_view(argument) if isinstance(argument, Pod) else argument

    def guarded(*arguments: Any) -> Any:
        try:
            return _validated(step, run(*map(view, arguments)), cluster.nodes.size)
        except Exception as error:
            if isinstance(error, Refusal) and step in _MAY_REFUSE:
                raise
            raise PluginError(f"plugin {plugin.name} failed in {step}: {type(error).__name__}: {error}") from error

    return guarded


def _validated(step: str, result: Any, rows: int) -> Any:
    if step in ("filter", "pre_permit", "pre_bind", "undo_pre_bind", "on_unschedulable"):
        result = list(result)
    if step in ("read", "resolve_pod"):
        hash(result)
    elif step == "filter" and not all(each.passes.shape == (rows,) and each.passes.dtype == bool for each in result):
        raise ValueError("a check must have one boolean for each row of the node table")
    elif step == "score" and result is not None and (result.shape != (rows,) or np.isnan(result).any()):
        raise ValueError("a score must have one number for each row of the node table")
    return list(map(_given_views, result)) if step == "filter" else result


def _given_views(check: Check) -> Check:
    blocker = check.blocker
    return check._replace(blocker=lambda pod: blocker(pod_view(pod))) if blocker else check
