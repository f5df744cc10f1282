"""Schemas of the pieces of a pod that a policy embeds. Their checks refuse what Kubernetes would refuse on a pod."""

from collections import Counter
from collections.abc import Iterator

from schedpolicy.api import selectors
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_KEY, LABEL_VALUE, NAME, NAMESPACE, quote
from schedpolicy.crds.schema import Check, array, choice, integer, mapping, record, text

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def keys(check: Check) -> Check:
    return lambda entries: (fault for key in entries for fault in check(key))


def _operands(expression: Json) -> Iterator[str]:
    operator, values = expression["operator"], expression.get("values", [])
    if operator in ("In", "NotIn") and not values:
        yield f"{operator} needs at least one value"
    elif operator in ("Exists", "DoesNotExist") and values:
        yield f"{operator} takes no values"
    elif operator in ("Gt", "Lt") and not (
        len(values) == 1 and ("$(" in values[0] or selectors.integer(values[0]) is not None)
    ):
        yield f'{operator} needs exactly one value, an integer such as "8"'


def _expressions(value: Check, operators: tuple[str, ...]) -> Json:
    fields = {
        "key": text("The label.", LABEL_KEY.literal),
        "operator": choice("How the label relates to the values.", operators),
        "values": array("The values to compare with; none for Exists and DoesNotExist.", text("", value)),
    }
    return array("Requirements that must all hold.", record("", fields, ["key", "operator"], _operands))


def label_selector(description: str, value: Check = LABEL_VALUE.literal, check: Check | None = None) -> Json:
    fields = {
        "matchLabels": mapping("Labels that must have these values.", text("", value), keys(LABEL_KEY.literal)),
        "matchExpressions": _expressions(value, _SET_OPERATORS),
    }
    return record(description, fields, check=check)


def selected_keys(selector: Json) -> set[str]:
    return {requirement.key for requirement in selectors.Selector.parse(selector).requirements}


def _toleration(toleration: Json) -> Iterator[str]:
    exists = toleration.get("operator") == "Exists"
    if not toleration.get("key") and not exists:
        yield "a toleration without a key needs operator: Exists"
    if exists and toleration.get("value"):
        yield "operator: Exists takes no value"
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield "tolerationSeconds needs effect: NoExecute"


TOLERATION = record(
    "",
    {
        "key": text("The taint's key; omitted, every key.", lambda key: LABEL_KEY.literal(key) if key else iter(())),
        "operator": choice("Equal (the default) compares the value; Exists takes any.", ["Equal", "Exists"]),
        "value": text("The taint's value.", LABEL_VALUE.template),
        "effect": choice("The taint's effect; omitted, every effect.", [*EFFECTS, ""]),
        "tolerationSeconds": integer("How long the pod stays on a node with this NoExecute taint."),
    },
    check=_toleration,
)

_WEIGHT = integer("How much the preference counts, from 1 to 100.", 1, 100)
_NODE_FIELD = record(
    "",
    {
        "key": choice("The node's field.", ["metadata.name"]),
        "operator": choice("How the field relates to the value.", ["In", "NotIn"]),
        "values": array("One node name.", text("", NAME.template), most=1),
    },
    ["key", "operator"],
    _operands,
)
PREFERRED_NODE_TERM = record(
    "",
    {
        "weight": _WEIGHT,
        "preference": record(
            "The preferred nodes.",
            {
                "matchExpressions": _expressions(LABEL_VALUE.template, (*_SET_OPERATORS, "Gt", "Lt")),
                "matchFields": array("Requirements on the node's name.", _NODE_FIELD),
            },
        ),
    },
    ["weight", "preference"],
)


def _label_keys(term: Json) -> Iterator[str]:
    named = Counter([*term.get("matchLabelKeys", ()), *term.get("mismatchLabelKeys", ())])
    if named and "labelSelector" not in term:
        yield "matchLabelKeys and mismatchLabelKeys need a labelSelector; labelSelector: {} will do"
    named.update(selected_keys(term.get("labelSelector", {})) & set(term.get("matchLabelKeys", ())))
    for key in sorted(key for key, count in named.items() if count > 1):
        yield f"the label {quote(key)} stands twice among labelSelector, matchLabelKeys and mismatchLabelKeys"


def _spread(constraint: Json) -> Iterator[str]:
    yield from _label_keys(constraint)
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        yield "minDomains needs whenUnsatisfiable: DoNotSchedule"


def distinct_constraints(constraints: list[Json]) -> Iterator[str]:
    for (key, when), count in Counter((c["topologyKey"], c["whenUnsatisfiable"]) for c in constraints).items():
        if count > 1:
            yield f"two constraints have the topologyKey {quote(key)} and whenUnsatisfiable: {when}"


_KEY = text("", LABEL_KEY.literal)
_PEERS = {
    "topologyKey": text("The node label whose values are the domains.", LABEL_KEY.literal),
    "labelSelector": label_selector("The pods that count.", LABEL_VALUE.template),
    "matchLabelKeys": array(
        "Only pods that share this pod's values of these labels count. A pod with none of them gets no default.", _KEY
    ),
}
PREFERRED_POD_TERM = record(
    "",
    {
        "weight": _WEIGHT,
        "podAffinityTerm": record(
            "The pods to be near to, or away from.",
            {
                **_PEERS,
                "mismatchLabelKeys": array("Only pods that differ from this pod in these labels count.", _KEY),
                "namespaces": array("The namespaces to look in; omitted, the pod's.", text("", NAMESPACE.template)),
                "namespaceSelector": label_selector("More namespaces to look in.", LABEL_VALUE.template),
            },
            ["topologyKey"],
            _label_keys,
        ),
    },
    ["weight", "podAffinityTerm"],
)
SPREAD_CONSTRAINT = record(
    "",
    {
        **_PEERS,
        "maxSkew": integer("The largest difference in pods between two domains.", 1),
        "whenUnsatisfiable": choice("Whether the constraint is hard or soft.", ["DoNotSchedule", "ScheduleAnyway"]),
        "minDomains": integer("With fewer domains than this, the emptiest one counts as holding no pods.", 1),
        "nodeAffinityPolicy": choice("Whether the pod's node affinity limits the domains.", ["Honor", "Ignore"]),
        "nodeTaintsPolicy": choice("Whether untolerated taints limit the domains.", ["Honor", "Ignore"]),
    },
    ["topologyKey", "maxSkew", "whenUnsatisfiable"],
    _spread,
)
