"""Random clusters and events, with every decision checked against the plain rules as it is made."""

import json
import math
from collections import Counter
from itertools import count

from schedpolicy.api.quantity import milli
from schedpolicy.engine.cache.bands import band_of
from schedpolicy.engine.cache.pods import (
    ACTIVE,
    LEAVING,
    OCCUPANCY_BITS,
    PENDING,
    PLACEHOLDER,
    PROMISED,
    RESERVED,
    TERMINATING,
)
from schedpolicy.engine.decisions import Bind, Evict, Nominate
from schedpolicy.simulator.cluster import is_running, key_of, merge
from tests.engine import naive
from tests.engine.acme import DONGLE
from tests.engine.naive import Naive, labels
from tests.engine.world import HOST, World, budget, expression, node, pod, queue, spread, term

APPS = ["web", "db", "job"]
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


def random_node(rng, name):
    tags = {"zone": rng.choice("abc"), "cores": str(rng.choice([2, 8, 32]))}
    return node(
        name,
        rng.choice([2, 4, 4, 8]),
        {key: value for key, value in tags.items() if rng.random() < 0.85},
        rng.choice([[], [], [], [TAINT], [TAINT | {"effect": "PreferNoSchedule"}]]),
        rng.random() < 0.05,
        pods=rng.choice([3, 110, 110]),
        gpu=rng.choice([0, 0, 2]),
    )


def random_term(rng):
    found = term(rng.choice([HOST, HOST, "zone"]), app=rng.choice(APPS))
    selector = {
        "matchExpressions": [expression("app", *rng.choice([["Exists"], ["NotIn", "db"], ["In", "web", "job"]]))]
    }
    scopes = [
        {"namespaces": ["main", "other"]},
        {"namespaceSelector": {}},
        {"namespaceSelector": term("", x="1")["labelSelector"]},
    ]
    return found | rng.choice([{}, {}, {}, {"labelSelector": selector}, *scopes])


def random_constraints(rng, chance):
    options = {
        "nodeSelector": lambda: {"zone": rng.choice("abc")},
        "nodes": lambda: [
            rng.choice(
                [
                    {"matchExpressions": [expression("zone", rng.choice(["In", "NotIn"]), *rng.sample("abc", 2))]},
                    {"matchExpressions": [expression("cores", rng.choice(["Gt", "Lt"]), "8")]},
                    {"matchExpressions": [expression("zone", rng.choice(["Exists", "DoesNotExist"]))]},
                    {"matchFields": [expression("metadata.name", rng.choice(["In", "NotIn"]), "n1")]},
                ]
            )
            for _ in range(rng.randint(1, 2))
        ],
        "tolerations": lambda: [rng.choice([TAINT, {"operator": "Exists"}, TAINT | {"value": "b"}])],
        "near": lambda: [random_term(rng) for _ in range(rng.choice([1, 1, 2]))],
        "avoid": lambda: [random_term(rng)],
        "prefer_avoid": lambda: [(10, random_term(rng))],
        "ports": lambda: [{"hostPort": 80, **rng.choice([{}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}])}],
        "requests": lambda: rng.choice([{"gpu": "1"}, {"memory": "6Gi"}]),
        "topologySpreadConstraints": lambda: [
            spread(key, rng.choice([1, 1, 2]), labels={"app": rng.choice(APPS)})
            | rng.choice([{}, {"minDomains": 3}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}])
            for key in rng.sample(["zone", HOST], rng.choice([1, 1, 2]))
        ],
    }
    return {name: make() for name, make in options.items() if rng.random() < chance}


def gang_of(pod):
    return labels(pod).get("schedpolicy.dev/gang")


def phase_of(pod):
    """The pod's phase, or None if it is gone or being deleted."""
    return pod.get("status", {}).get("phase", "Pending") if pod and "deletionTimestamp" not in pod["metadata"] else None


class Chaos(World):
    def __init__(self, rng, chance=0.12, holds=True, gangs=True, plugins=()):
        self.gangs = gangs
        self.rng, self.chance, self.holds, self.names, self.faults = rng, chance, holds, count(), 0.0
        self.retired = Counter()  # by gang, the members that were deleted after they had succeeded
        super().__init__(plugins=plugins)
        self.lingering = True
        self.add(*(random_node(rng, f"n{index}") for index in range(rng.randint(2, 5))))
        self.add(*(self.random_queue(name) for name in "abc"), queue("root", sharing="priority"))
        self.add(budget("web", {"app": "web"}, maxUnavailable=1))

    def put(self, obj):
        old, new = self.objects["Pod"].get(key_of(obj)) if obj["kind"] == "Pod" else None, super().put(obj)
        if old:
            self.count_retired(old, new)
        return new

    def remove(self, kind, key):
        old = self.objects[kind][key]
        super().remove(kind, key)
        if kind == "Pod":
            self.count_retired(old, None)

    def restart(self):
        self.retired.clear()
        return super().restart()

    def count_retired(self, old, new):
        """A member's success outlasts its pod, until the gang has no live member or the scheduler restarts."""
        if phase_of(old) == "Succeeded" and not phase_of(new):
            self.retired[gang_of(old)] += 1
        if self.retired[gang_of(old)] and {"Pending", "Running"}.isdisjoint(map(phase_of, self.members(old))):
            del self.retired[gang_of(old)]

    def random_queue(self, name):
        rng = self.rng
        resources = rng.choice(
            [{}, {"guaranteed": {"cpu": str(rng.randint(1, 5))}}, {"max": {"cpu": str(rng.randint(3, 9))}}]
        )
        parent = rng.choice([None, "a"]) if name != "a" else None
        return queue(name, parent, rng.choice([0, 0, 1]), rng.random() < 0.2, rng.choice(["fifo", "fair"]), **resources)

    def naive(self, pods=None):
        pods = self.objects["Pod"].values() if pods is None else pods
        return Naive(self.objects["Node"].values(), pods, self.objects["Namespace"].values())

    def random_pod(self, name, **fields):
        rng = self.rng
        base = {
            "namespace": rng.choice(["main", "main", "other"]),
            "labels": {"app": rng.choice(APPS)},
            "priority": rng.choice([0, 0, 1, 2, 5]),
            "queue": rng.choice([None, "a", "b", "c"]),
            "owner": rng.choice([None, name, name]),
        }
        if self.config.plugins and "on" not in fields and rng.random() < 0.4:
            base["annotations"] = DONGLE
        return pod(name, rng.choice(["500m", 1, 1, 2, 3]), **base | random_constraints(rng, self.chance) | fields)

    def create_workload(self):
        rng, name = self.rng, f"w{next(self.names)}"
        size, shape, fields = rng.choice([1, 1, 2, 3]), rng.random(), {}
        if shape < 0.3 and self.gangs:
            fields = {"gang": (name, rng.randint(max(size - 1, 1), size))}
        elif shape < 0.4 and self.holds:
            groups = json.dumps([{"name": "x", "minMember": 3, "minResource": {"cpu": "1"}}])
            annotations = {"yunikorn.apache.org/task-groups": groups, "yunikorn.apache.org/task-group-name": "x"}
            fields = {"annotations": annotations, "owner": name}
        template = self.random_pod(name, **fields)
        for index in range(size):
            member = merge(template, {"metadata": {"name": f"{name}-{index}"}})
            if "gang" in fields and rng.random() < 0.3:
                member["spec"] = self.random_pod(name, priority=template["spec"]["priority"])["spec"]
            self.put(member)

    def random_event(self):
        rng, roll, pods = self.rng, self.rng.random(), list(self.objects["Pod"])
        name = f"n{rng.randrange(5)}"
        if roll < 0.45 or not pods:
            self.create_workload()
        elif roll < 0.55:
            self.remove("Pod", rng.choice(pods))
        elif roll < 0.6:
            self.patch("Pod", rng.choice(pods), {"status": {"phase": rng.choice(["Succeeded", "Failed"])}})
        elif roll < 0.65:
            self.patch("Pod", rng.choice(pods), {"metadata": {"deletionTimestamp": self.stamp()}})
        elif roll < 0.7:
            self.patch("Pod", rng.choice(pods), {"metadata": {"labels": {"app": rng.choice(APPS)}}})
        elif roll < 0.73:
            self.put(self.random_pod(f"foreign{next(self.names)}", on=name, schedulerName="other", owner=None))
        elif roll < 0.79:
            self.put(random_node(rng, name))
        elif roll < 0.81 and ("", name) in self.objects["Node"]:
            self.remove("Node", ("", name))
        elif roll < 0.84:
            self.put(self.random_queue(rng.choice("abc")))
        elif roll < 0.86:
            self.put({"kind": "Namespace", "metadata": {"name": "other", "labels": {"x": rng.choice("12")}}})
        elif roll < 0.88:
            self.restart()
        else:
            self.reap(rng.random())

    def reap(self, chance=1.0):
        """Terminating pods go, and controllers replace theirs."""
        leaving = [key for key, each in self.objects["Pod"].items() if "deletionTimestamp" in each["metadata"]]
        for key in leaving:
            if self.rng.random() < chance:
                self.replace(key)
        return leaving

    def step(self):
        attempts = self.engine.trace(self.now, 1, self.look)
        self.binds, self.refused = [], set()  # in this call
        afterwards = [*(seen for seen, _ in attempts[1:]), self.look()]
        for (_, decisions), nominees in zip(attempts, afterwards, strict=False):
            self.check_and_carry_out(decisions, nominees)

    def look(self):
        """Runs before and after each attempt. Returns the node of each pod for which room is kept."""
        return {each.ref[:2]: each.node.name for pods in self.engine.cluster.nominated.values() for each in pods}

    def check_and_carry_out(self, decisions, nominees):
        self.check_gangs_start_whole([each for each in decisions if isinstance(each, Bind)])
        for decision in decisions:
            if isinstance(decision, Bind):
                self.check_bind(decision)
                self.binds.append(decision)
                self.failing_binds = {decision.pod.name} if self.rng.random() < self.faults else set()
            elif isinstance(decision, Evict):
                if decision.preemptor:
                    self.check_preemption(
                        decision, [each for each in decisions if isinstance(each, Nominate)], nominees
                    )
                self.refusing = {decision.victims[0].name} if self.rng.random() < self.faults else set()
                self.refused.update(each.name for each in decision.victims if self.refusing)  # one stops them all
            self.carry_out(decision)

    # The rules, from the stored objects alone

    def ours(self):
        return [each for each in self.objects["Pod"].values() if each["spec"]["schedulerName"] == "schedpolicy"]

    def path(self, pod):
        name, names = labels(pod).get("schedpolicy.dev/queue"), []
        while name:
            names.append(name)
            name = self.spec(name).get("parent")
        return names

    def spec(self, name):
        return self.objects["SchedulingQueue"]["", name]["spec"]

    def cpu(self, name, pods):
        return sum(naive.request(each)["cpu"] for each in pods if name in self.path(each))

    def seen(self, pod, other):
        priority = pod["spec"]["priority"]
        for name in self.path(pod):
            if name not in self.path(other):
                priority = self.spec(name)["priority"]["offset"] + (
                    0 if self.spec(name)["priority"]["fence"] else priority
                )
        return priority

    def members(self, pod):
        gang = gang_of(pod)
        return [each for each in self.ours() if gang and gang_of(each) == gang]

    def lacking(self, members, running):
        done = sum(phase_of(each) == "Succeeded" for each in members) + self.retired[gang_of(members[0])]
        return int(members[0]["metadata"]["annotations"]["schedpolicy.dev/gang-size"]) - running - done

    def failed_binds(self):
        """The pods whose binds have failed in this call, which the engine could not know, as it counted them."""
        stored = ((self.objects["Pod"][each.pod[:2]], each.node) for each in self.binds)
        return [merge(pod, {"spec": {"nodeName": node}}) for pod, node in stored if not is_running(pod)]

    def count_placed(self, members):
        failed = set(map(key_of, self.failed_binds()))
        return sum(is_running(each) or key_of(each) in failed for each in members)

    def check_bind(self, bind):
        """Where an earlier pod's bind has failed, affinity and spread may differ, so only room is checked then."""
        bound = self.objects["Pod"][bind.pod[:2]]
        assert not bound["spec"].get("nodeName")
        if self.failed_binds():
            bound = merge(bound, {"spec": {"affinity": {"podAffinity": None}, "topologySpreadConstraints": None}})
        assert bind.node in self.naive().feasible_nodes(bound)
        neighbours = [each for each in self.ours() if naive.occupies(each) and each["spec"]["nodeName"] == bind.node]
        assert sum(DONGLE.items() <= each["metadata"]["annotations"].items() for each in (bound, *neighbours)) <= 1
        for name in self.path(bound):
            most = milli(self.spec(name)["resources"].get("max", {}).get("cpu", 1000))
            assert self.cpu(name, [bound, *filter(naive.occupies, self.ours())]) <= most

    def check_gangs_start_whole(self, binds):
        if binds and (members := self.members(self.objects["Pod"][binds[0].pod[:2]])):
            assert self.lacking(members, self.count_placed(members) + len(binds)) <= 0

    def check_preemption(self, evict, nominations, places):
        stored = self.objects["Pod"]
        preemptor, victims = stored[evict.preemptor[:2]], [stored[victim[:2]] for victim in evict.victims]
        staying = [each for each in stored.values() if is_running(each) and each not in victims]
        kept = [stored[key] for key in places]
        staying += self.failed_binds()
        for victim in victims:
            assert is_running(victim) and victim["spec"]["schedulerName"] == "schedpolicy"
            own_side = [name for name in self.path(preemptor) if name not in self.path(victim)]
            reclaims = any("guaranteed" in self.spec(name)["resources"] for name in own_side)
            assert self.seen(victim, preemptor) < self.seen(preemptor, victim) + reclaims
            for name in set(self.path(victim)) - set(self.path(preemptor)):
                guaranteed = milli(self.spec(name)["resources"].get("guaranteed", {}).get("cpu", 0))
                ours = [each for each in staying + kept if each["spec"]["schedulerName"] == "schedpolicy"]
                assert self.holds or self.cpu(name, ours) >= guaranteed
            if (members := self.members(victim)) and (
                left := sum(key_of(each) in map(key_of, staying) for each in members)
            ):
                assert self.lacking(members, left) <= 0
        guarded = [each for each in victims if labels(each)["app"] == "web" and key_of(each)[0] == "main"]
        assert len(guarded) <= self.objects["PodDisruptionBudget"]["main", "web"]["status"]["disruptionsAllowed"]
        nominees = [each for each in self.members(preemptor) or [preemptor] if key_of(each) in places]
        assert all(places.get(each.pod[:2]) == each.node for each in nominations)
        # The engine hears of a refused eviction only after the call, and until then counts on that pod's going.
        expected = [each for each in staying if each["metadata"]["name"] not in self.refused]
        assert self.fit_in_some_order(nominees, places, expected)
        if members := self.members(preemptor):
            assert self.lacking(members, self.count_placed(members) + len(nominees)) <= 0

    def fit_in_some_order(self, pods, places, staying):
        return not pods or any(
            places[key_of(first)] in self.naive(staying).feasible_nodes(first)
            and self.fit_in_some_order(
                [each for each in pods if each is not first],
                places,
                [*staying, merge(first, {"spec": {"nodeName": places[key_of(first)]}})],
            )
            for first in pods
        )

    def check_counts(self):
        """Every incremental figure equals a recount."""
        cluster = self.engine.cluster
        self.engine.queue_statuses()
        holds = self.engine._state.holds.by_app.values()
        pods = [*cluster.pods.values(), *(each for hold in holds for each in hold.placeholders)]
        placed = [each for each in pods if each.node]

        def total(some):
            return +sum((Counter(dict(each.info.request)) for each in some), Counter())

        for each in cluster.nodes.by_name.values():
            assert set(each.pods) == {other for other in placed if other.node is each}
            assert +Counter(each.usage.total) == total(each.pods)
            assert +Counter(each.usage.leaving) == total(p for p in each.pods if p.occupancy is TERMINATING)
            for later in (False, True) if cluster.nodes.capacity.get("cpu") else ():
                assert cluster.nodes.room("cpu", later)[each.row] == each.room("cpu", later)
        ours = [each for each in placed if each.info.ours]
        for each in cluster.queues._queues.values():
            assert +Counter(each.usage.total) == total(
                p for p in ours if each in p.queue.path and p.occupancy is not RESERVED
            )
            assert each.pending.total() == sum(p.stage is PENDING and p.queue is each for p in pods)
        for each in cluster.gangs._gangs.values():
            assert set(each.placed) == {p for p in ours if p.gang is each and p.occupancy is ACTIVE}
            assert set(each.pending) == {p for p in pods if p.gang is each and p.stage is PENDING}
        real = [each for each in placed if each.stage is not PLACEHOLDER]
        assert set(cluster.foreign_nominees).union(*cluster.nominated.values()) == {
            each for each in real if each.occupancy is PROMISED
        }
        for key, tally in cluster.topology._tallies.items():
            assert tally == Counter(
                p.node.row << OCCUPANCY_BITS | p.occupancy for p in real if key in cluster.topology.keys_of(p)
            )
        cluster.victim_index.refresh()
        victim_index = {p for p in ours if not p.occupancy & (LEAVING | RESERVED) and p.stage is not PENDING}
        assert victim_index == set(filter(None, cluster.victim_index._pods))
        assert all(cluster.victim_index.codes[p.slot] == cluster.victim_index.bands[band_of(p)] for p in victim_index)
        assert all(cluster.victim_index.rows[p.slot] == p.node.row for p in victim_index)

    def is_plain(self):
        """No room is kept for anyone, of which the twin knows nothing."""
        return not self.engine.cluster.nominated and not self.engine._state.holds.by_app

    def check_nothing_was_missed(self):
        """Waking every pod changes nothing, so no event was overlooked."""
        while self.run().reap():
            pass
        before = len(self.log)
        self.engine.cluster.events.fire_all()
        assert [each for each in self.run().log[before:] if isinstance(each, Bind | Evict)] == []

    def settle(self):
        """Stops the faults, and lets controllers replace every victim until nothing more is evicted."""
        self.faults = 0.0
        for _ in range(60):
            self.run(seconds=20)
            if not self.reap() and (self.engine.next_deadline() or math.inf) > self.now + 70:
                return
        raise AssertionError("preemption does not come to rest")
