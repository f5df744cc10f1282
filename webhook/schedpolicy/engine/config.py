"""The engine's settings."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from schedpolicy.api.names import SCHEDULER_NAME

NodeOrderName = Literal["auto", "spread", "pack"]
NODE_ORDERS: tuple[NodeOrderName, ...] = get_args(NodeOrderName)


@dataclass(frozen=True, slots=True)
class Extender:
    """What the engine needs of an entry in a KubeSchedulerConfiguration's `extenders`. An empty verb is not called."""

    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 1
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: frozenset[str] = frozenset()  # if any, it is asked only about pods that request one
    ignored_resources: frozenset[str] = frozenset()  # those of them that are `ignoredByScheduler`

    def url(self, verb: str) -> str:
        return f"{self.url_prefix.rstrip('/')}/{verb}"


@dataclass(frozen=True, slots=True)
class Config:
    """The settings that an engine keeps for its life."""

    scheduler_name: str = SCHEDULER_NAME
    node_order: NodeOrderName = "auto"
    plugins: tuple[str, ...] = ()  # names in the entry point group `schedpolicy.plugins`
    extenders: tuple[Extender, ...] = ()
    exempt_namespaces: Collection[str] = ("kube-system",)  # patterns; only there does a system class stop a reclaim
