"""Decides on the product's own resources: policies, exceptions and queues."""

from collections.abc import Iterator, Sequence

from schedpolicy.admission.cache import FETCH_SECONDS, Cache, spec_size
from schedpolicy.admission.gate_lease import GateLease
from schedpolicy.admission.review import ADMITTED, Decision, Request
from schedpolicy.admission.warnings import Warnings
from schedpolicy.api.names import EXCEPTION, QUEUE, ROOT_QUEUE, TEAM_POLICY, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.crds.validation import Problem, problems
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.evaluation.messages import bounded
from schedpolicy.policy.objects.parse import Platform

# Limits on one namespace's own policies, which tenants write and every replica holds in memory.
MAX_TEAM_POLICIES = 200
MAX_TEAM_BYTES = 512 * 1024


class CustomResources:
    """The handler of the route `validate-resources`. It refuses what is invalid, and warns about the rest."""

    def __init__(
        self, client: Client, cache: Cache, platform: Platform, warnings: Warnings, lease: GateLease | None
    ) -> None:
        self._client, self._cache, self._platform, self._warnings = client, cache, platform, warnings
        self._lease = lease

    def validate(self, request: Request) -> Decision:
        if request.kind not in RESOURCES or request.operation not in ("CREATE", "UPDATE"):
            return ADMITTED
        manifest: Json = request.new | {"kind": request.kind}
        if request.kind == QUEUE:
            found = problems(manifest) or list(self._cycle(manifest))
            name, spec = manifest["metadata"]["name"], manifest.get("spec", {})
            return _refusal("queue", found) if found else self._warnings.queue(name, spec)
        found = policy_problems(manifest, self._platform) or list(self._excess(manifest, request.namespace))
        noun = "exception" if request.kind == EXCEPTION else "policy"
        if found:
            return _refusal(noun, found)
        decision = self._warnings.policy(manifest)
        stale = self._lease.warnings() if self._lease else []
        return decision._replace(outcome="warned", warnings=[*stale, *decision.warnings]) if stale else decision

    def _excess(self, policy: Json, namespace: str) -> Iterator[Problem]:
        """Yields the limits that a team's policy would pass.

        A namespace past one can still make its policies smaller.
        """
        if policy["kind"] != TEAM_POLICY:
            return
        others, size = self._cache.team_policy_sizes(namespace), spec_size(policy)
        before = others.pop(policy["metadata"]["name"], 0)
        if not before and len(others) >= MAX_TEAM_POLICIES:
            yield Problem((), f"the namespace has reached the limit of {MAX_TEAM_POLICIES} policies of its own")
        if size > before and sum(others.values()) + size > MAX_TEAM_BYTES:
            yield Problem(("spec",), f"takes the namespace's own policies past the limit of {MAX_TEAM_BYTES} bytes")

    def _cycle(self, queue: Json) -> Iterator[Problem]:
        """Yields the cycle of parents that a queue would close.

        It asks the API server, not a cache: the other queues of a cycle may have been applied a moment ago.
        """
        name, parent = queue["metadata"]["name"], queue.get("spec", {}).get("parent")
        if parent and name == ROOT_QUEUE:
            yield Problem(("spec", "parent"), f"closes a cycle: every queue is below {ROOT_QUEUE}, which has no parent")
        elif parent:
            stored = self._client.items(path(QUEUE), timeout=FETCH_SECONDS)
            parents = {other["metadata"]["name"]: other.get("spec", {}).get("parent") for other in stored}
            # The tree cuts a cycle at the last queue that it reaches, which is this one if it starts at the parent.
            tree = QueueTree({parent: None} | parents | {name: parent})
            if cycle := tree.cycles.get(name):
                yield Problem(("spec", "parent"), f"closes a cycle of parents: {' -> '.join([*cycle, name])}")


def _refusal(noun: str, found: Sequence[Problem]) -> Decision:
    return Decision("denied", bounded([f"the {noun} is invalid:", *(f"- {problem}" for problem in found)]))
