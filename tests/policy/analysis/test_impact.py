import random

from schedpolicy.policy.analysis.impact import Running, consequences
from schedpolicy.policy.dryrun.apiserver import Cluster, Refused, create
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from tests.policy import samples
from tests.policy.objects import CLASSES, CLUSTER, bound, policy, workload

POOL_A = {"nodes": {"matchLabels": {"pool": "a"}}}


def running(manifest, policies=(), cluster=CLUSTER):
    """The pod as it is listed, once a scheduler has bound it."""
    stored = create(manifest, policies, cluster).stored
    fields = [{"fieldsV1": {"f:spec": {f"f:{name}": {} for name in manifest["spec"]}}}]
    metadata, spec = stored["metadata"] | {"managedFields": fields}, {"nodeName": "node-a"} | stored["spec"]
    return Running.read({"metadata": metadata, "spec": spec}, Platform())


def test_a_class_that_was_a_default_follows_the_new_default():
    old, new = (bound(policy("a", {"priorityClassNames": {"default": name}})) for name in ("low", "high"))
    assert consequences(running(workload(), old), new, CLASSES)[0].details == ("priority: low (10) -> high (1000)",)
    assert consequences(running(workload(priorityClassName="low"), old), new, CLASSES) == []


def test_the_replacement_is_what_admission_would_make_of_the_original():
    rng, compared = random.Random(6), 0
    cluster = Cluster(Classes(map(PriorityClass.parse, samples.CLASSES)))
    for _ in range(600):
        old, new = (enforced(bound(*(samples.policy(rng, f"p{n}", "main") for n in range(2)), team="a")) for _ in "ab")
        pod = samples.pod(rng, "web", "main")
        try:
            before, after = create(pod, old, cluster), create(pod, new, cluster)
        except Refused:
            continue
        if before.admitted:
            found = running(pod, old, cluster)
            assert consequences(found, old, cluster.classes) == [], pod
            outcomes = [impact.outcome for impact in consequences(found, new, cluster.classes)]
            assert (outcomes == ["denied"]) == (not after.admitted), pod
            if after.admitted and before.stored["spec"] == after.stored["spec"] and not before.edits + after.edits:
                assert outcomes == []
            elif after.admitted and before.stored["spec"]["priority"] != after.stored["spec"]["priority"]:
                assert outcomes == ["changed"]
            compared += 1
    assert compared > 200
