"""Chooses the members of a gang that an attempt is for, and says why the others wait."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import Gang, Pod, roles_of
from schedpolicy.engine.cycle.binding import Binder
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.events import completion
from schedpolicy.engine.pending.entries import Message, Wait

_FEW_MEMBERS = 100


class Choice(NamedTuple):
    """What becomes of a gang's pending members when it is the turn of one of them."""

    tried: Sequence[Pod] = ()
    needed: int = 0  # so many of those that are tried must fit
    waiting: Sequence[Pod] = ()
    wait: Wait | None = None


def choose_members(pod: Pod, gang: Gang, state: SchedulerState, binder: Binder, now: float) -> Choice | None:
    """Chooses the members that would make the gang whole. It returns None for a pod that may go alone."""
    if len(gang.pending) > _FEW_MEMBERS and gang.is_incomplete:  # this must cost no more as members come
        return Choice(waiting=[pod], wait=Wait(_incomplete(gang, gang.pending), {completion(gang)}, rewording={gang}))
    if not gang.problem and (gang.lacking <= 0 or pod.info.grouping.loose):
        return _rest_of_replica(pod, gang, state, binder, now) if pod.info.grouping.hosts > 1 else None
    members = [each for each in gang.pending if not each.queue.missing]
    if gang.problem or not gang.can_be_made_whole(members):
        return Choice(waiting=members, wait=Wait(_incomplete(gang, members)))
    return _ready(gang, members, gang.lacking, gang.can_be_made_whole, binder, now)


def _rest_of_replica(pod: Pod, gang: Gang, state: SchedulerState, binder: Binder, now: float) -> Choice:
    """Chooses the pods that complete this one's replica, in a gang that has its minimum."""
    hosts, (role, name) = pod.info.grouping.hosts, pod.info.grouping.replica
    everyone = state.cluster.gangs.replica(pod)
    needed = hosts - (sum(each in gang.placed for each in everyone) if name else gang.placed_roles[role]) % hosts
    members = [each for each in everyone if each in gang.pending and not each.queue.missing]
    if len(members) < needed:
        text = f"its replica has {hosts - needed + len(members)} of the {hosts} pods that it needs"
        return Choice(waiting=members, wait=Wait(Message(Reason.GANG_INCOMPLETE, f"{gang}: {text}")))
    return _ready(gang, members, needed, lambda ready: len(ready) >= needed, binder, now)


def _ready(
    gang: Gang, members: list[Pod], needed: int, suffice: Callable[[list[Pod]], bool], binder: Binder, now: float
) -> Choice:
    """Leaves out the members that rest after an error. All wait while an earlier try is being bound or undone."""
    ready = [each for each in members if each.retry_at <= now]
    resting = [each for each in members if each.retry_at > now]
    pause = Wait(None, until=min(each.retry_at for each in resting)) if resting else None
    if resting and not suffice(ready):
        return Choice(waiting=members, wait=pause)
    if (gang.assumed and binder.is_binding(gang)) or any(each in binder.undoing for each in members):
        return Choice(waiting=members, wait=Wait(None))
    return Choice(ready, needed, resting, pause)


def _incomplete(gang: Gang, members: Collection[Pod]) -> Message:
    """Says why the gang cannot be tried with these pending members."""
    if gang.problem:
        return Message(
            Reason.GANG_INCOMPLETE,
            gang.problem if next(iter(members)).info.grouping.loose else f"{gang}: {gang.problem}",
        )
    count, role = len(gang.placed) + gang.succeeded + len(members), ""
    message = f"{gang} has {count} of the {gang.minimum} pods that it needs"
    if count >= gang.minimum:
        role, short = min(gang.lacking_roles(gang.placed_roles + roles_of(members)).items())
        needed = gang.spec.needs.roles[role]
        message = f"{gang} has {needed - short} of the {needed} pods that it needs in the role {quote(role)}"
    if len(members) < len(gang.pending):
        message += f", and {len(gang.pending) - len(members)} whose queue is missing"
    if others := gang.spec.other_schedulers():
        names = " and ".join(map(quote, sorted(others)[:3]))
        message += (
            f". {others.total()} more went to the scheduler {names}, but a gang's pods must all have the same one"
        )
    return Message(Reason.GANG_INCOMPLETE, message, gist=(gang.minimum, role, *others))
