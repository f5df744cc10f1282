"""Reads all that the scheduler knows from a running cluster, as far as the user may."""

import time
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


def read_config(client: Client, notes: list[str]) -> Config:
    """The installed scheduler's flags. What may make it differ from the real one is added to `notes`."""
    found = items_if_permitted(client, "Deployment", fieldSelector="metadata.name=schedpolicy-scheduler")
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
    try:
        return Engine(Config(name, order, plugins)).cluster.config
    except UserError:
        notes.append(f"The scheduler's plugins are left out, since they cannot be loaded here: {listing(plugins)}.")
        return Config(name, order)


def read_snapshot(client: Client, config: Config, notes: list[str]) -> Snapshot | None:
    """None unless the user may list every pod, node and queue. So it has no pod that they could not see anyway."""
    engine, now = Engine(config), time.time()
    listed: dict[str, list[Json] | Unavailable] = {}
    wanted = [*_ESSENTIAL, *engine.kinds]
    while wanted:  # as in the scheduler, the engine asks for more kinds once it has seen the pods
        for name in dict.fromkeys(wanted):
            listed[name] = items = _items(client, engine.kinds[name])
            if items is Unavailable.FORBIDDEN and name in _ESSENTIAL:
                return None
            for each in _found(items):
                engine.update(name, each)
            engine.set_availability(name, _fault(items))
        engine.schedule(now, limit=0)
        wanted = [name for name in engine.kinds if name not in listed]
    jobs = listed[JOB.name] if JOB.name in listed else _items(client, JOB)  # for their deadlines
    kinds = {**engine.kinds, JOB.name: JOB}
    if hidden := [name for name, items in (listed | {JOB.name: jobs}).items() if items is Unavailable.FORBIDDEN]:
        names = ", ".join(dict.fromkeys(plural(kinds[name].kind) for name in hidden))
        notes.append(f"These are left out, since you may not list them: {names}.")
    pods = _found(listed.pop("Pod"))
    objects = [each for items in listed.values() for each in _found(items)]
    by_uid = {job["metadata"]["uid"]: job for job in _found(jobs)}
    return Snapshot(config, now, objects, pods, by_uid, {name: _fault(items) for name, items in listed.items()})


def _found(items: list[Json] | Unavailable) -> list[Json]:
    return items if isinstance(items, list) else []


def _fault(items: list[Json] | Unavailable) -> Unavailable | None:
    return None if isinstance(items, list) else items


def _items(client: Client, kind: Kind) -> list[Json] | Unavailable:
    group = kind.api_version.rpartition("/")[0]
    for api_version in (kind.api_version, *(f"{group}/{each}" for each in kind.other_versions)):
        try:
            found = []
            for each in client.items(path(kind.kind, api_version=api_version)):
                each["metadata"].pop("managedFields", None)  # often most of an object
                found.append(each)
            return found
        except ApiError as error:
            if error.status == 403:
                return Unavailable.FORBIDDEN
            if error.status != 404:
                raise
    return Unavailable.NOT_INSTALLED
