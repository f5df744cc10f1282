"""Which gangs there are, and the PodGroups and workloads that give some of them their members and their minimum."""

from collections import Counter
from collections.abc import Callable, Iterable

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

Key = tuple[str, str, str]  # a kind's name, a namespace and a name; with no kind, a gang's family


class Gangs:
    def __init__(self, watch: Callable[[Kind], None]) -> None:
        self.changed: Feed[Gang] = Feed()  # a member has come, gone or moved, or the minimum has changed
        self.to_resolve: Feed[Pod] = Feed()  # it may now belong to another gang, or to none
        self._watch = watch
        self._gangs: dict[tuple[str, str], Gang] = {}
        self._workloads: dict[Key, Workload | str] = {}  # or why it cannot be read
        self._successes: dict[Key, tuple[str, int]] = {}  # of Jobs: the uid, and status.succeeded
        self._availability: dict[str, Unavailable | None] = {}  # by kind, once that is known
        self._pods_of: dict[Key, dict[Pod, None]] = {}  # those with such an option
        self._gangs_of: dict[Key, Counter[Gang]] = {}  # those whose needs depend on it, with their members that say so
        self._outsiders: dict[Key, Counter[tuple[str, str]]] = {}
        self._outsider_keys: dict[str, list[tuple[Key, tuple[str, str]]]] = {}  # by uid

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
                workload, role = self._workloads.get(_key(info.namespace, source)), source.member.role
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

    def update(self, rule: SourceKind, namespace: str, name: str, raw: Json | None) -> list[Gang]:
        key = (rule.kind.name, namespace, name)
        old = self._workloads.pop(key, None), self._successes.pop(key, None)
        changed = []
        if raw is not None:
            changed = self.set_availability(rule.kind.name, None) if rule.kind.name not in self._availability else []
            try:
                if rule.kind == JOB and (succeeded := int((raw.get("status") or {}).get("succeeded", 0))):
                    self._successes[key] = raw["metadata"].get("uid", ""), succeeded
                self._workloads[key] = rule.operator.read(raw)
            except UNREADABLE as error:
                self._workloads[key] = f"{rule.kind.kind} {quote(name)} cannot be used: {explain(error)}"
        if _gang_roles(old[0]) != _gang_roles(self._workloads.get(key)):
            for pod in self._pods_of.get(key, ()):
                self.to_resolve.publish(pod)
        return (
            changed
            if old == (self._workloads.get(key), self._successes.get(key))
            else changed + self._invalidated([key])
        )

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

    def _invalidated(self, keys: Iterable[Key]) -> list[Gang]:
        gangs = [gang for key in keys for gang in self._gangs_of.get(key, ())]
        for gang in gangs:
            gang.spec.invalidate()
        return gangs

    # What a GangSpec asks

    def minimum(self, namespace: str, source: Source) -> Minimum | str | None:
        workload, kind = self._workloads.get(_key(namespace, source)), source.kind
        if workload is None:
            fault = self._availability.get(kind.name)
            state = f"cannot be read: {fault}" if fault and fault is not Unavailable.NOT_INSTALLED else "does not exist"
            return f"{kind.kind} {quote(source.member.name)} {state}"
        return workload if isinstance(workload, str) else workload.minimum(source.member.role)

    def job_successes(self, namespace: str, name: str, uid: str) -> int:
        known, count = self._successes.get((JOB.name, namespace, name), ("", 0))
        return count if known == uid else 0

    def outsiders(self, namespace: str, family: str) -> Counter[tuple[str, str]]:
        return self._outsiders.get(("", namespace, family)) or Counter()


def _key(namespace: str, source: Source) -> Key:
    return source.kind.name, namespace, source.member.name


def _dependencies(pod: Pod, gang: Gang) -> set[Key]:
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
