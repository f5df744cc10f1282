"""Routes that take an update. An update gets no defaults, and new labels bring a pod under other policies."""

from collections.abc import Sequence

from schedpolicy.api.names import QUEUE_LABEL, TASK_GROUPS, Json
from schedpolicy.policy.evaluation.evaluate import validate_update
from schedpolicy.policy.isolation.attempts import Admitted, Attempt
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.parse import Platform, read_update
from schedpolicy.policy.objects.pinning import is_lifecycle
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.policy.rules.base import section

GATES = {"schedulingGates": [{"name": "example.com/witness"}]}


def relabelling(start: Admitted, goal: Attempt) -> Json | None:
    """Returns the merge patch that makes a gated pod one of the goal's sort, and lets it onto the goal's node."""
    old = start.stored | {"spec": start.stored["spec"] | GATES}
    asks = goal.strongest._replace(tolerations=goal.tolerations(t for t in goal.node.taints if not is_lifecycle(t)))
    new = asks.written_into(old)
    # A gated pod's terms may only grow.
    for term in (old["spec"].get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED) or {}).get(
        "nodeSelectorTerms", ()
    ):
        had = term.get("matchExpressions", [])
        grown = [*had, *(each.json() for each in asks.affinity if each.json() not in had)]
        required = section(new["spec"], "affinity", "nodeAffinity", REQUIRED)
        required["nodeSelectorTerms"] = [term | {"matchExpressions": grown}]
    wanted = goal.sort.manifest(goal.namespace, goal.node._replace(resources=frozenset()))["metadata"]
    labels = dict.fromkeys(old["metadata"].get("labels", {}).keys() - {QUEUE_LABEL}) | wanted.get("labels", {})
    changes = {"labels": labels, "annotations": {TASK_GROUPS: wanted.get("annotations", {}).get(TASK_GROUPS)}}
    for part, entries in changes.items():
        merged = old["metadata"].get(part, {}) | entries
        new["metadata"] = new["metadata"] | {part: {key: value for key, value in merged.items() if value is not None}}
    if not admits(old, new, goal.policies, goal.cluster.platform):
        return None
    spec = {name: value for name, value in new["spec"].items() if value != old["spec"].get(name)}
    return {"metadata": changes, "spec": spec | {"schedulingGates": None}}


def tolerating(stored: Json, node: Node) -> Json:
    """Returns a stored pod with the tolerations that it lacks for a node's lasting taints."""
    pod, _ = read_update(stored, stored, stored["metadata"]["namespace"], Platform())
    lasting = node._replace(taints=tuple(taint for taint in node.taints if not is_lifecycle(taint)))
    if not (lacking := lasting.untolerated(pod)):
        return stored
    tolerations = [*stored["spec"].get("tolerations", ()), *(each.json() for each in lacking)]
    return stored | {"spec": stored["spec"] | {"tolerations": tolerations}}


def admits(old: Json, new: Json, policies: Sequence[Policy], platform: Platform) -> bool:
    """Whether the policies admit this update of a pod."""
    return validate_update(*read_update(old, new, old["metadata"]["namespace"], platform), policies).admitted
