"""Pod templates that come from a file, so that a problem with one can name its line."""

from dataclasses import dataclass

from schedpolicy.crds.validation import Path, Problem, dotted
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import metadata_problems, shape_problems
from schedpolicy.manifests.yaml import one_line
from schedpolicy.workloads import registry
from schedpolicy.workloads.model import Template


@dataclass(frozen=True, eq=False, init=False)
class PodTemplate(Template):
    """A workload's pod template, with the manifest that it came from."""

    manifest: Manifest

    def __init__(self, manifest: Manifest, path: Path) -> None:
        super().__init__(manifest.body, path, registry.operator_of(manifest.body))
        object.__setattr__(self, "manifest", manifest)

    def problems(self) -> list[Problem]:
        """What is wrong with the template's fields. Read its `workload` only if nothing is."""
        if self.built_in:
            return shape_problems(self.body)
        return metadata_problems(self.body) or [
            Problem(self.place_of(path), message) for path, message in shape_problems(self.as_written())
        ]

    def place_of(self, path: Path) -> Path:
        """Where in the object a field of the pod is written."""
        return path if path in {("spec", name) for name in self.inherited} else (*self.path, *path)

    def __str__(self) -> str:
        return f"{self.manifest}, {one_line(self.role)}," if self.role else str(self.manifest)


def templates_in(manifest: Manifest) -> list[PodTemplate]:
    return [PodTemplate(manifest, each.path) for each in registry.templates_in(manifest.body)]


def loose_settings(manifest: Manifest) -> str | None:
    """A note on scheduling fields outside any pod template, where only the operator knows which pods get them."""
    if path := registry.loose_setting(manifest.body):
        return f"{manifest.where(path)}: {manifest}: {dotted(path)} is outside a pod template, and is left out"
    return None
