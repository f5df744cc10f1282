"""Capsule's Tenants: their nodes, their classes and their schedulers."""

import re
from collections.abc import Mapping
from typing import Any

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels, Selector
from schedpolicy.api.syntax import quote
from schedpolicy.crds.pod_schema import label_selector
from schedpolicy.inspection.importers.annotations import PLUGINS_PREFIX
from schedpolicy.inspection.importers.results import Results, Source
from schedpolicy.manifests.schemas import LABELS, TEXT, listed, mapped, some
from schedpolicy.policy.objects.patterns import listing

GROUP = "capsule.clastix.io"

# By a Tenant's field: the kind that it chooses from, and the rule that it becomes.
_CLASSES = {
    "priorityClasses": ("PriorityClass", "priorityClassNames"),
    "runtimeClasses": ("RuntimeClass", "runtimeClassNames"),
    "deviceClasses": ("DeviceClass", "deviceClasses"),
}
CLASS_KINDS = tuple(kind for kind, _ in _CLASSES.values())
_CLASS_FIELDS = {"allowed": listed(TEXT), "allowedRegex": TEXT, "default": TEXT, **label_selector("")["properties"]}
_RULE = some(enforce=some(workloads=some(schedulers=listed(some(exact=listed(TEXT))))))
_SHAPE = some(
    metadata=some("name", name=TEXT, annotations=mapped(TEXT)),
    spec=some(nodeSelector=LABELS, rules=listed(_RULE), **dict.fromkeys(_CLASSES, some(**_CLASS_FIELDS))),
)
_OLD_ANNOTATION = f"priorityclass.{GROUP}/allowed"  # how v1alpha1 chose PriorityClasses
# The fields of every version that are known not to be about scheduling. Any other is reported.
_UNRELATED = {
    *(
        "data",
        "owner",
        "owners",
        "permissions",
        "additionalRoleBindings",
        "cordoned",
        "preventDeletion",
        "forceTenantPrefix",
    ),
    *("namespaceOptions", "namespaceQuota", "namespacesMetadata", "podOptions", "limitRanges", "storageClasses"),
    *("serviceOptions", "servicesMetadata", "externalServiceIPs", "networkPolicies", "gatewayOptions"),
    *("ingressOptions", "ingressClasses", "ingressHostnames", "containerRegistries", "imagePullPolicies"),
}
_LITERAL = r"(?:[-a-z0-9]|\\[-.])*"
_ALTERNATIVES = re.compile(rf"\^({_LITERAL})\((?:\?:)?([^()]*)\)(\$|\.\*\$?|)")
_SIMPLE = re.compile(rf"\^({_LITERAL})(\$|\.\*\$?|)")


def convert_tenant(tenant: Json, source: Source, results: Results, classes: Mapping[str, Mapping[str, Labels]]) -> None:
    """Turns a Tenant into a policy. `classes` has, for each of `CLASS_KINDS`, the labels of each known class."""
    source.require(_SHAPE, tenant)
    name, spec, rules = tenant["metadata"]["name"], _old_spelling(tenant["metadata"]) | tenant.get("spec", {}), {}
    if spec.get("nodeSelector"):
        rules["nodes"] = {"matchLabels": spec["nodeSelector"]}
    for field, (kind, rule) in _CLASSES.items():
        if field in spec:
            rules[rule] = _class_rule(field, spec[field], source, results, classes[kind])
    if denied := _denied_schedulers(spec.get("rules", []), source, results):
        rules["schedulerNames"] = {"denied": denied}
    _report_rest(spec, source, results)
    results.add_policy(
        source, f"tenant-{name}", {"namespaceSelector": {"matchLabels": {f"{GROUP}/tenant": name}}}, rules
    )


def _old_spelling(metadata: Json) -> Json:
    annotations = metadata.get("annotations", {})
    given: Json = {}
    if _OLD_ANNOTATION in annotations:
        given["allowed"] = [name for name in annotations[_OLD_ANNOTATION].split(",") if name]
    if f"{_OLD_ANNOTATION}-regex" in annotations:
        given["allowedRegex"] = annotations[f"{_OLD_ANNOTATION}-regex"]
    return {"priorityClasses": given} if given else {}


def _report_rest(spec: Json, source: Source, results: Results) -> None:
    unrelated = []
    for field in sorted(spec.keys() - {"nodeSelector", "rules", *_CLASSES}):
        value, path = spec[field], ("spec", field)
        if field == "resourceQuotas":
            if value.get("items") if isinstance(value, dict) else value:
                results.lose(source, path, "keep the ResourceQuotas, or give the tenant a SchedulingQueue with a max")
        elif field not in _UNRELATED:
            results.lose(source, path, "has no equivalent, or is misspelt")
        elif PLUGINS_PREFIX in str(value):
            results.lose(source, path, "it annotates namespaces for an admission plugin; import those Namespaces too")
        else:
            unrelated.append(field)
    if unrelated:
        results.note(source, ("spec",), f"left to Capsule, since it is not about scheduling: {', '.join(unrelated)}")


def _denied_schedulers(rules: list[Json], source: Source, results: Results) -> list[str]:
    """Returns the schedulers that the rules deny. Rules that do only that, by name, mean the same in any order."""
    rules = [rule | {"enforce": {"action": "deny"} | _without_defaults(rule.get("enforce", {}))} for rule in rules]
    entries = [rule.get("enforce", {}).get("workloads", {}).get("schedulers", []) for rule in rules]
    plain = [
        rule == {"enforce": {"action": "deny", "workloads": {"schedulers": schedulers}}}
        and all(entry.keys() == {"exact"} for entry in schedulers)
        for rule, schedulers in zip(rules, entries, strict=True)
    ]
    usable = all(is_plain for is_plain, schedulers in zip(plain, entries, strict=True) if schedulers)
    for index in (index for index, is_plain in enumerate(plain) if not (is_plain and usable)):
        message = "only rules that deny schedulers by their exact names are read, and only if no other names one"
        results.lose(source, ("spec", "rules", index), message)
    names = (name for schedulers in entries for entry in schedulers for name in entry["exact"]) if usable else ()
    return list(dict.fromkeys(names))


def _without_defaults(value: Any) -> Any:
    """Returns a part of a rule less what says nothing, such as the `negate: false` that Capsule's CRD fills in."""
    if isinstance(value, dict):
        return {name: kept for name, field in value.items() if (kept := _without_defaults(field))}
    return list(map(_without_defaults, value)) if isinstance(value, list) else value


def _class_rule(field: str, given: Json, source: Source, results: Results, classes: Mapping[str, Labels]) -> Json:
    path, allowed = ("spec", field), list(given.get("allowed", ()))
    if regex := given.get("allowedRegex"):
        if (patterns := patterns_of(regex)) is None:
            message = f"{quote(regex)} is more than names and prefixes; add the classes that it means to allowed"
            results.lose(source, (*path, "allowedRegex"), message)
        allowed += patterns or ()
    if (selector := Selector.parse(given)).requirements:
        matching = sorted(name for name, labels in classes.items() if selector.matches(labels))
        cure = f"today's are listed: {listing(matching)}" if classes else f"add each {_CLASSES[field][0]} to list them"
        key = "matchLabels" if given.get("matchLabels") else "matchExpressions"
        results.lose(source, (*path, key), f"policies choose classes by name, not by label; {cure}")
        allowed += matching
    for key in sorted(given.keys() - _CLASS_FIELDS.keys()):
        results.lose(source, (*path, key), "has no equivalent")
    default = {"default": given["default"]} if given.get("default") else {}
    rule = {"allowed": list(dict.fromkeys([*allowed, *default.values()]))}
    if default and field != "priorityClasses":
        results.lose(source, (*path, "default"), "the class is allowed, but a policy does not fill it in")
        return rule
    return rule | default


def patterns_of(regex: str) -> list[str] | None:
    """The patterns that match just what an expression such as `^tier-.*$` or `^(low|high)$` does, if there are any."""
    if regex in (".*", ".*$"):
        return ["*"]
    if group := _ALTERNATIVES.fullmatch(regex):
        branches = [f"^{group[1]}{branch}{group[3]}" for branch in group[2].split("|")]
    else:
        branches = regex.split("|")
    matches = [_SIMPLE.fullmatch(branch) for branch in branches]
    patterns = [match[1].replace("\\", "") + "*" * (match[2] != "$") for match in matches if match]
    return patterns if len(patterns) == len(matches) and all(patterns) else None
