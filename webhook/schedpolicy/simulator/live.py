"""Reads all that the scheduler knows from a running cluster, as far as the user may."""

import math
import time
from dataclasses import replace
from itertools import pairwise

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import QUEUE, SCHEDULER_NAME, Json
from schedpolicy.engine.config import NODE_ORDERS, Config
from schedpolicy.engine.core import Engine
from schedpolicy.engine.kinds import Kind, Unavailable
from schedpolicy.engine.objects.pod_groups import JOB
from schedpolicy.inspection.live import items_if_permitted
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path, plural
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.simulator.forecast import Snapshot

_ESSENTIAL = ("Node", QUEUE, "Pod")
_UNREAD = ("args", "command", "env", "envFrom", "livenessProbe", "readinessProbe", "startupProbe", "volumeMounts")


class TooManyPods(Exception):
    """The cluster has more pods than the caller would hold in memory."""


def read_config(client: Client, notes: list[str], namespace: str = "") -> Config:
    """Reads the installed scheduler's flags. What may make the result differ from the real one is added to `notes`."""
    found = items_if_permitted(client, "Deployment", namespace, fieldSelector="metadata.name=schedpolicy-scheduler")
    if len(found or ()) != 1 or not found:
        cause = "You may not read" if found is None else "No one Deployment has"
        notes.append(f"{cause} the scheduler's flags, so their defaults are assumed.")
        return Config()
    arguments = found[0]["spec"]["template"]["spec"]["containers"][0].get("args", ())
    flags = list(pairwise(word for argument in arguments for word in argument.split("=", 1)))
    last, plugins = dict(flags), tuple(value for flag, value in flags if flag == "--plugin")
    if "--config" in last:
        notes.append("The scheduler's extenders are not asked.")
    name = last.get("--scheduler-name", SCHEDULER_NAME)
    order = next((each for each in NODE_ORDERS if each == last.get("--node-order")), Config().node_order)
    config = Config(name, order, plugins, exempt_namespaces=last.get("--exempt-namespaces", "kube-system").split(","))
    try:
        return Engine(config).cluster.config
    except UserError:
        notes.append(f"The scheduler's plugins are left out, since they cannot be loaded here: {listing(plugins)}.")
        return replace(config, plugins=())


def read_snapshot(client: Client, config: Config, notes: list[str], max_pods: float = math.inf) -> Snapshot | None:
    """Reads the cluster, unless the user may not list every pod, node and queue. Raises TooManyPods."""
    engine, now = Engine(config), time.time()
    listed: dict[str, list[Json]] = {}
    faults: dict[str, Unavailable | None] = {}
    # As in the scheduler, the engine asks for more kinds once it has seen the pods.
    while wanted := [name for name in dict.fromkeys((*_ESSENTIAL, *engine.kinds)) if name not in listed]:
        for name in wanted:
            listed[name], faults[name] = _items(client, engine.kinds[name], max_pods if name == "Pod" else math.inf)
            if faults[name] is Unavailable.FORBIDDEN and name in _ESSENTIAL:
                return None
            for each in listed[name]:
                engine.update(name, each)
            engine.set_availability(name, faults[name])
        engine.schedule(now, limit=0)
    jobs, fault = (listed[JOB.name], None) if JOB.name in listed else _items(client, JOB)  # for their deadlines
    hidden = [engine.kinds[name] for name in faults if faults[name] is Unavailable.FORBIDDEN]
    if hidden := hidden + [JOB] * (fault is Unavailable.FORBIDDEN):
        notes.append(f"These are left out, since you may not list them: {listing(plural(k.kind) for k in hidden)}.")
    pods, by_uid = listed.pop("Pod"), {job["metadata"]["uid"]: job for job in jobs}
    return Snapshot(config, now, [each for items in listed.values() for each in items], pods, by_uid, faults)


def read_devices(client: Client) -> tuple[list[Json], list[Json]]:
    """The ResourceSlices and the ResourceClaims. The engine asks for them only once one of its pods has a claim."""
    slices = items_if_permitted(client, "ResourceSlice") or []
    claims = items_if_permitted(client, "ResourceClaim") if slices else []
    return ([], []) if claims is None else (slices, claims)


def _trimmed(found: Json) -> Json:
    """Drops the largest parts of an object that the engine never reads."""
    found["metadata"].pop("managedFields", None)
    found["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    if found["kind"] == "Pod":
        for container in (*found["spec"]["containers"], *found["spec"].get("initContainers", ())):
            for field in _UNREAD:
                container.pop(field, None)
    return found


def _items(client: Client, kind: Kind, most: float = math.inf) -> tuple[list[Json], Unavailable | None]:
    """Lists a kind in the first of its versions that is served, or tells why it cannot."""
    group = kind.api_version.rpartition("/")[0]
    for api_version in (kind.api_version, *(f"{group}/{each}" for each in kind.other_versions)):
        try:
            found = []
            for each in client.items(path(kind.kind, api_version=api_version)):
                found.append(_trimmed(each))
                if len(found) > most:
                    raise TooManyPods
            return found, None
        except ApiError as error:
            if error.status == 403:
                return [], Unavailable.FORBIDDEN
            if error.status != 404:
                raise
    return [], Unavailable.NOT_INSTALLED
