"""Admission and status under many policies, in CPU time and with no API server. Every result is checked."""

import argparse
import time
from collections.abc import Callable, Iterable, Mapping
from statistics import median

from schedpolicy.api.names import Json
from schedpolicy.policy.dryrun import apiserver
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.status import PolicyStatus, StatusTracker
from schedpolicy.policy.store import PolicyStore
from schedpolicy.policy.variables import Namespace
from tests.policy import crowds, kit

Crowd = Callable[[int], tuple[list[Json], Json, str]]
TEAM_POLICIES = 119


def cpu(action: Callable[[], object]) -> float:
    began = time.process_time()
    action()
    return time.process_time() - began


def admission_seconds(manifests: list[Json], pod: Json, expected: str) -> float:
    """Both mutating calls, the validating one, and the words of a denial."""
    policies, cluster = kit.bound(manifests), apiserver.Cluster(Classes(kit.CLASSES))

    def admit() -> None:
        creation = apiserver.create(pod, policies, cluster)
        if kit.outcome(creation) != expected or not (creation.admitted or kit.message(creation)):
            raise SystemExit(f"the pod should be {expected}")

    runs = [cpu(admit)]
    while sum(runs) < 1:
        runs.append(cpu(admit))
    return median(runs)


def report_growth(what: str, cases: Mapping[str, Crowd], few: int, many: int) -> None:
    print(f"\n| {what} | {few} | {many} | ratio, for {many // few} times as many |\n|---|---|---|---|")
    for name, crowd in cases.items():
        small, large = (admission_seconds(*crowd(count)) * 1000 for count in (few, many))
        print(f"| {name} | {small:.1f} ms | {large:.1f} ms | {large / small:.1f} |", flush=True)


def report_ordinary() -> None:
    limits = {"priorityClassNames": {"allowed": ["low", "normal"]}} | crowds.taints("allowed", "t1")
    tenants = limits | crowds.pool("a") | {"priorityClassNames": {"allowed": ["low", "normal"], "default": "low"}}
    cases = {
        "one policy": ([kit.policy(limits)], crowds.tolerating("t1"), "admitted"),
        "one with a default and `nodes`": ([kit.policy(tenants)], crowds.tolerating("t1"), "admitted"),
        "the same, denied": ([kit.policy(tenants)], crowds.tolerating("x"), "denied"),
        "the same, and two alternatives": (
            [kit.policy(tenants), *crowds.grants(2)],
            crowds.tolerating("t1"),
            "admitted",
        ),
    }
    print("\n| an ordinary pod | time |\n|---|---|")
    for name, case in cases.items():
        print(f"| {name} | {admission_seconds(*case) * 1e6:.0f} µs |", flush=True)


def tracking(namespaces: Iterable[Namespace]) -> StatusTracker:
    classes = {each.name: each for each in kit.CLASSES}
    store = PolicyStore(namespaces={each.name: each for each in namespaces}, priority_classes=classes)
    return StatusTracker(store, Scope(Patterns(())))


def apply(tracker: StatusTracker, manifests: Iterable[Json]) -> None:
    for manifest in manifests:
        tracker.note(tracker.store.add(manifest))


def settled(tracker: StatusTracker) -> dict[PolicyId, PolicyStatus]:
    while tracker.busy:
        tracker.advance()
    return tracker.statuses()


def team_seconds(manifests: list[Json], clashing: bool) -> tuple[float, float]:
    """Until a policy for another namespace, which comes with the team's, has its status; and until all have."""
    tracker, other = tracking([kit.HOME, Namespace("other", {})]), kit.policy(crowds.pool("a"), "other", team=True)
    other["metadata"]["namespace"] = "other"
    apply(tracker, [*manifests, other])
    first = cpu(tracker.statuses)
    if tracker.statuses()[PolicyId.of(other)] != PolicyStatus(1, []):
        raise SystemExit("the other namespace's policy should have its status")
    rest = cpu(lambda: settled(tracker))
    if sum(bool(status.conflicts) for status in tracker.statuses().values()) != clashing * len(manifests):
        raise SystemExit("the wrong policies are in conflict")
    return first, first + rest


def report_team() -> None:
    print(f"\n| one team has {TEAM_POLICIES} policies | another's status | the team's own |\n|---|---|---|")
    for name, crowd in crowds.ONE_TEAM.items():
        other, own = team_seconds(*crowd(TEAM_POLICIES))
        print(f"| {name} | {other:.2f} s | {own:.2f} s |", flush=True)


def edit_seconds(count: int) -> tuple[float, float]:
    """For a cold start, and for an edit of every policy. Each has a namespace of its own, which a label selects."""
    tracker = tracking(Namespace(f"team-{n}", {"team": str(n)}) for n in range(count))

    def settle(pool: str) -> float:
        selectors = ({"matchLabels": {"team": str(n)}} for n in range(count))
        manifests = [kit.policy(crowds.pool(pool), f"p{n}", namespaceSelector=s) for n, s in enumerate(selectors)]
        seconds = cpu(lambda: apply(tracker, manifests)) + cpu(tracker.statuses)
        if list(tracker.statuses().values()) != [PolicyStatus(1, [])] * count:
            raise SystemExit("each policy should bind one namespace, with no conflict")
        return seconds

    return settle("a"), settle("b")


def report_edits() -> None:
    print("\n| every policy's status | a cold start | after each is edited | ratio |\n|---|---|---|---|")
    for count in (500, 2000):
        cold, edited = map(median, zip(*(edit_seconds(count) for _ in range(3)), strict=True))
        print(f"| {count:,} policies | {cold:.2f} s | {edited:.2f} s | {edited / cold:.1f} |", flush=True)


def main() -> None:
    parts = {
        "ordinary": report_ordinary,
        "all": lambda: report_growth("`all` policies with `nodes`", crowds.ALL_WITH_NODES, 50, 300),
        "any": lambda: report_growth("policies, half of them `any`", crowds.HALF_ANY, 50, 500),
        "team": report_team,
        "edits": report_edits,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.policies", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="default: all")
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
