import asyncio

import pytest

from schedpolicy.engine.cache.nodes import Nodes
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import Invalid
from schedpolicy.scheduler.follower import Follower
from schedpolicy.scheduler.watches import WatchEvent
from tests.engine.world import node


def named(name, label, version="1"):
    found = node(name, labels={label: ""})
    found["metadata"] |= {"uid": name, "resourceVersion": version}
    return found


def test_an_object_that_breaks_one_engine_is_rejected_by_the_next_until_it_is_repaired(monkeypatch):
    update, rejected = Nodes.update, {}

    def buggy(nodes, name, spec):
        assert "poison" not in spec.labels
        return update(nodes, name, spec)

    async def follow(*objects, deleted=False):
        follower = Follower(None, Config(), [], rejected)
        follower.watches.start = lambda: None
        for found in objects:
            follower.watches.post(WatchEvent("Node", found, deleted))
        follower.catch_up()
        return follower.engine

    monkeypatch.setattr(Nodes, "update", buggy)
    with pytest.raises(AssertionError, match="on Node /a"):
        asyncio.run(follow(named("a", "poison"), named("b", "fine")))
    engine = asyncio.run(follow(named("a", "poison", version="2"), named("b", "fine")))
    assert list(engine.cluster.nodes.by_name) == ["b"]
    assert [(type(each), each.name) for each in engine.schedule(0)] == [(Invalid, "a")]
    engine = asyncio.run(follow(named("a", "poison"), named("a", "fine", version="3")))
    assert (list(engine.cluster.nodes.by_name), rejected) == (["a"], {})
    with pytest.raises(AssertionError):
        asyncio.run(follow(named("a", "poison")))
    asyncio.run(follow(named("a", "poison"), deleted=True))
    assert rejected == {}
