"""Exceptions on a real API server: their admission, their status, and a cluster that does not have the kind yet."""

import time

from schedpolicy.api.names import EXCEPTION
from schedpolicy.api.times import format_timestamp
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.handlers import ByKey, Objects
from schedpolicy.kube.paths import path
from schedpolicy.kube.reflector import Reflector
from tests.cluster.harness import Cluster, eventually, pod, unique
from tests.cluster.test_warnings import BANS_Q, NEEDS_Q, await_conflicted, conditions, pool


def state(kube, exception):
    return kube.get(EXCEPTION, exception["metadata"]["name"]).get("status", {}).get("state")


def notices(kube, exception):
    about = f"involvedObject.uid={exception['metadata']['uid']}"
    return sorted((event["reason"], event["count"]) for event in kube.list("Event", "default", fieldSelector=about))


def test_the_status_follows_the_policy_and_an_event_comes_a_week_before_the_end(kube):
    name, week = unique("policy"), 7 * 24 * 3600
    end = format_timestamp(time.time() + week + 3)
    exception = kube.add_exception({"metadata": {"name": name}}, lifted=["nodes"], expires=end)
    eventually(lambda: state(kube, exception) == "PolicyNotFound")
    kube.add_policy(pool("a"), name=name, sync=False)
    eventually(lambda: notices(kube, exception) == [("ExceptionExpiresSoon", 1)])
    assert state(kube, exception) == "Active"
    assert end in conditions(kube, exception)["Active"]["message"]


def test_two_that_disagree_are_warned_of_shown_and_reported(kube):
    policy = kube.add_policy(pool("a"))
    one = kube.add_exception(policy, rules=pool("b"))
    eventually(lambda: kube.submit(pod(nodeSelector={"pool": "b"}), dry_run=True).ok)
    spec = one["spec"] | {"rules": pool("c")}
    reply = kube.submit({"kind": EXCEPTION, "metadata": {"name": unique("other")}, "spec": spec})
    names = [each["metadata"]["name"] for each in (one, reply.body)]
    predicted = [await_conflicted(kube, each, "True")["message"] for each in (policy, one, reply.body)]
    denied = eventually(lambda: kube.submit(pod()).message)
    assert all(name in text for name in names for text in (*reply.warnings, *predicted, denied))
    assert len(reply.warnings) == 1
    eventually(lambda: [reason for reason, _ in notices(kube, one)] == ["PolicyConflict"])


def test_a_null_rule_reaches_the_webhook_and_is_refused(kube):
    spec = {"policy": "a", "namespaces": ["a"], "reason": "A test.", "rules": {"nodes": None} | NEEDS_Q}
    reply = kube.submit({"kind": EXCEPTION, "metadata": {"name": "null"}, "spec": spec}, dry_run=True)
    assert "spec.rules.nodes: is null" in reply.message


def test_a_clash_that_a_team_causes_is_told_apart(kube):
    administrators = kube.add_policy(NEEDS_Q | pool("a"), sync=False)
    teams = kube.add_policy(BANS_Q, team=True, sync=False)
    reasons = [await_conflicted(kube, each, "True")["reason"] for each in (administrators, teams)]
    assert reasons == ["TeamPolicyConflict", "PolicyConflict"]
    kube.add_policy(pool("b"), sync=False)
    eventually(lambda: conditions(kube, administrators)["Conflicted"]["reason"] == "PolicyConflict")


def test_a_watch_of_exceptions_is_healthy_without_the_kind_and_finds_it_later(plane):
    store, definition = Objects(), RESOURCES[EXCEPTION].definition()
    reflector = Reflector(plane.client, EXCEPTION, ByKey(store), spares=True, optional=True).start()
    try:
        assert reflector.connected.wait(30)
        plane.client.create(path("CustomResourceDefinition"), definition)
        kube = Cluster(plane)
        eventually(lambda: kube.add_exception({"metadata": {"name": "a"}}, lifted=["nodes"]))
        eventually(lambda: store.objects)
        plane.client.delete(path("CustomResourceDefinition", None, definition["metadata"]["name"]))
        eventually(lambda: not plane.client.find(path(EXCEPTION)))
        gone = time.monotonic()
        eventually(
            lambda: not store.objects and reflector.connected.is_set() and reflector.age < time.monotonic() - gone
        )
    finally:
        reflector.stop()
