"""API access against a bare API server."""

import time

import pytest

from schedpolicy.api.errors import UserError
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.event_writer import Event, ObjectRef, Recorder
from schedpolicy.kube.handlers import ByKey, ObjectKey, Objects
from schedpolicy.kube.leader_election import Lease
from schedpolicy.kube.paths import path
from schedpolicy.kube.reflector import Reflector
from tests.cluster.harness import Cluster, eventually
from tests.cluster.scheduler.servers import Proxy, throttle


@pytest.fixture
def proxied(plane):
    """A proxy, and a client that goes through it."""
    with Proxy(plane) as proxy:
        token = plane._tokens["admin"]
        yield proxy, Client.connect(str(plane.write_kubeconfig("proxied", token, port=proxy.port)))


def test_a_reflector_whose_version_has_expired_lists_again(plane):
    """A restarted API server has no history, so it answers a watch from before with a real 410."""
    kube, store, errors = Cluster(plane), Objects(), []
    kube.create({"kind": "ConfigMap", "metadata": {"name": "old"}})
    reflector = Reflector(plane.client, "ConfigMap", ByKey(store), kube.namespace)
    listing, broken = reflector._list, reflector._broken
    listing()
    kube.client.delete(kube.url("ConfigMap", "old"))
    kube.create({"kind": "ConfigMap", "metadata": {"name": "new"}})
    plane.api_server.kill()
    plane.api_server.start()
    plane.wait()
    reflector._list = lambda: not errors or listing()
    reflector._broken = lambda error: (errors.append(error), broken(error))
    reflector.start()
    eventually(lambda: set(store.objects) == {ObjectKey(kube.namespace, "new")})
    reflector.stop()
    assert [error.status for error in errors] == [410]


def test_a_throttled_request_is_sent_again_when_it_is_told_to_if_it_has_the_time(proxied):
    proxy, client = proxied
    proxy.on_other = lambda request: throttle() if len(proxy.requests) == 1 else None
    began = time.monotonic()
    assert client.get("/version")["major"] == "1"
    assert time.monotonic() - began >= 1
    proxy.on_other = lambda request: throttle(40)
    with pytest.raises(ApiError, match="Too many requests"):
        client.get("/version")
    assert len(proxy.requests) == 3


def test_a_spare_watch_stands_in_while_new_ones_are_throttled_and_only_while_it_is_open(plane, proxied):
    (proxy, client), kube, changes, refused = proxied, Cluster(plane), [], []
    store = Objects()
    sink = ByKey(lambda key, found: (store(key, found), changes.append(len(store.objects))))
    reflector = Reflector(client, "ConfigMap", sink, kube.namespace, period=1, spares=True).start()

    def add(name):
        kube.create({"kind": "ConfigMap", "metadata": {"name": name}})
        eventually(lambda: ObjectKey(kube.namespace, name) in store.objects)

    eventually(lambda: reflector._spares.open)
    add("seen-by-both")
    proxy.on_watch = lambda request: refused.append(time.monotonic()) or throttle()
    eventually(lambda: len(refused) >= 2)
    add("seen-by-the-spare")
    assert (reflector.connected.is_set(), reflector.age) == (True, 0)
    assert refused[1] - refused[0] >= 1
    proxy.end_watches()
    eventually(lambda: not reflector.connected.is_set() and reflector.age > 0)
    proxy.on_watch = lambda request: None
    add("missed")
    eventually(reflector.connected.is_set)
    reflector.stop()
    assert changes == [1, 2, 3]


def test_an_error_has_the_causes_of_its_status(plane):
    kube = Cluster(plane)
    plane.client.delete(path("Namespace", None, kube.namespace))

    def causes():
        try:
            plane.client.create(path("ConfigMap", kube.namespace), {"metadata": {"generateName": "late-"}})
        except ApiError as error:
            return error.causes

    assert eventually(causes) == ["NamespaceTerminating"]


def test_one_of_two_holds_a_lease_and_hands_it_over(plane):
    leases = [Lease(plane.client, "default", "test", lambda: None, seconds=3).start() for _ in range(2)]
    [leader] = eventually(lambda: [lease for lease in leases if lease.held])
    [standby] = set(leases) - {leader}
    time.sleep(4)
    assert not (leader.held and standby.held)
    leader.release()
    eventually(lambda: standby.held)
    standby.release()


def test_a_renewal_that_comes_too_late_ends_the_term_in_the_log_too(plane, caplog):
    caplog.set_level("INFO", "schedpolicy.kube.leader_election")
    client = Client.connect(str(plane.kubeconfig))
    lease, replace = Lease(client, "default", "late", lambda: None, seconds=3), client.replace

    def late(*args, **options):
        client.replace = replace
        eventually(lambda: not lease.held)
        return replace(*args, **options)

    client.replace = late
    lease.start()
    eventually(lambda: caplog.messages.count("leading") >= 2)
    lease.release()
    assert [text for text in caplog.messages if "leading" in text][:3] == ["leading", "no longer leading", "leading"]


def test_flags_impersonate_as_kubectls_do(plane):
    url = path("SelfSubjectReview", api_version="authentication.k8s.io/v1")
    user = Client.connect(str(plane.kubeconfig), None, "ana", ["a", "b"]).create(url, {})["status"]["userInfo"]
    assert user == {"username": "ana", "groups": ["a", "b", "system:authenticated"]}
    with pytest.raises(UserError, match="--as-group needs --as"):
        Client.connect(str(plane.kubeconfig), None, None, ["a"])


def test_a_users_text_stays_text_in_an_event_and_repeats_are_counted(plane):
    kube, recorder, text = Cluster(plane), Recorder(plane.client, "test"), "a\nb\x1b[2J\u202e\ud800é"
    event = Event(ObjectRef("example.com/v1", text, kube.namespace, text, "1"), "Test", text)
    for count in (1, 2):
        recorder.record(event, "budget")
        [stored] = eventually(lambda count=count: [each for each in kube.events("Test") if each["count"] == count])
    shown = {stored["message"], stored["involvedObject"]["kind"], stored["involvedObject"]["name"]}
    assert shown == {r"a\nb\x1b[2J\u202e\ud800é"}
