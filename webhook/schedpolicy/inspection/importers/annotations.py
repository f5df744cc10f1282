"""The namespace annotations of the admission plugins PodNodeSelector and PodTolerationRestriction."""

import json
from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_KEY, LABEL_VALUE, quote
from schedpolicy.api.taints import Toleration
from schedpolicy.crds.validation import Path
from schedpolicy.inspection.importers.results import Results, Source
from schedpolicy.manifests.schemas import TOLERATIONS, problems_against
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.rules.tolerations import Taints, Tolerations

PLUGINS_PREFIX = "scheduler.alpha.kubernetes.io/"
NODE_SELECTOR = f"{PLUGINS_PREFIX}node-selector"
DEFAULTS = f"{PLUGINS_PREFIX}defaultTolerations"
WHITELIST = f"{PLUGINS_PREFIX}tolerationsWhitelist"
OPENSHIFT_NODE_SELECTOR = "openshift.io/node-selector"

_ANNOTATIONS = ("metadata", "annotations")
# What else a namespace's annotations can say about scheduling, by how their keys begin.
_CURES = {
    PLUGINS_PREFIX: "no admission plugin reads it; it may be misspelt",
    "yunikorn.apache.org/": "queues are not made from namespaces; write a SchedulingQueue, and a policy's rule queues",
    "scheduling.volcano.sh/": "give the namespace's pods a queue with a policy's queues.default",
}


def is_namespace(body: Json) -> bool:
    """Whether it is a Namespace, or OpenShift's view of one."""
    is_project = body.get("kind") == "Project" and str(body.get("apiVersion")).startswith("project.openshift.io/")
    return is_project or body.get("kind") == "Namespace"


def convert_namespace(namespace: Json, source: Source, results: Results) -> None:
    """Turns a namespace's node selector and tolerations into one policy for it."""
    annotations, name = namespace["metadata"].get("annotations") or {}, namespace["metadata"]["name"]
    rules: Json = {}
    for key in sorted(annotations.keys() - {NODE_SELECTOR, DEFAULTS, WHITELIST}):
        if cure := _CURES.get(f"{key.partition('/')[0]}/"):
            results.lose(source, (*_ANNOTATIONS, key), cure)
    own, openshifts = (
        node_labels(annotations.get(key, ""), (*_ANNOTATIONS, key), source, results)
        for key in (NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR)
    )
    if NODE_SELECTOR in annotations and not openshifts.items() <= own.items():
        results.lose(source, (*_ANNOTATIONS, OPENSHIFT_NODE_SELECTOR), f"OpenShift ignores it beside {NODE_SELECTOR}")
    if labels := own if NODE_SELECTOR in annotations else openshifts:
        rules["nodes"] = {"matchLabels": labels}
    tolerations: Json = {}
    # To the plugin, an empty whitelist means no restriction.
    if whitelist := _tolerations(annotations, WHITELIST, source, results):
        tolerations["allowed"] = list(_allowed(whitelist, source, results))
    if defaults := list(_defaults(_tolerations(annotations, DEFAULTS, source, results), tolerations, source, results)):
        tolerations["default"] = defaults
    if tolerations:
        rules["tolerations"] = tolerations
    if rules and results.exempt.covers(name):
        results.lose(source, _ANNOTATIONS, "the namespace is exempt from policies; keep the plugins for it")
        return
    results.add_policy(source, f"namespace-{name}", {"namespaces": [name]}, rules)


def node_labels(text: str, path: Path, source: Source, results: Results) -> dict[str, str]:
    """Reads a selector such as `pool=a,zone=b`. One that is not of this form is reported, and selects nothing."""
    pairs = [[side.strip() for side in pair.split("=")] for pair in text.split(",")] if text.strip() else []
    if all(len(pair) == 2 and LABEL_KEY.accepts(pair[0]) and LABEL_VALUE.accepts(pair[1]) for pair in pairs):
        return {pair[0]: pair[1] for pair in pairs}
    results.lose(source, path, f"{quote(text)} is not a list of labels such as pool=a,zone=b")
    return {}


def _tolerations(annotations: Json, key: str, source: Source, results: Results) -> list[Toleration]:
    path: Path = (*_ANNOTATIONS, key)
    try:
        raw = json.loads(annotations.get(key) or "[]")
    except (ValueError, RecursionError) as error:
        results.lose(source, path, f"is not JSON: {error}")
        return []
    found = problems_against(TOLERATIONS, raw)
    for problem in found:
        results.lose(source, path, f"is not a list of tolerations: {problem}")
    return [] if found else list(dict.fromkeys(map(Toleration.parse, raw)))


def _allowed(whitelist: list[Toleration], source: Source, results: Results) -> Iterator[Json]:
    for toleration in whitelist:
        if Platform().adds(toleration):
            message = (
                f"{toleration} needs no entry, as it is the platform's; the rule tolerationSeconds bounds its time"
            )
            results.note(source, (*_ANNOTATIONS, WHITELIST), message)
            continue
        if toleration.seconds is not None:
            message = f"tolerationSeconds of {toleration}: a policy allows a toleration for any length of time"
            results.lose(source, (*_ANNOTATIONS, WHITELIST), message)
        entry = {"key": toleration.key or "*", "value": toleration.only_value, "effect": toleration.effect or None}
        yield {name: value for name, value in entry.items() if value is not None}


def _defaults(defaults: list[Toleration], rule: Json, source: Source, results: Results) -> Iterator[Json]:
    path, permits = (*_ANNOTATIONS, DEFAULTS), Tolerations(rule)
    for toleration in defaults:
        if Platform().adds(toleration):
            results.lose(source, path, f"{toleration} is one of the platform's tolerations, which policies do not set")
        elif permits.objection(Taints.tolerated_by(toleration)):
            results.lose(source, path, f"the default {toleration} is not on the namespace's own whitelist")
        else:
            yield toleration.json()
