"""The follower on its own, as a replica that does not lead would run it."""

import asyncio
import logging

from schedpolicy.api.names import QUEUE
from schedpolicy.engine.config import Config
from schedpolicy.kube import logs
from schedpolicy.scheduler.follower import Follower
from tests.cluster.harness import pod, unique


def test_it_follows_the_cluster_past_an_internal_error(kube, monkeypatch, caplog):
    scheduler, queue, errors = unique("other"), unique("queue"), []
    monkeypatch.setattr(logging.getLogger(), "handlers", [caplog.handler])
    logs.count_tracebacks(lambda: errors.append(None))
    logging.warning("an expected failure is not counted")
    kube.create({"kind": QUEUE, "metadata": {"name": queue}, "spec": {}})

    async def main():
        follower = Follower(kube.client, Config(scheduler), [], {})
        update = follower.pods.update

        def faulty(found):
            if found["metadata"]["name"] == "faulty":
                raise RuntimeError("a fault")
            update(found)

        async def until_unbound(*names):
            while follower.unready() or tuple(each.ref.name for each in follower.pods.by_uid.values()) != names:
                await asyncio.wait_for(follower.wake.wait(), 30)
                follower.catch_up()

        monkeypatch.setattr(follower.pods, "update", faulty)
        follower.watches.start()
        try:
            await until_unbound()
            for name in ("faulty", "fine"):
                kube.create(pod(name, schedulerName=scheduler))
            await until_unbound("fine")
            assert queue in follower.queues.values
            assert len(errors) == 1
            kube.client.delete(kube.url("Pod", "fine"))
            await until_unbound()
        finally:
            follower.watches.stop()

    asyncio.run(main())
    assert "RuntimeError: a fault" in caplog.text
