"""Reads what a proof needs from a cluster, besides its `World`."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.inspection import live
from schedpolicy.inspection.isolation.webhooks import Webhooks
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path


def read_webhooks(client: Client) -> Webhooks:
    validating = live.items_if_permitted(client, "ValidatingWebhookConfiguration")
    return Webhooks.read(validating, live.items_if_permitted(client, "MutatingWebhookConfiguration"))


def read_cluster(cluster: live.LiveCluster) -> tuple[World, Webhooks]:
    """Reads all that decides admission. Whatever could not be read becomes a doubt, as a route may lie in it."""
    notes: list[str] = []
    world = live.read_world(cluster._replace(note=notes.append), live.ADMISSION_KINDS)
    webhooks = read_webhooks(cluster.client)
    return world, webhooks._replace(doubts=(*webhooks.doubts, *(note.removeprefix("note: ") for note in notes)))


def live_pods(client: Client, node: str = "") -> Iterator[Json]:
    """Yields the pods of all namespaces that have not ended, on one node or anywhere."""
    fields = "status.phase!=Succeeded,status.phase!=Failed" + f",spec.nodeName={node}" * bool(node)
    return client.items(path("Pod"), fieldSelector=fields)
