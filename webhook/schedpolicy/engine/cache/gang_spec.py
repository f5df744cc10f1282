"""What a gang's members and their workload declare: how many must start together, in which roles, and where."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.gang_minimum import RunningMinimum, record_of
from schedpolicy.engine.objects.pod_groups import Source
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.workloads.gang import Minimum
from schedpolicy.workloads.topology import Topology


class Needs(NamedTuple):
    """The minimum that is in force for a gang."""

    total: int  # 0 if it is not known
    roles: Mapping[str, int]
    done: Counter[str]  # by role: the members that count without being placed
    problem: str  # why the minimum is not known
    record: str  # for the Binding of each member; see `gang_minimum`


class Context(Protocol):
    """What lies outside the gang."""

    def minimum(self, namespace: str, source: Source) -> Minimum | str | None:
        """The minimum that the workload declares, or as a text why it is not known."""

    def generation(self, namespace: str, source: Source) -> int: ...

    def job_successes(self, namespace: str, name: str, uid: str) -> int: ...

    def outsiders(self, namespace: str, family: str) -> Mapping[tuple[str, str], int]:
        """The pods that would be members, by scheduler and role. One that has opted out has no scheduler."""


class _Origin(NamedTuple):
    run: str  # a Succeeded member of an earlier run does not count
    controller: str
    job: str
    role: str


class GangSpec:
    """Counts what a gang's members declare, and works its `needs` out from that and from their workload.

    Every member that is live or has succeeded is counted once. The needs are kept until a count or the context changes.
    """

    def __init__(self, namespace: str, family: str, context: Context) -> None:
        self._namespace, self.family, self._context = namespace, family, context
        self._sizes: Counter[tuple[int, str]] = Counter()  # with the key in which each is expected
        self._sources: Counter[Source] = Counter()
        self._topologies: Counter[Topology] = Counter()
        self._problems: Counter[str] = Counter()
        self._live: Counter[_Origin] = Counter()
        self._succeeded: Counter[_Origin] = Counter()
        self._retired: Counter[_Origin] = Counter()  # seen to succeed, and deleted since
        self._running = RunningMinimum()
        self._needs: Needs | None = None

    @property
    def needs(self) -> Needs:
        if self._needs is None:
            self._needs = self._work_out()
        return self._needs

    @property
    def topology(self) -> Topology:
        """What the members ask for the whole gang. Of those that disagree, one with a required label wins."""
        return max(self._topologies, default=Topology())

    def other_schedulers(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for (scheduler, _), count in self._context.outsiders(self._namespace, self.family).items():
            found[scheduler] += count * bool(scheduler)
        return +found

    def invalidate(self) -> None:
        self._needs = None

    def count_live(self, info: PodInfo, bound: bool, sign: int, record: str = "") -> None:
        """Counts a member that has not ended. `record` is the annotation that its Binding gave it."""
        grouping = info.grouping
        adjust(self._live, _origin(info), sign)
        adjust(self._sizes, (grouping.size, grouping.size_key), sign)
        adjust(self._topologies, grouping.topology, sign)
        if grouping.source:
            adjust(self._sources, grouping.source, sign)
        if bound:
            self._running.count(grouping.role, record, grouping.size, sign)
        elif grouping.problem:
            adjust(self._problems, grouping.problem, sign)
        self._needs = None

    def count_succeeded(self, info: PodInfo, sign: int) -> None:
        adjust(self._succeeded, _origin(info), sign)
        self._needs = None

    def retire(self, info: PodInfo) -> None:
        self._retired[_origin(info)] += 1
        self._needs = None

    def forget_if_lifeless(self) -> None:
        """Forgets what must not carry over to the gang's next run."""
        self._running.forget_if_stopped()
        if not self._live:
            self._retired.clear()

    def _work_out(self) -> Needs:
        found = [self._context.minimum(self._namespace, source) for source in self._sources]
        declared = max(
            (each for each in found if isinstance(each, Minimum)), key=lambda each: each.total, default=Minimum(0)
        )
        total = max([declared.total, *(size for size, _ in self._sizes)])
        problems = sorted(self._problems) or sorted(each for each in found if isinstance(each, str))
        if not problems and not total:
            problems = [f"no member has {min((key for _, key in self._sizes if key), default='a size')}"]
        done = self._done(declared)
        generation = max((self._context.generation(self._namespace, each) for each in self._sources), default=None)
        minimum = self._running.in_force(Minimum(total, declared.roles), generation, done)
        return Needs(
            minimum.total, minimum.roles, done, problems[0] if problems else "", record_of(minimum, generation)
        )

    def _done(self, declared: Minimum) -> Counter[str]:
        """Counts by role the members that need no place: those that have succeeded, and those that have opted out."""
        runs, done = {origin.run for origin in self._live}, Counter[str]()
        seen = self._succeeded + self._retired
        for origin in {*self._live, *seen}:
            if origin.run in runs:
                told = self._context.job_successes(self._namespace, origin.job, origin.controller) if origin.job else 0
                done[origin.role] += max(seen[origin], told)
        done |= Counter(declared.succeeded)
        for (scheduler, role), count in self._context.outsiders(self._namespace, self.family).items():
            if not scheduler and self._sources and (role in declared.roles or not declared.roles):
                done[role] += count
        return done


def _origin(info: PodInfo) -> _Origin:
    grouping = info.grouping
    run = grouping.source.member.run if grouping.source else ""
    return _Origin(run or info.controller, info.controller, grouping.job, grouping.role)
