"""The schemas of SchedulingPolicy and NamespaceSchedulingPolicy."""

from collections.abc import Iterator, Sized
from unicodedata import category

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.evictions import BLOCKERS
from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.syntax import LABEL_KEY, LABEL_VALUE, NAME, NAMESPACE, QUEUE_NAME, SCHEDULER, Syntax, quote
from schedpolicy.crds import pod_schema
from schedpolicy.crds.pod_schema import keys, label_selector
from schedpolicy.crds.schema import CONDITIONS, Check, array, boolean, choice, integer, mapping, record, text

MAX_NAMESPACES = 5000


def _not_empty(entries: Sized) -> Iterator[str]:
    if not entries:
        yield "is empty, so no pod could meet it; list an entry or leave it out"


def _names(description: str, syntax: Syntax, *, required: bool = True, default: bool = True) -> Json:
    pattern = text("", syntax.pattern_template)
    fields = {
        "allowed": array("If the pod has a value, it must match one of these patterns. [] allows none.", pattern),
        "denied": array("The pod's value must match none of these patterns. This wins over allowed.", pattern),
    }
    if required:
        fields["required"] = array("The pod must have a value that matches one of these patterns.", pattern, _not_empty)
    if default:
        fields["default"] = text("Set on a pod that leaves the value unset.", syntax.template)
    return record(f"{description} A pattern is a literal, or a prefix followed by *.", fields)


def _described(description: str, things: str, entry: Json, default: Json) -> Json:
    return record(
        description,
        {
            "required": array(f"Each entry must describe at least one of the {things}.", entry, _not_empty),
            "allowed": array(f"Each of the {things} must be described here or in required. [] allows none.", entry),
            "denied": array(f"None of the {things} may be described here. This wins over allowed.", entry),
            "default": default,
        },
    )


_TAINTS = record(
    "",
    {
        "key": text("The taint's key, or a prefix followed by *.", LABEL_KEY.pattern),
        "value": text("The taint's value; omitted, any.", LABEL_VALUE.template),
        "effect": choice("The taint's effect; omitted, any.", pod_schema.EFFECTS),
    },
    ["key"],
)
_FORM_FIELDS = {
    "type": choice("required is a hard term, preferred a soft one; omitted, either.", ["required", "preferred"]),
    "topologyKey": text("The term's topologyKey, or a prefix followed by *; omitted, any.", LABEL_KEY.pattern),
    "crossNamespace": boolean("Whether the term looks at pods in other namespaces; omitted, either."),
}


def _forms(description: str, fields: list[str], default: Json) -> Json:
    return _described(description, "pod's terms", record("", {name: _FORM_FIELDS[name] for name in fields}), default)


def _preferences(term: Json) -> Json:
    return array("Preferred terms, added to a pod that has no preferred term of this kind.", term)


def _selector_value(value: str) -> Iterator[str]:
    if value != "*":
        yield from LABEL_VALUE.template(value)


def _required_labels(labels: Json) -> Iterator[str]:
    yield from _not_empty(labels)
    yield from keys(LABEL_KEY.literal)(labels)


def _label_values(description: str, check: Check, values: Check | None = None) -> Json:
    return mapping(f'{description} ["*"] is every value.', array("", text("", _selector_value), values), check)


def _blocker(entry: str) -> Iterator[str]:
    if not any(name == entry or (entry.endswith("*") and name.startswith(entry[:-1])) for name in BLOCKERS):
        yield f"{quote(entry)} matches none of {', '.join(BLOCKERS)}"


RULES = record(
    "What pods may use, and what they get by default. A name, a label value or a taint value may contain $(namespace) "
    "or $(namespace.labels.KEY).",
    {
        "priorityClassNames": _names(
            "Rules for spec.priorityClassName. A default replaces a globalDefault class that the pod did not name.",
            NAME,
        ),
        "priority": record(
            "Bounds on the pod's resolved priority, which is 0 without a class.",
            {"min": integer("The lowest priority permitted."), "max": integer("The highest priority permitted.")},
        ),
        "schedulerNames": _names(
            "Rules for spec.schedulerName. A default replaces default-scheduler, and the name that GKE writes for it.",
            SCHEDULER,
        ),
        "queues": _names(
            f"Rules for the pod's label {QUEUE_LABEL}. Without nodeNames beside it, it also denies spec.nodeName.",
            QUEUE_NAME,
        ),
        "nodeNames": _names(
            "Rules for the nodes that a pod names, in spec.nodeName or with matchFields.",
            NAME,
            required=False,
            default=False,
        ),
        "runtimeClassNames": _names("Rules for spec.runtimeClassName.", NAME, default=False),
        "deviceClasses": _names(
            "Rules for the DeviceClasses that ResourceClaims and their templates name. The policy can then have no "
            "podSelector, resourceSelector or bindingMode any.",
            NAME,
            required=False,
            default=False,
        ),
        "tolerations": _described(
            "Rules for the taints that a pod tolerates, however its tolerations are written.",
            "taints that the pod tolerates",
            _TAINTS,
            array("Tolerations, added for each key that the pod has no toleration for.", pod_schema.TOLERATION),
        ),
        "nodes": label_selector(
            "The nodes that pods run on. What a pod does not already ask for is added to its required node affinity.",
            LABEL_VALUE.template,
        ),
        "nodeSelectors": record(
            "The node labels that a pod may steer by, in nodeSelector and in node affinity.",
            {
                "required": _label_values(
                    "For each label, the pod must confine itself to these values.", _required_labels, _not_empty
                ),
                "allowed": _label_values(
                    "All that a pod asks for must be listed here or in required. Keys may end in *.",
                    keys(LABEL_KEY.pattern),
                ),
                "denied": _label_values(
                    "A pod may ask for none of these. Keys may end in *. To keep pods off nodes, use the rule nodes.",
                    keys(LABEL_KEY.pattern),
                ),
                "default": mapping(
                    "Put into nodeSelector when the pod's hard constraints do not mention the label.",
                    text("", LABEL_VALUE.template),
                    keys(LABEL_KEY.literal),
                ),
            },
        ),
        "nodeAffinities": _forms(
            "The forms of node affinity that a pod may use.", ["type"], _preferences(pod_schema.PREFERRED_NODE_TERM)
        ),
        "podAffinities": _forms(
            "The forms of pod affinity that a pod may use.",
            [*_FORM_FIELDS],
            _preferences(pod_schema.PREFERRED_POD_TERM),
        ),
        "podAntiAffinities": _forms(
            "The forms of pod anti-affinity that a pod may use.",
            [*_FORM_FIELDS],
            _preferences(pod_schema.PREFERRED_POD_TERM),
        ),
        "topologySpread": _forms(
            "The forms of topology spread constraint that a pod may use. DoNotSchedule is the type required.",
            ["type", "topologyKey"],
            array(
                "Constraints, added for each topologyKey that the pod lacks.",
                pod_schema.SPREAD_CONSTRAINT,
                pod_schema.distinct_constraints,
            ),
        ),
        "activeDeadlineSeconds": record(
            "How long a pod may run. Select batch pods for it: a Deployment's template cannot have the field.",
            {
                "max": integer("The longest deadline permitted. A pod with none is past it.", 1),
                "default": integer("Set on a pod that has no deadline.", 1),
            },
        ),
        "terminationGracePeriodSeconds": record(
            "How long a pod may take to stop.",
            {"max": integer("The longest grace period permitted. Up to 30 is always allowed.", 0)},
        ),
        "tolerationSeconds": record(
            "How long a pod may stay on a node that is not-ready or unreachable.",
            {"max": integer("The longest stay permitted. For ever is past it; up to 300 is always allowed.", 0)},
        ),
        "evictionBlockers": record(
            f"Rules for what keeps a pod from being evicted. Patterns match these names: {', '.join(BLOCKERS)}.",
            {
                "allowed": array("Each blocker must match one of these patterns. [] allows none.", text("", _blocker)),
                "denied": array("No blocker may match one of these. This wins over allowed.", text("", _blocker)),
            },
        ),
    },
)


def one_line(value: str) -> Iterator[str]:
    if not value.strip():
        yield "is empty"
    elif any(category(character) in ("Cc", "Zl", "Zp") for character in value):
        yield "must be one line of plain text; in YAML, start a folded text with >- and not with >"


def no_queue_label(selector: Json) -> Iterator[str]:
    if QUEUE_LABEL in pod_schema.selected_keys(selector):
        yield f"may not use the label {QUEUE_LABEL}, because policies set it"


def _disjoint_resources(selector: Json) -> Iterator[str]:
    absent = selector.get("absent", ())
    prefixes = tuple(entry[:-1] for entry in absent if entry.endswith("*"))
    for name in sorted(set(selector.get("present", ()))):
        if name in absent or name.startswith(prefixes):
            yield f"{quote(name)} is both present and absent, so no pod is selected"


def _resource(entry: str) -> Iterator[str]:
    """Checks a resource's pattern. A class's name may be longer than what follows the slash in any other."""
    if entry.startswith(CLASS_RESOURCE):
        return NAME.pattern(entry.removeprefix(CLASS_RESOURCE))
    return LABEL_KEY.pattern(entry)


def _binds_claims(spec: Json) -> Iterator[str]:
    if "deviceClasses" in spec.get("rules", ()):
        narrowing = [f"a {name}" for name in ("podSelector", "resourceSelector") if any(spec.get(name, {}).values())]
        for field in narrowing + ["bindingMode any"] * (spec.get("bindingMode") == "any"):
            yield f"cannot have {field} beside deviceClasses, as a claim belongs to no pod; split the policy"


def _cluster_binding(spec: Json) -> Iterator[str]:
    yield from _binds_claims(spec)
    if "namespaces" not in spec and "namespaceSelector" not in spec:
        yield "needs namespaces or namespaceSelector; namespaceSelector: {} selects every namespace"


_RESOURCE = text("", _resource)
_SHARED_FIELDS = {
    "podSelector": label_selector(
        "The pods that the policy binds; omitted, all. A pod's author chooses its labels, so this is no boundary.",
        check=no_queue_label,
    ),
    "resourceSelector": record(
        "Binds pods by the extended resources, such as nvidia.com/gpu or nvidia.com/*, that they request; omitted, all "
        f"pods. {CLASS_RESOURCE}CLASS is a DeviceClass that one of the pod's claims names.",
        {
            "present": array("The pod requests a match for each of these patterns.", _RESOURCE),
            "absent": array("The pod requests nothing that matches these patterns.", _RESOURCE),
        },
        check=_disjoint_resources,
    ),
    "precedence": integer(
        "The higher one wins among defaults, and is tried first among alternatives. It never overrides a rule.",
        default=0,
    ),
    "enforcement": choice(
        "enforce changes and denies pods. warn only returns warnings. audit only writes to the audit log and metrics.",
        ["enforce", "warn", "audit"],
        "enforce",
    ),
    "message": text("One line, such as where to ask for help, added to the policy's denials and warnings.", one_line),
    "rules": RULES,
}
_NAMESPACE = text("", NAMESPACE.pattern)

TEAM_SPEC = record(
    "Which of the namespace's pods the policy binds, and its rules.", _SHARED_FIELDS, check=_binds_claims
)
CLUSTER_SPEC = record(
    "Which pods the policy binds, and its rules.",
    {
        "namespaces": array("Namespaces to bind: names, or prefixes followed by *.", _NAMESPACE, most=MAX_NAMESPACES),
        "namespaceSelector": label_selector("Namespaces to bind, by label, besides those named. {} selects all."),
        "excludedNamespaces": array("Names or prefixes that are taken out again.", _NAMESPACE, most=MAX_NAMESPACES),
        "excludeDaemonSets": boolean(
            "Leaves out the pods that the DaemonSet controller creates. Whoever can create a DaemonSet then escapes."
        ),
        "bindingMode": choice(
            "A pod must satisfy every all policy that binds it, and one of the any policies, if there are any.",
            ["all", "any"],
            "all",
        ),
        **_SHARED_FIELDS,
    },
    check=_cluster_binding,
)

STATUS: Json = {
    "type": "object",
    "description": "What the controller has observed.",
    "properties": {
        "observedGeneration": {"type": "integer", "description": "The generation that this status describes."},
        "boundNamespaces": {"type": "integer", "description": "How many existing namespaces the policy binds."},
        "violations": {"type": "integer", "description": "How many workloads break the policy, enforced or not."},
        "conditions": CONDITIONS
        | {
            "description": "Ready: the policy is valid and in force. Conflicted: it clashes with other policies or the "
            "cluster. SafeToEnforce: enforcing this warn or audit policy would break no workload."
        },
    },
}
