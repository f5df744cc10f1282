"""Which gangs there are, and the PodGroups and workloads that give some of them their members and their minimum."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.gang_spec import GangSpec
from schedpolicy.engine.cache.pods import Gang, Pod
from schedpolicy.engine.dirty import Feed
from schedpolicy.engine.kinds import Kind, Unavailable
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.pod_groups import JOB, UNGROUPED, Grouping, Source, SourceKind
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.workloads.gang import Minimum, Workload

_Key = tuple[str, str, str]  # a kind's name, a namespace and a name; with no kind, a gang's family


class _Object(NamedTuple):
    """What is kept of a workload or PodGroup."""

    workload: Workload | str | None = None  # or why it cannot be read
    uid: str = ""
    generation: int = 0
    succeeded: int = 0  # a Job's pods


_MISSING = _Object()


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
        self._availability: dict[str, Unavailable | None] = {}  # by kind, once that is known
        self._pods_of: dict[_Key, dict[Pod, None]] = {}  # those with such an option
        self._gangs_of: dict[_Key, Counter[Gang]] = {}  # those whose needs depend on it, with their members that say so
        self._outsiders: dict[_Key, Counter[tuple[str, str]]] = {}
        self._outsider_keys: dict[str, list[tuple[_Key, tuple[str, str]]]] = {}  # by uid

    # Pods

    def resolve(self, info: PodInfo, auto: bool) -> PodInfo:
        """Gives a pod without a gang label the gang of its PodGroup or, with `auto`, of its workload."""
        grouping = info.grouping
        if not grouping.options:
            return info
        gang, chosen = "", None
        for source in grouping.options:
            if source.operator.auto and (not auto or grouping.opted_out):
                break
            self._watch(kind := source.kind)
            if (
                source.operator.auto
                or self._availability.get(kind.name, Unavailable.NOT_INSTALLED) is not Unavailable.NOT_INSTALLED
            ):
                workload, role = self._object(info.namespace, source).workload, source.member.role
                if not isinstance(workload, Workload):
                    gang, chosen = source.family, source
                elif workload.minimum(role):
                    gang, chosen = source.family + f"/{role}" * (role in workload.later), source
                break
        return (
            info
            if (gang, chosen) == (grouping.gang, grouping.source)
            else info._replace(grouping=grouping._replace(gang=gang, source=chosen))
        )

    def join(self, pod: Pod) -> None:
        namespace, grouping = pod.info.namespace, pod.info.grouping
        for source in grouping.options:
            self._pods_of.setdefault(_key(namespace, source), {})[pod] = None
        if not grouping.gang:
            return
        if (gang := self._gangs.get((namespace, grouping.gang))) is None:
            spec = GangSpec(namespace, grouping.source.family if grouping.source else grouping.gang, self)
            gang = self._gangs[namespace, grouping.gang] = Gang(namespace, grouping.gang, spec)
        pod.gang = gang
        gang.count(pod, 1)
        for key in _dependencies(pod, gang):
            self._gangs_of.setdefault(key, Counter())[gang] += 1
        for kind in (grouping.source and grouping.source.kind, JOB if grouping.job else None):
            if kind:
                self._watch(kind)

    def leave(self, pod: Pod) -> None:
        """The caller must `tidy` its gang afterwards, unless the pod joins it again."""
        for key in (_key(pod.info.namespace, source) for source in pod.info.grouping.options):
            del self._pods_of[key][pod]
            if not self._pods_of[key]:
                del self._pods_of[key]
        if gang := pod.gang:
            gang.count(pod, -1)
            pod.gang = None
            for key in _dependencies(pod, gang):
                adjust(self._gangs_of[key], gang, -1)
                if not self._gangs_of[key]:
                    del self._gangs_of[key]

    def tidy(self, gang: Gang) -> None:
        gang.spec.forget_if_lifeless()
        if not gang.members:
            del self._gangs[gang.namespace, gang.name]

    def set_outsider(
        self, uid: str, namespace: str = "", grouping: Grouping = UNGROUPED, scheduler: str = ""
    ) -> list[Gang]:
        """Notes a pod that would be in a gang, but for its scheduler or its opting out. Returns the gangs affected."""
        families = [(grouping.gang, grouping.role)] if grouping.gang else []
        families += [(each.family, each.member.role) for each in grouping.options if each.kind != JOB]
        old, new = (
            self._outsider_keys.pop(uid, []),
            [(("", namespace, name), (scheduler, role)) for name, role in families],
        )
        if new:
            self._outsider_keys[uid] = new
        if old == new:
            return []
        for sign, entries in ((-1, old), (1, new)):
            for key, who in entries:
                adjust(self._outsiders.setdefault(key, Counter()), who, sign)
                if not self._outsiders[key]:
                    del self._outsiders[key]
        return self._invalidated(key for key, _ in (*old, *new))

    @property
    def outsider_uids(self) -> list[str]:
        return list(self._outsider_keys)

    # Objects. Each returns the gangs whose needs may have changed.

    def update(self, source: SourceKind, namespace: str, name: str, raw: Json | None) -> list[Gang]:
        key = (source.kind.name, namespace, name)
        old, new, changed = self._objects.pop(key, _MISSING), _MISSING, []
        if raw is not None:
            new = self._objects[key] = _read(source, raw)
            if source.kind.name not in self._availability:
                changed = self.set_availability(source.kind.name, None)
        if _gang_roles(old.workload) != _gang_roles(new.workload):
            for pod in self._pods_of.get(key, ()):
                self.to_resolve.publish(pod)
        return changed if old == new else changed + self._invalidated([key])

    def set_availability(self, kind: str, fault: Unavailable | None) -> list[Gang]:
        if kind in self._availability and self._availability[kind] is fault:
            return []
        self._availability[kind] = fault
        for pod in (pod for key, pods in self._pods_of.items() if key[0] == kind for pod in pods):
            self.to_resolve.publish(pod)
        return self._invalidated(key for key in self._gangs_of if key[0] == kind)

    def resolve_all(self) -> None:
        for pod in (pod for pods in self._pods_of.values() for pod in pods):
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
        return workload if isinstance(workload, str) else workload.minimum(source.member.role)

    def job_successes(self, namespace: str, name: str, uid: str) -> int:
        job = self._objects.get((JOB.name, namespace, name), _MISSING)
        return job.succeeded if job.uid == uid else 0

    def generation(self, namespace: str, source: Source) -> int:
        return self._object(namespace, source).generation

    def outsiders(self, namespace: str, family: str) -> Counter[tuple[str, str]]:
        return self._outsiders.get(("", namespace, family)) or Counter()

    def _object(self, namespace: str, source: Source) -> _Object:
        return self._objects.get(_key(namespace, source), _MISSING)


def _read(source: SourceKind, raw: Json) -> _Object:
    metadata, succeeded, generation = raw["metadata"], 0, 0
    try:
        generation = int(metadata.get("generation", 0))
        if source.kind == JOB:
            succeeded = int((raw.get("status") or {}).get("succeeded", 0))
        workload: Workload | str = source.operator.read(raw)
    except UNREADABLE as error:
        workload = f"{source.kind.kind} {quote(metadata['name'])} cannot be used: {explain(error)}"
    return _Object(workload, metadata.get("uid", ""), generation, succeeded)


def _key(namespace: str, source: Source) -> _Key:
    return source.kind.name, namespace, source.member.name


def _dependencies(pod: Pod, gang: Gang) -> set[_Key]:
    namespace, grouping = pod.info.namespace, pod.info.grouping
    keys = {("", namespace, gang.spec.family)}
    if grouping.source:
        keys.add(_key(namespace, grouping.source))
    if grouping.job:
        keys.add((JOB.name, namespace, grouping.job))
    return keys


def _gang_roles(workload: Workload | str | None) -> object:
    """Equal for workloads that put the same pods into the same gangs."""
    if not isinstance(workload, Workload):
        return None
    return bool(workload.first), {role: bool(minimum) for role, minimum in workload.later.items()}
