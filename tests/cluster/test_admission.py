"""The webhook behind a real API server, installed by the chart."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION, QUEUE, QUEUE_LABEL, TASK_GROUPS, TEAM_POLICY
from schedpolicy.kube.paths import path
from schedpolicy.policy.objects.pod import REQUIRED
from tests.cluster.harness import eventually, pod, unique
from tests.cluster.later_webhook import later_webhook
from tests.policy.kit import term


def workload(kind, name, **spec):
    template = pod(metadata={"labels": {"app": name}}, **spec)
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    return {
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def test_a_defaulted_class_gets_its_priority_and_preemption_policy(kube):
    kube.create({"kind": "PriorityClass", "metadata": {"name": "polite"}, "value": 7, "preemptionPolicy": "Never"})
    kube.add_policy({"priorityClassNames": {"default": "polite"}}, name="classes")
    stored = kube.create(pod())
    assert [stored["spec"][f] for f in ("priorityClassName", "priority", "preemptionPolicy")] == ["polite", 7, "Never"]
    assert (
        stored["metadata"]["annotations"][DEFAULTED_ANNOTATION]
        == 'SchedulingPolicy/classes set priorityClassName "polite"'
    )


def test_a_global_default_is_replaced_unless_the_author_named_it(kube):
    kube.add_classes()
    kube.create({"kind": "PriorityClass", "metadata": {"name": "usual"}, "value": 5, "globalDefault": True})
    eventually(lambda: kube.submit(pod(), dry_run=True).body["spec"]["priority"] == 5)
    kube.add_policy({"priorityClassNames": {"default": "high"}})
    assert kube.create(pod())["spec"]["priority"] == 1000
    assert kube.create(pod(priorityClassName="usual"))["spec"]["priority"] == 5
    applied = kube.kubectl(
        "apply", "--server-side", "-f-", "-ojsonpath={.spec.priority}", stdin=json.dumps(pod("applied"))
    )
    assert applied.stdout == "1000", applied.stderr


def test_a_denial_is_a_403_that_kubectl_shows_whole(kube):
    kube.add_policy({"tolerations": {"allowed": []}, "schedulerNames": {"required": ["batch"]}}, name="strict")
    assert kube.submit(pod(tolerations=[{"key": "spot"}])).status == 403
    result = kube.kubectl("create", "-f-", stdin=json.dumps(pod(tolerations=[{"key": "spot"}])))
    assert result.stderr.partition("the pod breaks scheduling policy: ")[2].splitlines() == [
        'SchedulingPolicy/strict, rule schedulerNames: spec.schedulerName is "default-scheduler"; '
        "required: one of batch",
        '- SchedulingPolicy/strict, rule tolerations: spec.tolerations has "spot="; allowed: none',
    ]


def test_a_namespace_is_judged_from_its_first_moment(kube):
    tier = unique("tier")
    kube.add_policy({"queues": {"default": "$(namespace)"}}, namespaceSelector={"matchLabels": {"tier": tier}})
    for _ in range(5):
        namespace = kube.add_namespace({"tier": tier})
        assert kube.create(pod(metadata={"namespace": namespace}))["metadata"]["labels"] == {QUEUE_LABEL: namespace}


def test_a_deployments_pods_are_defaulted_and_its_template_is_not(kube):
    kube.add_policy({"nodes": {"matchLabels": {"pool": "a"}}})
    assert "affinity" not in kube.create(workload("Deployment", "web"))["spec"]["template"]["spec"]
    [created] = eventually(lambda: kube.list("Pod"))
    assert created["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
    ]


def test_a_daemon_sets_pods_pass_rules_that_a_copy_of_them_breaks(kube):
    kube.add_node(unique("node"))
    kube.add_policy({"tolerations": {"allowed": []}, "nodeNames": {"allowed": []}, "nodeAffinities": {"allowed": []}})
    kube.create(workload("DaemonSet", "agent", hostNetwork=True))
    [created] = eventually(lambda: kube.list("Pod"))
    name = created["metadata"]["name"]
    assert kube.send("PATCH", kube.url("Pod", name), {"metadata": {"labels": {"a": "b"}}}).ok
    copy = created | {"metadata": {"name": "copy", "ownerReferences": created["metadata"]["ownerReferences"]}}
    assert "disk-pressure" in kube.submit(copy, dry_run=True).message


def test_what_a_runtime_class_adds_is_judged(kube):
    scheduling = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    kube.create({"kind": "RuntimeClass", "metadata": {"name": "gpu"}, "handler": "gpu", "scheduling": scheduling})
    kube.add_policy({"tolerations": {"denied": [{"key": "gpu"}]}})
    assert "rule tolerations" in kube.submit(pod(runtimeClassName="gpu")).message


def test_exempt_namespaces_and_a_kubelets_mirror_pods_are_left_alone(kube):
    kube.add_policy({"priority": {"min": 1}}, namespaces=[kube.namespace, "kube-system", "schedpolicy"])
    for namespace in ("kube-system", "schedpolicy"):
        assert kube.submit(pod(metadata={"namespace": namespace}), dry_run=True).ok
    mirror = pod(metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="n")
    assert kube.submit(mirror, dry_run=True, user="system:node:n", groups=["system:masters", "system:nodes"]).ok
    assert kube.submit(mirror, dry_run=True).status == 403


@pytest.mark.parametrize(
    ("subresource", "change", "admitted"),
    [
        ((), {"metadata": {"annotations": {"a": "b"}, "finalizers": None}}, True),
        ((), {"metadata": {"labels": {"a": "b"}}}, True),
        ((), {"metadata": {"labels": {QUEUE_LABEL: "other"}}}, False),
        (("status",), {"metadata": {"labels": {QUEUE_LABEL: "other"}}}, False),
        ((), {"metadata": {"labels": None}}, False),
        ((), {"metadata": {"labels": {QUEUE_LABEL: ""}}}, False),
        ((), {"spec": {"nodeSelector": {"pool": "gpu"}}}, False),
        (
            (),
            {
                "spec": {
                    "affinity": {
                        "nodeAffinity": {
                            REQUIRED: {
                                "nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]
                            }
                        }
                    }
                }
            },
            False,
        ),
    ],
)
def test_an_update_of_a_pod_that_predates_the_policy(kube, subresource, change, admitted):
    metadata = {"labels": {QUEUE_LABEL: "old"}, "finalizers": ["example.com/hold"]}
    kube.create(pod("gated", metadata, schedulingGates=[{"name": "wait"}]))
    kube.add_policy({"queues": {"allowed": ["q"], "default": "q"}, "nodeSelectors": {"denied": {"pool": ["gpu"]}}})
    assert kube.send("PATCH", kube.url("Pod", "gated", *subresource), change).status == (200 if admitted else 403)


def test_task_groups_cannot_be_added_later_to_hold_gpus_outside_their_queue(kube):
    kube.add_policy({"queues": {"default": "gpus"}}, resourceSelector={"present": ["nvidia.com/gpu"]})
    metadata = {"annotations": {TASK_GROUPS: '[{"name": "a", "minMember": 8, "minResource": {"nvidia.com/gpu": 1}}]'}}
    assert kube.create(pod("declared", metadata))["metadata"]["labels"] == {QUEUE_LABEL: "gpus"}
    kube.create(pod("plain"))
    assert kube.send("PATCH", kube.url("Pod", "plain"), {"metadata": metadata}).status == 403


def test_a_toleration_cannot_be_added_later(kube):
    kube.add_policy({"tolerations": {"denied": [{"key": "gpu"}]}})
    tolerations = [*kube.create(pod("p"))["spec"]["tolerations"], {"operator": "Exists"}]
    assert kube.send("PATCH", kube.url("Pod", "p"), {"spec": {"tolerations": tolerations}}).status == 403


def test_a_later_webhook_that_replaces_the_affinity_does_not_get_a_pod_past_nodes(kube):
    own = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term("disk Exists")]}}}
    kube.add_policy({"nodes": {"matchLabels": {"pool": "a"}}})
    with later_webhook(kube, lambda _: [{"op": "add", "path": "/spec/affinity", "value": own}]):
        affinity = kube.create(pod())["spec"]["affinity"]
    assert affinity == {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term("disk Exists & pool In a")]}}}


def test_a_warn_policy_only_warns(kube):
    kube.add_policy({"priority": {"min": 1}}, name="soft", enforcement="warn")
    result = kube.kubectl("run", "p", "--image=pause")
    assert result.returncode == 0
    assert result.stderr.startswith("Warning: would be denied: SchedulingPolicy/soft, rule priority: ")


def test_a_conflict_is_an_event_on_each_policy_and_on_the_pod(kube):
    name = unique("one")
    kube.add_policy({"queues": {"allowed": ["a"]}}, name=name)
    kube.add_policy({"queues": {"default": "b"}}, name="two", team=True)
    assert "policy conflict" in kube.submit(pod("dry"), dry_run=True).message
    for _ in range(3):
        assert kube.submit(pod("real")).status == 403

    def counts():
        return {event["involvedObject"]["name"]: event["count"] for event in kube.events("PolicyConflict")}

    eventually(lambda: counts() == {"two": 3, "real": 3})
    for described in (("spol", name), ("nspol", "two")):
        assert "Warning  PolicyConflict" in kube.kubectl("describe", *described).stdout


def test_a_conflict_on_a_controllers_pods_is_one_event_on_the_controller(kube):
    kube.add_policy({"priorityClassNames": {"default": "gone"}})
    owner = kube.create(workload("ReplicaSet", "web"))
    [event] = eventually(lambda: [event for event in kube.events("PolicyConflict") if event["count"] > 2])
    assert event["involvedObject"]["uid"] == owner["metadata"]["uid"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spec": {"rules": {"queues": {"denyed": ["a"]}}}}, 'did you mean "denied"'),
        ({"spec": {"rules": {"priority": {"min": 2, "max": 1}}}}, "structural conflict"),
        ({"rules": {}}, "rules: unknown field"),
    ],
)
@pytest.mark.parametrize("team", [False, True])
def test_a_bad_policy_is_refused_when_created_and_when_updated(kube, team, change, words):
    stored = kube.add_policy(team=team, sync=False)
    updated = kube.send("PATCH", kube.url(stored["kind"], stored["metadata"]["name"]), change)
    spec = stored["spec"] | change.get("spec", {})
    created = kube.submit(change | {"kind": stored["kind"], "metadata": {"name": "new"}, "spec": spec})
    assert [(reply.status, words in reply.message) for reply in (updated, created)] == [(403, True)] * 2


def test_a_queue_may_not_close_a_cycle_or_be_guaranteed_more_than_its_max(kube):
    def queue(name, **spec):
        return kube.submit({"kind": QUEUE, "metadata": {"name": name}, "spec": spec})

    assert queue("qa", parent="qb").ok
    assert queue("qb", parent="qc").ok
    assert "qc -> qa -> qb -> qc" in queue("qc", parent="qa").message
    assert "cycle" in queue("qd", parent="qd").message
    assert "cycle" in queue("root", parent="qa").message
    assert "above its max" in queue("qe", resources={"guaranteed": {"cpu": 2}, "max": {"cpu": "1500m"}}).message


def test_kubectl_explains_the_rules(kube):
    text = eventually(lambda: kube.kubectl("explain", "spol.spec.rules.tolerations.denied").stdout)
    assert "This wins over allowed" in " ".join(text.split())


def test_a_namespace_admin_can_write_a_team_policy_and_nothing_else(kube):
    kube.kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--user=lead")
    kube.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--user=member")

    def may(user, method, url):
        body = {"apiVersion": "schedpolicy.dev/v1alpha1", "kind": TEAM_POLICY, "metadata": {"name": "own"}, "spec": {}}
        return kube.send(method, f"{url}?dryRun=All", body, user=user, groups=["system:authenticated"]).status != 403

    eventually(lambda: may("lead", "POST", kube.url(TEAM_POLICY)) and may("member", "GET", kube.url(TEAM_POLICY)))
    assert not may("member", "POST", kube.url(TEAM_POLICY))
    assert not may("lead", "PUT", kube.url(TEAM_POLICY, "own", "status"))
    for url in (path(TEAM_POLICY, "default"), path(CLUSTER_POLICY), path(QUEUE)):
        assert not may("lead", "POST", url)


def test_64_concurrent_clients_each_get_their_own_verdict(kube):
    kube.add_policy({"queues": {"allowed": ["ok-*"]}, "schedulerNames": {"default": "batch"}})

    def attempt(number):
        queue = f"{'ok' if number % 2 else 'no'}-{number}"
        reply = kube.submit(pod(metadata={"labels": {QUEUE_LABEL: queue}}), dry_run=True)
        return (
            reply.body["spec"]["schedulerName"] == "batch"
            if reply.ok
            else (reply.status, f'"{queue}"' in reply.message)
        )

    with ThreadPoolExecutor(64) as clients:
        assert list(clients.map(attempt, range(1024))) == [(403, True), True] * 512
