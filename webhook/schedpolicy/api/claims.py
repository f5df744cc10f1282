"""Claims, templates and DeviceClasses, as far as policies read them: which classes are named, and what they serve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import paced

GROUP = "resource.k8s.io"
CLAIM = "ResourceClaim"
TEMPLATE = "ResourceClaimTemplate"
DEVICE_CLASS = "DeviceClass"
CLAIM_KINDS = (CLAIM, TEMPLATE)
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # with a class's name after it, that class as a resource


class ClaimName(NamedTuple):
    """Of a claim or a template."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class ServingClass(NamedTuple):
    """A DeviceClass, as far as it serves an extended resource."""

    resource: str  # its `extendedResourceName`, which may be empty
    created: str

    @classmethod
    def parse(cls, manifest: Json) -> "ServingClass":
        resource = (manifest.get("spec") or {}).get("extendedResourceName")
        return cls(str(resource or ""), str(manifest["metadata"].get("creationTimestamp") or ""))


def class_serving_each(classes: Mapping[str, ServingClass]) -> dict[str, str]:
    """Returns the class that serves each extended resource: of several, the newest, and then the first by name."""
    oldest_first = sorted(sorted(classes, reverse=True), key=lambda name: classes[name].created)
    return {classes[name].resource: name for name in oldest_first if classes[name].resource}


class Claims(Protocol):
    """Looks up what policies need to know of the objects behind a pod's devices."""

    def __call__(self, claim: ClaimName, /) -> tuple[str, ...] | None:
        """Returns the device classes that a claim or a template names, or None if it does not exist."""

    def device_classes(self) -> Mapping[str, ServingClass]:
        """Returns the DeviceClasses, by name."""


@dataclass(frozen=True)
class GivenClaims:
    """A `Claims` that knows these objects, as from files, and asks `stored` about the rest."""

    claims: Mapping[ClaimName, tuple[str, ...]] = field(default_factory=dict)
    classes: Mapping[str, ServingClass] = field(default_factory=dict)
    stored: Claims | None = None

    def __call__(self, claim: ClaimName) -> tuple[str, ...] | None:
        return self.claims.get(claim) if claim in self.claims or not self.stored else self.stored(claim)

    def device_classes(self) -> Mapping[str, ServingClass]:
        return {**self.stored.device_classes(), **self.classes} if self.stored else self.classes


no_claims: Claims = GivenClaims()


def is_device_class(manifest: Json) -> bool:
    return manifest["kind"] == DEVICE_CLASS and str(manifest.get("apiVersion")).startswith(f"{GROUP}/")


def is_claim(manifest: Json) -> bool:
    """Whether it is a claim or a template."""
    return manifest["kind"] in CLAIM_KINDS and str(manifest.get("apiVersion")).startswith(f"{GROUP}/")


def class_fields(kind: str, manifest: Json) -> Iterator[tuple[str, str]]:
    """Yields each field of a claim or a template that names a device class, with that class."""
    spec, place = manifest.get("spec") or {}, "spec"
    if kind == TEMPLATE:
        spec, place = spec.get("spec") or {}, "spec.spec"
    for index, request in enumerate((spec.get("devices") or {}).get("requests") or ()):
        ways = {f".firstAvailable[{rank}]": way for rank, way in enumerate(request.get("firstAvailable") or ())}
        # In v1beta1, which a manifest may still use, the request itself has the fields of `exactly`.
        for part, way in {"": request, ".exactly": request.get("exactly") or {}, **ways}.items():
            if name := way.get("deviceClassName"):
                yield f"{place}.devices.requests[{index}]{part}.deviceClassName", name


def classes_in(kind: str, manifest: Json) -> tuple[str, ...]:
    return tuple(sorted({name for _, name in class_fields(kind, manifest)}))


def named_by(pod: Json, namespace: str) -> Iterator[tuple[ClaimName, ClaimName | None]]:
    """Yields each claim or template that a pod names, with the claim that was made for it from that template."""
    statuses = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    made = {status.get("name"): status.get("resourceClaimName") for status in paced(statuses)}
    for entry in paced(pod["spec"].get("resourceClaims") or ()):
        if name := entry.get("resourceClaimName"):
            yield ClaimName(CLAIM, namespace, name), None
        elif name := entry.get("resourceClaimTemplateName"):
            claim = made.get(entry.get("name"))
            yield ClaimName(TEMPLATE, namespace, name), ClaimName(CLAIM, namespace, claim) if claim else None
