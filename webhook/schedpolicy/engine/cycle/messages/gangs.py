"""Sentences about gangs and holds."""

from collections.abc import Iterator

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import PLACEHOLDER, Pod
from schedpolicy.engine.cycle.findings import Findings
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


def _fits_alone(found: Findings, pod: Pod) -> bool:
    try:
        return bool(found.framework.filter(pod)[0].any())
    except Refusal:
        return False
