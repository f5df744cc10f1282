"""Seeded runs of a few teams on full nodes, where nearly every event sets off a reclaim, a swap or a move in line."""

from random import Random

import pytest

from schedpolicy.engine.decisions import Bind, Evict
from tests.engine.world import World, node

GPU = "nvidia.com/gpu"


class Teams(World):
    """Every pod has a controller, so a victim comes straight back, and a circle of evictions never comes to rest."""

    def __init__(self, seed):
        self.rng = rng = Random(seed)
        super().__init__(*(node(f"n{index}", 8, **{GPU: 4}) for index in range(3)))
        self.queue("root", **rng.choice([{}, {"reserveAfter": "1m"}, {"reserveAfter": "1m", "usageHalfLife": "5m"}]))
        self.queue("dept", ordering=rng.choice(["fifo", "fair"]), fence=rng.random() < 0.2)
        for name in "abc":
            guaranteed = {GPU: str(rng.choice([2, 4, 4, 6]))} | ({"cpu": "2"} if rng.random() < 0.3 else {})
            self.queue(name, rng.choice([None, "dept"]), rng.choice([0, 0, 1]), guaranteed=guaranteed)
        self.jobs, self.calls = 0, []

    def random_event(self):
        rng, pods = self.rng, [name for _, name in self.objects["Pod"]]
        if pods and rng.random() < 0.35:
            job = rng.choice(pods).partition("-")[0]
            self.delete(*(name for name in pods if name.partition("-")[0] == job))
            return
        self.jobs += 1
        name, (count, gpus) = f"j{self.jobs}", rng.choice([(1, 0), (1, 1), (1, 1), (3, 1), (1, 2), (1, 4), (2, 2)])
        fields = {"queue": rng.choice([*"aabbcc", None]), "priority": rng.choice([0, 0, 0, 1]), "owner": name}
        fields |= {"gang": (name, count)} if count == 2 else {}
        fields |= {"restartPolicy": "Never"} if rng.random() < 0.8 else {}
        self.pods(name, count, 1, requests={GPU: str(gpus)}, **fields)

    def saved(self):
        return {pod: pod.node for pod in self.engine.cluster.reserved}

    def step(self):
        seen = len(self.log)
        super().step()
        self.calls.append(self.log[seen:])

    def instants(self, count=30):
        """Yields what follows each batch of events: the decisions of each call of `schedule`."""
        for _ in range(count):
            self.run(seconds=self.rng.choice([1, 20, 70]))
            for _ in range(self.rng.choice([1, 1, 4])):
                self.random_event()
            self.calls = []
            yield self.run().calls


@pytest.mark.parametrize("seed", [*range(8), 29, 80, 251, 261, 292, 320, 323, 345, 1084, 2104, 2175, 2288, 3031])
def test_evictions_come_to_rest_and_take_nobody_who_was_just_bound(seed):
    """Another eviction is an event too: it changes a queue's usage, and its victim comes back as a new pod."""
    for calls in Teams(seed).instants():
        bound = set()
        for decisions in calls:
            bound |= {each.pod for each in decisions if isinstance(each, Bind)}
            if victims := [victim for each in decisions if isinstance(each, Evict) for victim in each.victims]:
                assert bound.isdisjoint(victims)
                bound.clear()


@pytest.mark.parametrize("seed", [*range(100, 108), 2002, 2006, 2022, 3021, 4017])
def test_no_event_that_could_place_a_pod_is_overlooked(seed):
    world = Teams(seed)
    for _ in world.instants(20):
        seen, saved = len(world.log), world.saved()
        world.engine.cluster.events.fire_all()
        decisions = [each for each in world.run().log[seen:] if isinstance(each, Bind | Evict)]
        # Only the periodic retry moves a reservation to other nodes that have become better, which frees its room.
        assert decisions == [] or (world.saved().keys() == saved.keys() and world.saved() != saved)
