"""Writes edits into a pod's manifest, and turns the difference into a JSON patch."""

from collections.abc import Sequence

from schedpolicy.api.names import DEFAULTED_ANNOTATION, Json
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.evaluation.candidate import Edit, runs
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.parse import authored
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.base import section

MAX_ANNOTATION = 8192


def edited(manifest: Json, edits: Sequence[Edit]) -> Json:
    """Returns the manifest with the edits, and the annotation that lists them. The original is left as it is."""
    if not edits:
        return manifest
    result = {**manifest, "metadata": dict(manifest["metadata"]), "spec": dict(manifest["spec"])}
    for run in runs(edits):
        run[0].write_all(run, result)
    annotations = section(result["metadata"], "annotations")
    lines = [str(edit) for edit in edits]
    # Keep the lines of an earlier call for this pod, which another webhook's change repeats, but not an author's.
    if DEFAULTED_ANNOTATION in annotations and _from_earlier_call(manifest):
        lines = [*annotations[DEFAULTED_ANNOTATION].split("\n"), *lines]
    annotations[DEFAULTED_ANNOTATION] = "\n".join(dict.fromkeys(lines))[:MAX_ANNOTATION]
    return result


def recorded_changes(manifest: Json) -> set[str]:
    """Returns the words of each change that a pod's `defaulted` annotation lists."""
    record = (manifest["metadata"].get("annotations") or {}).get(DEFAULTED_ANNOTATION, "")
    return {line.partition(" set ")[2] for line in record.splitlines()}


def without_merged_labels(manifest: Json, pod: PolicyPod, policies: Sequence[Policy]) -> Json:
    """Returns a stored pod's copy as the API server can take it: without what that merged into its defaults."""
    for policy in paced(policies):
        if policy.adds and policy.binds_pod(pod):
            for rule in policy.for_pod(pod).rules.values():
                manifest = rule.without_merged_labels(manifest)
    return manifest


def _from_earlier_call(manifest: Json) -> bool:
    return authored(manifest, "spec") and not authored(manifest, "metadata", "annotations", DEFAULTED_ANNOTATION)


def json_patch(manifest: Json, result: Json) -> list[Json]:
    """Returns the patch from a manifest to what `edited` made of it. An untouched field is still the same object."""
    patch: list[Json] = []
    for part in ("metadata", "spec"):
        old, new = manifest[part], result[part]
        patch += ({"op": "remove", "path": f"/{part}/{name}"} for name in old if name not in new)
        patch += (
            {"op": "add", "path": f"/{part}/{name}", "value": value}
            for name, value in new.items()
            if value is not old.get(name)
        )
    return patch
