import itertools
import json
import os
import signal
import threading
import time

import pytest
from werkzeug import Response

from schedpolicy.sandbox.release import is_ready
from schedpolicy.scheduler.binding import CONNECTIONS
from tests.cluster.harness import eventually
from tests.cluster.scheduler.servers import failure
from tests.cluster.scheduler.stage import WARM, logged

SHORT_LEASE = "--lease-duration=8s"  # any shorter, and a busy machine's proxy makes a renewal too late


def hold_binds(proxy, after):
    """Lets some binds through and delays the rest until `proxy.released`. Returns those, and their statuses."""
    count, held, statuses = itertools.count(), [], []

    def on_bind(request):
        if next(count) < after or proxy.released.is_set():
            return None
        held.append(request)
        proxy.released.wait()
        statuses.append((response := proxy.forward(request)).status_code)
        return response

    proxy.on_bind = on_bind
    return held, statuses


@pytest.mark.parametrize("nodes", [20, pytest.param(300, marks=pytest.mark.long)])
def test_killed_in_a_burst_and_restarted_it_places_the_rest(stage, nodes):
    for index in range(nodes):
        stage.add_node(f"node-{index}", room={"cpu": "5"})
    stage.add_pods("web", 21 * nodes, "250m")
    query = {"fieldSelector": "spec.nodeName!="}
    version = next(stage.client.encoded_pages(stage.url("Pod"), **query)).metadata["resourceVersion"]
    first = stage.start(SHORT_LEASE, until="standing by")
    binds = itertools.chain.from_iterable(stage.client.watch(stage.url("Pod"), version, 60, 60, **query))
    next(itertools.islice(binds, nodes, None))
    first.kill()
    assert 0 < stage.placed()["web"] < 20 * nodes
    second = stage.start(SHORT_LEASE)
    # Each look reads thousands of objects, and without the pause they would starve the scheduler.
    eventually(lambda: len(stage.events("FailedScheduling")) == nodes, 150, pause=nodes / 100)
    eventually(lambda: stage.placed() == {"web": 20 * nodes})
    assert not stage.overcommitted()
    second.kill()
    # Deleting so many can outlast one request, and any that stayed would be the next test's to place.
    eventually(lambda: stage.client.delete(stage.url("Pod"), {"gracePeriodSeconds": 0}), 120)


@pytest.mark.parametrize("fault", ["killed", "frozen"])
@pytest.mark.parametrize("flags", [[SHORT_LEASE], pytest.param([], marks=pytest.mark.long)], ids=["short", "default"])
def test_a_standby_finishes_the_gang_of_a_lost_leader(stage, proxy, fault, flags):
    for index in range(12):
        stage.add_node(f"node-{index}", room={"cpu": "5"})
    held, statuses = hold_binds(proxy, after=15)
    leader, standby = stage.start(*flags, via=proxy), stage.start(*flags, until=WARM)
    stage.add_pods("job", 49, gang=("job", 50))
    eventually(lambda: len(stage.events("FailedScheduling")) == 49)
    stage.add_pod("job-last", gang=("job", 50))
    before = eventually(lambda: len(held) >= CONNECTIONS and stage.placed()["job"])
    leader.kill() if fault == "killed" else os.kill(leader.pid, signal.SIGSTOP)
    began = time.monotonic()
    stage.add_pods("rival", 11, gang=("rival", 11))
    eventually(lambda: stage.placed()["job"] == 50, 20)
    print(
        f"leader {fault} with {before} of 50 members bound: the gang was whole {time.monotonic() - began:.1f} s later"
    )
    stage.add_pods("web", 10)
    eventually(lambda: stage.placed()["web"] == 10)
    seen = len(proxy.requests)
    if fault == "frozen":
        os.kill(leader.pid, signal.SIGCONT)
    proxy.released.set()
    eventually(lambda: len(statuses) == len(held))
    if fault == "frozen":
        eventually(lambda: logged(leader, "no longer leading"))
        # An Event or a condition may have been on its way when it froze. No bind was, as all connections were held.
        assert [url for _, url in proxy.requests[seen:] if url.endswith("/binding")] == []
    assert set(statuses) == {409}
    assert stage.placed() == {"job": 50, "web": 10}
    assert not stage.overcommitted()
    if fault == "frozen":
        standby.stop()
        stage.client.delete(stage.url("Pod", "web-0"))
        stage.add_pod("later")
        assert stage.bound("later")
        assert not stage.overcommitted()


def test_a_former_leaders_late_bind_cannot_take_room_that_was_given_away(stage, proxy):
    stage.add_classes()
    stage.add_node("node", room={"cpu": "1"})
    held, statuses = hold_binds(proxy, after=0)
    leader = stage.start(SHORT_LEASE, via=proxy)
    stage.add_pod("late")
    eventually(lambda: held)
    leader.kill()
    stage.add_pod("urgent", priorityClassName="high")
    stage.start()
    stage.bound("urgent")
    stage.waits("late", "Unschedulable")
    proxy.released.set()
    assert eventually(lambda: statuses) == [409]
    assert not stage.overcommitted()


def test_on_sigterm_it_finishes_its_gang_and_hands_over_at_once(stage, proxy):
    stage.add_node("node", room={"cpu": "50"})
    held, _ = hold_binds(proxy, after=1)
    leader, standby = stage.start("--lease-duration=1h", via=proxy), stage.start(until="standing by")
    stage.add_pods("job", 50, gang=("job", 50))
    eventually(lambda: held)
    threading.Timer(0.5, proxy.released.set).start()
    assert leader.stop() == 0
    assert stage.placed() == {"job": 50}
    assert len(stage.events("Scheduled")) == 50
    eventually(lambda: logged(standby, "scheduling"))


def test_a_bind_whose_answer_is_lost_keeps_its_room(stage, proxy):
    stage.add_node("node", room={"cpu": "1"})
    stage.add_pods("web", 2)
    proxy.on_bind = lambda request: proxy.forward(request) and failure(504)
    stage.start(via=proxy)
    (event,) = eventually(lambda: stage.events("Scheduled"))
    assert stage.node_of(event["involvedObject"]["name"]) == "node"
    assert stage.placed() == {"web": 1}


@pytest.mark.parametrize("status", [504, 403])
def test_a_failed_bind_frees_its_room_only_once_it_cannot_land_and_is_tried_again(stage, proxy, status):
    stage.add_node("node", room={"cpu": "1"})
    failed = []
    proxy.on_bind = lambda request: (failed.append(request) or failure(status)) if "/stuck/" in request.path else None
    stage.start(via=proxy)
    stage.add_pod("stuck")
    assert f"the proxy says {status}" in stage.waits("stuck", "SchedulerError")
    stage.add_pod("other")
    assert stage.bound("other") == "node"
    assert {proxy.forward(request).status_code for request in failed} == {409}
    proxy.on_bind = lambda request: None
    stage.client.delete(stage.url("Pod", "other"))
    assert stage.bound("stuck") == "node"


def test_it_waits_while_its_watch_is_broken_and_catches_up(stage, proxy):
    stage.add_node("node", room={"cpu": "1"})
    stage.add_pod("old", nodeName="node")
    process = stage.start(via=proxy)
    stage.add_pod("web")
    stage.waits("web", "Unschedulable")
    expired = Response(json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}) + "\n")
    proxy.on_watch = lambda request: expired if request.path.endswith("/pods") else None
    proxy.end_watches()
    eventually(lambda: not is_ready(process.port))
    stage.client.delete(stage.url("Pod", "old"))
    proxy.on_watch = lambda request: None
    assert stage.bound("web") == "node"
    eventually(lambda: is_ready(process.port))


def test_a_resumed_watch_lists_nothing_and_places_no_pod_before_it_has_caught_up(stage, proxy):
    stage.add_node("node", room={"cpu": "1"})
    process = stage.start(via=proxy)
    lists = []
    proxy.on_other = lambda request: lists.append(request.path) if "limit" in request.args else None
    proxy.on_watch = lambda request: failure(503) if request.path.endswith("/pods") else None
    proxy.end_watches()
    eventually(lambda: not is_ready(process.port))
    stage.add_pod("web")
    stage.add_pod("foreign", nodeName="node")
    proxy.on_watch = lambda request: None
    stage.waits("web", "Unschedulable")
    assert is_ready(process.port)
    assert lists == []


@pytest.mark.long
def test_it_carries_on_after_the_api_server_restarts(stage):
    stage.add_node("node")
    process = stage.start(SHORT_LEASE)
    stage.checks_rights = False  # an API server that has just started refuses everyone until it has read the roles
    stage.plane.api_server.kill()
    eventually(lambda: logged(process, "no longer leading"))
    stage.plane.api_server.start()
    stage.plane.wait()
    stage.add_pod("web")
    assert stage.bound("web") == "node"
