"""One attempt to place a pod, or a gang's minimum. It ends at the first step that finds room.

1. Choose the members to try, and check them against every max.
2. Try free room.
3. If the pods have waited for `reserveAfter`, keep their place in the cover (`saving.py`).
4. Try room that is kept for others who must give way (`displacement.py`).
5. Try to make room by preemption (`nomination.py`).
6. Work out what the pods wait for, and try to reserve room for them (`saving.py`).

Pods whose claims leave the number of devices open run steps 4 and 5 once for each standing (`surplus.py`).
"""

import math

from schedpolicy.engine.cache.devices import SurplusLimit
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.displacement import Displacement, yields_last
from schedpolicy.engine.cycle.messages import outcomes
from schedpolicy.engine.cycle.nomination import Preemption
from schedpolicy.engine.cycle.saving import keep_place, save_up
from schedpolicy.engine.cycle.surplus import Standing, open_ended, standings
from schedpolicy.engine.cycle.workbench import Failed, Outcome, Placed, Workbench, real_first
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.placement.placer import PodSet, pod_sets
from schedpolicy.engine.preemption.laws import Preemptor

_Try = tuple[PodSet, Preemptor, SurplusLimit | None]


class Attempt:
    """Runs the steps in order. If the pods get room, the caller commits, and otherwise it rolls the trial back."""

    def __init__(self, bench: Workbench) -> None:
        self._bench, self._cluster = bench, bench.cluster
        # The reservations whose plans are up to date. This is asked before the trial, whose changes may wake their
        # holders: if the pods then waited for those, the two would take turns for ever.
        timed = bench.reservations.by_queue and any(pod.info.lifetime < math.inf for pod in bench.pods)
        self._current = list(filter(bench.reservations.is_current, bench.others_reservations())) if timed else []

    def run(self, may_preempt: bool) -> Outcome:
        bench, found, queue = self._bench, self._bench.found, self._bench.pods[0].queue
        found.choices, found.overrun = choices, overrun = self._within_limits()
        if not overrun:
            for pod_set in choices:
                for limit in self._limits_in_free_room(pod_set):
                    with self._cluster.limiting(limit):
                        if outcome := self._in_free_room(pod_set, Displacement(bench.placer)):
                            return outcome
        elif not (queue.quota or queue.reserving or self._cluster.reserved):  # nobody could give way under the max
            return Failed(waits.over_max(found, outcomes.over_max(found, overrun), overrun))
        self._cluster.quota.refresh()
        self._cluster.victim_index.refresh()
        stuck = keep_place(bench, choices[0]) if queue.reserving and queue.quota else None
        by_choice = [self._standings(pod_set) for pod_set in choices]
        found.preemptors, found.surplus_limit = [each[0].preemptor for each in by_choice], by_choice[0][0].limit
        tries = [(pod_set, *one) for pod_set, each in zip(choices, by_choice, strict=True) for one in each]
        if outcome := self._in_others_room(tries, may_preempt):
            return outcome
        wait = waits.failure(found, outcomes.failure(found))
        if queue.reserving and queue.quota and not stuck and not bench.pods[0].gang:
            wait.wake_at(bench.reservations.single_out_oldest(bench.pods[0], bench.now))
        saved = None
        if stuck:
            waits.add_failed_reservation(found, wait, stuck)
        elif queue.reserving:
            saved = save_up(bench, choices[0], found.preemptors[0], wait)
        waits.add_saved_covers(found, wait)
        if saved:
            return saved
        # A pod in line has a cover of its own, which the rest of its class does not share.
        return Failed(wait, bench.pods[0].uid if found.preemptors[0].place else found.distinction())

    def _within_limits(self) -> tuple[list[PodSet], Overrun | None]:
        """The sets of members that pass no max. If there is none: all of them, and the max that the first passes."""
        bench, overruns = self._bench, []
        bench.placer.give_up_room(bench.pods)
        capacity = self._cluster.nodes.capacity
        choices = pod_sets(bench.pods, bench.found.needed, bench.placer.previous, bench.holds, capacity)
        for pod_set in choices:
            with bench.trying(pod_set):
                overruns.append(self._cluster.queues.overrun(pod_set.members))
        within = [pod_set for pod_set, overrun in zip(choices, overruns, strict=True) if not overrun]
        return (within, None) if within else (choices, overruns[0])

    def _standings(self, pod_set: PodSet) -> list[Standing]:
        with self._bench.trying(pod_set):
            return list(standings(real_first(pod_set.members), self._cluster.quota, self._bench.now))

    def _limits_in_free_room(self, pod_set: PodSet) -> list[SurplusLimit | None]:
        """Nominees may owe their room to a guarantee, so they first try to keep within it. Others take what is free."""
        if not (any(pod.nominated for pod in self._bench.placer.previous) and open_ended(pod_set.members)):
            return [None]
        self._cluster.quota.refresh()
        return [each.limit for each in self._standings(pod_set)]

    def _in_others_room(self, tries: list[_Try], may_preempt: bool) -> Outcome | None:
        """Runs steps 4 and 5. A covered unit runs them first without the room that is saved for other units in line."""
        bench, quota = self._bench, self._cluster.quota
        twice = any(
            yields_last(each, preemptor, quota) for each in bench.others_reservations() for _, preemptor, _ in tries
        )
        for last_resort in (False, True) if twice else (True,):
            for pod_set, preemptor, limit in tries:
                with self._cluster.limiting(limit):
                    if outcome := self._in_kept_room(pod_set, preemptor, last_resort):
                        return outcome
            for pod_set, preemptor, limit in tries:
                with self._cluster.limiting(limit):
                    if may_preempt and (outcome := Preemption(bench, pod_set, preemptor, last_resort).run()):
                        return outcome
        return None

    def _in_free_room(self, pod_set: PodSet, displacement: Displacement) -> Outcome | None:
        """Places the members in the room that is free once the displaced are lifted."""
        bench = self._bench
        with bench.trying(pod_set):
            displacement.lift()
            if displacement and self._cluster.queues.overrun(pod_set.members):
                return None
            placed, fit_errors = bench.placer.fill(pod_set)
            if len(placed) == len(pod_set.members) and displacement.restore(placed):
                return bench.questions() or Placed(bench.keep(pod_set, placed, displacement))
            bench.found.note(len(placed), fit_errors)
        return None

    def _in_kept_room(self, pod_set: PodSet, preemptor: Preemptor, last_resort: bool) -> Outcome | None:
        """Tries the room of those who give way to the preemptor, and of the reservations that it can backfill."""
        bench, displacement = self._bench, self._bench.displacement(preemptor, last_resort)
        bench.found.saved_covers |= dict.fromkeys(displacement.covered)
        for each in bench.others_reservations():
            if preemptor.end <= each.start < math.inf and each not in displacement.reservations:
                if each in self._current:
                    displacement.reservations.append(each)
                elif bench.reservations.held_by(bench.pods):
                    bench.found.topics.add(each)
                else:  # it may be able to start sooner than planned, which its own attempt is about to find out
                    return Failed(Wait(None, topics={each}))
        return self._in_free_room(pod_set, displacement) if displacement else None
