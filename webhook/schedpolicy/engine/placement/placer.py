"""Finds nodes for a pod, or for all the members of a gang and their placeholders, in a trial."""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import PROMISED, Node, Pod, roles_of
from schedpolicy.engine.framework.extenders import Consultation
from schedpolicy.engine.framework.runtime import passing
from schedpolicy.engine.framework.trial import Spot, Trial
from schedpolicy.engine.objects.requests import dominant_share
from schedpolicy.engine.placement.bulk import MANY, share_out
from schedpolicy.engine.placement.divisions import beside
from schedpolicy.engine.placement.domains import DomainSearch, Scope, subgroups_of
from schedpolicy.engine.placement.holds import Hold, Holds
from schedpolicy.engine.plugins.interface import Check, Refusal

MAX_KEPT_ERRORS = 32


class FitError(NamedTuple):
    """Why a pod got no node: the checks that ruled the nodes out, or a plugin's refusal of them all."""

    pod: Pod
    checks: Sequence[Check] = ()
    refusal: Refusal | None = None


class PodSet(NamedTuple):
    """One choice of pods to place together."""

    members: list[Pod]  # with the placeholders, largest first
    spares: Sequence[Pod] = ()  # other members of the gang, which may stand in for one that does not fit
    holds: Sequence[Hold] = ()


Place = Callable[[Pod], FitError | None]


def pod_sets(
    pods: list[Pod], needed: int, kept: Container[Pod], holds: Holds, capacity: Mapping[str, int]
) -> list[PodSet]:
    """The ways to choose `needed` of the pods: in scheduling order with nominees first, and then the smallest ones."""
    if len(pods) == 1 and not pods[0].info.grouping.task_groups:
        return [PodSet(pods)]

    gang = pods[0].gang

    def size(pod: Pod) -> tuple[float, float]:
        request = pod.info.request
        return dominant_share(request, capacity), sum(amount / (capacity.get(name) or 1) for name, amount in request)

    def pod_set(ordered: list[Pod]) -> PodSet:
        ordered, by_role = gang.needed_first(_by_replica(ordered), gang.placed_roles) if gang else (ordered, 0)
        drafts = holds.needed_by(ordered[:needed])
        members = ordered[:needed] + [each for hold in drafts for each in hold.placeholders]
        spares = [] if drafts else [pod for pod in ordered[needed:] if not holds.needed_by([pod])]
        if by_role:  # a spare of another role must not stand in
            roles = roles_of(ordered[:needed])
            spares = [pod for pod in spares if len(roles) == 1 and pod.info.grouping.role in roles]
        # Nor may one of another subgroup or replica. Pods that are bound to a domain choose their nodes first.
        chosen = {(subgroups_of(pod), pod.info.grouping.replica[1]) for pod in ordered[:needed]}
        spares = [pod for pod in spares if chosen == {(subgroups_of(pod), pod.info.grouping.replica[1])}]
        return PodSet(
            sorted(members, key=lambda pod: (len(subgroups_of(pod)), size(pod)), reverse=True), spares, drafts
        )

    in_turn = sorted(pods, key=lambda pod: (pod not in kept, -pod.info.priority, pod.info.created, pod.name))
    first = pod_set(in_turn)
    if len(pods) == needed:
        return [first]
    second = pod_set(sorted(in_turn, key=size))
    same = {pod for pod in first.members if not pod.owner} == {pod for pod in second.members if not pod.owner}
    return [first] if same else [first, second]


def _by_replica(pods: list[Pod]) -> list[Pod]:
    """Moves the pods of each replica up to its first, and replicas with a pod missing to the end."""
    replicas: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        replicas.setdefault(pod.info.grouping.replica if pod.info.grouping.hosts > 1 else pod, []).append(pod)
    return [
        pod
        for each in sorted(replicas.values(), key=lambda each: len(each) < each[0].info.grouping.hosts)
        for pod in each
    ]


def fill(trial: Trial, pod_set: PodSet, place: Place) -> tuple[list[Pod], list[FitError]]:
    """Places as many pods as the set has members, and returns them in order, or else fewer and the errors.

    It goes through the members and then the spares, skips pods like one that has failed, and stops once too few are
    left. Pods whose affinity or spread a later member may have satisfied get another round.
    """
    needed, placed = len(pod_set.members), list[Pod]()
    waiting, fit_errors = [*pod_set.members, *pod_set.spares], list[FitError]()
    while True:
        before, hopeless, again = len(placed), set[Hashable](), list[Pod]()
        for index, pod in enumerate(waiting):
            if len(placed) + len(again) + len(waiting) - index < needed:
                return placed, fit_errors
            if pod.info.shape not in hopeless and not (pod_set.spares and trial.cluster.queues.overrun([pod])):
                fit_error = place(pod)
                if not fit_error:
                    placed.append(pod)
                    if len(placed) == needed:
                        return placed, []
                    continue
                fit_errors.append(fit_error)
                if not any(check.personal for check in fit_error.checks):
                    hopeless.add(pod.info.shape)
            if pod.info.constraints.affinity or pod.info.constraints.hard_spread:
                again.append(pod)  # a later member may satisfy its affinity, or even out its spread
        if len(placed) == before or not again:
            return placed, fit_errors
        waiting = again


class Placer:
    """Places the pods of one attempt in its trial, and remembers what its tries share.

    That is where room was kept for the pods, which placeholders they take over, and the scope of the present try.
    """

    def __init__(self, trial: Trial, holds: Holds, consultation: Consultation | None) -> None:
        self.trial, self.consultation = trial, consultation
        self.previous: dict[Pod, Node] = {}  # where room was kept for a pod, which it tries first
        self.barred: set[Node] = set()  # whose room only looks free in this try
        self.within: Mask | None = None  # the only nodes that any try may use
        self.scope: Scope | None = None
        self.new_holds: Sequence[Hold] = ()  # of the set that is being tried
        self._holds = holds
        self._best_fit = False
        self._taken: dict[Pod, tuple[Pod, Node | None]] = {}

    def give_up_room(self, pods: Sequence[Pod]) -> None:
        """Lifts the pods for which room is kept, with their holds, and remembers where they were."""
        for pod in pods:
            if pod.node:
                self.previous |= {spot.pod: spot.node for spot in self.lift_with_hold(pod) if spot.node}

    def lift_with_hold(self, pod: Pod) -> list[Spot]:
        hold = self._holds.owned_by(pod)
        return [self.trial.lift(each) for each in (pod, *(hold.placeholders if hold else ())) if each.node]

    def take_over(self, pods: Sequence[Pod]) -> None:
        """Lifts one placeholder for each pod that a hold is waiting for."""
        self._taken = {}
        for pod in (pod for pod in pods if pod.info.grouping.task_group and not pod.owner):
            placeholder = next((each for each in reversed(self._holds.waiting_for(pod)) if each.node), None)
            placeholder = placeholder or next(iter(self._holds.waiting_for(pod)), None)
            if placeholder and pod not in self.previous:
                self._taken[pod] = placeholder, placeholder.node
                self.trial.lift(placeholder)

    @property
    def taken(self) -> list[Pod]:
        return [placeholder for placeholder, _ in self._taken.values()]

    def place(self, pod: Pod) -> FitError | None:
        """Places the pod on its best node. A placeholder of a large group takes along as many others as fit."""
        if pod.node and pod.owner:
            return None
        try:
            if pod.info.problem:
                raise Refusal(pod.info.problem)
            mask, checks = self.trial.framework.filter(pod)
            if self.scope or self._taken:
                confining = self.scope.checks_for(pod) if self.scope else []
                if pod in self._taken and (owner := self._taken[pod][0].owner):
                    confining += beside(self.trial.framework, owner)
                mask, checks = passing(mask, confining), confining + checks
            if self.barred:
                checks.append(Check(~self.trial.cluster.nodes.mask_of(self.barred), "kept for others"))
                mask = mask & checks[-1].passes
            if self.within is not None:
                checks.append(Check(self.within, "kept for others"))
                mask = mask & self.within
            if self.consultation:
                mask = self.consultation.narrow(pod, mask, checks, ask=not self.trial.cluster.later)
            node = self._best(pod, mask)
            if node is None:
                return FitError(pod, checks)
            if len(alike := self._alike(pod)) >= MANY:
                for placeholders, each in share_out(self.trial.framework, alike, mask):
                    self.trial.place_alike(placeholders, each)
            else:
                self.trial.place(pod, node)
        except Refusal as refusal:
            return FitError(pod, refusal=refusal)
        return None

    def _alike(self, pod: Pod) -> list[Pod]:
        """The placeholders of its group that have no node yet, if they can all be placed at once."""
        if not pod.owner or pod in self.previous or self.trial.framework.pipeline(pod).reservers:
            return []
        group = next((each for hold in self.new_holds for each in hold.groups.values() if pod in each), {})
        return [pod, *(each for each in group if not each.node and each is not pod)] if len(group) >= MANY else []

    def domains(self, pod_set: PodSet) -> DomainSearch | None:
        """The search for the pods' racks or zones, or None if they need not keep to any."""
        if len(pod_set.members) == 1 and not pod_set.members[0].gang:
            return None
        held = {pod: node for pod, (_, node) in self._taken.items() if node}
        search = DomainSearch(self.trial.framework, pod_set.members, pod_set.spares, self.previous | held)
        return search if search.applies else None

    def fill(self, pod_set: PodSet) -> tuple[list[Pod], list[FitError]]:
        """Like the function `fill`, in the first domain that will do. The first error is from the last try."""
        if not (search := self.domains(pod_set)):
            return self._fill_scope(pod_set)
        mark, placed, errors = self.trial.mark(), list[Pod](), list[FitError]()
        for scope in search.in_free_room():
            self.scope = scope
            placed, latest = self._fill_scope(pod_set)
            errors = [*latest, *errors[:MAX_KEPT_ERRORS]]
            if len(placed) == len(pod_set.members):
                break
            self.trial.rollback(mark)
        self.scope = None
        return placed, errors

    def _fill_scope(self, pod_set: PodSet) -> tuple[list[Pod], list[FitError]]:
        """Places the set. If the usual choice of nodes leaves some member no gap, it retries with the tightest fits."""
        mark = self.trial.mark()
        placed, fit_errors = fill(self.trial, pod_set, self._place_or_rearrange)
        if 0 < len(placed) < len(pod_set.members) and len({pod.info.shape for pod in pod_set.members}) > 1:
            self.trial.rollback(mark)
            self._best_fit = True
            again, _ = fill(self.trial, pod_set, self._place_or_rearrange)
            self._best_fit = False
            if len(again) == len(pod_set.members):
                return again, []
        return placed, fit_errors

    def _place_or_rearrange(self, pod: Pod) -> FitError | None:
        """Places a pod. If the room of one placeholder does not suit it, it may use that of any in its group."""
        fit_error = self.place(pod)
        if not fit_error or fit_error.refusal or pod not in self._taken:
            return fit_error
        mark = self.trial.mark()
        others = [(each, each.node) for each in self._holds.waiting_for(pod) if each.node]
        for placeholder, _ in others:
            self.trial.lift(placeholder)
        if fit_error := self.place(pod):
            self.trial.rollback(mark)
            return fit_error
        kept, demand = 0, self.trial.framework.demand
        for placeholder, node in (*others, self._taken[pod]):
            if kept < len(others) and node and all(node.room(name) >= amount for name, amount in demand(placeholder)):
                self.trial.put(Spot(placeholder, node, PROMISED))
                kept += 1
        return None

    def _best(self, pod: Pod, mask: Mask) -> Node | None:
        if (node := self.previous.get(pod)) and mask[node.row]:
            return node
        scores = self.trial.framework.scores(pod)
        if self._best_fit:
            room, wanted = self.trial.cluster.nodes.room, self.trial.framework.demand(pod)
            copies: Numbers = np.min([room(name) / amount for name, amount in wanted], axis=0)
            scores.insert(0, -copies)
        if self.consultation and not self.trial.cluster.later and np.count_nonzero(mask) > 1:
            scores += self.consultation.scores(pod, mask)
        return self.trial.framework.best(pod, mask, scores)
