"""Finds the kind that a word on the command line stands for, as kubectl does."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import API_VERSIONS, plural

# Kubernetes' own kinds need no discovery.
_SHORT_NAMES = {
    "Pod": "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
}


class ServedKind(NamedTuple):
    api_version: str
    kind: str
    plural: str

    def path(self, namespace: str, name: str) -> str:
        """The URL path of an object whose namespace and name are valid."""
        root = "api" if self.api_version == "v1" else "apis"
        return f"/{root}/{self.api_version}/namespaces/{namespace}/{self.plural}/{name}"


def find_kind(client: Client, word: str) -> ServedKind | None:
    """The namespaced kind with this name, plural or short name, which may be followed by its API group."""
    name, _, group = word.lower().partition(".")
    for kind, short in _SHORT_NAMES.items():
        version = API_VERSIONS[kind]
        if name in (kind.lower(), plural(kind), short) and group in ("", version.rpartition("/")[0]):
            return ServedKind(version, kind, plural(kind))
    for version, resource in _resources(client, group):
        if name in (resource["kind"].lower(), resource["name"], *resource.get("shortNames", ())):
            return ServedKind(version, resource["kind"], resource["name"])
    return None


def _resources(client: Client, wanted: str) -> Iterator[tuple[str, Json]]:
    """Each namespaced resource of the groups whose names begin so, with its version. A broken group is passed over."""
    for group in (each for each in client.get("/apis")["groups"] if each["name"].startswith(wanted)):
        for version in (each["groupVersion"] for each in (group["preferredVersion"], *group["versions"][1:])):
            with suppress(ApiError):
                for resource in client.get(f"/apis/{version}")["resources"]:
                    if resource["namespaced"] and "/" not in resource["name"]:
                        yield version, resource
