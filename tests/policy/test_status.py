import random

from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.status import StatusTracker
from schedpolicy.policy.store import ObjectId, PolicyStore
from tests.policy import samples
from tests.policy.kit import policy


def namespace(name):
    return {"kind": "Namespace", "metadata": {"name": name}}


def tracking(manifests):
    store = PolicyStore()
    for manifest in manifests:
        store.add(manifest)
    return StatusTracker(store, Scope(Patterns(["exempt"])))


def test_a_policy_on_trial_does_not_mark_the_enforced_one():
    policies = [policy("queues: {required: [q]}", "a"), policy("queues: {denied: [q]}", "b", enforcement="warn")]
    a, b = tracking([*policies, namespace("main"), namespace("exempt")]).statuses().values()
    assert (a.conflicts, a.bound_namespaces) == ([], 1)
    assert str(b.conflicts[0]).startswith("once enforced, in namespace main, a plain pod meets a policy conflict")


def test_only_a_new_spec_is_compiled_again():
    store, manifest = PolicyStore(), policy("queues: {denied: [q]}")
    first = store.add(manifest).after
    assert store.add(manifest | {"status": {"violations": 1}}).binders == []
    assert store.records[ObjectId.of(manifest)].manifest["status"] == {"violations": 1}
    edited = store.add(policy("queues: {denied: [r]}"))
    assert edited.binders == [first, *store.index.policies.values()]
    assert store.remove(*ObjectId.of(manifest)).binders == [edited.after]
    assert not (store.records or store.specs or store.index.policies)


def test_statuses_that_follow_each_change_equal_a_recount():
    rng, tracker, manifests = random.Random(2), tracking([]), {}
    for _ in range(250):
        name, action = f"ns-{rng.randrange(4)}", rng.random()
        if action < 0.2 and manifests:
            tracker.note(tracker.store.remove(*ObjectId.of(manifests.pop(rng.choice(sorted(manifests))))))
        else:
            if action < 0.65:
                manifest = samples.policy(rng, f"p{rng.randrange(4)}", name)
                if "namespaces" in manifest["spec"] and rng.random() < 0.5:
                    manifest["spec"]["namespaceSelector"] = {"matchLabels": {"team": "a"}}
            elif action < 0.9:
                manifest = samples.namespace(rng, name) | {"kind": "Namespace"}
            else:
                metadata = {"name": rng.choice(["low", "normal", "high"])}
                manifest = {"kind": "PriorityClass", "metadata": metadata, "value": rng.choice([10, 100, 1000])}
            manifests[ObjectId.of(manifest)] = manifest
            tracker.note(tracker.store.add(manifest))
        assert tracker.statuses() == tracking(manifests.values()).statuses()
