"""A simulated kubelet: on its own nodes, pods become Running, finish when they say so, and go when deleted."""

import sched
import threading
import time
from collections.abc import Callable, Mapping

from schedpolicy.api.names import GROUP, RUN_SECONDS_ANNOTATION, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.kube.client import STRATEGIC, ApiError, Client
from schedpolicy.kube.handlers import ByKey, ObjectKey, Objects
from schedpolicy.kube.paths import path
from schedpolicy.kube.reflector import Reflector

SIMULATED_LABEL = f"sandbox.{GROUP}/simulated"
STOP_SECONDS = 1
ROOM = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
_FINISHED = ("Succeeded", "Failed")


def add_node(
    client: Client,
    name: str,
    labels: Mapping[str, str] | None = None,
    room: Mapping[str, str] | None = None,
    taints: list[Json] | None = None,
) -> None:
    labels = {SIMULATED_LABEL: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
    resources = {**ROOM, **(room or {})}
    status = {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
    client.create(path("Node"), {"metadata": {"name": name, "labels": labels}, "status": status})
    client.patch(path("Node", None, name), {"spec": {"taints": taints}})  # a new node is tainted as not ready


class Kubelet:
    """Follows the bound pods, and takes each through its next step after a short delay, from one thread."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes = Objects()
        self._planned: dict[ObjectKey, set[tuple[str, str]]] = {}
        self._wake = threading.Event()
        self._stopped = False
        self._tasks = sched.scheduler()
        self._reflectors = [
            Reflector(client, "Node", ByKey(self._nodes), labels=SIMULATED_LABEL, period=60),
            Reflector(client, "Pod", ByKey(self._take), fields="spec.nodeName!=", period=60),
        ]

    def start(self) -> "Kubelet":
        for reflector in self._reflectors:
            reflector.start().synced.wait(30)
        threading.Thread(target=self._run, name="kubelet", daemon=True).start()
        return self

    def stop(self) -> None:
        for reflector in self._reflectors:
            reflector.stop()
        self._stopped = True
        self._wake.set()

    def _take(self, key: ObjectKey, found: Json | None) -> None:
        """Plans the next step of a pod that is new or has changed, or forgets one that is gone."""
        if found is None:
            self._planned.pop(key, None)
            return
        metadata, phase = found["metadata"], found["status"].get("phase")
        lasts = metadata.get("annotations", {}).get(RUN_SECONDS_ANNOTATION, "")
        if "deletionTimestamp" in metadata and phase in _FINISHED and not self._is_ours(found):
            self._plan(self._delete, found, STOP_SECONDS)  # nobody else would, and its namespace could never go
        elif "deletionTimestamp" in metadata:
            self._plan(self._remove, found, STOP_SECONDS)
        elif phase == "Pending":
            self._plan(self._start, found, 0.05)  # its node may be as new as the pod
        elif phase == "Running" and lasts.isdecimal():
            self._plan(self._finish, found, float(lasts))

    def _plan(self, step: Callable[[Json], None], pod: Json, delay: float) -> None:
        planned = self._planned.setdefault(ObjectKey.of(pod), set())
        if (mark := (pod["metadata"]["uid"], step.__name__)) not in planned:
            planned.add(mark)
            self._tasks.enter(delay, 0, self._attempt, (step, pod))
            self._wake.set()

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            self._wake.wait(min(self._tasks.run(blocking=False) or 60, 60))

    def _attempt(self, step: Callable[[Json], None], pod: Json) -> None:
        try:
            if (step == self._delete or self._is_ours(pod)) and not self._stopped:
                step(pod)
        except ApiError as error:
            if error.status not in (404, 409, 422):  # the pod is gone, or another has its name
                self._tasks.enter(1, 0, self._attempt, (step, pod))

    def _is_ours(self, pod: Json) -> bool:
        return ObjectKey("", pod["spec"]["nodeName"]) in self._nodes.objects

    def _start(self, pod: Json) -> None:
        self._report(pod, "Running", {"running": {"startedAt": _now()}})

    def _finish(self, pod: Json) -> None:
        self._report(pod, "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": _now()}})

    def _remove(self, pod: Json) -> None:
        if pod["status"].get("phase") not in _FINISHED:
            self._report(pod, "Failed", {"terminated": {"exitCode": 143, "reason": "Error", "finishedAt": _now()}})
        self._delete(pod)

    def _delete(self, pod: Json) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._client.delete(path("Pod", *ObjectKey.of(pod)), options)

    def _report(self, pod: Json, phase: str, state: Json) -> None:
        ready = phase == "Running"
        condition = {"status": str(ready), "lastTransitionTime": _now()}
        container = {"state": state, "ready": ready, "started": ready, "restartCount": 0, "imageID": ""}
        status = {
            "phase": phase,
            "startTime": pod["status"].get("startTime", _now()),
            "conditions": [{"type": kind, **condition} for kind in ("ContainersReady", "Ready")],
            "containerStatuses": [
                {"name": c["name"], "image": c["image"], **container} for c in pod["spec"]["containers"]
            ],
        }
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._client.patch(path("Pod", *ObjectKey.of(pod), "status"), patch, STRATEGIC)


def _now() -> str:
    return format_timestamp(time.time())
