"""Sentences about gangs and holds."""

from collections.abc import Collection, Iterator

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import PLACEHOLDER, Gang, Pod, roles_of
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.pending.entries import Message
from schedpolicy.engine.placement.placer import FitError
from schedpolicy.engine.plugins.interface import Refusal


def prefix(found: Findings) -> str:
    """Starts a message with the gang's name, if the attempt was for several of its members."""
    gang = found.pods[0].gang
    return f"{gang}: " if gang and found.needed > 1 else ""


def heading(found: Findings, unfit: Pod) -> str:
    """Says how many pods had to fit at once, how many did, and which did not. It is empty for a single pod."""
    members, needed = found.choices[0].members, found.needed
    if len(members) == 1:
        return ""
    whole = f"{found.pods[0].gang} needs {needed} pods" if needed > 1 else "the pod needs its own room"
    whole += f" and a hold for {len(members) - needed} more" if len(members) > needed else ""
    which = f"task group {quote(unfit.name)}" if unfit.stage is PLACEHOLDER else f"pod {unfit.name}"
    fitting = f"only {found.fitting} of them" if found.fitting else "none"
    return f"{whole} at once, and there is room for {fitting}. For {which}, "


def advice(found: Findings, error: FitError) -> Iterator[str]:
    """What else a gang or a hold that did not fit should know."""
    if error.pod.owner and not error.refusal and _fits_alone(found, error.pod.owner):
        yield "The pod itself fits, so an autoscaler adds no node: add nodes, or lower the group's minMember"


def incomplete(gang: Gang, members: Collection[Pod]) -> Message:
    """Says why the gang cannot be tried with these pending members."""
    if gang.problem:
        return Message(Reason.GANG_INCOMPLETE, f"{gang}: {gang.problem}")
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


def _fits_alone(found: Findings, pod: Pod) -> bool:
    try:
        return bool(found.framework.filter(pod)[0].any())
    except Refusal:
        return False
