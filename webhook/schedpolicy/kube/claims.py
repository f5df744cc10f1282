"""Fetches the claims and templates that pods name, and the DeviceClasses.

They are not watched: few reviews need any, a template that was just replaced must be seen at once, and an older
cluster has no such API. There, none exists.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from schedpolicy.api.claims import DEVICE_CLASS, GROUP, ClaimName, ServingClass, classes_in
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import NAME
from schedpolicy.kube.client import Client, twice_if_unanswered
from schedpolicy.kube.paths import path

# Past this many names of one kind in a namespace, one list answers for the rest. A pod may name thousands.
MAX_GETS = 8
VERSIONS = ("v1", "v1beta2", "v1beta1")  # some managed clusters serve only a beta


@dataclass
class _Known:
    """The DeviceClasses of each claim or template that was read, by name. It is `complete` after a list."""

    classes: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    complete: bool = False


class ClaimReader:
    """Reads claims for one review or report. It remembers only the last namespace that it was asked about."""

    def __init__(self, client: Client, timeout: float = 30) -> None:
        self._client, self._timeout = client, timeout
        self._namespace = ""
        self._known: defaultdict[str, _Known] = defaultdict(_Known)
        self._serving: dict[str, ServingClass] | None = None
        self._version: str | None = None  # once an answer has shown which is served; empty if none is

    def __call__(self, claim: ClaimName) -> tuple[str, ...] | None:
        """Returns the classes that a claim or a template names, or None if it does not exist. Raises ApiError."""
        kind, namespace, name = claim
        if namespace != self._namespace:
            self._namespace = namespace
            self._known.clear()
        known = self._known[kind]
        # A mutating webhook sees pods that have not been validated yet, so a name may be anything.
        if name not in known.classes and not known.complete and NAME.accepts(name):
            if len(known.classes) < MAX_GETS:
                found = self._find(kind, namespace, name)
                known.classes[name] = None if found is None else classes_in(kind, found)
            else:
                listed = self._list(kind, namespace)
                known.classes = {each["metadata"]["name"]: classes_in(kind, each) for each in listed}
                known.complete = True
        return known.classes.get(name)

    def device_classes(self) -> dict[str, ServingClass]:
        """Returns the cluster's DeviceClasses, by name. Raises ApiError."""
        if self._serving is None:
            self._serving = {each["metadata"]["name"]: ServingClass.parse(each) for each in self._list(DEVICE_CLASS)}
        return self._serving

    def _list(self, kind: str, namespace: str | None = None) -> list[Json]:
        return (self._find(kind, namespace) or {}).get("items") or []

    def _find(self, kind: str, namespace: str | None, *name: str) -> Json | None:
        """Gets an object or a list. Only after a 404 does it ask which version the cluster serves."""
        version = VERSIONS[0] if self._version is None else self._version
        found = self._get(path(kind, namespace, *name, api_version=f"{GROUP}/{version}")) if version else None
        if found is None and self._version is None:
            served = {each["version"] for each in (self._get(f"/apis/{GROUP}") or {}).get("versions", ())}
            self._version = next((each for each in VERSIONS if each in served), "")
            if self._version != version:
                return self._find(kind, namespace, *name)
        return found

    def _get(self, url: str) -> Json | None:
        return twice_if_unanswered(lambda: self._client.find(url, self._timeout))
