from random import Random

import pytest

from schedpolicy.simulator.queue_priorities import QueuePriorities
from tests.engine.world import World, node


@pytest.mark.parametrize("seed", range(10))
def test_they_equal_the_engines_own_as_pods_come_and_go(seed):
    rng, world, names = Random(seed), World(node("n", 3)), []
    for name in "abcde":
        world.queue(name, rng.choice([None, *names]), rng.choice([0, 0, 5, -2]), rng.random() < 0.3)
        names.append(name)
        world.pods(name, 2, queue=name)
    priorities, most_seen = QueuePriorities(world.engine), 0
    for index in range(60):
        if rng.random() < 0.4 and (pods := [name for _, name in world.objects["Pod"]]):
            world.delete(rng.choice(pods))
        else:
            fields = {"queue": rng.choice([None, "missing", *names]), "namespace": rng.choice("xy")}
            world.pod(f"p{index}", priority=rng.randrange(4), **fields)
        world.step()
        expected = sorted(world.engine.queue_priorities().items(), key=lambda item: (-item[1], item[0]))
        highest, more = priorities.highest(2)
        assert (list(highest.items()), more) == (expected[:2], len(expected[2:]))
        most_seen = max(most_seen, len(expected))
    assert most_seen > 2
