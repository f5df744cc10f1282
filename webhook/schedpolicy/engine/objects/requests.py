"""Resource amounts, in the units that kube-scheduler compares: thousandths of a CPU, and whole units of the rest."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli

Amounts = dict[str, int]
Request = tuple[tuple[str, int], ...]  # sorted by name, without zeros, and with one of `pods`

PODS = "pods"
ONE_POD: Request = ((PODS, 1),)

_LARGEST_MILLI = (2**63 - 1) * 1000  # Kubernetes counts in 64 bits, so a larger quantity means no more than this
_TOO_LONG = re.compile(r"[1-9]\d*[eE]\d{3,}|[1-9]\d{40,}[a-zA-Z0-9]{0,3}")  # valid, but past what `milli` reads
_FEW_RESOURCES = 16  # a request with more is kept in no cache, so that it goes when its pod does


def amounts(written: Json | None) -> Amounts:
    """Reads a ResourceList. Raises ValueError."""
    return {name: _rounded(name, value) for name, value in _millis(written).items()}


def request_for(written: Json | None) -> Request:
    """The request of one pod that asks for these quantities."""
    return _request(_millis(written))


def effective_request(spec: Json, status: Json) -> Request:
    """The most that the pod needs at any moment of its life."""
    resized = _resized(status)
    total: Amounts = {}
    for container in spec["containers"]:
        _add(total, _running_request(container, resized))
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            _add(sidecars, _running_request(container, resized))
        else:
            _raise_to(peak, _add(_requested(container), sidecars))
    if sidecars or peak:
        _raise_to(_add(total, sidecars), peak)
    if "resources" in spec:
        total |= {name: value for name, value in _pod_level_request(spec, status).items() if _is_pod_level(name)}
    if "overhead" in spec:
        _add(total, _millis(spec["overhead"]))
    return _request(total)


def total_of(requests: Iterable[Request]) -> Amounts:
    total: Amounts = {}
    for request in requests:
        for name, amount in request:
            total[name] = total.get(name, 0) + amount
    return total


def combined(request: Request, *others: Request, sign: int = 1) -> Request:
    """The request with the others added, or taken away."""
    total = total_of([request, tuple((name, sign * amount) for other in others for name, amount in other)])
    return tuple(sorted((name, amount) for name, amount in total.items() if amount))


def dominant_share(used: Iterable[tuple[str, int]], capacity: Mapping[str, int]) -> float:
    """The largest part of any resource. The pod count matters only between those who request nothing else."""
    largest = count = 0.0
    for name, amount in used:
        if name == PODS:
            count = amount * 1e-18
        elif whole := capacity.get(name):
            largest = max(largest, amount / whole)
    return largest or count


def quantity(name: str, amount: int) -> str:
    """An amount as Kubernetes would write it."""
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")):
        units = [(1024**power, f"{letter}i") for power, letter in enumerate("KMGTPE", 1)]
        units += [(1000**power, letter) for power, letter in enumerate("kMGTPE", 1)]
        size, suffix = max(((size, suffix) for size, suffix in units if amount % size == 0), default=(1, ""))
        return f"{amount // size}{suffix}"
    return str(amount)


def quantities(some: Mapping[str, int]) -> dict[str, str]:
    return {name: quantity(name, amount) for name, amount in sorted(some.items()) if amount}


class Usage:
    """What some pods request together, and the part of it that is terminating. It lists only what is in use."""

    __slots__ = ("leaving", "total")

    def __init__(self) -> None:
        self.total: Amounts = {}
        self.leaving: Amounts = {}

    def add(self, request: Request, sign: int, terminating: bool) -> None:
        for ledger in (self.total, self.leaving) if terminating else (self.total,):
            for name, amount in request:
                if used := ledger.get(name, 0) + sign * amount:
                    ledger[name] = used
                else:
                    ledger.pop(name, None)

    def include(self, other: "Usage") -> None:
        _add(self.total, other.total)
        _add(self.leaving, other.leaving)

    def staying(self) -> Mapping[str, int]:
        if not self.leaving.get(PODS):
            return self.total
        return {name: amount - self.leaving.get(name, 0) for name, amount in self.total.items()}


def _request(millis: Amounts) -> Request:
    """Turns thousandths into a request. Alike pods share one tuple."""
    return (_shared_request if len(millis) <= _FEW_RESOURCES else _shared_request.__wrapped__)(tuple(millis.items()))


@lru_cache(maxsize=4096)
def _shared_request(millis: tuple[tuple[str, int], ...]) -> Request:
    return tuple(sorted(({name: _rounded(name, value) for name, value in millis if value} | {PODS: 1}).items()))


def _rounded(name: str, thousandths: int) -> int:
    return thousandths if name == "cpu" else -(-thousandths // 1000)


def _millis(written: Json | None) -> Amounts:
    found = {}
    for name, text in (written or {}).items():
        try:
            value = milli(text)
        except ValueError:
            if not _TOO_LONG.fullmatch(str(text)):
                raise
            value = _LARGEST_MILLI
        if value < 0:
            raise ValueError(f"the quantity {text} of {name} is negative")
        found[name] = value if value < _LARGEST_MILLI else _LARGEST_MILLI
    return found


def _requested(holder: Json) -> Amounts:
    return _millis((holder.get("resources") or {}).get("requests"))


def _resized(status: Json) -> dict[str, tuple[Amounts, bool]]:
    """What the kubelet has granted each container, and whether it has refused the request in the spec for good."""
    if "containerStatuses" not in status and "initContainerStatuses" not in status:
        return {}
    refused = _is_infeasible(status)
    return {
        container["name"]: (_granted(container), refused)
        for container in (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
        if container.get("resources") is not None
    }


def _granted(status: Json) -> Amounts:
    """What the kubelet has granted, from the status of a container or of the whole pod."""
    return _raise_to(_requested(status), _millis(status.get("allocatedResources")))


def _is_infeasible(status: Json) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )


def _pod_level_request(spec: Json, status: Json) -> Amounts:
    """The request in the pod's own `resources`. What its status lists beyond those is left to the containers."""
    wanted, granted = _requested(spec), _granted(status)
    if _is_infeasible(status):
        return {name: granted.get(name, amount) for name, amount in wanted.items()}
    return {name: max(granted.get(name, 0), amount) for name, amount in wanted.items()}


def _running_request(container: Json, resized: dict[str, tuple[Amounts, bool]]) -> Amounts:
    if not resized or container.get("name") not in resized:
        return _requested(container)
    granted, refused = resized[container["name"]]
    return granted if refused else _raise_to(_requested(container), granted)


def _is_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def _add(total: Amounts, more: Amounts) -> Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise_to(total: Amounts, floor: Amounts) -> Amounts:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total
