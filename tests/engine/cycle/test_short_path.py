"""A pod that is placed without a trial goes where an attempt would have put it."""

from random import Random

import pytest

from schedpolicy.engine.cache.nodes import ZONE
from schedpolicy.engine.cycle.schedule_one import SchedulingCycle
from schedpolicy.engine.decisions import Bind
from tests.engine.world import HOST, World, node, pod, spread, term


def binds(seed, order):
    """Overfills uneven nodes with pods of several kinds, and returns the binds in their order."""
    rng, world = Random(seed), World(node_order=order)
    zones = [{ZONE: name} for name in "abc"] + [{}] * (seed % 3 == 0)
    devices = [{}, {"example.com/gpu": 2}][: 1 + seed % 2]
    for index in range(9):
        world.add(node(f"n{index}", rng.choice([2, 4, 16]), rng.choice(zones), **rng.choice(devices)))
    kinds = [
        {},
        {"owner": "ReplicaSet/web"},
        {"labels": {"app": "web"}, "topologySpreadConstraints": [spread(ZONE)]},
        {"labels": {"app": "web"}, "topologySpreadConstraints": [spread(HOST, when="ScheduleAnyway")]},
        {"labels": {"app": "db"}, "avoid": [term(HOST, app="db")]},
        {"requests": {"example.com/gpu": "1"}},
    ]
    for index in range(50):
        world.add(pod(f"p{index}", rng.choice([1, 1, 3]), **rng.choice(kinds)))
    return [(each.pod.name, each.node) for each in world.run().log if isinstance(each, Bind)]


@pytest.mark.parametrize("order", ["auto", "spread", "pack"])
@pytest.mark.parametrize("seed", range(4))
def test_it_changes_no_decision(seed, order, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SchedulingCycle, "_place_without_trial", lambda *_: False)
        by_attempts = binds(seed, order)
    started = []
    monkeypatch.setattr("schedpolicy.engine.cycle.binding.Binder.start", lambda *arguments: started.append(arguments))
    assert binds(seed, order) == by_attempts
    assert by_attempts
    assert not started, "an attempt placed a pod"
