"""Writes the native defaults: one MutatingAdmissionPolicy, and its binding."""

import logging
import math
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from schedpolicy.api.gates import NATIVE_DELAY_SECONDS, with_muting
from schedpolicy.api.names import Json
from schedpolicy.controller.gate_writer import APPLY, require_lease
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.gates.native_cel import NativeDefaults

log = logging.getLogger(__name__)

POLICY, BINDING = "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"
VERSIONS = ("admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1")


class Wanted(NamedTuple):
    """The native defaults that are to be stored, with what their objects take from the chart."""

    defaults: NativeDefaults
    template: Json  # the chart's mutating entry, whose namespaces and exemptions the policy shares
    owners: list[Json]


class DefaultsWriter:
    """Owns the two objects for one term of the Lease. Methods raise ApiError.

    Once `write` returns, the stored objects are those that were wanted, or there are none. The API servers follow by
    `in_force`. Until then they may still give the former defaults in the namespaces that are `outdated`. The times are
    of the monotonic clock.
    """

    def __init__(self, client: Client, name: str, leading: Callable[[], bool]) -> None:
        self.in_force = -math.inf
        self.outdated: dict[str, float] = {}  # until when, by namespace
        self._client, self._name, self._leading = client, name, leading
        self._version: str | None = None  # of the API, if the cluster serves it
        self._written: NativeDefaults | None = None  # None until this term has written some, or removed them

    def discover(self) -> bool:
        """Finds the version of the API that `write` is to use, and returns whether the cluster serves one."""
        self._version = next(filter(self._serves, VERSIONS), None)
        return self._version is not None

    def write(self, wanted: Wanted | None, namespaces: Collection[str]) -> bool:
        """Stores the defaults, or with None removes them, and returns whether they are in use.

        `namespaces` are the names of those that exist, where an outdated default would matter.
        """
        self.outdated = {name: until for name, until in self.outdated.items() if until > time.monotonic()}
        if wanted:
            try:
                self._store(wanted if wanted.defaults.rows else None, namespaces)
                return True
            except ApiError as error:
                if error.status == 409:
                    raise
                log.warning("cannot write the native defaults, so the webhook gives them", extra={"error": str(error)})
        if self._version:
            self._store(None, namespaces)
        return False

    def _store(self, wanted: Wanted | None, namespaces: Collection[str]) -> None:
        objects, began = self._objects(wanted) if wanted else {}, time.monotonic()
        # The binding is written last and removed first.
        changes = [self._put(kind, objects.get(kind)) for kind in ((POLICY, BINDING) if wanted else (BINDING, POLICY))]
        # An API server compiles the policy to validate it, and takes as long again to load it.
        loaded = time.monotonic() + NATIVE_DELAY_SECONDS + (time.monotonic() - began)
        if any(changes):
            self.in_force = loaded
        earlier, self._written = self._written, wanted.defaults if wanted else NativeDefaults({})
        if earlier:
            self.outdated |= dict.fromkeys(self._written.outdates(earlier).intersection(namespaces), loaded)
        elif "replaced" in changes:  # an earlier leader's
            self.outdated = dict.fromkeys(namespaces, loaded)

    def _put(self, kind: str, wanted: Json | None) -> str:
        """Makes one object as wanted. Returns "created", "replaced" (also by nothing), or "" if it was so already."""
        url = path(kind, None, self._name, api_version=self._version or "")
        stored = self._client.find(url)
        if stored == wanted or (stored and wanted and _includes(stored, wanted)):
            return ""
        require_lease(self._leading)
        if wanted:  # RBAC can limit the right to create to some names only if that is done by an apply
            self._client.patch(url, wanted, APPLY, fieldManager="schedpolicy", force="true")
        else:
            self._client.delete(url)
        return "replaced" if stored else "created"

    def _objects(self, wanted: Wanted) -> dict[str, Json]:
        template, expressions = with_muting(wanted.template, muted=False), wanted.defaults.expressions()
        selectors = {field: template.get(field, {}) for field in ("namespaceSelector", "objectSelector")}
        policy = expressions | {
            "matchConstraints": selectors | {"resourceRules": template["rules"], "matchPolicy": "Equivalent"},
            "matchConditions": [*template.get("matchConditions", ()), *expressions["matchConditions"]],
            "failurePolicy": "Ignore",  # the pod is then untouched, and the gates send it to the webhook
            "reinvocationPolicy": "Never",  # or it would come after a call that took its defaults back
        }
        labels = {"app.kubernetes.io/name": "schedpolicy"}
        metadata = {"name": self._name, "labels": labels, "ownerReferences": wanted.owners}
        return {
            kind: {"apiVersion": self._version, "kind": kind, "metadata": metadata, "spec": spec}
            for kind, spec in ((POLICY, policy), (BINDING, {"policyName": self._name}))
        }

    def _serves(self, version: str) -> bool:
        resources = (self._client.find(f"/apis/{version}") or {}).get("resources", ())
        return any(resource["kind"] == POLICY for resource in resources)


def _includes(stored: Json, wanted: Json) -> bool:
    same_owners = stored["metadata"].get("ownerReferences") == wanted["metadata"]["ownerReferences"]
    return bool(same_owners and stored["spec"] == wanted["spec"])
