"""Moves Volcano's PodGroups past `Pending`, so that its controllers create their pods once its scheduler is gone."""

from collections.abc import Callable

from schedpolicy.api.names import Json
from schedpolicy.engine.objects.pod_groups import SourceKind
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.scheduler.views import Kept
from schedpolicy.scheduler.write_queue import WriteLimits, WriteQueue
from schedpolicy.workloads.volcano import POD_GROUP, admission_patch

KIND = SourceKind.of(POD_GROUP).kind

Admission = tuple[str, Json]  # a PodGroup's URL, and its patch


def admission(found: Json) -> Admission | None:
    """Returns the write that a PodGroup waits for, if any."""
    meta, patch = found["metadata"], admission_patch(found)
    return (path(KIND.kind, meta["namespace"], meta["name"], api_version=KIND.api_version), patch) if patch else None


def admit(api: Api, pending: Kept[Admission], busy: Callable[[], bool]) -> WriteQueue[str]:
    """Returns the queue that admits these PodGroups, which a standby has kept, and all that come later."""

    async def write(uid: str) -> None:
        if uid not in pending.values:
            return
        url, patch = pending.values[uid]
        try:
            if again := admission_patch(await api.patch(url, patch)):  # a CRD with a status subresource ignores that
                await api.patch(f"{url}/status", again)
        except ApiError as error:
            if error.status not in (404, 409):  # or the watch is about to bring what has become of it
                raise

    writes = WriteQueue("podgroups", WriteLimits(writers=2, between_writes=0.02), write, busy)
    pending.on_keep = lambda uid: writes.add(uid, uid)
    for uid in pending.values:
        writes.add(uid, uid)
    return writes
