"""What a bug in the engine costs."""

import pytest

from schedpolicy.engine.cycle import waits
from schedpolicy.engine.decisions import InternalError
from schedpolicy.engine.plugins.volume_binding import VolumeBinding
from tests.engine.plugins.test_volumes import claim, storage_class, volume
from tests.engine.world import World, node, pod


def broken(*arguments):
    raise RuntimeError("a bug")


def test_an_error_after_the_victims_are_chosen_touches_nobody(monkeypatch):
    world = World(node("a", 1), pod("low", 1, on="a")).pod("high", 1, priority=5)
    world.expects_errors = True
    with monkeypatch.context() as patched:
        patched.setattr(waits, "nomination", broken)
        assert world.why("high") == "SchedulerError: internal error: RuntimeError('a bug')"
    assert (world.evicted(), world.nominated("high")) == ([], None)
    assert world.engine.queue_statuses(implicit=True)["root"].usage == {"cpu": "1", "pods": "1"}
    with pytest.raises(RuntimeError):
        raise world.decisions(InternalError)[0].error
    assert world.run(seconds=1).placed() == {"high": "a"}


def test_an_error_before_the_bind_frees_the_room(monkeypatch):
    monkeypatch.setattr(VolumeBinding, "pre_bind", broken)
    world = World(node("a", 1), storage_class(), volume("disk"), claim("data"))
    world.pod("db", 1, claims=["data"], priority=5).pod("web", 1)
    world.expects_errors = True
    assert world.placed() == {"web": "a"}
    assert world.decisions(InternalError)


def test_a_rejected_pod_still_takes_its_room():
    world = World(node("a", 1))
    bound = pod("poison", 1, on="a")
    bound["metadata"]["uid"] = "1"
    world.engine.reject("Pod", bound, "internal error")
    assert "insufficient cpu" in world.pod("web", 1).why("web")
    assert world.reported() == [("Pod", "poison", "the scheduler cannot use this pod: internal error")]
