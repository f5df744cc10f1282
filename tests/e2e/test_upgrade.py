"""From the release's own image and chart to this tree's."""

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION, QUEUE, TEAM_POLICY
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import NAMESPACE
from tests.e2e.images import REPOSITORY
from tests.e2e.user import TENANT, pod

STORED = {
    path(CLUSTER_POLICY, None, "e2e"): "spec",
    path(TEAM_POLICY, TENANT, "own-queue"): "spec",
    path(QUEUE, None, "e2e"): "spec",
    path("Secret", NAMESPACE, "schedpolicy-tls"): "data",
    path("Pod", TENANT, "before"): "spec",
}


def stored(user):
    objects = {url: user.client.get(url) for url in STORED}
    return {url: (each["metadata"]["uid"], each[STORED[url]]) for url, each in objects.items()}


def test_the_release_runs(user):
    user.helm("install", "released")
    user.apply("policies.yaml")
    user.wait_until_enforcing()
    user.create(pod("before"))
    assert user.running("before")["spec"]["schedulerName"] == "schedpolicy"


def test_the_upgrade_refuses_no_pod_and_keeps_what_is_stored(user):
    def images():
        return {each["spec"]["containers"][0]["image"] for each in user.own_pods()}

    before = stored(user)
    with user.probing() as outcomes:
        user.helm("upgrade", "current")
        user.wait("the old pods' end", lambda: images() == {f"{REPOSITORY}:current"})
    assert set(outcomes) == {"e2e-low"}
    assert stored(user) == before
    record = user.client.get(path("Pod", TENANT, "before"))["metadata"]["annotations"][DEFAULTED_ANNOTATION]
    assert record == user.create(pod("after"), dryRun="All")["metadata"]["annotations"][DEFAULTED_ANNOTATION]


def test_the_stored_policies_and_queue_still_work(user):
    with pytest.raises(ApiError, match="policy conflict"):
        user.create(pod("torn", {"queue": "own"}))
    for name in ("second", "third"):
        user.create(pod(name))
        assert user.running(name)["spec"]["schedulerName"] == "schedpolicy"
    user.create(pod("one-too-many"))
    assert 'queue "e2e"' in user.event("FailedScheduling", "one-too-many")["message"]
