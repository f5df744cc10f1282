"""Finds what there is to import in files, and hands each input to its importer."""

from collections.abc import Iterator

from schedpolicy.api.selectors import Labels
from schedpolicy.inspection.importers import (
    annotations,
    capsule,
    cluster_defaults,
    kueue,
    kueue_resources,
    policy_engines,
    volcano,
    yunikorn,
)
from schedpolicy.inspection.importers.results import Input, Results, Source
from schedpolicy.manifests.files import manifests_in, read_documents, without_nulls
from schedpolicy.manifests.schemas import LABELS, TEXT, mapped, shape_problems, some

_LABELLED = some("metadata", metadata=some("name", name=TEXT, labels=LABELS))
_ANNOTATED = some("metadata", metadata=some("name", name=TEXT, labels=LABELS, annotations=mapped(TEXT)))


def convert(inputs: list[Input], only: str | None, results: Results) -> Results:
    """Hands each input to its importer. With `only`, other Namespaces' annotations are left out."""
    classes = {kind: _labels(inputs, kind) for kind in capsule.CLASS_KINDS}
    namespaces = [body for body, _ in inputs if annotations.is_namespace(body)]
    of_kueue, kueue_settings, of_volcano, of_engines = [], [], [], []
    for body, source in inputs:
        kind, version = body.get("kind"), str(body.get("apiVersion"))
        if yunikorn.is_queues_file(body):
            yunikorn.convert_queues(body, source, results)
        elif yunikorn.settings_in(body):
            yunikorn.convert_settings(body, source, results)
        elif policy_engines.is_theirs(body):
            of_engines.append(Input(body, source))
        elif kind == "ConfigMap" and "volcano-scheduler.conf" in str(body.get("data")):
            results.lose(source, ("data",), "Volcano's actions and plugins have no equivalent")
        elif annotations.is_namespace(body):
            if only in (None, body["metadata"]["name"]):
                annotations.convert_namespace(body, source, results)
        elif cluster_defaults.is_openshift_scheduler(body):
            cluster_defaults.convert_scheduler(body, source, namespaces, results)
        elif kueue_resources.is_configuration(body):
            kueue_settings.append(Input(body, source))
        elif kind == "Tenant" and version.startswith(f"{capsule.GROUP}/"):
            capsule.convert_tenant(body, source, results, classes)
        elif kind in kueue.KINDS and version.startswith(f"{kueue.GROUP}/"):
            of_kueue.append(Input(body, source))
        elif kind == "Queue" and version.startswith(f"{volcano.GROUP}/"):
            of_volcano.append(Input(body, source))
        elif version.startswith((f"{kueue.GROUP}/", f"{volcano.GROUP}/")) and kind not in ("Workload", "PodGroup"):
            results.lose(source, (), "this kind has no equivalent, or is misspelt")
        elif cluster_defaults.is_plugin_file(body):
            cluster_defaults.report_plugin_file(body, source, namespaces, results)
        elif str(kind) not in classes:
            results.note(
                source, (), "skipped: it is no Namespace, Capsule Tenant, or queue of YuniKorn, Kueue or Volcano"
            )
    volcano.convert(of_volcano, results)
    labels = {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in namespaces}
    kueue.convert(of_kueue, labels, kueue_resources.ResourceNames(kueue_settings, results), results)
    policy_engines.report(of_engines, results)
    return results


def _labels(inputs: list[Input], kind: str) -> dict[str, Labels]:
    return {b["metadata"]["name"]: b["metadata"].get("labels", {}) for b, _ in inputs if b.get("kind") == kind}


def from_files(paths: list[str]) -> Iterator[Input]:
    for document in read_documents(paths):
        if isinstance(document.value, dict) and "kind" not in document.value:
            yield Input(without_nulls(document.value), Source("", document))
        for manifest in manifests_in(document):
            if manifest.kind in ("Namespace", "PriorityClass"):
                manifest.require(shape_problems(manifest.body))
            source = Source(str(manifest), manifest.document)
            if manifest.kind in (*capsule.CLASS_KINDS, "ConstraintTemplate"):
                source.require(_LABELLED, manifest.body)
            if annotations.is_namespace(manifest.body):
                source.require(_ANNOTATED, manifest.body)
            yield Input(manifest.body, source)
