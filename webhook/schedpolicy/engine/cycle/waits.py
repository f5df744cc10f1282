"""Works out what pods wait for after an attempt that did not place them. `pending/pods.py` then wakes them.

So if a pod was not tried again when it should have been, its `Wait` lacks something, and the fix is here. There is a
function for each way in which an attempt ends. Each starts from the events that could cure what the attempt met, and
then swaps the frequent ones for something cheaper: a hint, for freed room, and gauges, for a queue's usage.
"""

import math
from collections.abc import Sequence

from schedpolicy.engine.cache.disruption_budgets import Budget
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun, limited
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.events import BACKFILL, SERVICES, Change, Topic, arrival, departure, recheck, relabelling
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.engine.objects.requests import PODS, total_of
from schedpolicy.engine.pending.entries import Message, Wait
from schedpolicy.engine.pending.gauges import Gauge, MaxRoom, MaxRoomAtBest, is_within, standing_gauges
from schedpolicy.engine.pending.hints import Bottleneck, FailedAttemptFacts, QueueingHint
from schedpolicy.engine.placement.domains import topology_keys
from schedpolicy.engine.placement.placer import FitError, PodSet
from schedpolicy.engine.plugins.interface import Check
from schedpolicy.engine.plugins.node_resources_fit import RoomCheck
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.laws import Preemptor, protected_until


def over_max(found: Findings, message: Message, overrun: Overrun) -> Wait:
    """The wait of pods that would pass a max, and that can take room under it from nobody."""
    if _can_gauge(found) and len(found.pods) == found.needed:
        request = total_of(pod.info.request for pod in found.choices[0].members)
        return Wait(message, gauges=[MaxRoom(overrun.queue)], request=request)
    return Wait(message, _departures_under_max(found))


def nomination(
    found: Findings, message: Message, plan: Plan, pod_set: PodSet, preemptor: Preemptor, protected: Pod | None
) -> Wait:
    """The wait of nominated pods. `protected` is the victim whose minRuntime the plan must wait for, if any."""
    wait = Wait(message, _cures(found, found.errors) | _moves_around(found, plan) | found.obstacles().keys())
    wait.hint = _hint(found, [pod_set], preemptor, nominated=not protected)
    if protected:  # a plan that needs no wait may still turn up
        _watch_queues(found, wait, pod_set.members, [preemptor], None)
        wait.outdated, wait.could_evict = _never, lambda _: True  # any change of cover may spoil the plan
        wait.wake_at(min(found.retry_at(), protected_until(protected)))
    return wait


def failure(found: Findings, message: Message) -> Wait:
    """The wait of pods for which no room was found."""
    errors, preemptor = found.all_errors(), found.preemptors[0]
    wait = Wait(message, found.topics | found.obstacles().keys())
    if errors:
        wait.topics |= _cures(found, errors)
    if found.overrun or len(found.pods) > found.needed:
        wait.topics |= _departures_under_max(found)
    if found.trials:  # once another pod satisfies the affinity, the one that does so now could be a victim
        wait.topics |= {arrival(term.selection) for pod in found.pods for term in pod.info.constraints.affinity}
    if preemptor.end < math.inf:
        wait.topics.add(BACKFILL)
    wait.wake_at(found.retry_at())
    wait.hint = _hint(found, found.choices, preemptor, nominated=False)
    if not (_can_gauge(found) and _set_gauges(found, wait)):
        _watch_queues(found, wait, found.choices[0].members, found.preemptors, found.overrun)
    _narrow_to_own_labels(found, wait)
    return wait


def add_reservation(found: Findings, wait: Wait, plan: Plan) -> None:
    """Extends the wait of a failure, for pods that have got a reservation."""
    wait.topics |= _moves_around(found, plan) | {Change.NODE}
    if wait.hint:  # a count of the copies that fit would leave out the room that is saved for them
        wait.hint.bottleneck = None
    if wait.gauges:  # they would count its own room against it
        top = found.pods[0].queue.quota
        wait.topics |= {Change.ROOM, recheck(top)} if top else {Change.ROOM}
        wait.gauges, wait.could_evict = (), lambda band: bool(wait.hint and wait.hint.preemptor.may_evict(band))
    wait.outdated = _never


def add_failed_reservation(found: Findings, wait: Wait, evaluator: Evaluator) -> None:
    """Extends the wait of a failure with what could make a reservation possible."""
    wait.topics |= _cures(found, evaluator.fit_errors) | {departure(SERVICES)}


def add_saved_covers(found: Findings, wait: Wait) -> None:
    """Extends the wait of a failure, so that it ends when a reservation loses the cover that kept the pods out."""
    if found.saved_covers:
        wait.gauges, wait.request = [*wait.gauges, *found.saved_covers], {PODS: 1} | wait.request


def _cures(found: Findings, errors: Sequence[FitError]) -> set[Topic]:
    """The events that the failed checks name as their cure."""
    topics: set[Topic] = {Change.NODE}
    for error in errors:
        if error.refusal:
            topics.update(error.refusal.cured_by)
        allowed = found.framework.pipeline(error.pod).allowed
        # No event helps on the nodes that a static filter rules out.
        curable = (each for each in error.checks if each.cured_by and (allowed & ~each.passes).any())
        topics.update(topic for check in curable for topic in check.cured_by)
    if found.needed > 1 or any(pod.info.grouping.task_groups for pod in found.pods):
        topics.add(Change.ROOM)
    return topics


def _departures_under_max(found: Findings) -> set[Topic]:
    return set(map(departure, limited(found.pods)))


def _moves_around(found: Findings, plan: Plan) -> set[Topic]:
    """Every arrival and departure where room is kept, since any of them may complete the plan, or spoil it."""
    places = {
        *(node for _, node in plan.places),
        *limited(pod for pod in found.pods if pod.queue.quota or pod.queue.reserving),
    }
    return {event(place) for place in places for event in (arrival, departure)}


def _watch_queues(
    found: Findings, wait: Wait, members: list[Pod], preemptors: Sequence[Preemptor], overrun: Overrun | None
) -> None:
    """Makes the wait end when a queue's usage gives the pods a right to preempt, or puts them at its max."""
    queues, guaranteed = found.cluster.queues, {queue for each in preemptors for queue in each.guaranteed}
    if any(found.holds.waiting_for(pod) for pod in members):  # a recheck would count the hold that it takes over
        wait.topics |= set(map(departure, guaranteed))
    watched = {*limited(members), *guaranteed, *(pod.queue.quota for pod in members)}
    wait.topics |= {recheck(queue) for queue in watched if queue}
    wait.could_evict = lambda band: any(each.may_evict(band) for each in preemptors)
    wait.outdated = lambda: bool(
        (not overrun and queues.overrun(members)) or any(each.is_outdated() for each in preemptors)
    )


def _can_gauge(found: Findings) -> bool:
    """Whether the sum of the members' requests is all that their queues go by."""
    first = found.pods[0]
    if len(found.choices) > 1 or (first.gang and first.gang.placed) or found.had_room:
        return False
    return all(pod.queue is first.queue and not pod.info.grouping.task_group for pod in found.pods)


def _set_gauges(found: Findings, wait: Wait) -> bool:
    """Does the job of `_watch_queues` in a form that the Waitlist checks for all at once. Returns whether it could."""
    members, preemptor = found.choices[0].members, found.preemptors[0]
    request = total_of(pod.info.request for pod in members)
    if found.overrun:
        at_best = MaxRoomAtBest(found.overrun.queue, preemptor.powers, preemptor)
        if len(found.pods) > found.needed or is_within(request, at_best.level(found.cluster)):
            return False
        wait.topics -= {Change.ROOM, *map(departure, limited(members))}
        limits: list[Gauge] = [at_best]
    elif wait.hint and _lacks_only_room(found):  # so the hint answers for pods that lose their cover
        limits = [*map(MaxRoom, limited(members))]
    else:
        return False
    wait.gauges, wait.request = [*limits, *standing_gauges(members)], request
    return True


def _lacks_only_room(found: Findings) -> bool:
    def is_other_cause(check: Check, pod: Pod) -> bool:
        return not isinstance(check, RoomCheck) and bool((found.framework.pipeline(pod).allowed & ~check.passes).any())

    errors = found.all_errors()
    return not any(each.refusal or any(is_other_cause(check, each.pod) for check in each.checks) for each in errors)


def _narrow_to_own_labels(found: Findings, wait: Wait) -> None:
    """Stops waiting for changes to node labels that the pods do not name, if the engine knows all that they read."""
    cluster, infos = found.cluster, [pod.info for pod in found.pods]
    if Change.NODE not in wait.topics or found.consulted or cluster.config.plugins:
        return
    if any(each.refusal for each in found.all_errors()) or any(map(_reads_unknown_labels, infos)):
        return
    constraints = {info.constraints for info in infos}
    keys = {key for each in constraints for key in each.node_label_keys}
    keys |= {term.topology_key for pod in found.pods for term in cluster.topology.repelling(pod)}
    topics: set[Topic] = {Change.NODE_BEYOND_LABELS, *map(relabelling, keys)}
    wait.topics.remove(Change.NODE)
    wait.topics |= set(map(relabelling, topology_keys(found.pods)))
    known = all(name in cluster.nodes.capacity for info in infos for name, _ in info.request)
    if wait.hint and not found.overrun and known and _lacks_only_room(found):
        wait.topics.add(Change.ROOM)  # a node that changes is offered to the hint, like freed room
        wait.rewording |= topics
    else:
        wait.topics |= topics


def _reads_unknown_labels(info: PodInfo) -> bool:
    return bool(any(info.volumes) or info.constraints.has_resource_claims or info.grouping.task_groups)


def _hint(found: Findings, choices: Sequence[PodSet], preemptor: Preemptor, nominated: bool) -> QueueingHint | None:
    """What judges freed room for the pods, or None if any freed room must count."""
    if len(choices) > 1 or any(found.holds.waiting_for(pod) for pod in found.pods):
        return None
    if any(map(_needs_other_room, found.all_errors())):
        return None
    kinds = found.framework.kinds_of((*choices[0].members, *choices[0].spares))
    samples = [alike[0] for alike in kinds]
    if nominated:
        return QueueingHint(samples, preemptor.without_preemption(), FailedAttemptFacts())
    obstacles, tried = found.obstacles(), bool(found.trials)
    exhaustive = tried and not found.consulted and not obstacles
    own_apps = preemptor.app_ids if exhaustive and found.spared_own_app() else ()
    budgets = () if preemptor.is_covered else (each for each in obstacles if isinstance(each, Budget))
    known = FailedAttemptFacts(tried, exhaustive, frozenset(own_apps), frozenset(budgets))
    return QueueingHint(samples, preemptor, known, _bottleneck(found, kinds, len(choices[0].spares)))


def _bottleneck(found: Findings, kinds: list[list[Pod]], spares: int) -> Bottleneck | None:
    """The sort of member that did not fit. The gang can do without as many of them as it has spares."""
    unfit = next((alike for each in found.all_errors()[:1] for alike in kinds if each.pod in alike), [])
    return Bottleneck(unfit[0], len(unfit) - spares) if len(unfit) - spares > 1 else None


def _needs_other_room(error: FitError) -> bool:
    """Whether a plugin waits for `Change.ROOM` by a measure of its own, about which a hint knows nothing."""
    if error.refusal:
        return Change.ROOM in error.refusal.cured_by
    return any(Change.ROOM in check.cured_by and not isinstance(check, RoomCheck) for check in error.checks)


def _never() -> bool:
    """Answers a recheck for pods that keep room. They hear of every move there, and it would count their own room."""
    return False
