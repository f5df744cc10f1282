"""A pod is not denied for a policy's edit or for being a copy, and is never admitted for want of a verdict."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION, QUEUE_LABEL
from schedpolicy.kube.client import STRATEGIC
from schedpolicy.policy.objects.pod import PREFERRED
from tests.cluster.harness import MINOR, eventually, pod
from tests.cluster.later_webhook import later_webhook
from tests.cluster.rig import CONFIGURATIONS, call, review


def on_pool(name):
    return {"nodes": {"matchLabels": {"pool": name}}, "queues": {"required": [name], "default": name}}


def edit(kube, policy, rules):
    change = {"spec": {"rules": dict.fromkeys(policy["spec"]["rules"]) | rules}}
    kube.client.patch(kube.url(CLUSTER_POLICY, policy["metadata"]["name"]), change)


def between_the_calls(change):
    """Makes the change once, after the pod named `late` has got its defaults."""
    pending = [change]

    def patch_for(manifest):
        if manifest["metadata"].get("name") == "late" and pending:
            pending.pop()()

    return patch_for


@pytest.mark.parametrize("before", [{}, on_pool("old")], ids=["no defaults", "other defaults"])
def test_kubectl_does_not_notice_a_policy_edit_between_the_calls(kube, before):
    policy = kube.add_policy(before)

    def change():
        edit(kube, policy, on_pool("new"))
        kube.sync(CLUSTER_POLICY)

    with later_webhook(kube, between_the_calls(change)):
        result = kube.kubectl("run", "late", "--image=pause", "-v=6")
    assert (result.returncode, "429 Too Many Requests" in result.stderr) == (0, True), result.stderr
    stored = kube.get("Pod", "late")
    assert stored["metadata"]["labels"][QUEUE_LABEL] == "new"
    assert "old" not in json.dumps(stored["spec"]["affinity"])


@pytest.mark.parametrize(("labels", "status"), [({}, 429), ({QUEUE_LABEL: "old"}, 403)])
def test_after_a_namespace_is_relabelled_only_a_pod_that_would_pass_is_told_to_retry(kube, labels, status):
    def relabel(team):
        kube.client.patch(kube.url("Namespace", kube.namespace), {"metadata": {"labels": {"team": team}}})
        eventually(lambda: kube.submit(pod(metadata={"labels": {QUEUE_LABEL: team}}), dry_run=True).ok)

    kube.add_policy(on_pool("$(namespace.labels.team)"))
    relabel("old")
    with later_webhook(kube, between_the_calls(lambda: relabel("new"))):
        reply = kube.submit(pod("late", {"labels": labels}))
    assert (reply.status, reply.body.get("details", {}).get("retryAfterSeconds")) == (
        status,
        1 if status == 429 else None,
    )
    assert kube.list("Pod") == []


@pytest.mark.parametrize("hides_it", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_pod_whose_default_is_always_taken_away_ends_with_a_denial(kube, hides_it):
    kube.add_policy(on_pool("a"))
    paths = ["/metadata/labels", *["/metadata/annotations"] * hides_it]
    with later_webhook(kube, lambda _: [{"op": "add", "path": path, "value": {}} for path in paths], last_word=True):
        # Without the annotation, this looks like a policy that is new, for as long as the policy is.
        assert eventually(lambda: kube.submit(pod()).status == 403) if hides_it else kube.submit(pod()).status == 403
        assert "rule queues" in kube.submit(pod()).message


def test_no_plain_pod_is_denied_while_a_policy_is_edited_again_and_again(kube):
    policy, versions = kube.add_policy(on_pool("a")), cycle("ba")
    with ThreadPoolExecutor(8) as clients:
        pending = [clients.submit(kube.submit, pod(), dry_run=True) for _ in range(300)]
        while not pending[-1].done():
            edit(kube, policy, on_pool(next(versions)))
    replies = [reply.result() for reply in pending]
    assert [reply.message for reply in replies if reply.status not in (201, 429)] == []
    for stored in (reply.body for reply in replies if reply.ok):
        queue = stored["metadata"]["labels"][QUEUE_LABEL]
        assert f"pool In [{queue}]" in stored["metadata"]["annotations"][DEFAULTED_ANNOTATION]


def test_a_copy_of_a_stored_pod_is_admitted_with_the_same_constraints(kube):
    own = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
    kube.add_policy(
        {
            "topologySpread": {"default": [own | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]},
            "podAntiAffinities": {"default": [{"weight": 1, "podAffinityTerm": own | {"mismatchLabelKeys": ["tier"]}}]},
        }
    )
    stored = kube.create(pod("web", {"labels": {"app": "web", "tier": "front"}}))
    assert stored["spec"]["affinity"]["podAntiAffinity"][PREFERRED]
    metadata = {name: stored["metadata"][name] for name in ("labels", "annotations")}
    copies = [kube.create(stored | {"metadata": metadata | {"name": "restored"}})]
    if MINOR > 30:  # kubectl 1.30 has no --keep-labels
        debugged = kube.kubectl("debug", "web", "--copy-to=copy", "--keep-labels", "--image=pause", "--profile=general")
        assert debugged.returncode == 0, debugged.stderr
        copies.append(kube.get("Pod", "copy"))
    for copy in copies:
        for field in ("affinity", "topologySpreadConstraints"):
            assert copy["spec"][field] == stored["spec"][field]


def test_a_pod_that_cannot_be_judged_is_denied_although_failures_are_ignored(kube, shared):
    def set_failure_policy(value):
        for url, name in zip(CONFIGURATIONS, ("defaults", "pods"), strict=True):
            kube.client.patch(
                url, {"webhooks": [{"name": f"{name}.schedpolicy.dev", "failurePolicy": value}]}, STRATEGIC
            )

    kube.add_policy(on_pool("a"))
    container = {"name": "main", "image": "pause"}
    set_failure_policy("Ignore")
    try:
        # In the review's JSON, each of these characters takes six bytes.
        huge = kube.submit(pod(containers=[container | {"args": ["<" * 2_500_000]}]), dry_run=True)
        greedy = kube.submit(pod(containers=[container | {"resources": {"limits": {"cpu": "1e300"}}}]), dry_run=True)
    finally:
        set_failure_policy("Fail")
    assert "denied the request: the object is too large" in huge.message
    assert greedy.body["metadata"]["labels"] == {QUEUE_LABEL: "a"}
    # The API server sends no such pod. The answer must be a denial all the same, as an HTTP error would be ignored.
    port = next(process.port for process in shared.plane.supervisor.processes if process.name == "webhook")
    status, body = call(port, "POST", "/validate", review(kube.namespace, pod(tolerations=[5])))
    response = json.loads(body)["response"]
    assert (status, response["allowed"]) == (200, False)
    assert "schedpolicy cannot read the object" in response["status"]["message"]
