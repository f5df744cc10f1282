"""What the tests of gates ask of a cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from schedpolicy.api.gates import LABEL, is_muted, templates_of
from schedpolicy.controller.watches import CONFIGURATIONS as KINDS
from schedpolicy.kube.paths import path
from tests.cluster.harness import MINOR, eventually
from tests.cluster.rig import CONFIGURATIONS

NATIVE_GATES = {"MutatingAdmissionPolicy": True} if MINOR >= 34 else {}
needs_native_defaults = pytest.mark.skipif(not NATIVE_GATES, reason="MutatingAdmissionPolicy is beta from 1.34")


def each(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


def shards(client):
    return [found for kind in KINDS for found in client.items(path(kind), labelSelector=LABEL)]


def muted(client):
    """Whether each of the chart's entries for new objects is muted. Empty while gates are off."""
    return [is_muted(entry) for url in CONFIGURATIONS for entry in templates_of(client.get(url)).values()]


def wait_for_gates(client, seconds=60):
    eventually(lambda: muted(client) == [True] * 3, seconds)


def ready(kube, manifest):
    """The status and the reason of the `Ready` condition for the stored generation."""
    stored = kube.get(manifest["kind"], manifest["metadata"]["name"], manifest["metadata"].get("namespace"))
    for condition in stored.get("status", {}).get("conditions", ()):
        if (condition["type"], condition["observedGeneration"]) == ("Ready", stored["metadata"]["generation"]):
            return condition["status"], condition["reason"]
    return None


def wait_until_ready(kube, *manifests, meanwhile=lambda: None):
    """`meanwhile` is called again and again. Unlike in `eventually`, an assertion in it fails the test."""
    deadline = time.monotonic() + 90
    for manifest in manifests:
        while (found := ready(kube, manifest)) != ("True", "Valid"):
            assert time.monotonic() < deadline, found
            meanwhile()
            time.sleep(0.05)


@contextmanager
def outage(rig):
    """No replica answers."""
    ports = list(rig.service.ports)
    for replica in list(rig.replicas):
        rig.service.ports.remove(replica.port)
        rig.replicas.remove(replica)
        replica.kill()
    try:
        yield
    finally:
        for _ in ports:
            rig.add_replica()


def unanswered(reply):
    return "failed calling webhook" in reply.message
