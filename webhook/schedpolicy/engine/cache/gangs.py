"""Which gangs there are, and the PodGroups and workloads that give some of them their members and their minimum."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.gang_spec import GangSpec
from schedpolicy.engine.cache.pods import Gang, Pod
from schedpolicy.engine.dirty import Feed
from schedpolicy.engine.kinds import Kind, Unavailable
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.pod_groups import (
    CRON_JOB,
    JOB,
    KUEUE_SIZE,
    UNGROUPED,
    Grouping,
    Source,
    SourceKind,
    TaskGroup,
    shared,
)
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.workloads.gang import Minimum, PodFields, Workload
from schedpolicy.workloads.topology import ANYWHERE, Subgroup, Topology

T = TypeVar("T")
_Key = tuple[str, str, str]  # a kind's name, a namespace and a name; with no kind, a gang's family


class _Object(NamedTuple):
    """What is kept of a workload or PodGroup."""

    workload: Workload | str | None = None  # or why it cannot be read
    topology: Topology | str = ANYWHERE  # or why it cannot be obeyed
    uid: str = ""
    generation: int = 0
    succeeded: int = 0  # a Job's pods
    cron_job: str = ""  # the name of a Job's CronJob


_MISSING = _Object()
_SUBGROUP, _REPLICA = " subgroup", " replica"  # in a key, in place of a kind


class Gangs:
    """Owns the gangs, and what is known of the workloads and PodGroups that pods name.

    A gang exists while it has a member. When an object changes, the pods that it may move to another gang are published
    in `to_resolve`, and the gangs whose needs depend on it are invalidated.
    """

    def __init__(self, watch: Callable[[Kind], None]) -> None:
        self.changed: Feed[Gang] = Feed()  # a member has come, gone or moved, or the minimum has changed
        self.to_resolve: Feed[Pod] = Feed()  # it may now belong to another gang, or to none
        self._watch = watch
        self._gangs: dict[tuple[str, str], Gang] = {}
        self._objects: dict[_Key, _Object] = {}
        self._with_topology = 0  # of those
        self._availability: dict[str, Unavailable | None] = {}  # by kind, once that is known
        self._watched: set[str] = set()  # kinds that need not be asked for again
        self._listed: set[str] = set()  # the kinds of which every object is told
        self._pods_of: dict[_Key, dict[Pod, int]] = {}  # by their options, their subgroups and their replica
        self._gangs_of: dict[_Key, dict[Gang, int]] = {}  # those whose needs depend on it, by how many members say so
        self._outsiders: dict[_Key, dict[tuple[str, str], int]] = {}
        self._outsider_keys: dict[str, list[tuple[_Key, tuple[str, str]]]] = {}  # by uid

    # Pods

    def resolve(self, info: PodInfo, auto: bool) -> PodInfo:
        """Completes a pod's grouping from its PodGroup and its workload. It returns `info` itself if nothing changes.

        A gang label decides the gang, then the PodGroup, then with `auto` the workload. The topology of each object
        holds in any case.
        """
        grouping = written = info.grouping.as_written or info.grouping
        first = written.options[0]
        if first.operator.auto and not (auto or self._with_topology or info.grouping.gang):
            if first.kind_name not in self._watched:
                self._watch(first.kind)
                self._watched.add(first.kind_name)
            if not written.owned or _key(info.namespace, first) in self._objects:  # so nothing can apply
                return info
        found = [(source, self._object(info.namespace, source)) for source in written.options]
        for source, _ in found:
            self._watch(source.kind)
        if written.size_key == KUEUE_SIZE and any(
            isinstance(one.workload, Workload) and one.workload.later for _, one in found
        ):
            grouping = grouping._replace(gang="", size_key="", size=0)  # Kueue counts pods that come only later
        if not grouping.gang or grouping.loose:
            deciding = (each for each in found if self._decides(each[0], auto and not written.opted_out))
            for source, known in islice(deciding, 1):
                grouping = _in_gang_of(source, known.workload, grouping)
        for source, known in reversed(found):
            grouping = _with_topology_of(source, self._topology(info.namespace, source, known, grouping), grouping)
        if not grouping.gang and (grouping.subgroups or any(grouping.topology)):
            grouping = grouping.loosely_with(found[-1][0].family)
        if grouping is not written:
            grouping = shared(grouping._replace(as_written=written))
        if grouping == info.grouping:
            return info
        # A hold belongs to an application, so each Job that holds room for its own pods must be one.
        held = grouping.task_group != written.task_group
        return info._replace(grouping=grouping, application=(grouping.job, "label") if held else info.application)

    def _decides(self, source: Source, auto: bool) -> bool:
        """Whether this object says which gang its pods are in. A PodGroup does wherever its kind is installed."""
        if source.operator.auto:
            return auto and bool(source.operator.read)
        return self._availability.get(source.kind.name, Unavailable.NOT_INSTALLED) is not Unavailable.NOT_INSTALLED

    def _topology(self, namespace: str, source: Source, known: _Object, grouping: Grouping) -> Topology | str:
        """What this object, or else its CronJob, requires of its pods. As a text, it is why they must wait."""
        if known is _MISSING and grouping.owned and source.kind.name in self._listed and source is not grouping.source:
            return f"its {source.kind.kind} {quote(source.member.name)}, which may require a topology, is not seen yet"
        if known.cron_job and known.topology == ANYWHERE:
            return self._objects.get((CRON_JOB.name, namespace, known.cron_job), _MISSING).topology
        return known.topology

    def subgroup(self, namespace: str, name: str) -> Collection[Pod]:
        """The pods of a subgroup, at any stage."""
        return self._pods_of.get((_SUBGROUP, namespace, name), ())

    def replica(self, pod: Pod) -> Collection[Pod]:
        """The pods that have the same `Grouping.replica` as this one, at any stage. Its `hosts` must be above 1."""
        return self._pods_of[_replica_key(pod)]

    def join(self, pod: Pod) -> None:
        """Files a pod under the objects that it names, and counts it in its gang."""
        namespace, grouping = pod.info.namespace, pod.info.grouping
        if grouping.gang:
            if (namespace, grouping.gang) not in self._gangs:
                spec = GangSpec(namespace, grouping.source.family if grouping.source else grouping.gang, self)
                self._gangs[namespace, grouping.gang] = Gang(namespace, grouping.gang, spec)
            pod.gang = self._gangs[namespace, grouping.gang]
            for kind in filter(None, (grouping.source and grouping.source.kind, JOB if grouping.job else None)):
                self._watch(kind)
        self._count(pod, 1)

    def leave(self, pod: Pod) -> None:
        """Undoes `join`. The caller must `tidy` its gang afterwards, unless the pod joins it again."""
        self._count(pod, -1)
        pod.gang = None

    def _count(self, pod: Pod, sign: int) -> None:
        namespace, grouping = pod.info.namespace, pod.info.grouping
        for source in grouping.options:
            _tally(self._pods_of, _key(namespace, source), pod, sign)
        if gang := pod.gang:
            gang.count(pod, sign)
            for subgroup in grouping.subgroups:
                _tally(self._pods_of, (_SUBGROUP, namespace, subgroup.name), pod, sign)
            if grouping.hosts > 1:
                _tally(self._pods_of, _replica_key(pod), pod, sign)
            _tally(self._gangs_of, ("", namespace, gang.spec.family), gang, sign)
            if grouping.source:
                _tally(self._gangs_of, _key(namespace, grouping.source), gang, sign)
            if grouping.job:
                _tally(self._gangs_of, (JOB.name, namespace, grouping.job), gang, sign)

    def tidy(self, gang: Gang) -> None:
        """Forgets a gang that has no member left, and what an ended run has left behind."""
        gang.spec.forget_if_lifeless()
        if not gang.members:
            del self._gangs[gang.namespace, gang.name]

    def set_outsider(
        self, uid: str, namespace: str = "", grouping: Grouping = UNGROUPED, scheduler: str = ""
    ) -> list[Gang]:
        """Notes a pod that would be in a gang, but for its scheduler or its opting out. Returns the gangs affected."""
        families = [
            (each.family, each.member.role) for each in grouping.options if each.kind != JOB and each.operator.read
        ]
        if grouping.gang and not grouping.loose:
            families = [(grouping.gang, grouping.role)]
        old = self._outsider_keys.pop(uid, [])
        new = [(("", namespace, name), (scheduler, role)) for name, role in families]
        if new:
            self._outsider_keys[uid] = new
        if old == new:
            return []
        for sign, entries in ((-1, old), (1, new)):
            for key, who in entries:
                _tally(self._outsiders, key, who, sign)
        return self._invalidated(key for key, _ in (*old, *new))

    @property
    def outsider_uids(self) -> list[str]:
        return list(self._outsider_keys)

    # Objects. Each returns the gangs whose needs may have changed.

    def update(self, source: SourceKind, namespace: str, name: str, raw: Json | None) -> list[Gang]:
        """Stores or forgets a workload or PodGroup, and has the pods that it may affect resolved again."""
        key = (source.kind.name, namespace, name)
        old, new, changed = self._objects.pop(key, _MISSING), _MISSING, []
        if raw is not None:
            new = self._objects[key] = _read(source, raw)
            if source.kind.name not in self._availability:
                changed = self.set_availability(source.kind.name, None, listed=False)
            if new.cron_job:
                self._watch(CRON_JOB)
        self._with_topology += (new.topology != ANYWHERE) - (old.topology != ANYWHERE)
        affected = [key] if _resolved_by(old) != _resolved_by(new) else []
        if source.kind == CRON_JOB and old.topology != new.topology:
            affected = [each for each in self._pods_of if each[:2] == (JOB.name, namespace)]
        for pod in (pod for each in affected for pod in self._pods_of.get(each, ())):
            self.to_resolve.publish(pod)
        return changed if old == new else changed + self._invalidated([key])

    def set_availability(self, kind: str, fault: Unavailable | None, listed: bool = True) -> list[Gang]:
        """Notes whether a kind can be listed. Without `listed`, only some of its objects have been told so far."""
        self._listed = self._listed | {kind} if listed and not fault else self._listed - {kind}
        if kind in self._availability and self._availability[kind] is fault:
            return []
        self._availability[kind] = fault
        for pod in (pod for key, pods in self._pods_of.items() if key[0] == kind for pod in pods):
            self.to_resolve.publish(pod)
        return self._invalidated(key for key in self._gangs_of if key[0] == kind)

    def resolve_all(self) -> None:
        """Has every pod with a workload or PodGroup resolved again, as after a change to a queue's `gangs`."""
        for pod in (pod for pods in self._pods_of.values() for pod in pods if pod.info.grouping.options):
            self.to_resolve.publish(pod)

    def _invalidated(self, keys: Iterable[_Key]) -> list[Gang]:
        gangs = [gang for key in keys for gang in self._gangs_of.get(key, ())]
        for gang in gangs:
            gang.spec.invalidate()
        return gangs

    # What a GangSpec asks

    def minimum(self, namespace: str, source: Source) -> Minimum | str | None:
        workload, kind = self._object(namespace, source).workload, source.kind
        if workload is None:
            fault = self._availability.get(kind.name)
            state = f"cannot be read: {fault}" if fault and fault is not Unavailable.NOT_INSTALLED else "does not exist"
            return f"{kind.kind} {quote(source.member.name)} {state}"
        return workload if isinstance(workload, str) else _minimum(source, workload)

    def job_successes(self, namespace: str, name: str, uid: str) -> int:
        job = self._objects.get((JOB.name, namespace, name), _MISSING)
        return job.succeeded if job.uid == uid else 0

    def generation(self, namespace: str, source: Source) -> int:
        return self._object(namespace, source).generation

    def outsiders(self, namespace: str, family: str) -> Mapping[tuple[str, str], int]:
        return self._outsiders.get(("", namespace, family), {})

    def _object(self, namespace: str, source: Source) -> _Object:
        return self._objects.get(_key(namespace, source), _MISSING)


def lost_with(gang: Gang, evicted: Collection[Pod]) -> Collection[Pod]:
    """The placed members that are of no use once these are evicted: they, and the rest of each broken replica."""
    if all(pod.info.grouping.hosts == 1 for pod in evicted):
        return evicted
    gone = set(evicted)
    staying = Counter(pod.info.grouping.replica for pod in gang.placed if pod not in gone)
    return gone.union(pod for pod in gang.placed if staying[pod.info.grouping.replica] < pod.info.grouping.hosts)


def _read(source: SourceKind, raw: Json) -> _Object:
    metadata, succeeded, generation, cron_job = raw["metadata"], 0, 0, ""
    try:
        generation = int(metadata.get("generation", 0))
        if source.kind == JOB:
            succeeded = int((raw.get("status") or {}).get("succeeded", 0))
            cron_job = PodFields({}, {}, {}, controller_of(metadata) or {}).owner("batch", "CronJob")
        workload: Workload | str = source.operator.read(raw) if source.operator.read else Workload(None)
    except UNREADABLE as error:
        workload = f"{source.kind.kind} {quote(metadata['name'])} cannot be used: {explain(error)}"
    try:
        topology: Topology | str = source.operator.topology(raw)
    except UNREADABLE as error:
        topology = f"the topology of {source.kind.kind} {quote(metadata['name'])} cannot be used: {explain(error)}"
    return _Object(workload, topology, metadata.get("uid", ""), generation, succeeded, cron_job)


def _key(namespace: str, source: Source) -> _Key:
    return source.kind_name, namespace, source.member.name


def _tally(index: dict[_Key, dict[T, int]], key: _Key, item: T, sign: int) -> None:
    """Counts an item in or out under a key, and keeps nothing of what is gone."""
    items = index.setdefault(key, {})
    if total := items.get(item, 0) + sign:
        items[item] = total
    else:
        del items[item]
        if not items:
            del index[key]


def _replica_key(pod: Pod) -> _Key:
    return _REPLICA, pod.info.namespace, "/".join((pod.info.grouping.gang, *pod.info.grouping.replica))


def _minimum(source: Source, workload: Workload) -> Minimum | None:
    if source.member.size and source.operator.resized:
        workload = source.operator.resized(workload, source.member.size)
    return workload.minimum(source.member.role)


def _in_gang_of(source: Source, workload: Workload | str | None, grouping: Grouping) -> Grouping:
    """Puts a pod into the gang that this object gives it, if any. While the object cannot be read, that gang waits."""
    member, role = source.member, source.member.role
    joined = grouping._replace(gang=source.family, source=source, size=0, loose=False)
    if not isinstance(workload, Workload):
        return joined
    if _minimum(source, workload):
        grouping = joined._replace(
            gang=source.family + f"/{role}" * (role in workload.later), hosts=workload.hosts.get(role, 1)
        )
    if (followers := workload.leaders.get(role)) and not grouping.declares_hold:
        own = Subgroup(f"{source.family} job {grouping.job}", Topology(followers.topology_key), exclusive=True)
        hold = (TaskGroup(role, followers.pods),) if member.leads and followers.pods > 1 else ()
        grouping = grouping._replace(subgroups=(*grouping.subgroups, own), task_group=role, task_groups=hold)
    return grouping


def _with_topology_of(source: Source, topology: Topology | str, grouping: Grouping) -> Grouping:
    """Keeps a pod with all the others of this object, if the object asks for that."""
    if isinstance(topology, str):
        return (grouping if grouping.gang else grouping.loosely_with(source.family))._replace(problem=topology)
    if not any(topology):
        return grouping
    return grouping._replace(subgroups=(Subgroup(f"{source.kind.name} {source.family}", topology), *grouping.subgroups))


def _resolved_by(known: _Object) -> object:
    """All of an object that `resolve` reads, so that its pods need a new look only if this changes."""
    if not isinstance(workload := known.workload, Workload):
        return known.topology, known is _MISSING
    later = {role: bool(minimum) for role, minimum in workload.later.items()}
    return known.topology, known.cron_job, bool(workload.first), later, workload.hosts, workload.leaders
