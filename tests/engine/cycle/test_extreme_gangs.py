"""Whatever a tenant writes about gangs, in an annotation or in a workload, costs only its own pods."""

import json
from copy import deepcopy

import pytest

from schedpolicy.engine.decisions import Invalid
from schedpolicy.engine.objects import pod_groups
from tests.engine.cycle.test_workloads import PODS, auto, owner
from tests.engine.world import World, node

TASK_GROUPS = "yunikorn.apache.org/task-groups"
DEEP = "[" * 1000 + "]" * 1000


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        *(
            (f'"{field}": {value}', "nested past the limit")
            for field in ("name", "minMember", "minResource", "nodeSelector", "tolerations", "affinity", "other")
            for value in (DEEP, f'{{"cpu": {DEEP}}}')
        ),
        *((f'"minResource": {{"cpu": {amount}}}', "than any node has") for amount in ("9e99", '"9e99"', '"999Ei"')),
        ('"minResource": {"cpu": 1e308}', "is not a quantity"),
        ('"minResource": {"cpu": "-1"}', "is negative"),
        (f'"name": "{"x" * 9999}"', "more than 253 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_extreme_task_groups_are_named_and_give_no_shield(fields, words):
    annotations = {TASK_GROUPS: f'[{{"name": "g", "minMember": 2, {fields}}}]'}
    world = World(node("a", 2)).pod("bad", 1, annotations=annotations)
    world.pod("bound", 2, on="a", annotations=annotations).pod("urgent", 2, priority=5)
    assert words in world.why("bad")
    assert world.evicted() == ["bound"] and not world.decisions(Invalid)


def test_the_deepest_affinity_is_within_the_limit():
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["x"]}]}
    terms = [{"weight": 1, "podAffinityTerm": {"topologyKey": "rack", "labelSelector": selector}}]
    group = {
        "name": "g",
        "minMember": 1,
        "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}},
    }
    assert World(node("a")).pod("driver", 1, annotations={TASK_GROUPS: json.dumps([group])}).where("driver")


def test_no_long_annotation_is_kept():
    keys = ["scheduling.k8s.io/group-name", "volcano.sh/task-spec", pod_groups.TASK_GROUP_NAME, pod_groups.TIMEOUT]
    keys += [pod_groups.GANG_SIZE, "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/podset-group-name"]
    keys += ["kueue.x-k8s.io/podset-required-topology", "leaderworkerset.sigs.k8s.io/size"]
    world = World(node("a"))
    for key in keys:
        annotations = {"scheduling.k8s.io/group-name": "g", "kueue.x-k8s.io/podset-required-topology": "rack"}
        world.pod(key[-9:], annotations=annotations | {key: "9" * 200_000})
    assert all("9" * 400 not in repr(pod.info.grouping) for pod in world.run().engine.cluster.pods.values())


def leaves(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        yield (*path, key)
        yield from leaves(part, (*path, key))


@pytest.mark.parametrize("kind", PODS)
def test_an_extreme_value_in_any_field_of_a_workload_stops_no_other_pod(kind):
    head, worker = PODS[kind]
    world = auto(cpu=999).pod("head", **head or worker).pods("worker", 4, **worker)
    for place, path in enumerate(leaves(owner(kind)["spec"], ("spec",))):
        for value in (nested(1100), 1e300, -(2**63), 2**63, 1.5, True, "x" * 100_000, {}):
            changed = holder = deepcopy(owner(kind))
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = value
            world.add(changed).run()  # an internal error would fail here
        assert world.pod(f"other-{place}", namespace="other").where(f"other-{place}")
