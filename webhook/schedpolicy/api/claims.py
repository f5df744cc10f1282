"""ResourceClaims and ResourceClaimTemplates, as far as policies read them: the device classes that they name."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import paced

GROUP = "resource.k8s.io"
CLAIM = "ResourceClaim"
TEMPLATE = "ResourceClaimTemplate"
CLAIM_KINDS = (CLAIM, TEMPLATE)
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # with a class's name after it, that class as a resource


class ClaimName(NamedTuple):
    """Of a claim or a template."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


# Gives the device classes that a claim or a template names, or None if it does not exist.
Claims = Callable[[ClaimName], tuple[str, ...] | None]


def is_claim(manifest: Json) -> bool:
    """Whether it is a claim or a template."""
    return manifest["kind"] in CLAIM_KINDS and str(manifest.get("apiVersion")).startswith(f"{GROUP}/")


def no_claims(_: ClaimName) -> None:
    return None


def class_fields(kind: str, manifest: Json) -> Iterator[tuple[str, str]]:
    """Each field of a claim or a template that names a device class, with that class."""
    spec, place = manifest.get("spec") or {}, "spec"
    if kind == TEMPLATE:
        spec, place = spec.get("spec") or {}, "spec.spec"
    for index, request in enumerate((spec.get("devices") or {}).get("requests") or ()):
        ways = {f".firstAvailable[{rank}]": way for rank, way in enumerate(request.get("firstAvailable") or ())}
        # In v1beta1, which a manifest may still use, the request itself has the fields of `exactly`.
        for field, way in {"": request, ".exactly": request.get("exactly") or {}, **ways}.items():
            if name := way.get("deviceClassName"):
                yield f"{place}.devices.requests[{index}]{field}.deviceClassName", name


def classes_in(kind: str, manifest: Json) -> tuple[str, ...]:
    return tuple(sorted({name for _, name in class_fields(kind, manifest)}))


def named_by(pod: Json, namespace: str) -> Iterator[tuple[ClaimName, ClaimName | None]]:
    """Each claim or template that a pod names, with the claim that has been made for it from that template."""
    statuses = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    made = {status.get("name"): status.get("resourceClaimName") for status in paced(statuses)}
    for entry in paced(pod["spec"].get("resourceClaims") or ()):
        if name := entry.get("resourceClaimName"):
            yield ClaimName(CLAIM, namespace, name), None
        elif name := entry.get("resourceClaimTemplateName"):
            claim = made.get(entry.get("name"))
            yield ClaimName(TEMPLATE, namespace, name), ClaimName(CLAIM, namespace, claim) if claim else None
