"""Victims that go together, and what a search needs to know of the pods that could go."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from schedpolicy.engine.cache.disruption_budgets import Budget
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import Gang, Node, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.objects.requests import Amounts, total_of


@dataclass(frozen=True, slots=True, eq=False)
class VictimGroup:
    """Pods that can only go together: one pod or a whole gang, with the placeholders that end with them."""

    pods: tuple[Pod, ...]
    victims: tuple[Pod, ...]  # those of them that are real
    level: int  # the place of the most important victim among the priorities that the preemptor may evict
    budgets: tuple[Budget, ...]  # one for each victim that is charged to one
    queues: tuple[Queue, ...]  # those whose guarantee protects a victim
    gang: Gang | None
    age: float = 0.0  # between groups that are otherwise as cheap, the lowest goes first
    size: float = 0.0  # as a multiple of what the preemptor needs, where that is limited
    cover: Hashable = None  # its queue and its cover, where the plan must keep up what queues cover

    @property
    def conditions(self) -> Hashable:
        """What `VictimSource.allows` goes by. It is empty if the group may go whatever else is evicted."""
        found = self.budgets, self.queues, self.gang, self.size, self.cover
        return found if any(found) else ()

    def freed_on(self, node: Node) -> Amounts:
        return total_of(pod.info.request for pod in self.pods if pod.node is node)


class VictimLimit(NamedTuple):
    """The most victims that can come from the pods under one law."""

    law: Hashable
    most: float


class VictimSource(Protocol):
    """Says which pods a plan may take away, and at what level. A plan takes the lowest highest level."""

    @property
    def has_victims(self) -> bool: ...

    def levels(self) -> Numbers:
        """The level by slot of the VictimIndex, and -1 for a pod that stays. A group's is never lower."""

    def ages(self) -> Numbers | None:
        """Each slot's `VictimGroup.age`, if that matters more than the pod's choice of node."""

    def may_free_max(self, queue: Queue) -> bool:
        """Whether pods of this queue may go to bring the members under a max."""

    def groups(self, pods: Iterable[Pod]) -> list[VictimGroup]:
        """The ways in which one of these pods could go now."""

    def allows(self, groups: Sequence[VictimGroup]) -> bool:
        """Whether these may go together, after those that the trial has already taken."""

    def limits(self, pods: list[Pod]) -> list[VictimLimit]:
        """For each pod, the tightest bound on how many like it can go."""

    def take(self, group: VictimGroup) -> None:
        """Makes the group's pods terminate, in the trial."""


def merged(groups: Sequence[VictimGroup]) -> VictimGroup:
    """One group for members of the same gang."""
    return VictimGroup(
        tuple(pod for group in groups for pod in group.pods),
        tuple(pod for group in groups for pod in group.victims),
        max(group.level for group in groups),
        tuple(budget for group in groups for budget in group.budgets),
        tuple({queue: None for group in groups for queue in group.queues}),
        groups[0].gang,
        min(group.age for group in groups),
        sum(group.size for group in groups),
        groups[0].cover,
    )


def victim_count(groups: Iterable[VictimGroup]) -> int:
    return sum(len(group.victims) for group in groups)


def cost_rank(group: VictimGroup) -> tuple[int, int, float, str]:
    """Orders groups that serve equally: the fewest victims first, then the least important, then the youngest."""
    return len(group.victims), group.level, group.age, group.victims[0].name
