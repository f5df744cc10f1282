"""Lets the mutating call decide on a pod that the API server has already given native defaults."""

from collections.abc import Callable

from schedpolicy.admission.review import Decision, Request
from schedpolicy.policy.evaluation.patch import json_patch
from schedpolicy.policy.gates.take_back import has_native_defaults, taken_back
from schedpolicy.policy.objects.priority_classes import Classes

_UNMARK = {"op": "remove", "path": "/status/reason"}


def decide_afresh(request: Request, decide: Callable[[Request], Decision], classes: Callable[[], Classes]) -> Decision:
    """Takes any native defaults back, and then adds what `decide` gives the pod without them."""
    if not has_native_defaults(request.new):
        return decide(request)
    sent = taken_back(request.new, classes())
    decision = decide(request._replace(new=sent))
    return decision._replace(patch=[_UNMARK, *json_patch(request.new, sent), *decision.patch])
