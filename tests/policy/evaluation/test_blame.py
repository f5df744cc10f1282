"""A denial names the policies that the pod breaks, and whoever can cure it."""

import pytest

from schedpolicy.policy.evaluation.evaluate import validate_update
from schedpolicy.policy.objects.parse import Platform, read_update
from tests.policy.crowds import off, pool
from tests.policy.kit import HOME, bound, create, message, pod, policy

FENCES = [
    policy(off("pool", "gpu"), "no-gpu"),
    policy(off("pool", "pci"), "no-pci"),
    policy({"nodes": {"matchLabels": {"zone": "x"}}}, "zone-x"),
]


def named(verdict):
    return {violation.policy.name for violation in verdict.violations}


@pytest.mark.parametrize(
    ("fragment", "culprits"),
    [
        ("nodeSelector: {pool: pci}", {"no-pci"}),
        ("nodeSelector: {pool: pci, zone: z}", {"no-pci", "zone-x"}),
        ({"onNodes": ["pool In pci"]}, {"no-pci"}),
        ({"onNodes": ["pool In gpu,pci"]}, {"no-gpu", "no-pci"}),
        ({"onNodes": ["pool In pci", "zone In z"]}, {"no-pci", "zone-x"}),
        ({"onNodes": ["pool In gpu,other & zone In z"]}, {"zone-x"}),
        ({"onNodes": ["disk Exists & disk DoesNotExist"]}, {"no-gpu", "no-pci", "zone-x"}),
    ],
)
def test_only_the_policies_that_a_pod_contradicts_are_named(fragment, culprits):
    assert named(create(FENCES, fragment).review.verdict) == culprits


def test_a_required_selector_is_not_blamed_for_another_label():
    required = policy("nodeSelectors: {required: {disk: [ssd]}}", "disks")
    assert named(create([*FENCES, required], "nodeSelector: {pool: gpu, disk: ssd}").review.verdict) == {"no-gpu"}


@pytest.mark.parametrize("other", [pool("b"), "nodeSelectors: {default: {pool: b}}"])
def test_a_conflict_names_no_bystander(other):
    text = message(create([*FENCES, policy(pool("a"), "a"), policy(other, "b")]))
    assert "policy conflict between SchedulingPolicy/a and SchedulingPolicy/b" in text
    assert not any(f"/{each['metadata']['name']}" in text for each in FENCES)


def test_an_update_is_not_blamed_on_what_policies_added():
    stored = create(FENCES).stored
    changed = stored | {"spec": stored["spec"] | {"nodeSelector": {"pool": "pci"}}}
    assert named(validate_update(*read_update(stored, changed, HOME.name, Platform()), bound(FENCES))) == {"no-pci"}


def test_an_old_pod_that_fits_no_node_can_still_be_edited():
    terms = {"onNodes": ["pool NotIn pci & pool In pci"]}
    pods = read_update(pod(terms), pod(terms | {"labels": {"a": "b"}}), HOME.name, Platform())
    assert validate_update(*pods, bound(FENCES)).admitted


@pytest.mark.parametrize(
    ("team", "start"),
    [
        (True, "change your team's own NamespaceSchedulingPolicy/urgent: policy conflict between"),
        (False, "an administrator must settle this: policy conflict between"),
    ],
)
def test_a_conflict_says_who_can_settle_it(team, start):
    urgent = policy("priorityClassNames: {default: high}", "urgent", team=team)
    assert message(create([policy("priorityClassNames: {allowed: [low]}"), urgent])).startswith(start)
