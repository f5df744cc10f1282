"""What the conditions of policies and exceptions say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from schedpolicy.api.names import CLUSTER_POLICY, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.crds.validation import Problem
from schedpolicy.policy.analysis.status import PredictedConflict
from schedpolicy.policy.exceptions import PolicyException

MAX_CONFLICTS = 3
MAX_MESSAGE = 2048
NOTICE_SECONDS = 7 * 24 * 3600  # before an exception's end; the chart's alert has the same
EXPIRES_SOON, EXPIRED = "ExpiresSoon", "Expired"


class Condition(NamedTuple):
    holds: bool | None  # None while it is being worked out
    reason: str
    message: str


def written(conditions: Mapping[str, Condition], stored: Json, generation: int, now: float) -> list[Json]:
    """The conditions by type, as they follow those of the `stored` status."""
    earlier = {condition["type"]: condition for condition in stored.get("conditions", ())}
    result = []
    for kind, (holds, reason, message) in conditions.items():
        before = earlier.get(kind, {})
        if holds is None and before.get("observedGeneration") == generation:
            result.append(before)  # as after a restart: the last answer stands until there is a new one
            continue
        status = "Unknown" if holds is None else str(holds)
        since = before.get("lastTransitionTime") if before.get("status") == status else None
        condition = {"type": kind, "status": status, "reason": reason, "message": message[:MAX_MESSAGE]}
        result.append(
            condition | {"observedGeneration": generation, "lastTransitionTime": since or format_timestamp(now)}
        )
    return result


def ready(noun: str, problem: Problem | None) -> Condition:
    return Condition(False, "Invalid", str(problem)) if problem else Condition(True, "Valid", f"the {noun} is valid")


def conflicted(found: Sequence[PredictedConflict], *, complete: bool, of_team: bool = False) -> Condition:
    """The administrator's object is told apart if it clashes only with teams' policies, which are theirs to mend."""
    if not found and not complete:
        return Condition(None, "Predicting", "it binds a namespace whose many policies are still being tried")
    if not found:
        return Condition(False, "NoConflict", "none predicted")

    def left_to_a_team(predicted: PredictedConflict) -> bool:
        return not of_team and any(policy.namespace for policy in predicted.prediction.conflict.policies)

    shown = sorted(found, key=left_to_a_team)[:MAX_CONFLICTS]
    if left_to_a_team(shown[0]):
        reason = "TeamPolicyConflict"
    else:
        reason = "ConflictOnceEnforced" if shown[0].prediction.latent else "PolicyConflict"
    more = f"; and {len(found) - MAX_CONFLICTS} more" if len(found) > MAX_CONFLICTS else ""
    return Condition(True, reason, "; also ".join(map(str, shown)) + more)


def active(exception: PolicyException, has_policy: bool, now: float) -> Condition:
    policy = f"{CLUSTER_POLICY}/{exception.policy}"
    if exception.invalid:
        return Condition(False, "Invalid", "an invalid exception has no effect")
    if exception.expired(now):
        end = format_timestamp(exception.expires or now)
        return Condition(False, EXPIRED, f"the exception expired at {end}; {policy} holds as it is written")
    if not has_policy:
        return Condition(False, "PolicyNotFound", f"there is no {policy}")
    if exception.expired(now + NOTICE_SECONDS):
        return Condition(True, EXPIRES_SOON, f"the exception {exception.end}; {policy} then holds as it is written")
    return Condition(True, "InEffect", f"the exception {exception.end}")
