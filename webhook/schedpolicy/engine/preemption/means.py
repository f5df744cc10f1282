"""How victims are made to go: by eviction or, in a reclaim, also past their budgets and their grace periods."""

from collections.abc import Collection
from typing import NamedTuple

from schedpolicy.engine.cache.bands import band_of
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.quota import Quota
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS
from schedpolicy.engine.preemption.laws import Ground, Preemptor
from schedpolicy.engine.preemption.victims import PAST_BUDGETS, Leeway

_FOR_GUARANTEE = (Ground.GUARANTEE, Ground.TURN)  # these are no priority, though they override no budget


class Victims(NamedTuple):
    """The pods of an `Evict`, with the subsets that it has."""

    pods: list[Pod]
    forced: Collection[Pod] = ()
    shortened: Collection[Pod] = ()
    reclaimed: Collection[Pod] = ()

    def without(self, others: Collection[Pod]) -> "Victims":
        return Victims(*([pod for pod in pods if pod not in others] for pods in self))


def reclaimable_lingering(cluster: Cluster, preemptor: Preemptor, now: float) -> list[Pod]:
    """The terminating borrowers whose grace period the preemptor may shorten."""
    return [
        pod
        for pod in (cluster.lingering if preemptor.is_covered else ())
        if pod.due > now and pod.info.ours and preemptor.may_reclaim(band_of(pod))
        if pod.queue.quota and any(name in pod.queue.quota.guarantee for name, _ in pod.info.request)
    ]


def choose_means(
    victims: list[Pod], lingering: list[Pod], preemptor: Preemptor, leeway: Leeway, quota: Quota
) -> Victims:
    """Decides how each victim goes. `lingering` are the reclaimable terminating pods that the plan needs gone."""
    bands = {pod: (band_of(pod), band_of(quota.minimum_of(pod) or pod)) for pod in victims if preemptor.is_covered}
    reclaimed = {pod for pod, each in bands.items() if any(map(preemptor.may_reclaim, each))}
    forced = set(reclaimed) if leeway & PAST_BUDGETS else set()
    shortened = {pod for pod in reclaimed if pod.info.grace > MAX_GRACE_SECONDS}.union(lingering)
    reclaimed.update(lingering, (pod for pod in victims if preemptor.ground(band_of(pod)) in _FOR_GUARANTEE))
    # A deletion uses up a budget too, so the evictions that must keep one go first.
    return Victims(sorted([*victims, *lingering], key=lambda pod: pod in forced), forced, shortened, reclaimed)
