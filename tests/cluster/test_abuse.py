"""Bad requests, floods and strangers harm nothing."""

import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

import orjson
import pytest

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY
from schedpolicy.kube import event_writer
from schedpolicy.kube.client import STRATEGIC
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.processes import LOOPBACK
from schedpolicy.tls import certificates
from tests.cluster.harness import Cluster, eventually, pod
from tests.cluster.rig import CONFIGURATIONS, Rig, Stream, call, connect, review, short_and_long, workers

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def rig(plane):
    with closing(Rig(plane, replicas=1)) as started:
        yield started


def malformed(namespace):
    good = orjson.loads(review(namespace))
    return [
        *(b"", b"{", b"[]", b"null", b"\xff\xfe\x00", b'{"request": {}}', b"[" * 100_000),
        orjson.dumps(good | {"apiVersion": "admission.k8s.io/v1beta1"}),
        *(orjson.dumps(good | {"request": good["request"] | {name: 7}}) for name in good["request"]),
    ]


@short_and_long("count", 1000, 10_000)
def test_bad_reviews_and_idle_connections_get_in_nobodys_way(rig, count):
    [replica], statuses = rig.replicas, Counter()
    [worker], bodies = workers(replica), malformed(rig.kube.namespace)
    with Stream(rig.kube) as stream, ExitStack() as idle, closing(connect(replica.port)) as connection:
        for _ in range(100):
            idle.enter_context(socket.create_connection((LOOPBACK, replica.port)))
            idle.enter_context(closing(connect(replica.port))).connect()
        for number, body in enumerate(islice(cycle(bodies), count)):
            connection.request("POST", "/validate", b" " * (8 * MIB + 1) if number % 100 == 0 else body)
            response = connection.getresponse()
            statuses[response.status] += b"Traceback" not in response.read()
    print(f"\n{count} bad reviews and 200 idle connections: {stream}")
    assert statuses == {400: count * 99 // 100, 413: count // 100}
    assert stream.failures == []
    assert workers(replica) == [worker]


def test_the_limit_on_a_body_holds_without_a_length_too(rig):
    def chunks(size):
        return iter([review(rig.kube.namespace).ljust(size)])

    answers = [orjson.loads(call(rig.replicas[0].port, "POST", "/mutate", chunks(8 * MIB + n))[1]) for n in (0, 1)]
    assert [answer["response"]["allowed"] for answer in answers] == [True, False]


@short_and_long("count", 500, 10_000)
def test_a_conflict_hit_again_and_again_makes_few_events_and_takes_no_memory(rig, count):
    kube, [worker] = rig.kube, workers(rig.replicas[0])
    namespace = kube.add_namespace()
    name = kube.add_policy({"priorityClassNames": {"default": "gone"}}, namespaces=[namespace])["metadata"]["name"]

    def hit(times):
        with ThreadPoolExecutor(4) as clients:
            replies = clients.map(lambda _: kube.submit(pod(metadata={"namespace": namespace})), range(times))
            assert all("policy conflict" in reply.message for reply in replies)
        return worker.memory_info().rss / MIB

    def on_policy():
        return [e["count"] for e in kube.events("PolicyConflict", "default") if e["involvedObject"]["name"] == name]

    with Stream(kube) as stream:
        warm, final = hit(count // 5), hit(count - count // 5)
    eventually(lambda: on_policy() == [count])
    written = len(kube.events("PolicyConflict", namespace)) + 1
    print(f"\na conflict hit {count} times: {written} Events; {warm:.1f} then {final:.1f} MiB; {stream}")
    assert written == event_writer.BUDGET + 1
    assert final - warm < 4


def test_a_tenants_huge_pods_under_huge_policies_are_ended_and_hold_up_nobody_else(rig):
    with Cluster(rig.plane) as tenant:
        denied = {"tolerations": {"denied": [{"key": f"k{number}"} for number in range(256)]}}
        for _ in range(40):
            tenant.add_policy(denied, team=True, sync=False)
        tenant.sync()
        huge = pod(tolerations=[{"key": f"t{number}"} for number in range(10_000)])
        with ThreadPoolExecutor(3) as clients:
            replies = [clients.submit(tenant.submit, huge, dry_run=True) for _ in range(3)]
            others = Counter()
            while not any(reply.done() for reply in replies):
                others[call(rig.replicas[0].port, "POST", "/validate", review(rig.kube.namespace))[0]] += 1
        assert {reply.result().status for reply in replies} == {403}
        assert any("too large to be judged" in reply.result().message for reply in replies)
        assert (others[200] > 30, len(others)) == (True, 1)
        eventually(lambda: tenant.submit(pod(), dry_run=True).ok)


@pytest.mark.parametrize(("entries", "words"), [(1, "limit of 200 policies"), (256, "limit of 524288 bytes")])
def test_a_tenants_own_policies_are_bounded(rig, entries, words):
    spec = {"rules": {"nodeNames": {"denied": [f"{'n' * 240}{number}" for number in range(entries)]}}}
    with Cluster(rig.plane) as tenant:
        replies = (
            tenant.submit({"kind": TEAM_POLICY, "metadata": {"name": f"p{n}"}, "spec": spec}) for n in range(250)
        )
        assert words in next(reply for reply in replies if not reply.ok).message
        assert tenant.send("PATCH", tenant.url(TEAM_POLICY, "p0"), {"spec": {"rules": None}}).ok


def test_a_stored_policy_that_is_invalid_denies_only_where_it_binds_and_can_be_deleted(rig):
    kube = rig.kube
    namespace = kube.add_namespace()
    manifest = {
        "kind": CLUSTER_POLICY,
        "metadata": {"name": "broken"},
        "spec": {"namespaces": [namespace], "rulez": {}},
    }

    def select(selector):
        rig.client.patch(
            CONFIGURATIONS[1],
            {"webhooks": [{"name": "resources.schedpolicy.dev", "objectSelector": selector}]},
            STRATEGIC,
        )

    select({"matchLabels": {"never": "set"}})
    eventually(lambda: kube.submit(manifest).ok)
    select({"matchLabels": None})
    eventually(lambda: "SchedulingPolicy/broken" in kube.submit(pod(metadata={"namespace": namespace})).message)
    assert kube.submit(pod()).ok
    rig.client.delete(path(CLUSTER_POLICY, None, "broken"))
    eventually(lambda: kube.submit(pod(metadata={"namespace": namespace})).ok)


def test_reviews_can_require_the_api_servers_certificate(rig, tmp_path):
    authority, _ = certificates.throwaway(["unused"])
    (tmp_path / "ca.crt").write_bytes(certificates.pem(authority.certificate))
    for name in ("apiserver", "other"):
        identity = certificates.issue(authority, [name], datetime.now(UTC), timedelta(days=1))
        (tmp_path / name).write_bytes(certificates.pem(identity.certificate) + identity.key_pem)
    replica = rig.release.start("webhook", f"--client-ca-file={tmp_path / 'ca.crt'}", "--client-name=apiserver")
    rig.release.wait(replica)
    body = review(rig.kube.namespace)
    callers = [None, tmp_path / "other", tmp_path / "apiserver"]
    assert [call(replica.port, "POST", "/validate", body, certificate=c)[0] for c in callers] == [403, 403, 200]
    replica.kill()
