"""A simulated cluster with shorthand for its objects, and with requests that can fail or hang."""

from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.config import Config
from schedpolicy.engine.core import Engine
from schedpolicy.engine.decisions import Ask, Bind, Evict, InternalError, Invalid
from schedpolicy.simulator.cluster import RUNNING, Simulation, is_running

START = 1_800_000_000.0
HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def term(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def spread(key, skew=1, when="DoNotSchedule", labels=None, **fields):
    return term(key, **(labels or {"app": "web"})) | {"maxSkew": skew, "whenUnsatisfiable": when, **fields}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node(name, cpu=4, labels=None, taints=None, unschedulable=False, **allocatable):
    room = {"cpu": cpu, "memory": "16Gi", "pods": 110, **allocatable}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, **(labels or {})}},
        "spec": {"taints": taints or [], "unschedulable": unschedulable},
        "status": {"allocatable": {key: str(value) for key, value in room.items()}},
    }


def pod(name, cpu=None, *, on=None, queue=None, gang=None, owner=None, requests=None, ports=(), claims=(), **fields):
    """`fields` are metadata and spec fields, and `near`, `avoid`, `nodes` and their `prefer_` forms for affinities."""
    meta = {"name": name, "namespace": fields.pop("namespace", "main")}
    meta |= {key: dict(fields.pop(key, {})) for key in ("labels", "annotations")}
    if queue:
        meta["labels"]["schedpolicy.dev/queue"] = queue
    if gang:
        meta["labels"]["schedpolicy.dev/gang"], meta["annotations"]["schedpolicy.dev/gang-size"] = gang[0], str(gang[1])
    if owner:
        kind, _, owner_name = owner.rpartition("/")
        version = fields.pop("owner_version", "apps/v1" if kind else "batch/v1")
        reference = {"apiVersion": version, "kind": kind or "Job", "name": owner_name, "uid": owner}
        meta["ownerReferences"] = [reference | {"controller": True}]
    wanted = {key: str(value) for key, value in ({"cpu": cpu} if cpu else {}).items()} | (requests or {})
    container = {"name": "main", "resources": {"requests": wanted}, "ports": list(ports)}
    spec = {"schedulerName": "schedpolicy", "containers": [container]}
    for short, kind in (("nodes", "nodeAffinity"), ("near", "podAffinity"), ("avoid", "podAntiAffinity")):
        if short in fields:
            terms = fields.pop(short)
            spec.setdefault("affinity", {})[kind] = {
                REQUIRED: {"nodeSelectorTerms": terms} if short == "nodes" else terms
            }
        if f"prefer_{short}" in fields:
            inner = "preference" if short == "nodes" else "podAffinityTerm"
            weighted = [{"weight": weight, inner: each} for weight, each in fields.pop(f"prefer_{short}")]
            spec.setdefault("affinity", {}).setdefault(kind, {})[PREFERRED] = weighted
    if claims:
        spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    status = fields.pop("status", RUNNING if on else {})
    return {"kind": "Pod", "metadata": meta, "spec": spec | ({"nodeName": on} if on else {}) | fields, "status": status}


def queue(name, parent=None, offset=0, fence=False, ordering=None, **fields):
    resources = {key: fields.pop(key) for key in ("guaranteed", "max") if key in fields}
    spec = {"priority": {"offset": offset, "fence": fence}, "resources": resources, **fields}
    spec |= {key: value for key, value in (("parent", parent), ("ordering", ordering)) if value}
    return {"kind": "SchedulingQueue", "metadata": {"name": name}, "spec": spec}


def budget(name, labels, **spec):
    meta = {"name": name, "namespace": "main"}
    return {"kind": "PodDisruptionBudget", "metadata": meta, "spec": {"selector": {"matchLabels": labels}, **spec}}


class World(Simulation):
    def __init__(self, *objects, **config):
        self.config = Config(**config)
        super().__init__(self.config, START)
        self.log = []
        self.failing_binds = set()  # pods' names
        self.refusing = set()  # pods whose eviction the API server refuses
        self.lingering = False  # evicted pods stay Terminating
        self.provisioning = True
        self.extender = None  # answers an Ask; without it, they gather in `asks`
        self.asks = []
        self.expects_errors = False
        self.add(*objects)

    def add(self, *objects):
        for obj in objects:
            self.put(obj)
        return self

    def node(self, name, *arguments, **fields):
        return self.add(node(name, *arguments, **fields))

    def pod(self, name, *arguments, **fields):
        return self.add(pod(name, *arguments, **fields))

    def pods(self, prefix, count, *arguments, **fields):
        return self.add(*(pod(f"{prefix}-{index}", *arguments, **fields) for index in range(count)))

    def queue(self, name, *arguments, **fields):
        return self.add(queue(name, *arguments, **fields))

    def key(self, name):
        return next(key for key in self.objects["Pod"] if key[1] == name)

    def get(self, name):
        return self.objects["Pod"][self.key(name)]

    def change(self, name, patch):
        self.patch("Pod", self.key(name), patch)
        return self

    def delete(self, *names):
        for name in names:
            self.remove("Pod", self.key(name))
        return self

    def terminate(self, name, grace=0):
        return self.change(name, {"metadata": {"deletionTimestamp": format_timestamp(self.now + grace)}})

    def finish(self, name, phase="Succeeded"):
        return self.change(name, {"status": {"phase": phase}})

    def restart(self):
        """Starts a new engine, after the old one has written the queues' status as a leader does."""
        queues = self.objects["SchedulingQueue"]
        for name, status in self.engine.queue_statuses().items():
            queues["", name] = queues["", name] | {"status": status.json()}
        self.engine = Engine(self.config)
        for kind, objects in reversed(self.objects.items()):
            for obj in objects.values():
                self.engine.update(kind, obj)
        return self

    def step(self):
        for decision in self.engine.schedule(self.now, limit=1):
            self.carry_out(decision)

    def run(self, seconds=0):
        end = self.now + seconds
        for _ in range(5_000):
            self.step()
            deadline = self.engine.next_deadline()
            if deadline is None or deadline > end:
                self.now = end
                return self
            self.now = max(self.now, deadline)
        raise AssertionError("the engine does not come to rest")

    def carry_out(self, decision):
        self.log.append(decision)
        if isinstance(decision, InternalError):
            if not self.expects_errors:
                raise decision.error
        elif isinstance(decision, Bind) and decision.pod.name in self.failing_binds:
            self.engine.finished(decision, self.now, "the API server said no")
        elif isinstance(decision, Evict) and (refused := [v for v in decision.victims if v.name in self.refusing]):
            self.engine.finished(decision, self.now, "429", refused=refused[0])
        elif isinstance(decision, Ask) and self.extender:
            self.engine.answered(decision, self.now, self.extender(decision))
        elif isinstance(decision, Ask):
            self.asks.append(decision)
        else:
            super().carry_out(decision)

    def evict(self, victim):
        if self.lingering:
            self.patch("Pod", victim[:2], {"metadata": {"deletionTimestamp": self.stamp()}})
        else:
            super().evict(victim)

    def bind_claims(self, keys=None):
        if self.provisioning:
            super().bind_claims(keys)

    # What came of it. Each runs the engine first.

    def placed(self, prefix=""):
        """The nodes of the live pods, by name."""
        pods = self.run().objects["Pod"].items()
        return {name: pod["spec"]["nodeName"] for (_, name), pod in pods if name.startswith(prefix) and is_running(pod)}

    def where(self, name):
        return self.placed().get(name)

    def count(self, *prefixes):
        counts = [len(self.placed(prefix)) for prefix in prefixes]
        return counts if len(counts) > 1 else counts[0]

    def why(self, name):
        """The reason and the message of a pending pod."""
        assert self.where(name) is None
        (condition,) = self.get(name)["status"]["conditions"]
        return f"{condition['reason']}: {condition['message']}"

    def nominated(self, name):
        return self.run().get(name).get("status", {}).get("nominatedNodeName")

    def decisions(self, kind):
        return [decision for decision in self.run().log if isinstance(decision, kind)]

    def evicted(self):
        return sorted(victim.name for decision in self.decisions(Evict) for victim in decision.victims)

    def reported(self):
        return [(each.kind, each.name, each.message) for each in self.decisions(Invalid)]

    def order(self):
        """Opens one slot, and frees it each time that a pod takes it."""
        self.run().node("slot", pods=1)
        taken = []
        while holders := [name for name, place in self.placed().items() if place == "slot"]:
            taken += holders
            self.delete(*holders)
        return taken

    def attempts_after(self, change):
        before = self.run().engine.attempts
        change()
        return self.run().engine.attempts - before
