"""Refuses reviews that do not come from the API server.

A review's answer tells of any namespace's policies, and its Events and log lines name any user that the caller likes.
The API server proves who it is only if its administrator gives it a client certificate. Without one, the caller's
address is looked up among the pods, and a tenant's pod is refused.
"""

import logging
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple
from wsgiref.types import WSGIEnvironment

import gevent
from cachetools import LRUCache

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.variables import Namespace

log = logging.getLogger(__name__)

LOOK_UP_SECONDS = 1  # the longest that a review waits for one
# A container may start before its pod's status has its address, and addresses are given out again. So an answer is
# checked again after the first of these times, and then twice as late each time, up to the second.
FIRST_RECHECK_SECONDS, LAST_RECHECK_SECONDS = 1, 30
_ONLY = "reviews are taken only from the API server"


@dataclass(frozen=True)
class ByCertificate:
    """Refuses a caller without a verified client certificate, which must have one of these names if there are any."""

    names: Collection[str]

    def __call__(self, environ: WSGIEnvironment) -> str:
        if not (certificate := environ["gunicorn.socket"].getpeercert()):
            return f"{_ONLY}, which must present its client certificate"
        names = {value for part in certificate["subject"] for name, value in part if name == "commonName"}
        if self.names and names.isdisjoint(self.names):
            return "the client certificate's common name is not one that may send reviews"
        return ""


class TrustedPods(NamedTuple):
    """Pods that carry the API server's calls, selected as by a NetworkPolicy's peer."""

    namespaces: Selector | None  # None is the webhook's own namespace, which is trusted anyway
    pods: Selector

    @classmethod
    def parse(cls, peer: Json) -> "TrustedPods":
        namespaces = Selector.parse(peer["namespaceSelector"]) if "namespaceSelector" in peer else None
        return cls(namespaces, Selector.parse(peer.get("podSelector") or {}))


@dataclass(slots=True)
class _Peer:
    """What one address was last found to be, and when it is looked up again."""

    refusal: str = ""
    checked: float = 0  # the monotonic time at which the last look-up ended
    interval: float = 0  # from then until the next
    look_up: gevent.Greenlet | None = None  # while one is under way
    wait_until: float = 0  # reviews wait for it until then


class ByAddress:
    """Refuses a caller whose address is that of a tenant's live pod. It owns what each recent address was found to be.

    Refusing the API server would be an outage, so it admits whenever it cannot tell. A caller that keeps calling, as
    the API server does, is checked again in the background and never waits.
    """

    def __init__(
        self,
        client: Client,
        own_namespace: str,
        exempt: Patterns,
        trusted: Sequence[TrustedPods],
        namespace: Callable[[str], Namespace],
    ) -> None:
        self._client, self._own_namespace, self._exempt = client, own_namespace, exempt
        self._trusted, self._namespace = trusted, namespace
        self._peers: LRUCache[str, _Peer] = LRUCache(4096)
        self._service_family = None
        with suppress(ValueError):
            self._service_family = ip_address(os.environ.get("KUBERNETES_SERVICE_HOST", "")).version

    def __call__(self, environ: WSGIEnvironment) -> str:
        """Returns why the caller is refused, or nothing."""
        address = environ["REMOTE_ADDR"]
        peer = self._peers.get(address) or self._peers.setdefault(address, _Peer())
        now = time.monotonic()
        if peer.look_up is None and (overdue := now - peer.checked - peer.interval) >= 0:
            peer.look_up = gevent.spawn(self._check, address, peer)
            peer.wait_until = now + LOOK_UP_SECONDS if peer.refusal or overdue > peer.interval else 0
        if peer.look_up is not None and now < peer.wait_until:
            peer.look_up.join(peer.wait_until - now)
        return peer.refusal

    def _check(self, address: str, peer: _Peer) -> None:
        try:
            peer.refusal = self._refusal(_plain(address))
        except Exception as error:
            peer.refusal, fields = "", {"peer": address, "error": str(error)}
            log.warning("cannot tell who is calling", extra=fields, exc_info=not isinstance(error, ApiError))
        if peer.refusal:
            log.warning("refused a caller", extra={"peer": address, "detail": peer.refusal})
        later = 0 if peer.refusal else min(2 * peer.interval, LAST_RECHECK_SECONDS)
        peer.checked, peer.interval, peer.look_up = time.monotonic(), later or FIRST_RECHECK_SECONDS, None

    def _refusal(self, address: IPv4Address | IPv6Address) -> str:
        """Looks the address up, and returns why it is refused, or nothing. Raises ApiError."""
        cure = "set the chart's webhook.refuseTenantPods to false"
        # Pods can be looked up only by their first address, and the API server calls in the family of the Services.
        if self._service_family not in (None, address.version) and not address.is_loopback:
            return f"{_ONLY}, which calls over IPv{self._service_family}, and {address} did not. If it is one, {cure}"
        live = f"status.podIP={address},status.phase!=Succeeded,status.phase!=Failed"
        # The API server's cache will do, and spares etcd a walk over every pod.
        pods = list(self._client.items(path("Pod"), fieldSelector=live, resourceVersion="0", timeout=5))
        if not pods or any(map(self._is_trusted, pods)):
            return ""
        name = "{namespace}/{name}".format_map(pods[0]["metadata"])
        return (
            f"{_ONLY}, and this one came from the pod {name}. If that pod carries the API server's calls, as a tunnel "
            f"or an ingress does, add it to the chart's networkPolicy.apiServerPeers, or {cure}"
        )

    def _is_trusted(self, pod: Json) -> bool:
        """Whether the API server may call from this pod's address. One on the host's network has its node's."""
        name, labels = pod["metadata"]["namespace"], pod["metadata"].get("labels", {})
        if pod["spec"].get("hostNetwork") or name == self._own_namespace or self._exempt.covers(name):
            return True
        selectors = (each.namespaces for each in self._trusted if each.pods.matches(labels))
        return any(each is not None and each.matches(self._namespace(name).labels) for each in selectors)


def _plain(text: str) -> IPv4Address | IPv6Address:
    """Reads a socket's peer as a pod's status would have it. An IPv6 socket writes an IPv4 peer in another way."""
    address = ip_address(text.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
