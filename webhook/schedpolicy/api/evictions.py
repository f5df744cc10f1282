"""The ways in which a tenant tells autoscalers, the descheduler and `kubectl drain` to leave its pods alone."""

import re
from collections.abc import Mapping

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote

BUDGET = "PodDisruptionBudget"

# Each annotation, with a pattern that is found in the values which block. The chart's conditions repeat these.
BLOCKING_VALUES = {
    "karpenter.sh/do-not-disrupt": "^(true|[+0.a-zµμ]*[1-9][0-9.a-zµμ]*[smh])$",  # or a duration, of any length
    "karpenter.sh/do-not-evict": "^(true)$",  # read by Karpenter before 1.0
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "^(false|on-completion)$",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": "",  # only its presence is read
}
BLOCKERS = (*BLOCKING_VALUES, BUDGET)

_NO_EVICTION = {"maxUnavailable": "0+%?", "minAvailable": "0*100%"}


def blocking_annotations(annotations: Mapping[str, object]) -> tuple[str, ...]:
    """Returns the names of a pod's annotations that have a blocking value."""
    present = (name for name in BLOCKING_VALUES if name in annotations)
    return tuple([name for name in present if re.search(BLOCKING_VALUES[name], str(annotations[name]))])


def why_no_eviction(budget: Json) -> str | None:
    """Words the field by which a PodDisruptionBudget could never allow an eviction, if it has one."""
    spec = budget.get("spec") or {}
    for field, pattern in _NO_EVICTION.items():
        if re.fullmatch(pattern, str(spec.get(field))):
            return f"spec.{field} is {quote(spec[field])}"
    return None
