"""The toleration operators Gt and Lt, which are newer than any API server that the tests run."""

from itertools import product

import pytest

from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.manifests.schemas import shape_problems
from schedpolicy.policy.dryrun.apiserver import makes_redundant
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.dryrun.repair import repair
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.objects.pod import PolicyPod
from tests.policy.objects import CLUSTER, bound, policy, workload

LARGEST = str(2**63 - 1)


def sla(operator, value):
    return Toleration("sla", operator, value)


@pytest.mark.parametrize(
    ("operator", "own", "tolerated"),
    [("Gt", "5", ["6", LARGEST]), ("Lt", "5", ["0", "4"]), ("Lt", "-1", []), ("Gt", "05", []), ("Gt", "x", [])],
)
def test_it_compares_plain_integers(operator, own, tolerated):
    values = ["", "x", "0", "4", "5", "6", "06", "6.0", LARGEST, str(2**63)]
    assert [v for v in values if sla(operator, own).tolerates(Taint("sla", v, "NoSchedule"))] == tolerated


def test_the_rule_judges_the_taints_that_it_tolerates():
    values = ["", "x", "0", "1", "4", "5", "6", "06", "7", LARGEST]
    for operator, own, listed in product(("Gt", "Lt"), ("-1", "0", "5", LARGEST), (None, "x", "5", "6", "06", "0")):
        entries = [{"key": "sla"} | ({} if listed is None else {"value": listed})]
        tolerated = {value for value in values if sla(operator, own).accepts(value)}
        described = {value for value in tolerated if listed in (None, value)}
        required, allowed, denied = (
            evaluate.satisfies(
                PolicyPod(tolerations=(sla(operator, own),)), bound(policy("p", {"tolerations": {key: entries}}))
            ).admitted
            for key in ("required", "allowed", "denied")
        )
        assert (required, allowed, denied) == (bool(described), listed is None, not described), (operator, own, listed)


def test_an_update_cannot_widen_a_comparison_that_predates_the_policy():
    policies = bound(policy("p", {"tolerations": {"denied": [{"key": "sla"}]}}))
    old = PolicyPod(tolerations=(sla("Gt", "900"),))
    verdict = evaluate.validate_update(old, PolicyPod(tolerations=(*old.tolerations, sla("Gt", "100"))), policies)
    assert [violation.finding for violation in verdict.violations] == ['spec.tolerations has "sla>100"']


def test_a_runtime_class_keeps_a_toleration_beside_a_comparison():
    assert not makes_redundant(sla("Gt", "5").json(), sla("Equal", "x").json())
    assert makes_redundant(sla("Exists", "").json(), sla("Gt", "5").json())


@pytest.mark.parametrize(
    ("entry", "repaired"),
    [({"effect": "NoSchedule"}, sla("Gt", "5")._replace(effect="NoSchedule")), ({"value": "7"}, sla("Equal", "7"))],
)
def test_a_repair_only_narrows_it(entry, repaired):
    policies = bound(policy("p", {"tolerations": {"allowed": [{"key": "sla", "value": "1"}, {"key": "sla"} | entry]}}))
    denied = preview(workload(tolerations=[sla("Gt", "5").json()]), "main", policies, CLUSTER)
    (step,) = repair(denied, lambda changed: preview(changed, "main", policies, CLUSTER).creation.admitted)
    assert step.value == repaired.json()


@pytest.mark.parametrize(("value", "sound"), [("5", True), ("-5", True), ("05", False), ("x", False), ("", False)])
def test_a_manifest_may_compare_with_an_integer(value, sound):
    assert (not shape_problems(workload(tolerations=[sla("Lt", value).json()]))) == sound
