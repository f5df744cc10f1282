"""Finds what there is to import in a cluster."""

from collections.abc import Collection, Iterator

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.inspection.importers import (
    capsule,
    cluster_defaults,
    kueue,
    kueue_resources,
    policy_engines,
    volcano,
    yunikorn,
)
from schedpolicy.inspection.importers.results import Input, Source
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path

_KINDS = {
    capsule.GROUP: ["Tenant"],
    "node.k8s.io": ["RuntimeClass"],
    "resource.k8s.io": ["DeviceClass"],
    kueue.GROUP: kueue.KINDS,
    volcano.GROUP: ["Queue"],
    cluster_defaults.OPENSHIFT_GROUP: ["Scheduler"],
    **policy_engines.KINDS,
}


def from_cluster(client: Client, namespace: str | None) -> Iterator[Input]:
    """Yields all that there is to import, or only one Namespace and YuniKorn's settings in it."""
    if namespace:
        found = [client.get(path("Namespace", None, namespace))]
    else:
        found = [*client.items(path("Namespace")), *client.items(path("PriorityClass"))]
        for group, kinds in _KINDS.items():
            found += _objects_of(client, group, kinds)
        if any(body["kind"] == "ClusterQueue" for body in found):
            found += client.items(path("ConfigMap"), fieldSelector=f"metadata.name={kueue_resources.CONFIG_MAP}")
    for body in (*found, *_yunikorn_settings(client, namespace)):
        home = body["metadata"].get("namespace")
        yield Input(body, Source(f"{body['kind']}/{body['metadata']['name']}" + (f" in {home}" if home else ""), None))


def _yunikorn_settings(client: Client, namespace: str | None) -> list[Json]:
    """Lists YuniKorn's ConfigMaps, each less the keys that a later one overrides."""
    url = path("ConfigMap", namespace)
    maps: list[Json] = []
    try:
        for name in yunikorn.CONFIG_MAPS:
            maps += client.items(url, fieldSelector=f"metadata.name={name}")
    except ApiError as error:
        raise UserError(f"cannot look for YuniKorn's ConfigMaps: {error}") from None
    owners = {key: index for index, each in enumerate(maps) for key in each.get("data", ())}
    for index, each in enumerate(maps):
        each["data"] = {key: value for key, value in each.get("data", {}).items() if owners[key] == index}
    return list(filter(yunikorn.settings_in, maps))


def _objects_of(client: Client, group: str, kinds: Collection[str] | None) -> Iterator[Json]:
    """Lists a group's objects of these kinds, or of all, each kind in the best version that serves it.

    Kueue's kinds have not always shared a version.
    """
    done = set()
    for version in (client.find(f"/apis/{group}") or {}).get("versions", ()):
        base = f"/apis/{version['groupVersion']}"
        for each in sorted(client.get(base)["resources"], key=lambda each: each["name"]):
            if "/" not in each["name"] and each["kind"] not in done and (kinds is None or each["kind"] in kinds):
                done.add(each["kind"])
                yield from client.items(f"{base}/{each['name']}")
