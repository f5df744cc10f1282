"""`schedpolicy eval` and a real API server with the webhook give the same verdict, words and pod."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION
from schedpolicy.cli.main import main
from schedpolicy.kube.paths import path
from schedpolicy.policy.rules.draft import Step, amended
from schedpolicy.sandbox.release import Release
from tests.cluster import harness
from tests.cluster.harness import MINOR, Cluster, eventually
from tests.policy import samples

CASES = 500
PODS_PER_CASE = 2
FIELDS = [
    *("priorityClassName", "priority", "preemptionPolicy", "schedulerName", "nodeName"),
    *("tolerations", "nodeSelector", "affinity", "topologySpreadConstraints", "activeDeadlineSeconds"),
]


def without_label_keys(value):
    """Less `matchLabelKeys` and what is merged from it, which is all that the samples' label selectors hold."""
    left_out = ("matchLabelKeys", "labelSelector")
    return json.loads(json.dumps(value), object_hook=lambda found: {k: found[k] for k in found if k not in left_out})


def essence(pod):
    if MINOR < 34:  # 1.30 drops an affinity's keys, and a spread constraint's are merged only since 1.34
        pod = without_label_keys(pod)
    metadata = pod["metadata"]
    record = metadata.get("annotations", {}).get(DEFAULTED_ANNOTATION)
    return {field: pod["spec"].get(field) for field in FIELDS} | {"labels": metadata.get("labels"), "record": record}


def each(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


@pytest.fixture(scope="module")
def cluster(plane):
    """Not the shared one, where deleting 500 namespaces would slow the tests that follow."""
    release = Release(plane)
    controller = release.start("controller")
    release.wait(controller, release.start("webhook", port=release.webhook_port))
    plane.client.create(path("ServiceAccount", "default"), {"metadata": {"name": "default"}})
    release.wait_until_enforcing()
    controller.stop()
    return Cluster(plane)


def test_eval_agrees_with_the_api_server(cluster, tmp_path, capsys):
    rng = random.Random(5)
    namespaces = [samples.namespace(rng, f"case-{case}") for case in range(CASES)]
    names = [namespace["metadata"]["name"] for namespace in namespaces]
    policies = [samples.policy(rng, f"{name}-{n}", name) for name in names for n in range(rng.randint(1, 4))]
    pods = [samples.pod(rng, f"pod-{n}", name) for name in names for n in range(PODS_PER_CASE)]
    for policy in policies[::3]:
        policy["spec"]["message"] = f"Ask the owner of {policy['metadata']['name']}."
    exceptions = [
        samples.exception(rng, f"{policy['metadata']['name']}-{n}", policy)
        for policy in policies
        for n in range(rng.choice([0, 0, 0, 1, 1, 2]) if policy["kind"] == CLUSTER_POLICY else 0)
    ]
    context = [*samples.CLASSES, samples.RUNTIME_CLASS, *samples.NODES, *namespaces]
    each(cluster.create, context)
    each(cluster.create, [{"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": n}} for n in names])
    each(cluster.create, [*policies, *exceptions])
    cluster.sync()
    cluster.add_exception(cluster.add_policy({"priority": {"min": 1}}), lifted=["priority"])
    eventually(lambda: cluster.submit(harness.pod(), dry_run=True).ok)  # the last exception has reached the webhook

    for name, items in (("policies", [*context, *policies, *exceptions]), ("pods", pods)):
        (tmp_path / f"{name}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    main(["eval", "--policies", str(tmp_path / "policies.json"), str(tmp_path / "pods.json"), "-o", "json"])
    results = json.loads(capsys.readouterr().out)["results"]

    seen, repaired = Counter(), []
    for pod, result, reply in zip(pods, results, each(lambda p: cluster.submit(p, dry_run=True), pods), strict=True):
        assert result["admitted"] == reply.ok, (pod, result, reply.message)
        if reply.ok:
            assert essence(result["pod"]) == essence(reply.body), pod
            warnings = {json.loads(header.split(" ", 2)[2]) for header in reply.warnings}
            offline = {text for text in result["warnings"] if not text.startswith("audit: ")}
            assert offline == {text for text in warnings if "Policy/" in text}, pod
            seen["changed" if result["changes"] else "unchanged"] += 1
            seen["warned"] += bool(offline)
            seen["excepted"] += any("admitted only through" in text for text in offline)
        elif result["denial"].startswith("the API server refuses"):
            assert "denied the request" not in reply.message
        else:
            assert reply.message.partition("denied the request: ")[2] == result["denial"]
            seen["conflict" if result["conflict"] else "violation"] += 1
            seen["denied under an exception"] += "SchedulingPolicyException/" in result["denial"]
        if result["fix"]:
            steps = [Step(step["action"], tuple(step["path"]), step["value"]) for step in result["fix"]]
            repaired.append(pod | amended(pod, steps))

    for pod, reply in zip(repaired, each(lambda p: cluster.submit(p, dry_run=True), repaired), strict=True):
        assert reply.ok, (pod, reply.message)
    assert len(seen) == 7
    assert min(*seen.values(), len(repaired)) >= 25, seen
