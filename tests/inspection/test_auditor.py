from types import SimpleNamespace

import pytest

from schedpolicy.controller.assessments import NamespaceReport
from schedpolicy.inspection.auditor import Auditor
from schedpolicy.inspection.findings import Workload
from schedpolicy.inspection.risks.ranks import Contender, Laggard, Ranks
from schedpolicy.inspection.world import World
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.scope import Scope
from tests.inspection.test_suggest import pod, thing
from tests.policy.objects import policy

NO_TEMPLATES = SimpleNamespace(items=lambda *_, **__: ())
NO_TOLERATIONS, SPOT = {"tolerations": {"allowed": []}}, [{"key": "spot"}]


def audited(pods, **spec):
    world = World(Scope(Patterns([])), Platform())
    for manifest in (thing("Namespace", "shop"), policy("p", NO_TOLERATIONS, namespaces=["shop"], **spec)):
        world.add(manifest)
    auditor = Auditor(NO_TEMPLATES, world)
    auditor.examine_all("shop", pods)
    return auditor, world.bound("shop")


def test_an_object_that_cannot_be_judged_costs_no_other_and_keeps_a_policy_from_being_called_safe():
    auditor, policies = audited([pod("bad", tolerations=5), pod("good")], enforcement="warn")
    assert (auditor.pods.total(), auditor.caveats[0].startswith("Pod shop/bad could not be judged")) == (1, True)
    assert NamespaceReport.of(auditor, auditor.findings(), policies).risks == {("", "p"): ["not-judged: Pod shop/bad"]}


def test_pods_that_differ_only_in_a_label_that_a_policy_reads_are_told_apart():
    pods = [pod(name, tolerations=SPOT) for name in "abc"]
    for each, tier in zip(pods, ("web", "batch", "web"), strict=True):
        each["metadata"]["labels"] = {"tier": tier, "app": each["metadata"]["name"]}
    auditor, _ = audited(pods, podSelector={"matchLabels": {"tier": "web"}})
    assert sorted(finding.workload.name for finding in auditor.findings()) == ["a", "c"]


def test_a_forged_owner_stays_one_line():
    owner = {"kind": "Deployment", "name": "a\nkubectl delete ns shop", "controller": True}
    assert "\n" not in Workload.of({"metadata": {"namespace": "shop", "ownerReferences": [owner]}}).in_full


@pytest.mark.parametrize(
    ("name", "running", "eventual", "advice"),
    [
        ("other", 0, 100, "first enforce"),
        ("other", 0, 10, "preemptionPolicy: Never"),
        ("other", 0, 9, None),
        ("other", 10, 100, None),
        ("own", 0, 100, None),
    ],
)
def test_a_pod_outranks_only_another_workloads_that_would_rank_as_high(name, running, eventual, advice):
    contender = Contender(Workload("a", "Job", "own"), False, 10, frozenset())
    ranks = Ranks({contender}, {Laggard(Workload("a", "Job", name), running, eventual)})
    assert [advice in risk.text for _, risk in ranks.risks()] == [True] * bool(advice)
