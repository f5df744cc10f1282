"""Each policy's bound namespaces and conflicts, kept up to date: a change costs only those that it touches."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from schedpolicy.pacing.pausable import Pausable
from schedpolicy.policy.analysis.prediction import Prediction, Predictor
from schedpolicy.policy.analysis.status import PredictedConflict, by_conflict
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.index import bound_by_any
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.store import PolicyStore, StoreChange

SLICE_CHECKPOINTS = 5000  # some 50 ms, which is enough for all but a rare namespace
MAX_PAUSED = 8  # each holds its witness pods

Subject = PolicyId | str  # a policy, or an exception by its name


class PolicyStatus(NamedTuple):
    bound_namespaces: int
    conflicts: list[PredictedConflict]
    complete: bool = True  # if not, it has yet to be tried in a costly namespace, and may have more conflicts


class ExceptionStatus(NamedTuple):
    exception: PolicyException
    has_policy: bool
    conflicts: list[PredictedConflict]
    complete: bool = True


class _Job(NamedTuple):
    """One namespace's prediction."""

    work: Pausable[tuple[Prediction, ...]]
    policies: tuple[Policy, ...]
    versions: dict[Subject, object]


class StatusTracker:
    """Owns each namespace's predictions. It must be told of every change to its store, and works those in later.

    A namespace whose prediction takes more than one slice holds up no other. It keeps its last result until calls of
    `advance` have finished the new one. It is not begun again before that, so constant edits cannot starve it.
    """

    def __init__(self, store: PolicyStore, scope: Scope) -> None:
        self.store, self._index, self._scope = store, store.index, scope
        self._predictor = Predictor(store.classes)
        self._namespaces = store.seen_namespaces(scope)
        self._bound: dict[str, tuple[Policy, ...]] = {}
        self._counts = Counter[PolicyId]()
        self._predictions: dict[str, tuple[Prediction, ...]] = {}
        self._stale = set(self._namespaces)
        self._changed: list[Policy | PolicyException] = []
        self._tried: dict[str, dict[Subject, object]] = {}  # the versions that each namespace's predictions are of
        self._paused: dict[str, _Job] = {}  # in the order of their turns
        self._waiting: dict[str, None] = {}  # costly namespaces that need a new job, in order

    def note(self, change: StoreChange) -> None:
        """Takes note of a change that has been made to the store."""
        self._changed += change.binders
        if change.matters and change.id.kind == "PriorityClass":
            self._predictor = Predictor(self.store.classes)
            self._stale.update(self._namespaces)
        elif change.matters and change.id.kind == "Namespace":
            self._stale.add(change.id.name)
            self._namespaces.pop(change.id.name, None)
            if change.after and not self._scope.excludes_namespace(*change.after):
                self._namespaces[change.id.name] = change.after

    def set_time(self, now: float) -> None:
        self._changed += self._index.set_time(now)

    @property
    def busy(self) -> bool:
        """Whether `advance` has work to do."""
        self._refresh()
        return bool(self._paused or self._waiting)

    def advance(self) -> bool:
        """Gives the next costly namespace a slice, and returns whether that finished it."""
        self._refresh()
        running = {job.policies for job in self._paused.values()}
        if len(self._paused) < MAX_PAUSED:
            for name in self._waiting:
                # A namespace with the same policies as a running job will find the result cached.
                if name not in self._paused and self._bound[name] not in running:
                    del self._waiting[name]
                    return self._run(name, self._job(name))
        name = next(iter(self._paused))
        return self._run(name, self._paused.pop(name))

    def close(self) -> None:
        while self._paused:
            self._paused.popitem()[1].work.cancel()

    def statuses(self) -> dict[PolicyId, PolicyStatus]:
        self._refresh()
        policies, untried, conflicts = self._index.policies, self._untried(), defaultdict(list)
        for predicted in by_conflict(self._predictions):
            for policy_id in predicted.prediction.conflict.policies:
                if policy_id not in policies or untried.get(policy_id, set()).issuperset(predicted.namespaces):
                    continue
                # A policy that is only being tried out must not mark the enforced ones as broken.
                if not (predicted.prediction.latent and policies[policy_id].enforcement == "enforce"):
                    conflicts[policy_id].append(predicted)
        return {
            each: PolicyStatus(self._counts[each], conflicts.get(each, []), each not in untried) for each in policies
        }

    def exception_statuses(self) -> list[ExceptionStatus]:
        self._refresh()
        excepted = {name for name in self._predictions if any(policy.exceptions for policy in self._bound[name])}
        untried, conflicts = self._untried(), defaultdict(list)
        for predicted in by_conflict({name: self._predictions[name] for name in excepted}):
            for name in predicted.prediction.conflict.exceptions:
                if not untried.get(name, set()).issuperset(predicted.namespaces):
                    conflicts[name].append(predicted)
        return [
            ExceptionStatus(
                each, PolicyId("", each.policy) in self._index.policies, conflicts[name], name not in untried
            )
            for name, each in self._index.exceptions.items()
        ]

    def _refresh(self) -> None:
        self._stale.update(each.name for each in bound_by_any(self._changed, self._namespaces.values()))
        stale, self._stale, self._changed = self._stale, set(), []
        costly = {job.policies for job in self._paused.values()} if stale else set()
        for name in sorted(stale):
            self._counts.subtract(policy.id for policy in self._bound.pop(name, ()))
            if name not in self._namespaces:
                self._forget(name)
                continue
            bound = self._bound[name] = self._index.bound(self._namespaces[name])
            self._counts.update(policy.id for policy in bound)
            if name in self._paused or name in self._waiting or bound in costly:
                self._waiting[name] = None
            elif not self._run(name, self._job(name)):
                costly.add(bound)
        if stale:
            self._counts = +self._counts

    def _forget(self, name: str) -> None:
        for kept in (self._predictions, self._tried, self._waiting):
            kept.pop(name, None)
        if job := self._paused.pop(name, None):
            job.work.cancel()

    def _job(self, name: str) -> _Job:
        bound = self._bound[name]
        return _Job(Pausable(partial(self._predictor.predict, bound, name)), bound, self._versions(bound))

    def _run(self, name: str, job: _Job) -> bool:
        if finished := job.work.run(SLICE_CHECKPOINTS):
            self._tried[name] = job.versions
            self._predictions.pop(name, None)
            if job.work.result:
                self._predictions[name] = job.work.result
        elif len(self._paused) < MAX_PAUSED:
            self._paused[name] = job
        else:
            job.work.cancel()
            self._waiting[name] = None
        return finished

    def _versions(self, bound: Iterable[Policy]) -> dict[Subject, object]:
        """Returns the policies and exceptions as stored. What `bound` has is made anew for each namespace."""
        versions: dict[Subject, object] = {}
        for policy in bound:
            versions[policy.id] = self._index.policies[policy.id]
            versions.update((each.name, self._index.exceptions[each.name]) for each in policy.exceptions)
        return versions

    def _untried(self) -> dict[Subject, set[str]]:
        """Returns, for each policy and exception, the namespaces that have no prediction of it as it is now."""
        untried = defaultdict(set)
        for name in self._paused.keys() | self._waiting.keys():
            tried, versions = self._tried.get(name, {}), self._versions(self._bound[name])
            for subject in tried.keys() | versions.keys():
                if tried.get(subject) is not versions.get(subject):
                    untried[subject].add(name)
        return untried
