"""A real API server stores the same pods, and gives the same denials and warnings, with gates as without."""

import os
import random
import re
from collections import Counter

import pytest

from schedpolicy.api.names import DEFAULTED_ANNOTATION
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.release import Release
from tests.cluster.gates import samples
from tests.cluster.gates.kit import NATIVE_GATES, each, wait_for_gates, wait_until_ready
from tests.cluster.harness import VERSION, Cluster, eventually, pod
from tests.policy.samples import CLASSES, NODES, RUNTIME_CLASS

SEED = int(os.environ.get("GATES_SEED", "17"))
PODS_PER_GROUP = 20


def answer(kube, manifest):
    reply = kube.submit(manifest, dry_run=True, user=samples.user(manifest))
    if not reply.ok:
        return reply.status, re.sub(r'admission webhook "[^"]*"', "the webhook", reply.message), reply.warnings
    for field in ("uid", "creationTimestamp", "managedFields"):
        del reply.body["metadata"][field]
    return reply.status, {part: reply.body[part] for part in ("metadata", "spec")}, reply.warnings


def outcome(status, body, warnings):
    if status != 201:
        return "denied" if status == 403 and "the webhook" in body else "invalid"
    if DEFAULTED_ANNOTATION in body["metadata"].get("annotations", ()):
        return "defaulted"
    return "warned" if any("Policy/" in text for text in warnings) else "untouched"


@pytest.mark.parametrize(
    ("count", "native"),
    [(400, True), *(pytest.param(2000, native, marks=pytest.mark.long) for native in (True, False))],
)
def test_gates_change_no_answer(count, native, tmp_path):
    rng, values = random.Random(SEED), {"platformTolerations": [samples.PLATFORM_TOLERATION]}
    makers = (samples.group, samples.plain_group)
    groups = [makers[number % 2](rng, f"g{number}") for number in range(count // PODS_PER_GROUP)]
    feature_gates = NATIVE_GATES if native else {}
    namespaces, policies, exceptions = ([item for group in groups for item in group[part]] for part in range(3))
    names = [namespace["metadata"]["name"] for namespace in namespaces]
    with cluster.control_plane(tmp_path, VERSION, feature_gates=feature_gates) as plane:
        release = Release(plane, values)
        release.wait(release.start("controller"), webhook := release.start("webhook", port=release.webhook_port))
        plane.client.create(path("ServiceAccount", "default"), {"metadata": {"name": "default"}})
        release.wait_until_enforcing()
        kube = Cluster(plane)
        each(kube.create, [*CLASSES, *NODES, RUNTIME_CLASS, *namespaces])
        each(kube.create, [{"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": n}} for n in names])
        each(kube.create, [*policies, *exceptions])
        kube.sync()
        kube.add_exception(kube.add_policy({"priority": {"min": 1000}}), lifted=["priority"])
        eventually(lambda: kube.submit(pod(), dry_run=True).ok)  # the last exception has reached the webhook

        def answers(pods):
            return each(lambda manifest: answer(kube, manifest), pods)

        pods = [rng.choice([samples.pod, samples.bare_pod])(rng, rng.choice(names)) for _ in range(count // 2)]
        expected = answers(pods)
        stored = [body for status, body, _ in expected if status == 201]
        pods += [samples.near(rng, rng.choice(stored)) for _ in range(count // 2)]
        expected += answers(pods[count // 2 :])

        release.upgrade(values | {"webhook": {"gates": True}})
        wait_for_gates(plane.client, 180)
        wait_until_ready(kube, kube.add_policy())
        for manifest, without, gated in zip(pods, expected, answers(pods), strict=True):
            assert gated == without, manifest

        # With no webhook, the pods that get in are those that the gates skip.
        webhook.kill()
        seen = Counter()
        for manifest, without, gated in zip(pods, expected, answers(pods), strict=True):
            assert gated == without or "failed calling webhook" in gated[1], manifest
            seen[outcome(*without), "skipped" if gated[0] == 201 else "called"] += 1
    print(f"\n{count:,} pods under {len(policies)} policies, on {VERSION}: {dict(seen)}")
    assert min(seen[kind, "called"] for kind in ("denied", "defaulted")) >= count / 40, seen
    assert seen["untouched", "skipped"] >= count / 8, seen
    assert seen["defaulted", "skipped"] >= count / 40 if feature_gates else not seen["defaulted", "skipped"], seen
