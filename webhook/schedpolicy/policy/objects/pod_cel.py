"""A new pod's fields in CEL, read as `parse` reads them. The limits are the size guard: a pod past one calls."""

from schedpolicy.api.names import TASK_GROUPS
from schedpolicy.policy.objects.cel import (
    Cel,
    Items,
    all_of,
    any_of,
    atom,
    covered,
    has_key,
    literal,
    negated,
    one_of,
    text_field,
)
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED
from schedpolicy.workloads.built_in import DAEMON_SET_USERS

MAX_ITEMS = 32  # tolerations, containers, a container's resources, nodeSelector keys, and an expression's values
MAX_TERMS = 8  # of one kind of affinity, or spread constraints; also a node term's expressions
MAX_NODE_TERMS = 4


def items(parent: str, path: str, limit: int = MAX_ITEMS, *, nullable: bool = False, absent: str = "[]") -> Items:
    """Returns the list at a dotted path, any part of which may be absent."""
    text = f"{parent}.?{path.replace('.', '.?')}.orValue({absent})"
    return Items(f"dyn({text})" if nullable else text, limit, nullable)


NAMESPACE = "request.namespace"
LABELS = "object.metadata.?labels.orValue({})"
TOLERATIONS = items("object.spec", "tolerations")
NODE_SELECTOR = items("object.spec", "nodeSelector", absent="{}")
REQUIRED_TERMS = items(
    "object.spec", f"affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms", MAX_NODE_TERMS, nullable=True
)
PREFERRED_TERMS = items("object.spec", f"affinity.nodeAffinity.{PREFERRED}", MAX_TERMS)
NAMES_NO_NODE = one_of(text_field("object.spec", "nodeName"), [""])
NO_CLAIMS = items("object.spec", "resourceClaims").empty

_FROM_CONTROLLER = one_of("request.userInfo.username", DAEMON_SET_USERS)
DAEMON = all_of(
    _FROM_CONTROLLER,
    items("object.metadata", "ownerReferences", MAX_TERMS).some(
        "o", atom('o.?controller.orValue(false) && o.kind == "DaemonSet"')
    ),
)
NO_DAEMON = negated(_FROM_CONTROLLER)

_CONTAINERS = items("object.spec", "containers", nullable=True), items("object.spec", "initContainers")


def expressions_of(term: str) -> Items:
    return items(term, "matchExpressions", MAX_TERMS)


def fields_of(term: str) -> Items:
    return items(term, "matchFields", MAX_TERMS)


def values_of(expression: str) -> Items:
    return items(expression, "values")


def every_required_term(body: Cel) -> Cel:
    """Returns CEL for a pod all of whose required terms, if it has any, meet the body. The term is `t`."""
    return any_of(REQUIRED_TERMS.empty, REQUIRED_TERMS.every("t", body))


def _pinned() -> Cel:
    own, first = fields_of("t"), fields_of(f"{REQUIRED_TERMS.text}[0]")
    one_node = own.every("f", atom(f'f.operator == "In" && size({values_of("f").text}) == 1'))
    same = atom(f"size({own.text}) == 1 && {own.text} == {first.text}")
    return all_of(DAEMON, REQUIRED_TERMS.every("t", all_of(same, one_node)))


PINNED = _pinned()  # the only matchFields of the required terms are the pin that the DaemonSet controller adds


def authored(field: str) -> Cel:
    """Returns CEL for a pod whose client wrote this field of the spec."""
    written = has_key('m.?fieldsV1[?"f:spec"].orValue({})', f"f:{field}")
    return items("object.metadata", "managedFields", MAX_TERMS).some("m", written)


def requests(pattern: str) -> Cel:
    """Returns CEL for a pod with a container that requests such a resource.

    The API server writes a zero as "0" there.
    """
    amounts = items("c", "resources.requests", absent="{}")
    positive = atom(f'string({amounts.text}[r]).matches("^[1-9]")')
    return any_of(
        *(part.some("c", amounts.some("r", all_of(covered("r", [pattern]), positive))) for part in _CONTAINERS)
    )


def requests_none(pattern: str) -> Cel:
    """Returns CEL for a pod in which no container or task group names such a resource.

    Claims are left to the caller.
    """
    amounts = [items("c", f"resources.{part}", absent="{}") for part in ("requests", "limits")]
    if pattern.endswith("*"):
        unnamed = all_of(*(each.every("r", negated(covered("r", [pattern]))) for each in amounts))
    else:
        unnamed = all_of(*(negated(has_key(each.text, pattern)) for each in amounts))
    task_groups = atom(f"object.metadata.?annotations[?{literal(TASK_GROUPS)}].hasValue()")
    return all_of(negated(task_groups), *(part.every("c", unnamed) for part in _CONTAINERS))
