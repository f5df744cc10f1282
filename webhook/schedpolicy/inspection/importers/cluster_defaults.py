"""The cluster-wide defaults of OpenShift and of the admission plugins. A namespace's own annotation replaces each."""

from collections.abc import Iterable, Sequence

from schedpolicy.api.names import Json
from schedpolicy.inspection.importers import annotations
from schedpolicy.inspection.importers.results import Results, Source
from schedpolicy.manifests.schemas import TEXT, some

OPENSHIFT_GROUP = "config.openshift.io"

_SCHEDULER = some(spec=some(defaultNodeSelector=TEXT))
_SELECTORS = (annotations.NODE_SELECTOR, annotations.OPENSHIFT_NODE_SELECTOR)
_TOLERATIONS = {"default": annotations.DEFAULTS, "whitelist": annotations.WHITELIST}


def is_openshift_scheduler(body: Json) -> bool:
    return body.get("kind") == "Scheduler" and str(body.get("apiVersion")).startswith(f"{OPENSHIFT_GROUP}/")


def is_plugin_file(body: Json) -> bool:
    is_configuration = body.get("kind") in ("AdmissionConfiguration", "Configuration")
    return "podNodeSelectorPluginConfig" in body or (is_configuration and ".k8s.io/" in str(body.get("apiVersion")))


def convert_scheduler(scheduler: Json, source: Source, namespaces: Sequence[Json], results: Results) -> None:
    """Turns OpenShift's default node selector into a policy for the namespaces that have no selector of their own."""
    source.require(_SCHEDULER, scheduler)
    path = ("spec", "defaultNodeSelector")
    labels = annotations.node_labels(scheduler.get("spec", {}).get(path[1], ""), path, source, results)
    if labels and not namespaces:
        results.lose(source, path, "give the Namespaces too, since those with a selector of their own must be left out")
    elif labels:
        own = _annotated(namespaces, _SELECTORS)
        binding: Json = {"namespaceSelector": {}} | ({"excludedNamespaces": own} if own else {})
        results.add_policy(source, "default-node-selector", binding, {"nodes": {"matchLabels": labels}})
        results.note(source, path, "a namespace that gets a selector of its own later must join excludedNamespaces")


def report_plugin_file(body: Json, source: Source, namespaces: Sequence[Json], results: Results) -> None:
    """Says which policy to write for each cluster-wide setting that such a file may have."""
    settings = {
        "node selector": annotations.NODE_SELECTOR,
        **{f"{k} of tolerations": v for k, v in _TOLERATIONS.items()},
    }
    if "podNodeSelectorPluginConfig" in body:
        settings = {"node selector": annotations.NODE_SELECTOR}
    elif body["kind"] == "Configuration":
        settings = {f"{field} of tolerations": key for field, key in _TOLERATIONS.items() if field in body}
    for what, key in settings.items():
        own = _annotated(namespaces, [key])
        message = (
            f"a plugin's cluster-wide {what} is not read; write it as a policy with namespaceSelector: {{}}, and put "
            f"every namespace with the annotation {key} into its excludedNamespaces, or the two policies will conflict"
        )
        results.lose(source, (), message + f": [{', '.join(own)}]" * bool(own))
    if not settings:
        results.lose(source, (), "this configuration has no equivalent")


def _annotated(namespaces: Iterable[Json], keys: Sequence[str]) -> list[str]:
    """Returns the names of those that have one of the annotations. An empty one opts out of the default too."""
    metadata = (namespace["metadata"] for namespace in namespaces)
    return sorted({each["name"] for each in metadata if any(key in each.get("annotations", ()) for key in keys)})
