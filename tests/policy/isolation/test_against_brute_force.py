"""`prove` finds a route exactly when trying every pod of a small universe does, and each witness holds."""

from collections import Counter
from itertools import product
from random import Random

import pytest

from schedpolicy.api.selectors import Selector
from schedpolicy.inspection.isolation.proof import Claim, prove
from schedpolicy.inspection.world import World
from schedpolicy.policy import variables
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.evaluate import validate_update
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.parse import Platform, read_update
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.variables import Namespace
from schedpolicy.workloads.built_in import GENERATED
from tests.policy.isolation import universe

SHOP = {"kind": "Namespace", "metadata": {"name": "shop", "labels": {"tier": "t", "team": "web"}}}


def world_of(*manifests):
    world = World(Scope(Patterns([])), Platform())
    for manifest in manifests:
        world.add(manifest)
    return world


def proved(world, names, *, only):
    return prove(Claim(Selector(), Patterns(names), only), world, ())


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = (target or {}) | {name: merged((target or {}).get(name), value) for name, value in patch.items()}
    return {name: value for name, value in result.items() if value is not None}


def assert_witness_holds(route, manifests, node):
    world, name = world_of(*manifests, *route["before"]), route["namespace"]
    policies = enforced(world.bound(name))
    creation = preview(route["witness"], name, policies, world.cluster()).creation
    assert creation.admitted
    old, new = read_update(creation.stored, merged(creation.stored, route["update"] or {}), name, Platform())
    assert validate_update(old, new, policies).admitted
    new = new._replace(node_name=creation.stored["spec"].get("nodeName"))
    assert universe.runs_on(new, node._replace(name=GENERATED) if route["witness"]["kind"] == "DaemonSet" else node)


def reading(world, namespace):
    """What the policies say in a namespace. Brute force tries only one of those that read alike."""
    return tuple(
        (policy.id, policy.exceptions, repr(variables.resolve(world.specs[policy.id]["rules"], namespace)[0]))
        for policy in world.index.bound(namespace)
    )


def compare(seeds, *, future):
    outcomes = Counter()
    for seed in seeds:
        rng = Random(seed)
        raw = universe.some_node(rng)
        manifests, node = [raw, SHOP, *universe.some_policies(rng, vary_namespaces=future)], Node.parse(raw)
        world = world_of(*manifests)
        facts = proved(world, ["pci"], only=True) if future else proved(world, ["shop"], only=False)
        namespaces = [world.namespaces["shop"]]
        if future:
            free = product(sorted({*universe.NAMES} - {"pci", "shop"}), universe.NAMESPACE_LABELS)
            namespaces += (Namespace.parse({"metadata": {"name": name, "labels": labels}}) for name, labels in free)
        distinct = {reading(world, each): each for each in namespaces}.values()
        reachable = any(universe.can_reach(each.name, world.index.bound(each), node) for each in distinct)
        for route in facts["routes"]:
            assert_witness_holds(route, manifests, node)
        # Brute force creates no team policy, so only there may `prove` find more.
        with_team_policy = any(each["kind"] != "Namespace" for route in facts["routes"] for each in route["before"])
        if facts["holds"] is not None:
            assert facts["holds"] is not (reachable or with_team_policy), (seed, manifests, facts)
        outcomes[facts["holds"]] += 1
    return outcomes


@pytest.mark.parametrize(("future", "count"), [(False, 200), (True, 60)], ids=["one namespace", "future namespaces"])
def test_prove_agrees(future, count):
    outcomes = compare(range(count), future=future)
    assert min(outcomes[True], outcomes[False]) > count / 8
    assert outcomes[None] <= count / 100


@pytest.mark.long
@pytest.mark.parametrize("future", [False, True])
def test_prove_agrees_at_length(future):
    outcomes = compare(range(1000, 1600), future=future)
    print(outcomes)
    assert outcomes[None] <= (15 if future else 6)  # of 600; a variable in a new namespace often leaves a doubt
