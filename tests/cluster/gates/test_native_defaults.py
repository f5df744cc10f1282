"""Defaults that the API server gives by itself, through outages, edits, other webhooks and being turned off."""

from contextlib import closing
from pathlib import Path

import pytest
import yaml

from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION, QUEUE_LABEL
from schedpolicy.controller.gate_defaults import BINDING, POLICY, VERSIONS
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.release import NAMESPACE
from schedpolicy.workloads.built_in import DAEMON_SET_USERS
from tests.cluster.documented import commands
from tests.cluster.gates.kit import (
    NATIVE_GATES,
    needs_native_defaults,
    outage,
    unanswered,
    wait_for_gates,
    wait_until_ready,
)
from tests.cluster.harness import VERSION, Cluster, eventually, pod
from tests.cluster.later_webhook import later_webhook
from tests.cluster.rig import Rig, Stream

pytestmark = needs_native_defaults

EXAMPLES = Path(__file__).parents[3] / "policies"
ON = {"webhook": {"url": "", "gates": True}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    flags = ["--service-cluster-ip-range=127.65.0.0/24"]  # no other module's, as the rig listens on a Service's address
    with (
        cluster.control_plane(tmp_path_factory.mktemp("native"), VERSION, flags, feature_gates=NATIVE_GATES) as plane,
        closing(Rig(plane, replicas=1)) as started,
    ):
        plane.start_controllers()  # for the garbage collector
        started.release.upgrade(ON)
        wait_for_gates(started.client)
        yield started


@pytest.fixture
def kube(rig):
    with Cluster(rig.plane) as view:
        yield view


def written(client):
    urls = (path(kind, None, "zz-schedpolicy-defaults", api_version=v) for kind in (POLICY, BINDING) for v in VERSIONS)
    return any(map(client.find, urls))


def queue_of(kube, manifest=None):
    reply = kube.submit(manifest or pod(), dry_run=True)
    assert reply.ok, reply.message
    return reply.body["metadata"].get("labels", {}).get(QUEUE_LABEL)


def test_with_every_replica_down_the_pods_that_the_examples_admit_start_with_their_defaults(rig, kube):
    files = [
        EXAMPLES / name / file
        for name in ("priority-classes", "pool-per-team", "batch-queues")
        for file in ("pods.yaml", "policy.yaml")
    ]
    objects = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    pods, policies = ([each for each in objects if each["kind"] == kind] for kind in ("Pod", CLUSTER_POLICY))
    for each in objects:
        if each["kind"] == "Namespace":
            kube.add_namespace(each["metadata"].get("labels"), each["metadata"]["name"])
        elif each["kind"] not in ("Pod", CLUSTER_POLICY):
            kube.create(each)
    wait_until_ready(kube, *map(kube.create, policies))
    with outage(rig):
        for manifest in pods:
            verdict, _, default = manifest["metadata"]["annotations"]["verdict"].partition(" with ")
            reply = kube.submit(manifest)
            assert reply.ok if verdict == "admitted" else unanswered(reply), (manifest, reply.message)
            if reply.ok:
                record = reply.body["metadata"]["annotations"].get(DEFAULTED_ANNOTATION, "")
                assert (default in record, bool(record), "reason" in reply.body["status"]) == (
                    True,
                    bool(default),
                    False,
                )
        assert kube.get("Pod", "unset", "shop")["spec"]["priority"] == 100
        # A plan is for the labels that a namespace had, so the next pod after a change never gets the old pool.
        kube.client.patch(path("Namespace", None, "maps"), {"metadata": {"labels": {"team": "moved"}}})

        def pool():
            reply = kube.submit(pod(metadata={"namespace": "maps"}), dry_run=True)
            return reply.ok and reply.body["metadata"]["annotations"][DEFAULTED_ANNOTATION]

        eventually(lambda: "[geo]" not in str(pool()), 1)
        eventually(lambda: "[moved]" in str(pool()))


def test_no_default_outlives_its_policy_and_no_edit_gets_a_pod_denied(rig, kube):
    def rules(queue):
        return {"queues": {"required": [queue], "default": queue}}

    policy = kube.add_policy(rules("q-0"), sync=False)
    url = kube.url(CLUSTER_POLICY, policy["metadata"]["name"])
    wait_until_ready(kube, policy)
    assert queue_of(kube) == "q-0"
    kube.client.patch(url, {"spec": {"rules": rules("q-1")}})
    wait_until_ready(kube, policy, meanwhile=lambda: queue_of(kube))
    with outage(rig):
        assert queue_of(kube) == "q-1"
    own = kube.add_policy({"queues": {"default": "q-2"}}, team=True, sync=False)
    kube.client.patch(url, {"spec": {"rules": {"queues": {"required": ["q-*"]}}}})
    wait_until_ready(kube, policy, own)
    assert queue_of(kube) == "q-2"
    kube.client.delete(kube.url(own["kind"], own["metadata"]["name"]))
    eventually(lambda: queue_of(kube) == "q-1")
    kube.client.delete(url)
    eventually(lambda: queue_of(kube) is None)


def test_a_call_takes_them_back_so_that_the_webhooks_before_ours_still_come_first(rig, kube):
    rules = {
        "nodeSelectors": {"default": {"zone": "a"}},
        "tolerations": {"default": [{"key": "spot", "operator": "Exists"}]},
    }
    wait_until_ready(kube, kube.add_policy(rules | {"nodes": {"matchLabels": {"pool": "p"}}}, sync=False))
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    expected = kube.submit(pod(affinity=affinity), dry_run=True).body
    seen = []

    def set_affinity(manifest):
        seen.append(manifest["spec"].get("nodeSelector"))
        return [{"op": "add", "path": "/spec/affinity", "value": affinity}]

    with later_webhook(kube, set_affinity, name="aaa"):
        stored = kube.submit(pod(), dry_run=True).body
    assert seen[-1] == {"zone": "a"}
    assert "nodeSelector" not in stored["spec"]
    assert stored["metadata"]["annotations"] == expected["metadata"]["annotations"]
    assert [stored["spec"][field] for field in ("affinity", "tolerations")] == [
        expected["spec"][field] for field in ("affinity", "tolerations")
    ]


def test_they_leave_the_daemon_set_controllers_pods_to_the_webhook(kube):
    wait_until_ready(kube, kube.add_policy({"queues": {"default": "a"}}, excludeDaemonSets=True, sync=False))
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    manifest = pod(metadata={"ownerReferences": [owner]})
    assert queue_of(kube, manifest) == "a"
    assert "labels" not in kube.submit(manifest, dry_run=True, user=DAEMON_SET_USERS[0]).body["metadata"]


def test_explain_says_which_pods_need_no_call(rig, kube, cli):
    def explain(flags=""):
        return cli(f"explain namespace {kube.namespace} --kubeconfig={rig.plane.kubeconfig} {flags}")

    wait_until_ready(kube, kube.add_policy({"queues": {"default": "a"}}, name="plain", sync=False))
    assert explain("--output=json").json["gates"]["nativeDefaults"] == {"given": ['queue "a"'], "obstacle": None}
    assert "needs no call for these either" in explain().out
    kube.add_policy({"queues": {"default": "b"}}, name="some", podSelector={"matchLabels": {"a": "b"}}, sync=False)
    assert "SchedulingPolicy/some: it gives defaults to only some pods" in explain().out


@pytest.mark.long
@pytest.mark.parametrize("way", ["value", "rollback", "off switch", "uninstall"])
def test_they_go_when_they_are_turned_off_even_without_a_controller(rig, way):
    without = {"webhook": ON["webhook"] | {"nativeDefaults": False}}
    if way == "rollback":
        for values in (without, ON):
            rig.release.upgrade(values)
    eventually(lambda: written(rig.client))
    rig.controllers.pop().stop()
    try:
        if way == "value":
            with Stream(rig.kube) as stream:
                rig.release.upgrade(without)
                eventually(lambda: not written(rig.client))
            assert not stream.failures
        elif way == "off switch":
            rig.plane.call(*commands("docs/operations.md", "kubectl delete mutatingwebhookconfiguration")[0])
        else:
            rig.plane.call("helm", way, "schedpolicy", f"--namespace={NAMESPACE}")
        eventually(lambda: not written(rig.client))
        eventually(lambda: queue_of(rig.kube) == ("good" if way in ("value", "rollback") else None))
    finally:
        rig.release.upgrade(ON)
        rig.controllers.append(rig.release.start("controller"))
    wait_for_gates(rig.client)
