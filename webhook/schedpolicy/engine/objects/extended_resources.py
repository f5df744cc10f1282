"""What a pod's containers request as extended resources, which a DeviceClass may serve through a claim."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.engine.objects.requests import Request, amounts


class ContainerRequest(NamedTuple):
    resource: str
    number: int
    container: str
    name: str  # of the request in a claim, as kube-scheduler would name it
    lasts: bool  # the container runs as long as the pod does


class ExtendedResources(NamedTuple):
    requests: tuple[ContainerRequest, ...]  # in the order of the containers, init containers first
    claim: str = ""  # the ResourceClaim that the pod's status names for them


def extended_resources(spec: Json, status: Json, request: Request, ours: bool) -> ExtendedResources | None:
    """Reads them from a pod with this effective request. Of another scheduler's pod, only the claim matters."""
    for name, _ in request:
        if "/" in name:
            break
    else:
        return None
    claim = str((status.get("extendedResourceClaimStatus") or {}).get("resourceClaimName") or "")
    if not ours:
        return ExtendedResources((), claim) if claim else None
    initial, found = spec.get("initContainers") or (), []
    for index, container in enumerate((*initial, *spec["containers"])):
        lasts = index >= len(initial) or container.get("restartPolicy") == "Always"
        requested = sorted(amounts((container.get("resources") or {}).get("requests")).items())
        found += [
            ContainerRequest(name, count, str(container.get("name")), f"container-{index}-request-{place}", lasts)
            for place, (name, count) in enumerate(requested)
            if count and "/" in name
        ]
    return ExtendedResources(tuple(found), claim)
