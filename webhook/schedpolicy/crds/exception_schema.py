"""The schema of SchedulingPolicyException."""

from collections.abc import Iterator

from schedpolicy.api.names import CLUSTER_POLICY, Json
from schedpolicy.api.syntax import NAME, NAMESPACE
from schedpolicy.api.times import parse_moment
from schedpolicy.crds.pod_schema import label_selector
from schedpolicy.crds.policy_schema import MAX_NAMESPACES, RULES, no_queue_label, one_line
from schedpolicy.crds.schema import CHECK, CONDITIONS, array, choice, parsed_by, record, text

LIFT_INSTEAD = "to drop the policy's rule, list it under spec.lifted"


def _replacement(rule: Json) -> Json:
    def check(value: Json) -> Iterator[str]:
        if not value:
            yield f"is empty; {LIFT_INSTEAD}"
        elif CHECK in rule:
            yield from rule[CHECK](value)

    # Unless the field is nullable, the API server drops a null before the webhook can refuse it.
    return rule | {CHECK: check, "nullable": True}


def _some_namespace(patterns: list[str]) -> Iterator[str]:
    if not patterns:
        yield 'is empty; name a namespace, or write "*" for all'


def _changes_something(spec: Json) -> Iterator[str]:
    changed = {*spec.get("rules", ()), *spec.get("lifted", ())}
    if not changed:
        yield f"needs rules or lifted; kubectl apply leaves out a rule that is null, so {LIFT_INSTEAD}"
    if "podSelector" in spec and "deviceClasses" in changed:
        yield "cannot have a podSelector beside deviceClasses, which judges claims apart from their pods"


SPEC = record(
    "Which policy is changed, for which pods, how, and until when.",
    {
        "policy": text(f"The name of the {CLUSTER_POLICY}.", NAME.literal),
        "namespaces": array(
            "The namespaces in which it applies: names, or prefixes followed by *.",
            text("", NAMESPACE.pattern),
            _some_namespace,
            MAX_NAMESPACES,
        ),
        "podSelector": label_selector(
            "The pods that it applies to; omitted, all. A pod's author chooses its labels, so this is no boundary.",
            check=no_queue_label,
        ),
        "rules": record(
            "Each takes the place of the policy's rule of that name, defaults included, or is added to its rules.",
            {name: _replacement(rule) for name, rule in RULES["properties"].items()},
        ),
        "lifted": array("The policy's rules that are dropped.", choice("", list(RULES["properties"]))),
        "expires": text(
            "From this time on, such as 2027-01-31T00:00:00Z, it has no effect; omitted, never.",
            parsed_by(parse_moment),
        ),
        "reason": text("Why it was granted, in one line.", one_line),
    },
    ["policy", "namespaces", "reason"],
    _changes_something,
)

STATUS: Json = {
    "type": "object",
    "description": "What the controller has observed.",
    "properties": {
        "observedGeneration": {"type": "integer", "description": "The generation that this status describes."},
        "state": {"type": "string", "description": "Active, Expired, PolicyNotFound or Invalid."},
        "conditions": CONDITIONS
        | {
            "description": "Ready: the exception is valid. Active: it is in effect. Conflicted: it clashes with "
            "another exception, or leaves rules that no pod can satisfy."
        },
    },
}
