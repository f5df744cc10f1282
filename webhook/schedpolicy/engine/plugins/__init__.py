"""All that another package's plugin may use. docs/placement.md has examples.

The built-in plugins are the other files here. They have the same steps, in `interface.py`, but see the engine's own
cluster, pods and nodes in place of these views.
"""

from schedpolicy.engine.plugins.interface import Change, Check, Kind, Mask, Numbers, Patch, Refusal, Resolution, Steps
from schedpolicy.engine.plugins.view import ClusterView as Cluster
from schedpolicy.engine.plugins.view import NodeView as Node
from schedpolicy.engine.plugins.view import PodView as Pod

__all__ = [
    "Change",
    "Check",
    "Cluster",
    "Kind",
    "Mask",
    "Node",
    "Numbers",
    "Patch",
    "Plugin",
    "Pod",
    "Refusal",
    "Resolution",
]


class Plugin(Steps[Cluster, Pod, Node]):
    """The base of another package's plugin."""
