import sys
from contextlib import suppress
from itertools import count

import gevent
import pytest

from schedpolicy.admission import cpu_limit
from schedpolicy.admission.cpu_limit import CpuLimit, TooCostly
from schedpolicy.pacing.checkpoints import checkpoint, uninterrupted, with_hook
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.objects.parse import Platform
from tests.policy import kit
from tests.policy.objects import CLASSES, bound, policy


@pytest.fixture
def compute(monkeypatch):
    """Stands for work that takes some CPU seconds, with a checkpoint after each tenth."""
    clock = [0.0]
    monkeypatch.setattr(cpu_limit, "UNTIMED_CHECKPOINTS", 2)
    monkeypatch.setattr(cpu_limit, "thread_time", lambda: clock[0])

    def work(seconds):
        for _ in range(round(seconds * 10)):
            clock[0] += 0.1
            checkpoint()
        return "done"

    return work


def test_a_tenants_work_is_ended_at_the_limit_and_an_administrators_is_not(compute):
    limit = CpuLimit()
    with pytest.raises(TooCostly, match="too large to be judged in 3 s"):
        limit.run("tenant", compute, 4)
    assert limit.run("tenant", compute, 2.5) == limit.run("", compute, 4) == "done"
    assert limit.run("tenant", uninterrupted, compute, 4) == "done"


def test_costly_work_lets_other_namespaces_pass_and_its_own_wait(compute):
    limit, finished = CpuLimit(), []

    def review(namespace, seconds):
        limit.run(namespace, compute, seconds)
        finished.append((namespace, seconds))

    gevent.joinall([gevent.spawn(review, *args) for args in (("a", 2), ("a", 0), ("b", 0))], raise_error=True)
    assert finished == [("b", 0), ("a", 2), ("a", 0)]


def test_work_is_not_charged_for_what_others_do_meanwhile(compute):
    limit = CpuLimit()
    reviews = gevent.joinall([gevent.spawn(limit.run, name, compute, 2) for name in "abc"], raise_error=True)
    assert [review.value for review in reviews] == ["done"] * 3


class Enough(Exception):
    pass


def longest_stretch(function, *args):
    """The most function calls between two checkpoints, in the first 300,000. Unlike time, it is the same everywhere."""
    calls, marks = count(), [0]

    def hook():
        marks.append(next(calls))
        if marks[-1] > 300_000:
            raise Enough

    sys.setprofile(lambda frame, event, arg: event == "call" and next(calls))
    try:
        with suppress(Enough):
            with_hook(hook, function, *args)
    finally:
        sys.setprofile(None)
    return max(after - before for before, after in zip(marks, [*marks[1:], next(calls)], strict=True))


KEYS, MANY = [f"k{n}" for n in range(256)], [f"m{n}" for n in range(2000)]
TERMS = {"onNodes": [f"{key} Exists" for key in MANY]}
TOLERATIONS = {"tolerations": [{"key": key} for key in MANY]}
COSTLY = {
    "denied taints": ({"tolerations": {"denied": [{"key": key} for key in KEYS]}}, TOLERATIONS),
    "required taints": ({"tolerations": {"required": [{"key": key} for key in KEYS]}}, TOLERATIONS),
    "selectors": ({"nodeSelectors": {"denied": {key: ["a"] for key in KEYS}}}, TERMS),
    "required selectors": ({"nodeSelectors": {"required": {key: ["a"] for key in KEYS}}}, TERMS),
    "nodes": ({"nodes": {"matchLabels": dict.fromkeys(KEYS, "a")}}, TERMS),
    "node names": ({"nodeNames": {"allowed": KEYS}}, {"onNodes": [f"metadata.name In {key}" for key in MANY]}),
    "terms": (
        {"podAffinities": {"denied": [{"topologyKey": key} for key in KEYS]}},
        {"withPods": [{"topologyKey": key} for key in MANY]},
    ),
    "a RuntimeClass": ({}, TOLERATIONS | {"runtimeClassName": "r"}),
}
MOST_CALLS = 30_000


@pytest.mark.parametrize("name", COSTLY)
def test_a_huge_pod_under_a_huge_policy_keeps_reaching_checkpoints(name):
    rules, pod = COSTLY[name]
    cluster = Cluster(CLASSES, {"r": {"scheduling": {}}})
    assert longest_stretch(preview, kit.pod(pod), "main", bound(policy("a", rules)), cluster) < MOST_CALLS


def test_so_does_the_validation_of_a_huge_policy():
    huge = policy("a", {"nodeSelectors": {"allowed": dict.fromkeys(KEYS[:40], KEYS)}})
    assert longest_stretch(policy_problems, huge, Platform()) < MOST_CALLS
