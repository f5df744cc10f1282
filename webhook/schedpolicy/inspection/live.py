"""Reads a running cluster for the reporting commands. They never write to it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from schedpolicy.api.claims import ServingClass
from schedpolicy.api.names import EXCEPTION, SUMMARY, TEAM_POLICY, Json
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.inspection import summary
from schedpolicy.inspection.installation import PodWebhook, Webhooks
from schedpolicy.inspection.nodes import trimmed
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.inspection.world import POLICY_KINDS, World
from schedpolicy.kube.claims import ClaimReader
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.scope import Scope

ADMISSION_KINDS = ("Namespace", "PriorityClass", "RuntimeClass", *POLICY_KINDS, EXCEPTION)
_NO_DEVICE_CLASSES = "you may not list DeviceClasses, so a device is known only by the name that a pod uses"
_NO_NODES = "you may not list nodes, so nothing that depends on a node's labels or taints was checked"


class LiveCluster(NamedTuple):
    """A connection to a cluster, with what the command's flags say about it."""

    client: Client
    # Assumed when the webhook's configuration cannot be read.
    scope: Scope
    platform: Platform
    note: Callable[[str], None]  # is given what the user should know, but is no part of the result
    at: float | None = None  # the time at which exceptions are judged, if not now


class _Claims(ClaimReader):
    """A reader that goes on without the DeviceClasses if they are forbidden, as they are to most teams."""

    def __init__(self, client: Client, caveats: list[str]) -> None:
        super().__init__(client)
        self._caveats = caveats

    def device_classes(self) -> dict[str, ServingClass]:
        if _NO_DEVICE_CLASSES not in self._caveats:
            with unless_forbidden(self._caveats, _NO_DEVICE_CLASSES):
                return super().device_classes()
        return {}


def read_world(cluster: LiveCluster, kinds: Collection[str], namespace: str = "") -> World:
    """Reads the cluster's objects of these kinds, for one namespace or for all.

    With `namespace`, it needs no right outside it: the namespace's summary stands in for what is forbidden.
    """
    try:
        world = _filled(_as_installed(cluster), cluster, kinds, namespace)
        world.stored_nodes = cache(partial(_nodes, cluster.client, world.caveats))
    except ApiError as error:
        if error.status != 403 or not namespace:
            raise
        own = [kind for kind in ("Namespace", TEAM_POLICY) if kind in kinds]
        world = _filled(_summarized(cluster.client, namespace, error, TEAM_POLICY in kinds), cluster, own, namespace)
    world.stored_claims = _Claims(cluster.client, world.caveats)
    world.index.set_time(cluster.at or world.index.now)
    return world


def read_world_for_proof(cluster: LiveCluster) -> World:
    """Reads all that decides admission. Whatever could not be read becomes a doubt, as a route may lie in it."""
    notes: list[str] = []
    world = read_world(cluster._replace(note=notes.append), ADMISSION_KINDS)
    doubts = (*world.webhooks.doubts, *(note.removeprefix("note: ") for note in notes))
    world.webhooks = world.webhooks._replace(doubts=doubts)
    return world


def live_pods(client: Client, node: str = "") -> Iterator[Json]:
    """Yields the pods of all namespaces that have not ended, on one node or anywhere."""
    fields = "status.phase!=Succeeded,status.phase!=Failed" + f",spec.nodeName={node}" * bool(node)
    return client.items(path("Pod"), fieldSelector=fields)


def _filled(world: World, cluster: LiveCluster, kinds: Iterable[str], namespace: str) -> World:
    for kind in kinds:
        for found in _objects(cluster, kind, namespace):
            world.add(found)
    return world


def _summarized(client: Client, namespace: str, refusal: ApiError, with_policies: bool) -> World:
    """Builds a namespace's world from its summary. If there is none to read, `refusal` is raised after all."""
    try:
        found = client.get(path(SUMMARY, namespace, summary.NAME))
    except ApiError as error:
        if error.status == 404:
            raise ApiError(403, f"{refusal}; and the controller has written no {SUMMARY} in {namespace}") from None
        raise refusal if error.status == 403 else error from None
    world = summary.world_of(found, with_policies)
    world.caveats.append(
        f"you may not list the cluster's policies, classes or nodes, so this rests on the {SUMMARY} here, "
        "as the controller last wrote it, and no pod is tried on nodes"
    )
    return world


def _nodes(client: Client, caveats: list[str]) -> Mapping[str, Json] | None:
    with unless_forbidden(caveats, _NO_NODES):
        return {node["metadata"]["name"]: trimmed(node) for node in client.items(path("Node"))}
    return None


def items_if_permitted(client: Client, kind: str, namespace: str = "", **query: str) -> list[Json] | None:
    """Lists a kind that only adds detail to a report. It returns None if the kind is forbidden or not served."""
    try:
        return list(client.items(path(kind, namespace), **query))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


def _objects(cluster: LiveCluster, kind: str, namespace: str) -> Iterator[Json]:
    """Lists one kind. A user who lacks a kind that admission can do without is given a note instead."""
    if kind == "Namespace" and namespace:
        yield cluster.client.get(path(kind, None, namespace))
        return
    try:
        yield from cluster.client.items(path(kind, namespace if kind == TEAM_POLICY else ""))
    except ApiError as error:
        if kind == EXCEPTION and error.status == 403:
            cluster.note(f"note: you may not list {kind} objects, so the policies are taken to have no exceptions")
        elif kind == "RuntimeClass" and error.status == 403:  # a stored pod already has what its class adds
            cluster.note(f"note: you may not list {kind} objects, so they are taken to add nothing to new pods")
        elif error.status != 404 or kind not in RESOURCES:
            raise
        elif kind != EXCEPTION:  # an earlier release has none
            hint = "is schedpolicy installed?"
            cluster.note(f"note: the cluster has no {kind} resource, so it has no such policies; {hint}")


def _as_installed(cluster: LiveCluster) -> World:
    """An empty world, with the scope and the platform of the validating webhook, which has the last word."""
    validating = items_if_permitted(cluster.client, "ValidatingWebhookConfiguration")
    mutating = items_if_permitted(cluster.client, "MutatingWebhookConfiguration")
    webhooks = Webhooks.read(validating, mutating)
    if not (judge := PodWebhook.find(validating or ())):
        unknown = f"you may not read the webhook configurations, so only {cluster.scope.exempt} are taken to be exempt"
        absent = "the cluster has no webhook configuration of schedpolicy's for pods, so no policy is enforced"
        caveats = [unknown if validating is None else absent]
        return World(cluster.scope, cluster.platform, caveats=caveats, webhooks=webhooks)
    caveats = list(judge.caveats())
    if mutating is not None:
        if not (defaults := PodWebhook.find(mutating)):
            caveats.append("the cluster has no mutating webhook of schedpolicy's, so no pod gets a default")
        elif not defaults.is_like(judge):
            caveats.append(
                f"the selectors or conditions of the webhook {defaults.entry['name']} differ from those of "
                f"{judge.entry['name']}, so a pod may get defaults without being judged, or the reverse"
            )
    platform = Platform(cluster.platform.extra | judge.tolerations())
    return World(judge.scope(), platform, caveats=caveats, gates=judge.gates, webhooks=webhooks)
