"""The parts that carry decisions out, each on its own, under the chart's account."""

import asyncio
import sys
import time

import pytest

from schedpolicy.api.names import QUEUE
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS, Evict, PodRef, QueueStatus
from schedpolicy.kube import async_client
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import Client
from schedpolicy.sandbox.release import NAMESPACE
from schedpolicy.scheduler.eviction import Evictor, Outcome
from schedpolicy.scheduler.queue_status import QueueStatusWriter
from schedpolicy.scheduler.views import Kept, StoredQueue
from tests.cluster.harness import eventually, unique
from tests.cluster.scheduler import stage as stage_module
from tests.cluster.scheduler.servers import throttle
from tests.cluster.scheduler.stage import ACCOUNT

DAY = 86_400


def with_api(stage, work, via=None):
    token = stage.plane.token(NAMESPACE, ACCOUNT)
    kubeconfig = stage.plane.write_kubeconfig(unique("writer"), token, NAMESPACE, via.port if via else 0)

    async def main():
        api = Api(Client.connect(str(kubeconfig)), lambda: True)
        try:
            return await work(api)
        finally:
            await api.close()

    return asyncio.run(main())


def evict(stage, *victims, forced=(), shortened=(), wanted=lambda: True, via=None):
    plan = Evict(victims, "Preempted", "room for web", None, frozenset(forced), frozenset(shortened))
    return with_api(stage, lambda api: Evictor(api, lambda *_: None).evict(plan, wanted), via)


def running(stage, name, *, guarded=False):
    """A ready pod with a day's grace. A budget that allows no disruption covers it if it is `guarded`."""
    stage.add_node(name)
    found = stage.add_pod(name, labels={"app": name}, nodeName=name, terminationGracePeriodSeconds=DAY)
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    stage.client.patch(stage.url("Pod", name, "status"), {"status": status})
    if guarded:
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
        stage.create({"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
    return PodRef(stage.namespace, name, found["metadata"]["uid"])


def fate(stage, victim):
    """Its grace period if it is terminating, and the reason of its DisruptionTarget condition."""
    found = stage.get("Pod", victim.name)
    reasons = {entry["type"]: entry.get("reason") for entry in found["status"]["conditions"]}
    assert "Ready" in reasons
    return found["metadata"].get("deletionGracePeriodSeconds"), reasons.get("DisruptionTarget")


def test_only_a_forced_victim_is_taken_past_its_budget(stage):
    first, second = running(stage, "first", guarded=True), running(stage, "second", guarded=True)
    outcome = evict(stage, first, second, forced=[first])
    assert (outcome.evicted, outcome.refused) == ((), second)
    assert "disruption budget" in outcome.error
    assert fate(stage, first) == fate(stage, second) == (None, None)
    assert evict(stage, first, second, forced=[first, second], shortened=[second]) == Outcome(evicted=(first, second))
    assert fate(stage, first) == (DAY, "PreemptionByScheduler")
    assert fate(stage, second) == (MAX_GRACE_SECONDS, "PreemptionByScheduler")


def test_a_new_pod_with_a_forced_victims_name_is_left_alone(stage):
    former = running(stage, "web")._replace(uid="11111111-1111-1111-1111-111111111111")
    assert evict(stage, former, forced=[former]) == Outcome(evicted=(former,))
    assert fate(stage, former) == (None, None)


@pytest.mark.parametrize("forced", [False, True])
def test_a_grace_period_is_shortened_also_once_it_has_begun(stage, forced):
    victims = live, leaving = running(stage, "live"), running(stage, "leaving", guarded=True)
    stage.client.delete(stage.url("Pod", leaving.name))
    options = {"forced": victims * forced, "shortened": victims}
    assert evict(stage, *victims, **options, wanted=lambda: False).error
    assert [fate(stage, victim)[0] for victim in victims] == [None, DAY]
    assert evict(stage, *victims, **options) == Outcome(evicted=victims)
    assert fate(stage, live)[0] == fate(stage, leaving)[0] == MAX_GRACE_SECONDS


@pytest.mark.parametrize("patience", [30, 0.9], ids=["within a request's time", "beyond it"])
def test_a_throttled_eviction_is_no_refusal(stage, proxy, monkeypatch, patience):
    monkeypatch.setattr(async_client, "TIMEOUT_SECONDS", patience)
    victim, times = running(stage, "web"), []
    proxy.on_other = lambda request: times.append(time.monotonic()) or (throttle() if len(times) == 2 else None)
    assert evict(stage, victim, via=proxy) == Outcome(evicted=(victim,))
    assert times[2] - times[1] >= 1
    assert fate(stage, victim) == (DAY, "EvictionByEvictionAPI")


def test_a_queues_status_loses_what_the_engine_no_longer_reports(stage):
    stage.create({"kind": QUEUE, "metadata": {"name": "team"}, "spec": {}})
    both, one = {"cpu": "1", "memory": "1Gi"}, {"cpu": "2"}
    kept = {"for": "pod team/web", "expectedStart": "2030-01-01T00:00:00Z"}
    for usage, borrowed, reservation in ((both, both, kept), (one, one, {"for": "pod team/db"}), (one, None, None)):
        status = QueueStatus(0, usage, 1, borrowed, reservation)
        stored = Kept("name", StoredQueue.parse)
        stored.update(stage.get(QUEUE, "team"))

        async def write(api, stored=stored, status=status):
            writer = QueueStatusWriter(api, stored, lambda: {"team": status}, lambda: False)
            tasks = [asyncio.create_task(writes.run()) for writes in writer.write_queues]
            writer.sync_soon()
            while any(writer.write_queues):
                await asyncio.sleep(0.01)
            for task in tasks:
                task.cancel()

        with_api(stage, write)
        assert stage.get(QUEUE, "team")["status"] == status.json()


def test_a_pending_pod_keeps_its_event_whoever_wrote_its_condition(stage, monkeypatch):
    stage.add_pod("gated", schedulingGates=[{"name": "example.com/wait"}])
    stage.add_pod("web")
    first = stage.start()
    [expired] = eventually(lambda: stage.events("FailedScheduling"))
    first.stop()
    stage.client.delete(stage.url("Event", expired["metadata"]["name"]))
    hasty = (
        "from schedpolicy.scheduler import reports; reports.FIRST_RENEWAL_SECONDS = reports.RENEW_SECONDS = 0.3;"
        "from schedpolicy.cli.main import main; main()"
    )
    monkeypatch.setattr(stage_module, "COMMAND", [sys.executable, "-c", hasty, "scheduler"])
    stage.start()
    [again] = eventually(lambda: stage.events("FailedScheduling"))
    assert (again["message"], again["involvedObject"]) == (expired["message"], expired["involvedObject"])
    eventually(lambda: stage.events("FailedScheduling")[0]["lastTimestamp"] > again["lastTimestamp"])
    assert [event["firstTimestamp"] for event in stage.events("FailedScheduling")] == [again["firstTimestamp"]]
