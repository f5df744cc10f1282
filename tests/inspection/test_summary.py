import json
import random

from schedpolicy.inspection.summary import summarize, world_of
from schedpolicy.inspection.world import World
from schedpolicy.policy.dryrun.apiserver import Refused, create
from schedpolicy.policy.evaluation.messages import reasons
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.scope import Scope
from tests.policy import kit, samples

NAMESPACE = {"kind": "Namespace", "metadata": {"name": "main", "labels": {"team": "a"}}}


def both(manifests):
    """The cluster's world, the one that a developer gets, and the summary as text."""
    full = World(Scope(Patterns(())), Platform())
    for each in (NAMESPACE, *({"kind": "PriorityClass"} | c for c in samples.CLASSES), *manifests):
        full.add(each)
    text = json.dumps(summarize(full.only("main"), "main", {}))
    own = world_of({"metadata": {"namespace": "main"}, "spec": json.loads(text)})
    for each in (NAMESPACE, *(m for m in manifests if m["kind"] == "NamespaceSchedulingPolicy")):
        own.add(each)
    return full, own, text


def fate(pod, world):
    creation = create(pod, world.bound("main"), world.cluster())
    return creation.stored, reasons(creation.review.verdict), creation.review.warnings


def test_a_pod_fares_the_same_by_the_summary():
    rng, compared = random.Random(3), 0
    for _ in range(80):
        policies = [samples.policy(rng, f"p{n}", "main") for n in range(2)]
        exceptions = [
            samples.exception(rng, f"e{n}", p) for n, p in enumerate(policies) if p["kind"] == "SchedulingPolicy"
        ]
        full, own, _ = both([*policies, *exceptions])
        pod = samples.pod(rng, "web", "main")
        try:
            found = fate(pod, own)
        except Refused:  # its class is left out
            continue
        assert found == fate(pod, full)
        compared += 1
    assert compared > 50


def test_an_invalid_policy_stays_invalid_and_names_no_other_namespace():
    _, own, text = both([kit.policy("priority: {max: 1}", namespaces=["main", "Secret!"], namespacs=["Secret"])])
    assert "Secret" not in text
    assert own.bound("main")[0].invalid
