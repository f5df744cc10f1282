"""Gates through outages, rollouts and changes, behind the chart's Service. No pod that breaks a policy gets in."""

import time
from collections import defaultdict
from itertools import chain

import pytest

from schedpolicy.admission.gate_lease import STALE_SECONDS
from schedpolicy.api.names import CLUSTER_POLICY, QUEUE_LABEL
from schedpolicy.controller.watches import CONFIGURATIONS as KINDS
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import NAMESPACE
from tests.cluster.documented import commands
from tests.cluster.gates.kit import muted, outage, ready, shards, unanswered, wait_for_gates, wait_until_ready
from tests.cluster.harness import MINOR, Cluster, eventually, pod, unique
from tests.cluster.later_webhook import later_webhook
from tests.cluster.rig import CONFIGURATIONS, Rig, Stream, short_and_long
from tests.policy.objects import claim

ON, OFF = ({"webhook": {"url": "", "gates": gates}} for gates in (True, False))


def queued(name):
    return pod(metadata={"labels": {QUEUE_LABEL: name}})


@pytest.fixture(scope="module")
def rig(plane):
    """In its namespace, the queue `good` is the default and the only one allowed."""
    rig = Rig(plane)
    plane.start_controllers()  # for the garbage collector
    yield rig
    rig.close()


@pytest.fixture
def kube(rig):
    with Cluster(rig.plane) as view:
        yield view


def turn_on(rig):
    if not muted(rig.client):
        rig.release.upgrade(ON)
    wait_for_gates(rig.client)


def restart_controller(rig, *flags):
    rig.controllers.pop().stop()
    rig.controllers.append(rig.release.start("controller", *flags))


def test_with_every_replica_down_only_settled_pods_start(rig, kube):
    turn_on(rig)
    by_team = Cluster(rig.plane)
    wait_until_ready(by_team, by_team.add_policy({"priority": {"min": 1}}, team=True, sync=False))
    own_label = {"queues": {"required": ["$(namespace.labels.team)"]}}
    known = kube.add_namespace({"tier": "labelled", "team": "known"})
    wait_until_ready(
        kube, kube.add_policy(own_label, namespaceSelector={"matchLabels": {"tier": "labelled"}}, sync=False)
    )

    def starts(namespace, queue):
        reply = kube.submit(pod(metadata={"namespace": namespace, "labels": {QUEUE_LABEL: queue}}), dry_run=True)
        assert reply.ok or unanswered(reply), reply.message
        return reply.ok

    with outage(rig):
        assert rig.kube.submit(queued("good")).ok
        assert kube.submit(queued("bad")).ok, "no policy binds this namespace"
        assert unanswered(rig.kube.submit(queued("bad")))
        assert unanswered(rig.kube.submit(pod())), "it would get a default"
        assert unanswered(by_team.submit(pod()))
        assert (starts(known, "known"), starts(known, "other")) == (True, False)
        kube.client.patch(path("Namespace", None, known), {"metadata": {"labels": {"team": "new"}}})
        eventually(lambda: starts(known, "new"))
        assert not starts(known, "known")


@short_and_long("rounds", 1, 5)
def test_no_pod_gets_past_while_gates_are_turned_off_on_and_rolled_back(rig, rounds):
    def all_gone():
        return not shards(rig.client) and not muted(rig.client)

    turn_on(rig)
    with Stream(rig.kube) as stream:
        for _ in range(rounds):
            rig.release.upgrade(OFF)
            eventually(all_gone)
            stream.flow()
            rig.release.upgrade(ON)
            wait_for_gates(rig.client)
            stream.flow()
            for done in (all_gone, lambda: muted(rig.client) == [True] * 3):
                rig.plane.call("helm", "rollback", "schedpolicy", f"--namespace={NAMESPACE}")
                eventually(done)
                stream.flow()
    print(f"\nGates off, on, rolled back to off and to on, {rounds} times: {stream}")
    assert not stream.tally["wrong"]
    # An entry under a new name trusts no authority until the controller has published it.
    assert all("certificate" in message for message in stream.failures), stream.failures


def test_deleting_the_empty_configurations_named_gates_leaves_no_pod_unjudged(rig):
    turn_on(rig)
    rig.controllers.pop().stop()
    try:
        before = len(shards(rig.client))
        for kind in KINDS:
            rig.client.delete(path(kind, None, "zz-schedpolicy-gates"))
        eventually(lambda: {len(each["metadata"]["ownerReferences"]) for each in shards(rig.client)} == {1})
        assert (len(shards(rig.client)), rig.kube.submit(queued("bad"), dry_run=True).status) == (before, 403)
    finally:
        rig.controllers.append(rig.release.start("controller"))
    eventually(lambda: muted(rig.client) == [False] * 3)
    rig.release.upgrade(ON)
    wait_for_gates(rig.client)


def test_nothing_stays_behind_a_tool_that_prunes_no_object_with_an_owner(rig):
    """As Argo CD: it applies what the chart renders with gates off, and each of the others has an owner."""

    def names():
        return {each["metadata"]["name"] for kind in KINDS for each in rig.client.items(path(kind))}

    turn_on(rig)
    keep = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    for kind in KINDS:
        for each in rig.client.items(path(kind), labelSelector="app.kubernetes.io/managed-by=Helm"):
            if each["metadata"].get("ownerReferences"):
                rig.client.patch(path(kind, None, each["metadata"]["name"]), keep)
    rig.release.upgrade(OFF)
    eventually(lambda: names() == {"zz-schedpolicy"})
    eventually(lambda: rig.kube.submit(queued("bad"), dry_run=True).status == 403)


def test_the_last_write_of_each_object_changes_no_entry(rig, kube):
    """The API server may cache the entries from before a write, but not from before two."""
    turn_on(rig)
    url = path("ValidatingWebhookConfiguration")
    version = kube.client.request("GET", url, limit=1)["metadata"]["resourceVersion"]
    wait_until_ready(kube, kube.add_policy({"priority": {"min": 7}}, sync=False))
    entries = defaultdict(list)
    for event in chain.from_iterable(kube.client.watch(url, version, 1, 5)):
        if event["type"] in ("ADDED", "MODIFIED"):
            entries[event["object"]["metadata"]["name"]].append(event["object"].get("webhooks"))
    [written] = (versions for versions in entries.values() if kube.namespace in str(versions[-1]))
    assert written[-2] == written[-1]


@short_and_long("rounds", 2, 20)
def test_a_tightened_policy_holds_once_it_is_ready(rig, kube, rounds):
    turn_on(rig)
    policy = kube.add_policy({"queues": {"allowed": ["q-0"]}}, sync=False)
    url, delays = kube.url(CLUSTER_POLICY, policy["metadata"]["name"]), []
    for number in range(rounds):
        wait_until_ready(kube, policy)
        assert kube.submit(queued(f"q-{number}"), dry_run=True).ok
        began = time.monotonic()
        kube.client.patch(url, {"spec": {"rules": {"queues": {"allowed": [f"q-{number + 1}"]}}}})
        wait_until_ready(kube, policy)
        delays.append(time.monotonic() - began)
        assert kube.submit(queued(f"q-{number}"), dry_run=True).status == 403
    print(f"\nA tightened policy is Ready after {min(delays):.2f} to {max(delays):.2f} s")
    tighter = kube.add_exception(policy, rules={"queues": {"allowed": []}})
    wait_until_ready(kube, tighter)
    assert kube.submit(queued(f"q-{rounds}"), dry_run=True).status == 403


def test_a_pod_that_fires_several_gates_is_counted_and_recorded_once(rig):
    kube, label = Cluster(rig.plane), {"fires": unique("all")}
    kube.client.patch(path("Namespace", None, kube.namespace), {"metadata": {"labels": label}})
    ways = [{}, {"namespaceSelector": {"matchLabels": label}}, {"namespaces": [f"{kube.namespace}*"]}]
    policies = [kube.add_policy({"queues": {"required": [f"q-{n}"]}}, sync=False, **way) for n, way in enumerate(ways)]
    turn_on(rig)
    wait_until_ready(kube, *policies)

    def counts():
        every = [rig.metrics(replica) for replica in rig.replicas]
        series = [("schedpolicy_reviews_total", outcome, "validate") for outcome in ("conflict", "duplicate")]
        return [sum(each.get(name, 0) for each in every) for name in (("schedpolicy_conflicts_total",), *series)]

    before = counts()
    assert "conflict" in kube.submit(pod("torn")).message
    assert [after - earlier for after, earlier in zip(counts(), before, strict=True)] == [1, 1, 2]
    assert {event["count"] for event in eventually(lambda: kube.events("PolicyConflict"))} == {1}
    # Whichever gates a pod fires, one of them counts it.
    for policy in policies[:2]:
        kube.client.patch(
            kube.url(CLUSTER_POLICY, policy["metadata"]["name"]), {"spec": {"rules": {"queues": {"required": ["q-*"]}}}}
        )
    wait_until_ready(kube, *policies)
    for queue in ("q-0", "other"):
        denied = ("schedpolicy_reviews_total", "denied", "validate")
        earlier = sum(rig.metrics(replica).get(denied, 0) for replica in rig.replicas)
        assert kube.submit(queued(queue)).status == 403
        assert sum(rig.metrics(replica).get(denied, 0) for replica in rig.replicas) == earlier + 1


def test_explain_says_which_pods_call(rig, kube, cli):
    def explain(namespace, flags=""):
        return cli(f"explain namespace {namespace} --kubeconfig={rig.plane.kubeconfig} {flags}")

    turn_on(rig)
    facts = explain(rig.kube.namespace, "--output=json").json
    assert (facts["caveats"], facts["gates"]["skip"]) == ([], "settled")
    assert "every new pod skips the webhook" in explain(kube.namespace).out
    kube.add_policy({"priority": {"min": 0}}, name="either", bindingMode="any", sync=False)
    assert explain(kube.namespace, "--output=json").json["gates"] == {
        "inUse": True,
        "skip": "none",
        "nativeDefaults": None,
        "calls": [{"policy": "SchedulingPolicy/either", "pods": "all", "why": "its bindingMode is any"}],
    }


@pytest.mark.long
@pytest.mark.skipif(MINOR < 34, reason="resource.k8s.io/v1 is new in 1.34")
def test_claims_call_only_where_a_rule_judges_them(rig, kube):
    turn_on(rig)
    wait_until_ready(kube, kube.add_policy({"deviceClasses": {"allowed": ["small"]}}, sync=False))
    manifest = claim("ResourceClaim", "wanted", "large") | {"metadata": {"name": "wanted"}}
    assert kube.submit(manifest).status == 403
    with outage(rig):
        assert unanswered(kube.submit(manifest))
        assert rig.kube.submit(manifest).ok
        assert kube.submit(pod(), dry_run=True).ok


@pytest.mark.long
def test_past_the_limit_every_pod_calls_and_none_gets_past_on_the_way(rig, kube):
    turn_on(rig)
    # Once this is Ready, the gates of an earlier test's policies are gone from the count.
    wait_until_ready(kube, kube.add_policy({"priority": {"min": 1}}, namespaces=[unique("elsewhere")], sync=False))
    count = int(rig.metrics(rig.controllers[0])["schedpolicy_gates",])
    with Stream(rig.kube) as stream:
        restart_controller(rig, f"--max-gates={count}")
        extra = kube.add_policy({"priority": {"min": 7}}, sync=False)
        wait_until_ready(kube, extra)
        assert (muted(rig.client), shards(rig.client)) == ([False] * 3, [])
        assert rig.metrics(rig.controllers[0])["schedpolicy_gates_in_use",] == 0
        assert kube.submit(pod(), dry_run=True).status == 403
        kube.client.delete(kube.url(CLUSTER_POLICY, extra["metadata"]["name"]))
        wait_for_gates(rig.client)
        restart_controller(rig)
    assert not stream.failures


@pytest.mark.long
def test_without_a_controller_a_change_is_warned_of_and_not_ready(rig, kube):
    turn_on(rig)
    with outage(rig):  # the new replicas have the chart's flags
        pass
    manifest = {"kind": CLUSTER_POLICY, "metadata": {"name": "late"}}
    manifest["spec"] = {"namespaces": [kube.namespace], "rules": {"priority": {"min": 1}}}
    assert "Lease" not in str(kube.submit(manifest, dry_run=True).warnings)
    steady = kube.get(CLUSTER_POLICY, "steady")
    rig.controllers.pop().kill()
    try:
        eventually(lambda: "Lease" in str(kube.submit(manifest, dry_run=True).warnings))
        age = "schedpolicy_gates_lease_age_seconds", "schedpolicy-controller"
        eventually(lambda: rig.metrics(rig.replicas[0])[age] > STALE_SECONDS)
        late = kube.create(manifest)
        assert ready(kube, late) is None
        assert rig.kube.submit(queued("bad"), dry_run=True).status == 403, "the old gates stay"
    finally:
        rig.controllers.append(rig.release.start("controller"))
    wait_until_ready(kube, late)
    assert kube.submit(pod(), dry_run=True).status == 403
    assert kube.get(CLUSTER_POLICY, "steady")["status"] == steady["status"]


@pytest.mark.long
def test_an_upgrade_keeps_the_gates_and_they_follow_the_charts_entries(rig, kube):
    turn_on(rig)
    wait_until_ready(kube, kube.add_policy({"priority": {"min": 1}}, sync=False))
    with Stream(rig.kube) as stream:
        before = [rig.client.get(url)["webhooks"] for url in CONFIGURATIONS], shards(rig.client)
        rig.release.upgrade(ON)
        assert ([rig.client.get(url)["webhooks"] for url in CONFIGURATIONS], shards(rig.client)) == before
        rig.release.upgrade(ON | {"exemptNamespaces": [f"{kube.namespace}*"]})
        eventually(lambda: kube.submit(pod(), dry_run=True).ok)
        rig.release.upgrade(ON)
        eventually(lambda: kube.submit(pod(), dry_run=True).status == 403)
    assert not stream.failures
    for shard in shards(rig.client):
        assert shard["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
        rig.client.delete(path(shard["kind"], None, shard["metadata"]["name"]))
    eventually(lambda: len(shards(rig.client)) == len(before[1]))
    eventually(lambda: kube.submit(pod(), dry_run=True).status == 403)


@pytest.mark.long
def test_a_pod_that_a_later_webhook_unsettles_is_judged_but_not_repaired(rig, kube):
    turn_on(rig)
    wait_until_ready(kube, kube.add_policy({"queues": {"required": ["good"], "default": "good"}}, sync=False))
    with later_webhook(kube, lambda _: [{"op": "add", "path": "/metadata/labels", "value": {}}]):
        assert kube.submit(queued("good"), dry_run=True).status in (403, 429)
        assert kube.submit(pod(), dry_run=True).ok, "a pod that called is called for again"


@pytest.mark.long
@pytest.mark.parametrize("way", ["off switch", "uninstall"])
def test_every_gate_goes_with_the_charts_configurations_even_without_a_controller(rig, way):
    turn_on(rig)
    rig.controllers.pop().stop()
    try:
        if way == "uninstall":
            rig.plane.call("helm", "uninstall", "schedpolicy", f"--namespace={NAMESPACE}")
        else:
            rig.plane.call(*commands("docs/operations.md", "kubectl delete mutatingwebhookconfiguration")[0])
        eventually(lambda: not shards(rig.client))
        eventually(lambda: rig.kube.submit(queued("bad"), dry_run=True).ok)
    finally:
        rig.release.upgrade(ON)
        rig.controllers.append(rig.release.start("controller"))
    wait_for_gates(rig.client)
    eventually(lambda: not rig.kube.submit(queued("bad"), dry_run=True).ok)
