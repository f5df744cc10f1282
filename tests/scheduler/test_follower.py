import asyncio

import pytest

from schedpolicy.engine.cache.nodes import Nodes
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import Invalid
from schedpolicy.scheduler.follower import Follower
from schedpolicy.scheduler.watches import WatchEvent
from tests.engine.world import node


def test_an_object_that_breaks_one_engine_is_rejected_by_the_next(monkeypatch):
    update, rejected = Nodes.update, {}

    def buggy(nodes, name, spec):
        assert "poison" not in spec.labels
        return update(nodes, name, spec)

    async def follow():
        follower = Follower(None, Config(), [], rejected)
        follower.watches.start = lambda: None
        for name in ("poison", "fine"):
            found = node(name, labels={name: ""})
            found["metadata"]["uid"] = name
            follower.watches.post(WatchEvent("Node", found, False))
        follower.catch_up()
        return follower.engine

    monkeypatch.setattr(Nodes, "update", buggy)
    with pytest.raises(AssertionError, match="on Node /poison"):
        asyncio.run(follow())
    engine = asyncio.run(follow())
    assert list(engine.cluster.nodes.by_name) == ["fine"]
    assert [(type(each), each.name) for each in engine.schedule(0)] == [(Invalid, "poison")]
