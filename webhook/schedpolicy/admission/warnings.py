"""The warnings that `kubectl apply` shows: a policy's predicted conflicts, advice on a queue, a template's denials."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import gevent

from schedpolicy.admission.cache import Cache
from schedpolicy.admission.cpu_limit import TooCostly
from schedpolicy.admission.metrics import internal_error
from schedpolicy.admission.review import ADMITTED, MAX_WARNINGS, Decision, Request
from schedpolicy.api.names import EXCEPTION, QUEUE, Json
from schedpolicy.api.syntax import NAME
from schedpolicy.crds.validation import dotted
from schedpolicy.engine.cache.queue_advice import advise_on_queues
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.pacing.checkpoints import checkpoint, with_hook
from schedpolicy.policy.analysis.exception_advice import advise_on_exception
from schedpolicy.policy.analysis.prediction import Prediction, Predictor
from schedpolicy.policy.analysis.status import by_conflict
from schedpolicy.policy.dryrun.apiserver import Cluster, Refused
from schedpolicy.policy.dryrun.preview import preview_assuming
from schedpolicy.policy.exceptions import PolicyException, compile_valid
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy, PolicyId, compile_policy
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pinning import taints_from
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.variables import Namespace
from schedpolicy.workloads.built_in import template_of
from schedpolicy.workloads.model import Template
from schedpolicy.workloads.registry import templates_in

log = logging.getLogger(__name__)

PREDICTION_SECONDS = 0.6
WAIT_SECONDS = 0.8  # also ends a prediction that is waiting for the API server
UNFINISHED = "not every namespace could be checked in time; the policy's status will show the result"
# Past 4,096 characters in all, the API server cuts each warning to 256.
MAX_CHARACTERS = 3800
MAX_TEMPLATES = 32  # of one workload; the API server waits only two seconds for their warnings


class Warnings:
    """Warns about policies, queues and workloads, and never denies one."""

    def __init__(self, cache: Cache, client: Client, platform: Platform, scope: Scope) -> None:
        self._cache, self._client, self._platform, self._scope = cache, client, platform, scope

    def policy(self, manifest: Json) -> Decision:
        """Admits a valid policy or exception. Whatever goes wrong with its prediction is no reason to refuse it."""
        namespaces = [found for found in self._cache.namespaces() if not self._scope.excludes_namespace(*found)]
        name, warnings = manifest["metadata"].get("name"), [UNFINISHED]
        self._cache.expire()
        with (
            _never_failing("prediction", "cannot predict a policy's conflicts", policy=name),
            gevent.Timeout(WAIT_SECONDS, False),
        ):
            warnings = policy_warnings(manifest, self._cache.index, namespaces, self._cache.classes())
        return _warned(warnings)

    def queue(self, name: str, spec: Json) -> Decision:
        """Admits a valid queue. Whatever goes wrong with the advice on it is no reason to refuse it."""
        with _never_failing("queue", "cannot advise on a queue", queue=name):
            stored = self._client.items(path(QUEUE), timeout=WAIT_SECONDS)
            specs = {other["metadata"]["name"]: other.get("spec", {}) for other in stored} | {name: spec}
            own = [advice for advice in advise_on_queues(specs) if name == advice.queue or name in advice.causes]
            return _warned(_within_size_limit([f"{QUEUE}/{a.queue}: {dotted(a.path)}: {a.message}" for a in own]))
        return ADMITTED

    def template(self, request: Request) -> Decision:
        """Admits every workload. An error must not reach the API server as a denial either."""
        if request.operation not in ("CREATE", "UPDATE"):
            return ADMITTED
        with _never_failing("template", "cannot judge a template", kind=request.kind, namespace=request.namespace):
            if policies := self._cache.bound(request.namespace):
                templates = templates_in(request.new | {"kind": request.kind})[:MAX_TEMPLATES]
                found = (text for each in templates for text in self._on_template(each, request.namespace, policies))
                return _warned(_within_size_limit(list(found)))
        return ADMITTED

    def _on_template(self, template: Template, namespace: str, policies: Sequence[Policy]) -> list[str]:
        try:
            cluster = Cluster(
                self._cache.classes(),
                self._runtime_classes(template.workload),
                self._platform,
                self._cache.claims(),
                taints_from(self._cache.node),
            )
            found = template_warnings(template.workload, namespace, policies, cluster)
        except (AttributeError, LookupError, TypeError, ValueError):
            if template.built_in:
                raise
            # An operator's schema may let anything through.
            found = ["it is not a valid pod template, so no policy was tried on it"]
        return found if template.built_in else [f"{dotted(template.path)}: {text}" for text in found]

    def _runtime_classes(self, workload: Json) -> dict[str, Json]:
        """Fetches the RuntimeClass that a template names. Few do, so they are not watched."""
        name = template_of(workload)["spec"].get("runtimeClassName") or ""
        found = self._client.find(path("RuntimeClass", None, name), WAIT_SECONDS) if NAME.accepts(name) else None
        return {name: found} if found else {}


@contextmanager
def _never_failing(step: str, message: str, **fields: object) -> Iterator[None]:
    """Logs whatever goes wrong with a warning, and goes on: that is no reason to refuse an object."""
    try:
        yield
    except (ApiError, TooCostly) as error:
        log.warning(message, extra=fields | {"error": str(error)})
    except Exception:
        internal_error(step, message, **fields)


def _warned(warnings: list[str]) -> Decision:
    return Decision("warned", warnings=warnings) if warnings else ADMITTED


class _OutOfTime(Exception):
    pass


def policy_warnings(
    manifest: Json,
    index: PolicyIndex,
    namespaces: Sequence[Namespace],
    classes: Classes,
    seconds: float = PREDICTION_SECONDS,
) -> list[str]:
    """Returns the conflicts that a valid policy or exception would be in, once it replaces the stored one."""
    deadline = time.monotonic() + seconds

    def stop_if_late() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    applied: Policy | PolicyException
    if manifest["kind"] == EXCEPTION:
        applied = compile_valid(manifest)
        about = PolicyId("", applied.policy)
        advice = [f"{dotted(path)}: {text}" for path, _, text in advise_on_exception(applied, index, namespaces)]
    else:
        applied = compile_policy(manifest)
        about, advice = applied.id, []
    predictor = Predictor(classes, about)
    found: dict[str, tuple[Prediction, ...]] = {}

    def predict() -> None:
        for namespace in sorted(filter(applied.binds_namespace, namespaces), key=lambda namespace: namespace.name):
            checkpoint()
            predictions = predictor.predict(_bound_with(applied, index, namespace), namespace.name)
            if isinstance(applied, PolicyException):
                predictions = tuple(each for each in predictions if applied.name in each.conflict.exceptions)
            found[namespace.name] = predictions

    unfinished = []
    try:
        with_hook(stop_if_late, predict)
    except _OutOfTime:
        unfinished.append(UNFINISHED)
    return _within_size_limit([*advice, *map(str, by_conflict(found))]) + unfinished


def _bound_with(applied: Policy | PolicyException, index: PolicyIndex, namespace: Namespace) -> tuple[Policy, ...]:
    stored = index.bound(namespace)
    if isinstance(applied, Policy):
        return (*(policy for policy in stored if policy.id != applied.id), *index.resolve([applied], namespace))
    if applied.expired(index.now):
        return ()

    def with_applied(policy: Policy) -> Policy:
        every = [*(each for each in policy.exceptions if each.name != applied.name), applied.resolve(namespace)]
        return replace(policy, exceptions=tuple(sorted(every, key=lambda each: each.name)))

    return tuple(with_applied(policy) if policy.id == ("", applied.policy) else policy for policy in stored)


def template_warnings(workload: Json, namespace: str, policies: Sequence[Policy], cluster: Cluster) -> list[str]:
    """Returns what the policies that bind the namespace would hold against the workload's pods."""
    try:
        # A chart may create its PriorityClass after its workloads.
        seen = preview_assuming(workload, namespace, policies, cluster, any_class=False)
    except Refused:
        return []
    return _within_size_limit([*(f"its pods would be denied: {reason}" for reason in seen.denials()), *seen.warnings()])


def _within_size_limit(warnings: list[str]) -> list[str]:
    kept, room = list[str](), MAX_CHARACTERS
    for warning in warnings:
        room -= len(warning)
        if kept and (room < 0 or len(kept) == MAX_WARNINGS - 1):
            return [*kept, f"and {len(warnings) - len(kept)} more"]
        kept.append(warning[:MAX_CHARACTERS])
    return kept
