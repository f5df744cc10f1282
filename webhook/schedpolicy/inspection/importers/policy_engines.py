"""Kyverno's and Gatekeeper's objects. They are programs, so they are named and not translated."""

import json
import re

from schedpolicy.api.names import Json
from schedpolicy.inspection.importers.results import Input, Results

# The kinds to look for in a cluster, by API group. Each ConstraintTemplate adds a kind of constraint.
KINDS: dict[str, tuple[str, ...] | None] = {
    "kyverno.io": ("ClusterPolicy", "Policy"),
    "policies.kyverno.io": ("ValidatingPolicy", "MutatingPolicy"),
    "templates.gatekeeper.sh": ("ConstraintTemplate",),
    "mutations.gatekeeper.sh": ("Assign", "AssignMetadata", "ModifySet"),
    "constraints.gatekeeper.sh": None,
}
# A word that such an object may have, and the rules that judge it.
_RULES = {
    "priorityClassName": "priorityClassNames",
    "tolerations": "tolerations",
    "nodeSelector": "nodes or nodeSelectors",
    "nodeAffinity": "nodes or nodeAffinities",
    "podAffinity": "podAffinities",
    "podAntiAffinity": "podAntiAffinities",
    "topologySpreadConstraints": "topologySpread",
    "nodeName": "nodeNames",
    "schedulerName": "schedulerNames",
    "runtimeClassName": "runtimeClassNames",
    "deviceClassName": "deviceClasses",
    "queue": "queues",
    "activeDeadlineSeconds": "activeDeadlineSeconds",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
    "tolerationSeconds": "tolerationSeconds",
    **dict.fromkeys(("do-not-disrupt", "do-not-evict", "safe-to-evict", "prefer-no-eviction"), "evictionBlockers"),
    **dict.fromkeys(("PodDisruptionBudget", "poddisruptionbudgets"), "evictionBlockers"),
}


def group_of(body: Json) -> str:
    return str(body.get("apiVersion")).partition("/")[0]


def is_theirs(body: Json) -> bool:
    return f".{group_of(body)}".endswith((".kyverno.io", ".gatekeeper.sh"))


def report(inputs: list[Input], results: Results) -> None:
    """Says of each object which of our rules judge the fields that it mentions."""
    # A template is named after its kind of constraint, in lower case.
    templates = {body["metadata"]["name"]: body for body, _ in inputs if body.get("kind") == "ConstraintTemplate"}
    for body, source in inputs:
        is_constraint = group_of(body) == "constraints.gatekeeper.sh"
        template = templates.get(str(body.get("kind")).lower(), {}) if is_constraint else {}
        text = json.dumps([body.get("spec"), template.get("spec")], default=str)
        words = {*re.findall(r"\w+", text), *re.findall(r"[\w-]+", text)}
        tool = "Kyverno" if group_of(body).endswith("kyverno.io") else "Gatekeeper"
        if found := [f"{word} with {rule}" for word, rule in _RULES.items() if word in words]:
            results.lose(source, (), f"{tool}'s objects are not translated; a policy judges {', '.join(found)}")
        elif is_constraint and not template:
            results.lose(source, (), "it is not translated, and only its ConstraintTemplate could show what it judges")
        else:
            results.note(source, (), f"left to {tool}, since it names no scheduling field")
