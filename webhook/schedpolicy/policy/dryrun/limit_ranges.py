"""What the API server's LimitRanger does to a new pod, before any webhook sees it."""

from collections.abc import Iterator, Sequence

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.syntax import quote

_LISTS = ("containers", "initContainers")
_Amounts = dict[str, int]


def with_default_resources(pod: Json, limit_ranges: Sequence[Json]) -> Json:
    """Fills in a pod's missing requests and limits.

    A missing request is the container's own limit, or else a LimitRange's default. Of several, the first wins.
    """
    limits: Json = {}
    requests: Json = {}
    for item in (item for each in reversed(limit_ranges) for item in _items(each) if item["type"] == "Container"):
        default = item.get("max", {}) | item.get("default", {})
        limits |= default
        requests |= item.get("min", {}) | default | item.get("defaultRequest", {})

    def defaulted(container: Json) -> Json:
        own = container.get("resources", {})
        wanted = {
            "limits": limits | own.get("limits", {}),
            "requests": requests | own.get("limits", {}) | own.get("requests", {}),
        }
        return container | {"resources": own | {name: amounts for name, amounts in wanted.items() if amounts}}

    spec = pod["spec"]
    return pod | {"spec": spec | {name: list(map(defaulted, spec[name])) for name in _LISTS if name in spec}}


def limit_faults(pod: Json, limit_ranges: Sequence[Json]) -> Iterator[str]:
    """Yields why the API server would refuse a pod that has its defaults."""
    if not limit_ranges:
        return
    spec = pod["spec"]
    containers = [
        (f"the container {quote(each.get('name', ''))}", _amounts(each, "requests"), _amounts(each, "limits"))
        for name in _LISTS
        for each in spec.get(name, ())
    ]
    for subject, requests, limits in containers:
        for resource in (name for name, limit in limits.items() if requests.get(name, 0) > limit):
            yield f"{subject} requests more {resource} than its limit"
    for limit_range in limit_ranges:
        subjects = {"Container": containers, "Pod": [("the pod", _total(spec, "requests"), _total(spec, "limits"))]}
        for item in _items(limit_range):
            for subject, requests, limits in subjects.get(item["type"], ()):
                for fault in _faults(item, requests, limits):
                    yield f"by LimitRange/{limit_range['metadata']['name']}, {subject} {fault}"


def _items(limit_range: Json) -> list[Json]:
    return list(limit_range.get("spec", {}).get("limits", ()))


def _faults(item: Json, requests: _Amounts, limits: _Amounts) -> Iterator[str]:
    for name, least in item.get("min", {}).items():
        if name not in requests or min(requests[name], limits.get(name, requests[name])) < milli(least):
            yield f"must request at least {least} {name}"
    for name, most in item.get("max", {}).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > milli(most):
            yield f"must have a limit of at most {most} {name}"
    for name, ratio in item.get("maxLimitRequestRatio", {}).items():
        if not requests.get(name) or not limits.get(name) or limits[name] * 1000 > milli(ratio) * requests[name]:
            yield f"must have a limit of {name} that is at most {ratio} times its request"


def _amounts(holder: Json, field: str) -> _Amounts:
    return {name: milli(amount) for name, amount in holder.get("resources", {}).get(field, {}).items()}


def _total(spec: Json, field: str) -> _Amounts:
    """Returns the most that runs at once: sidecars run beside all that starts after them.

    The pod's own figures come first.
    """
    running: _Amounts = {}
    peak: _Amounts = {}
    stages = [(each, each.get("restartPolicy") == "Always") for each in spec.get("initContainers", ())]
    for container, stays in (*stages, *((each, True) for each in spec["containers"])):
        now = running | {name: running.get(name, 0) + amount for name, amount in _amounts(container, field).items()}
        peak |= {name: max(amount, peak.get(name, 0)) for name, amount in now.items()}
        running = now if stays else running
    return peak | _amounts(spec, field)
