"""Seeded random trees that mix both kinds of sharing, with gangs, budgets and victims that are created again."""

import math
from collections import Counter
from itertools import takewhile
from random import Random

import pytest

from schedpolicy.engine.cache import bands
from schedpolicy.engine.cache.bands import band_of
from schedpolicy.engine.cache.pods import ACTIVE, PENDING, PROMISED
from schedpolicy.engine.decisions import Bind, Evict
from schedpolicy.engine.preemption.laws import Preemptor
from tests.engine.chaos import Chaos
from tests.engine.naive import labels
from tests.engine.test_properties import churn
from tests.engine.world import World, node, queue

SEEDS = range(20)
NAMES = "abcdef"
GPU = "example.com/gpu"
ROOTS = [{"sharing": "quota"}, {"sharing": "priority"}, {}, {"usageHalfLife": "1m"}]


class Sharing(Chaos):
    def __init__(self, rng, reserving=0.3, **options):
        self.reserving = reserving
        super().__init__(rng, chance=0.02, **options)
        self.add(*map(self.random_queue, NAMES), queue("root", **rng.choice(ROOTS)))
        self.reclaims, self.checked = 0, set()

    def random_queue(self, name):
        rng = self.rng
        guaranteed = {
            key: str(rng.randint(0, 5)) for key in ("cpu", GPU) if rng.random() < (0.7 if key == "cpu" else 0.2)
        }
        options = {
            "guaranteed": (0.8, guaranteed),
            "max": (0.2, {"cpu": str(rng.randint(5, 9))}),
            "sharing": (0.6 if name == "a" else 0.15, rng.choice(["quota", "quota", "quota", "priority"])),
            "minRuntime": (0.1, "40s"),
            "reserveAfter": (self.reserving, "20s"),
        }
        fields = {key: value for key, (chance, value) in options.items() if rng.random() < chance}
        parent = rng.choice([None, *NAMES[: NAMES.index(name)], *"aa"]) if name != "a" else None
        return queue(name, parent, rng.choice([0, 0, 1]), rng.random() < 0.15, rng.choice(["fifo", "fair"]), **fields)

    def random_pod(self, name, **fields):
        ends = self.rng.choice(
            [{}, {"restartPolicy": "Never"}, {"restartPolicy": "Never", "activeDeadlineSeconds": 9000}]
        )
        ends |= {"requests": {GPU: "1"}} if self.rng.random() < 0.2 else {}
        return super().random_pod(name, **{"queue": self.rng.choice([None, *NAMES])} | ends | fields)

    def put(self, obj, *arguments, **options):
        if obj["kind"] == "Node":
            obj["status"]["allocatable"][GPU] = "2"
        return super().put(obj, *arguments, **options)

    def step(self):
        for decision in self.engine.schedule(self.now, limit=0):
            self.carry_out(decision)
        super().step()

    def look(self):
        """Checks the last attempt's eviction, while the engine is as that attempt left it."""
        for evict in self.engine._evictions._open.keys() - self.checked:
            self.checked.add(evict)
            if evict.preemptor:
                self.check_cover(evict)
        self.before = self.placed_units()
        self.pending = {each for each in self.before if each.stage is PENDING}
        self.surplus = {each.gang: each.gang.minimum - each.gang.succeeded for each in self.before if each.gang}

    def check_preemption(self, evict, nominations, places):
        assert evict in self.checked

    def check_cover(self, evict):
        pods = self.engine.cluster.pods
        preemptor = pods[evict.preemptor.uid]
        own = {each for each in self.pending if each is preemptor or (each.gang and each.gang is preemptor.gang)}
        others = [each for each in self.before if (each.owner or each) not in own]
        covers = self.naive_cover(others, self.surplus)
        victims, own_queues = [pods[each.uid] for each in evict.victims], self.names_of(preemptor)
        staying = [each for each in others if (each.owner or each) not in victims]
        for victim in victims:
            late = victim.gang and victim.bound_at > preemptor.since
            assert victim.deleted or late or self.now >= victim.bound_at + victim.queue.min_runtime
            self.reclaims += victim.info.priority >= preemptor.info.priority
            if covers.get(victim) and covers[victim] not in own_queues:
                after = self.naive_cover(staying, self.surplus)
                assert victim.ref in evict.reclaimed and self.top(covers[victim]) == self.top(own_queues[0])
                for name in set(self.names_of(victim)) - set(own_queues):
                    assert self.covered(name, after) >= self.covered(name, covers), "a queue has lost cover"

    def has_budget(self, pod):
        return pod.namespace == "main" and labels(self.objects["Pod"][pod[:2]])["app"] == "web"

    # Cover, straight from the contract

    def placed_units(self):
        nodes = self.engine.cluster.nodes.by_name.values()
        return [pod for each in nodes for pod in each.pods if pod.info.ours and pod.occupancy in (ACTIVE, PROMISED)]

    def names_of(self, pod):
        return self.above(pod.info.queue or "root")

    def above(self, name):
        return ["root"] if name == "root" else [name, *self.above(self.spec(name).get("parent", "root"))]

    def by_quota(self, name):
        said = [self.spec(each)["sharing"] for each in self.above(name) if "sharing" in self.spec(each)]
        return said[0] == "quota" if said else any(map(self.own_guarantee, NAMES))

    def children(self, name):
        return [each for each in NAMES if self.spec(each).get("parent", "root") == name and self.by_quota(each)]

    def top(self, name):
        """The topmost queue of those that share by quota with this one, or None."""
        top = ([None, *takewhile(self.by_quota, self.above(name))])[-1]
        unsaid = top == "root"
        while unsaid and "sharing" not in self.spec(top) and len(self.children(top)) == 1:
            (child,) = self.children(top)
            if self.own_guarantee(child) and "sharing" not in self.spec(child):
                break
            top = child
        return top if top in self.above(name) else None

    def top_of(self, pod):
        return self.top(pod.info.queue) if pod.info.queue else self.spec("root").get("sharing") == "quota" and "root"

    def own_guarantee(self, name):
        own = self.spec(name)["resources"].get("guaranteed", {})
        amounts = {key: int(value) * (1000 if key == "cpu" else 1) for key, value in own.items()}
        return amounts if any(amounts.values()) else {}

    def guarantee(self, name):
        return Counter(self.own_guarantee(name)) | sum(map(self.guarantee, self.children(name)), Counter())

    def listed(self, name):
        return set(self.own_guarantee(name)).union(*map(self.listed, self.children(name)))

    def judged(self, members, top):
        total = sum((Counter(dict(pod.info.request)) for pod in members), Counter())
        listed = Counter({key: total[key] for key in self.listed(top) if total[key]})
        return Counter({GPU: listed[GPU]}) if listed[GPU] else listed

    def covered(self, name, covers):
        """What a queue covers, by the answer of `naive_cover`."""
        return sum((amount for by, amount in covers.units if name in self.above(by)), Counter())

    def naive_cover(self, pods, minimums):
        """By pod, the lowest queue that covers it. Who is in line is the engine's word."""
        families, units, covers = {}, [], Covers()
        line = [list(unit.pods) for unit in self.engine.cluster.quota._place_keys]
        for pod in sorted(pods, key=lambda pod: (pod.owner is not None, pod.since, pod.name)):
            if top := self.top_of(pod):
                families.setdefault(((pod.owner or pod).gang or pod.owner or pod, top), []).append(pod)
        for (gang, top), members in families.items():
            further = [pod for pod in members if not pod.owner][max(minimums.get(gang, len(members)), 1) :]
            minimum = [pod for pod in members if pod not in further]
            units += [(top, minimum, None), *((top, [pod], minimum) for pod in further)]
        units += [(self.top_of(members[0]), members, None) for members in line]

        def home(top, members):
            request = self.judged(members, top)
            return next((name for name in self.names_of(members[0]) if self.guarantee(name) & request), None)

        def age(members, in_home):
            placed = math.inf if members in line else (members[0].owner or members[0]).since
            waits = [self.spec(name).get("reserveAfter") for name in self.names_of(members[0])]
            created = max(pod.info.created for pod in members)
            return min(placed, created + 1) if in_home and any(waits) and placed >= created + 20 else placed

        def turn(unit, name):
            top, members, minimum = unit
            priority, path = min(pod.info.priority for pod in members + (minimum or [])), self.names_of(members[0])
            for each in (self.spec(each)["priority"] for each in path[: path.index(name)]):
                priority = each["offset"] + (0 if each["fence"] else priority)
            time = max(age(each, home(top, each) == name) for each in (members, minimum or members))
            return -priority, time, minimum is not None, min((pod.owner or pod).name for pod in members)

        def cover(name, top):
            used = sum((cover(child, top) for child in self.children(name)), Counter())
            below = [unit for unit in units if unit[0] == top != name and name in self.names_of(unit[1][0])]
            wanted = Counter()  # by those in line
            for _, members, minimum in sorted(below, key=lambda unit: turn(unit, name)):
                request = self.judged(members, top)
                fits = all((used + wanted + request)[key] <= self.guarantee(name)[key] for key in request)
                if members in line:
                    wanted += request if home(top, members) == name else Counter()
                elif request and fits and members[0] not in covers and (not minimum or minimum[0] in covers):
                    used += request
                    covers.update(dict.fromkeys(members, name))
                    covers.units.append((name, request))
            return used

        for top in {top for top, _, _ in units}:
            cover(top, top)
        return covers


class Covers(dict):
    def __init__(self):
        self.units = []  # each covered unit's queue and request


@pytest.mark.parametrize("seed", SEEDS)
def test_cover_equals_a_naive_recount(seed):
    world = Sharing(Random(seed))
    world.faults = 0.1
    for _ in churn(world):
        world.check_counts()
        pods = world.placed_units()
        minimums = {pod.gang: pod.gang.minimum - pod.gang.succeeded for pod in pods if pod.gang}
        assert {pod: pod.cover.by.name for pod in pods if pod.cover and pod.cover.by} == world.naive_cover(
            pods, minimums
        )


def test_evictions_come_to_rest_and_no_queue_loses_cover_to_another():
    reclaims = 0
    for seed in SEEDS:
        world = Sharing(Random(1000 + seed), holds=seed % 3 == 0)
        list(churn(world, 60))
        world.settle()
        reclaims += world.reclaims
    assert reclaims > 15


@pytest.mark.parametrize("seed", SEEDS)
def test_no_event_that_could_place_a_pod_is_overlooked(seed):
    world = Sharing(Random(seed), reserving=0, gangs=False, holds=False)
    for _ in churn(world):
        while world.run().reap():
            pass
        if not world.engine.cluster.nominated:  # a reclaim that waits for a minRuntime checks its plan only when due
            world.check_nothing_was_missed()


@pytest.mark.parametrize(
    "seed", [*range(5), 1031, 1044, 1053, 1054, 1059, 1065, 2079, 2082, 2083, 2094, 3004, 5285, 7202]
)
def test_nothing_is_bound_and_evicted_with_no_event_between(seed):
    world = Sharing(Random(seed), holds=False)
    for _ in range(12):
        for _ in range(6):  # the more that happens at once, the more the order decides
            world.random_event()
        seen, bound = len(world.log), set()
        for decision in world.run().log[seen:]:
            if isinstance(decision, Bind):
                bound.add(decision.pod)
            elif isinstance(decision, Evict):
                # A budget that allows one more disruption, since another of its pods has started, is an event.
                budgeted = any(map(world.has_budget, bound)) and any(map(world.has_budget, decision.victims))
                assert budgeted or bound.isdisjoint(decision.victims)
        world.run(seconds=world.rng.choice([1, 30]))


def test_a_backfill_never_delays_a_reservation():
    """Every job has a deadline and one priority, so each reservation must start by the time that was first promised."""
    backfills = kept = 0
    for seed in SEEDS:
        rng = Random(seed)
        limit = {"max": {"cpu": "10"}} if seed % 2 else {}
        world = World(*(node(f"n{index}", 4) for index in range(3)), queue("all", reserveAfter="1m", **limit))
        world.queue("a", "all").queue("b", "all")
        promised, ends = {}, {}
        for tick in range(80):
            size, cpu = rng.choice([(1, 1), (1, 1), (1, 2), (1, 4), (2, 4), (3, 3)])
            deadline = 30 * rng.randint(1, 20)
            fields = {"restartPolicy": "Never", "activeDeadlineSeconds": deadline, "terminationGracePeriodSeconds": 0}
            if rng.random() < 0.5:
                world.pods(f"j{tick}", size, cpu, queue=rng.choice("ab"), gang=(f"j{tick}", size), **fields)
            for name in [name for name, end in ends.items() if end <= world.now]:
                world.delete(name)
                del ends[name]
            seen = len(world.log)
            for bind in [each for each in world.run().log[seen:] if isinstance(each, Bind)]:
                name, limit = bind.pod.name, world.get(bind.pod.name)["spec"]["activeDeadlineSeconds"]
                ends[name] = world.now + rng.choice([limit, limit, 30])
                backfills += any(each.node.name == bind.node for each in world.engine.cluster.reserved)
                kept += promised.pop(name, None) is not None
            for pod in world.engine.cluster.reserved:
                promised[pod.name] = min(promised.get(pod.name, math.inf), pod.expected_start)
            assert all(start > world.now for start in promised.values()), seed
            world.now += 30
        assert not world.decisions(Evict)
    assert backfills > 20
    assert kept > 60


@pytest.mark.parametrize("seed", range(8))
def test_a_band_is_judged_as_its_sample_is(seed, monkeypatch):
    monkeypatch.setattr(bands, "_FEW", 0)
    world = Sharing(Random(seed), holds=False)
    world.add(*(node(f"large-{index}", 16) for index in range(3)))
    for _ in churn(world):
        cluster, index = world.engine.cluster, world.engine.cluster.victim_index
        cluster.quota.refresh()
        index.refresh()
        placed = [each for each in index._pods if each]
        for pod in placed[:6]:
            preemptor = Preemptor([pod], cluster.quota, world.now)
            slots = index.where(preemptor.may_evict, preemptor.queues)
            assert [slots[each.slot] for each in placed] == [preemptor.may_evict(band_of(each)) for each in placed]
