"""What `explain queues` works out from a snapshot: the lines, a long backlog's forecast, and the devices."""

import pytest

from schedpolicy.api.names import API_VERSION, QUEUE, QUEUE_LABEL
from schedpolicy.engine.config import Config
from schedpolicy.simulator import waiting as module
from schedpolicy.simulator.device_use import device_use
from schedpolicy.simulator.forecast import Snapshot
from schedpolicy.simulator.plot import MAX_QUEUES, chosen_queues
from schedpolicy.simulator.waiting import waiting_rows
from tests.engine.world import START, node
from tests.simulator.test_forecast import running, waiting

GPU = "nvidia.com/gpu"
TEAM = {"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": "team"}, "spec": {}}


def rows_of(pods, cpu_seconds=20):
    snapshot, notes = Snapshot(Config(), START, [node("n1", cpu=4)], pods, {}), []
    return waiting_rows(snapshot, cpu_seconds, notes), notes


def backlog(length):
    first = running("r", activeDeadlineSeconds=300)
    return [first, *(waiting(f"p{n}", age=90 - n, activeDeadlineSeconds=50 + n) for n in range(length))]


def test_the_front_of_a_long_backlog_starts_as_it_would_in_the_whole(monkeypatch):
    whole, notes = rows_of(backlog(12))
    assert ([(row["place"], row["inLine"], row["outlook"]) for row in whole], notes) == (
        [(place, 12, "known") for place in range(1, 13)],
        [],
    )
    monkeypatch.setattr(module, "PODS_PER_SECOND", 0.2)
    front, [note] = rows_of(backlog(12))
    assert front[:5] == whole[:5]
    assert [(row["place"], row["outlook"]) for row in front[5:]] == [(place, "far") for place in range(6, 13)]
    assert "front" in note


def test_a_forecast_ends_when_its_time_is_spent(monkeypatch):
    monkeypatch.setattr(module, "PODS_PER_SECOND", 10**12)
    assert {row["outlook"] for row in rows_of(backlog(3), cpu_seconds=1e-9)[0]} == {"far"}


def gpu_node(name, **spec):
    found = node(name, cpu=8)
    found["status"]["allocatable"][GPU] = "8"
    return found | {"spec": spec}


def gpu_pod(name, gpus, cpu=1, on=None, queue=None, **spec):
    found = waiting(name, cpu, **spec)
    found["spec"]["containers"][0]["resources"]["requests"][GPU] = str(gpus)
    found["metadata"]["labels"] = {QUEUE_LABEL: queue} if queue else {}
    found["spec"] |= {"nodeName": on} if on else {}
    return found


def devices(nodes, pods, slices=(), claims=()):
    found = device_use(Snapshot(Config(), START, [TEAM, *nodes], pods, {}).present, slices, claims)
    return {name: {state: number for state, number in counts.items() if number} for name, counts in found.items()}


@pytest.mark.parametrize(
    ("pending", "idle"),
    [
        ([], {"stranded": 7, "free": 3}),
        ([gpu_pod("small", 2)], {"stranded": 7, "free": 3}),
        ([gpu_pod("large", 4)], {"stranded": 10}),
    ],
)
def test_each_device_is_in_one_state(pending, idle):
    nodes = [gpu_node("busy"), gpu_node("out-of-cpu"), gpu_node("cordoned", unschedulable=True)]
    pods = [
        gpu_pod("queued", 4, on="busy", queue="team"),
        gpu_pod("unlabelled", 1, on="busy"),
        gpu_pod("foreign", 1, cpu=8, on="out-of-cpu", queue="team", schedulerName="other"),
        gpu_pod("done", 8, on="cordoned", status={"phase": "Succeeded"}),
    ]
    assert devices(nodes, pods + pending) == {GPU: {"total": 24, "inQueues": 4, "inNoQueue": 2, "cordoned": 8} | idle}


def test_claimed_devices_count_under_their_driver():
    def claim(device, user):
        result = {"driver": "gpu.example.com", "pool": "n1", "device": device}
        return {"status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"uid": user}]}}

    listed = [*({"name": name} for name in "abc"), {"name": "part", "consumesCounters": [{"counterSet": "c"}]}]
    spec = {"driver": "gpu.example.com", "pool": {"name": "n1"}, "nodeName": "n1", "devices": listed}
    user = gpu_pod("user", 0, on="n1", queue="team")
    found = devices([node("n1", cpu=8)], [user], [{"spec": spec}], [claim("a", "user"), claim("b", "other")])
    assert found == {"gpu.example.com": {"total": 3, "inQueues": 1, "inNoQueue": 1, "free": 1}}


def test_the_plot_has_a_row_for_a_parent_only_after_all_leaves():
    def queues(leaves):
        mean = {"pool": 100} | {f"team-{n}": n for n in range(leaves)}
        return {n: {"parent": "root" if n == "pool" else "pool", "resources": {GPU: {"mean": mean[n]}}} for n in mean}

    assert chosen_queues(queues(2), list(queues(2)), GPU) == ["team-0", "team-1", "pool"]
    many = queues(MAX_QUEUES + 1)
    assert chosen_queues(many, list(many), GPU) == [f"team-{n}" for n in range(1, MAX_QUEUES + 1)]
