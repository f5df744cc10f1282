"""Moves Volcano's PodGroups past `Pending`, so that its controllers create their pods once its scheduler is gone."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.engine.objects.pod_groups import SourceKind
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.scheduler.write_queue import WriteLimits, WriteQueue
from schedpolicy.workloads import volcano

KIND = SourceKind.of(volcano.POD_GROUP).kind


class _Admission(NamedTuple):
    url: str
    patch: Json


class PendingPodGroups:
    """The PodGroups that wait to be admitted. A standby keeps them too, for when it leads."""

    def __init__(self) -> None:
        self._by_uid: dict[str, _Admission] = {}
        self._on_pending: Callable[[str, str], None] = lambda key, uid: None

    def update(self, kind: str, found: Json) -> None:
        self.delete(kind, found)
        if kind == KIND.name and (patch := volcano.admission_patch(found)):
            meta = found["metadata"]
            url = path(KIND.kind, meta["namespace"], meta["name"], api_version=KIND.api_version)
            self._by_uid[meta["uid"]] = _Admission(url, patch)
            self._on_pending(meta["uid"], meta["uid"])

    def delete(self, kind: str, found: Json) -> None:
        if kind == KIND.name:
            self._by_uid.pop(found["metadata"]["uid"], None)

    def retain(self, kind: str, uids: Collection[str]) -> None:
        if kind == KIND.name:
            self._by_uid = {uid: each for uid, each in self._by_uid.items() if uid in uids}

    def admit(self, api: Api, busy: Callable[[], bool]) -> WriteQueue[str]:
        """Returns the queue that admits these, and all that come later."""

        async def write(uid: str) -> None:
            if not (wanted := self._by_uid.get(uid)):
                return
            try:
                # A CRD with a status subresource ignores the first patch.
                if again := volcano.admission_patch(await api.patch(wanted.url, wanted.patch)):
                    await api.patch(f"{wanted.url}/status", again)
            except ApiError as error:
                if error.status not in (404, 409):  # or the watch is about to bring what has become of it
                    raise

        writes = WriteQueue("podgroups", WriteLimits(writers=2, between_writes=0.02), write, busy)
        self._on_pending = writes.add
        for uid in self._by_uid:
            writes.add(uid, uid)
        return writes
