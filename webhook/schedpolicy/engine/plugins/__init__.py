"""The interface of plugins."""

from schedpolicy.engine.plugins.interface import (
    Change,
    Check,
    Cluster,
    Kind,
    Mask,
    Node,
    Numbers,
    Patch,
    Plugin,
    Pod,
    Refusal,
    Resolution,
)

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
