"""What the conditions of policies and exceptions say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from schedpolicy.api.names import CLUSTER_POLICY, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.crds.validation import Problem
from schedpolicy.kube.event_writer import one_line
from schedpolicy.policy.analysis.status import PredictedConflict
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.store import Version

MAX_CONFLICTS = 3
MAX_RISKS = 5
MAX_MESSAGE = 2048
NOTICE_SECONDS = 7 * 24 * 3600  # before an exception's end; the chart's alert has the same
EXPIRES_SOON, EXPIRED = "ExpiresSoon", "Expired"


class Condition(NamedTuple):
    holds: bool | None  # None while it is being worked out
    reason: str
    message: str


class Assessment(NamedTuple):
    """What the reports have found of one version of a policy, in every namespace that it binds."""

    version: Version
    violations: int
    risks: tuple[str, ...] = ()  # what enforcing it breaks, each as in "no-node: Deployment shop/web ..."


def written(conditions: Mapping[str, Condition], stored: Json, generation: int, now: float) -> list[Json]:
    """Lists the conditions as the API has them, keeping the times of those in the `stored` status that still hold."""
    earlier = {condition["type"]: condition for condition in stored.get("conditions", ())}
    result = []
    for kind, (holds, reason, message) in conditions.items():
        before = earlier.get(kind, {})
        if holds is None and before.get("observedGeneration") == generation:
            result.append(before)  # as after a restart: the last answer stands until there is a new one
            continue
        status = "Unknown" if holds is None else str(holds)
        since = before.get("lastTransitionTime") if before.get("status") == status else None
        condition = {"type": kind, "status": status, "reason": reason, "message": one_line(message, MAX_MESSAGE)}
        result.append(
            condition | {"observedGeneration": generation, "lastTransitionTime": since or format_timestamp(now)}
        )
    return result


def ready(noun: str, problem: Problem | None) -> Condition:
    return Condition(False, "Invalid", str(problem)) if problem else Condition(True, "Valid", f"the {noun} is valid")


def not_enforced(kinds: Sequence[str], name: str) -> Condition:
    """Words `Ready` for a cluster that lacks these kinds of webhook configuration."""
    effects = {"Mutating": "gets a default", "Validating": "is judged"}
    lost = " or ".join(effects[kind.removesuffix("WebhookConfiguration")] for kind in kinds)
    cause = f"the {' and the '.join(kinds)} {name} {'are' if len(kinds) > 1 else 'is'} gone or empty"
    return Condition(False, "NotEnforced", f"no pod {lost}: {cause}; `helm upgrade` turns enforcement on again")


def safe_to_enforce(assessed: Assessment | None, problem: Problem | None, clash: Condition) -> Condition:
    """Words whether a policy that only warns or audits could be enforced. `clash` is its `Conflicted`."""
    if problem:
        return Condition(False, "Invalid", str(problem))
    if assessed and assessed.risks:
        return Condition(False, "WorkloadsAtRisk", listed(assessed.risks))
    if clash.holds and clash.reason != "TeamPolicyConflict":
        return clash._replace(holds=False)
    if not assessed or clash.holds is None:
        return Condition(None, "Judging", "the workloads of the namespaces that it binds are still being judged")
    return Condition(True, "NoRisk", "enforcing it would deny no workload, leave none without a node and outrank none")


def listed(risks: Sequence[str]) -> str:
    return "; ".join(risks[:MAX_RISKS]) + (f"; and {len(risks) - MAX_RISKS} more" if len(risks) > MAX_RISKS else "")


def conflicted(found: Sequence[PredictedConflict], *, complete: bool, of_team: bool = False) -> Condition:
    """Words `Conflicted`. A clash only with teams' policies has a reason of its own, as those are theirs to mend."""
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
