"""Finds every node that one namespace's tenant can get a pod onto."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.analysis.witnesses import Witness, labels_for, target_of
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.evaluation.candidate import Candidate, candidates
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.isolation import updates
from schedpolicy.policy.isolation.attempts import Admitted, Attempt, Obstacle, Sort, node_requirements
from schedpolicy.policy.isolation.barriers import Barrier, barriers, closed_by
from schedpolicy.policy.isolation.pool import NodeSet, Pool
from schedpolicy.policy.isolation.search import MAX_STEPS, Facts, Search, TooManyCases, deciding
from schedpolicy.policy.model import Policy, PolicyId, binding
from schedpolicy.policy.objects.patterns import covers, listing


class Route(NamedTuple):
    """A way onto some nodes, with its witness for the first of them."""

    nodes: NodeSet
    attempt: Attempt
    admitted: Admitted
    update: Json | None = None  # a merge patch that the tenant then sends; the witness is gated until then

    def witness(self) -> Json:
        if self.update is None:
            return self.attempt.aimed(self.admitted).workload
        workload = self.admitted.workload
        return workload | {"spec": workload["spec"] | updates.GATES}

    def steps(self, bound: Sequence[Policy]) -> list[str]:
        """Says what the tenant does besides creating a pod of the attempt's sort. `bound` may have team policies."""
        admitted, alternative = self.admitted, self.attempt.candidate.alternative
        needs, priority_class = admitted.asks.words(), admitted.stored["spec"].get("priorityClassName")
        steps = [f"with {listing(needs)}"] * bool(needs)
        if self.update:
            steps = ["which is created with other labels and then updated"]
        if alternative:
            steps.append(f"under {alternative.id}")
        own = [policy for policy in enforced(bound) if policy.id.namespace]
        if own and not self.attempt.survives(admitted, own):
            steps.append(f"once the team has deleted {listing(policy.id for policy in own)}")
        if admitted.team_policy:
            steps.append("once a team policy rules out the other alternatives")
        if priority_class and priority_class not in self.attempt.cluster.classes.known:
            steps.append(f"given the PriorityClass {priority_class}")
        if admitted.untolerated:
            steps.append(f"once the node has lost the taint {listing(admitted.untolerated)}")
        return steps


@dataclass
class Grounds:
    """What the closed nodes of a namespace rest on, and so what another namespace must share to be closed too."""

    policies: set[PolicyId] = field(default_factory=set)
    alternatives: bool = False  # also on there being no further `any` policy
    everything: bool = False  # on just these policies binding: one more could open a way
    defaults: bool = False  # on the mutating webhook being called


def in_force(policies: Iterable[Policy]) -> list[Policy]:
    """Returns the policies that stop a tenant: the enforced ones that it cannot delete."""
    return [policy for policy in policies if policy.enforcement == "enforce" and not policy.id.namespace]


class Tenant:
    """The search over one namespace's pods. It owns what has been learnt about each node of the pool.

    Once `routes` has run to its end, each node is in one route, or in one of `doubts`, or else is closed for the
    reasons in `barriers`.
    """

    def __init__(
        self, namespace: str, policies: Sequence[Policy], cluster: Cluster, pool: Pool, given: Facts = ()
    ) -> None:
        """Starts a search of the pods whose labels meet the `given` facts."""
        self.namespace, self.policies, self.cluster, self.pool = namespace, in_force(policies), cluster, pool
        self._given = given
        self.unreached = pool.all
        self.barriers: dict[str, NodeSet] = {}  # by their words
        self.doubts: dict[str, NodeSet] = {}
        self.grounds = Grounds()
        self._keys = sorted({requirement.key for requirement in node_requirements(self.policies)})
        self._led_away: list[tuple[NodeSet, Attempt]] = []  # where only the defaults were in the way

    def routes(self) -> Iterator[Route]:
        """Yields routes, the plainest first. No node is in two."""
        yield from self.new_pods()
        yield from self.daemon_sets()
        yield from self._updated_pods()

    def new_pods(self) -> Iterator[Route]:
        return self._search(daemon=False)

    def daemon_sets(self) -> Iterator[Route]:
        if any(policy.exclude_daemon_sets for policy in self.policies):
            yield from self._search(daemon=True)

    def _search(self, *, daemon: bool) -> Iterator[Route]:
        search = Search(self._given)
        try:
            for assumed in search:
                if not self.unreached:
                    return
                if (labels := labels_for(assumed)) is not None:
                    deciders: list[Policy] = []
                    yield from self._try(Sort(Witness.of(labels), daemon), deciders)
                    holds = partial(_holds, labels)
                    search.rests_on(fact for policy in deciders for fact in _binding_facts(policy, holds))
        except TooManyCases:
            self.doubts[f"its pods' labels have more than {MAX_STEPS:,} cases"] = self.unreached

    def _try(self, sort: Sort, deciders: list[Policy]) -> Iterator[Route]:
        """Yields the routes of one sort of pod, and adds to `deciders` the policies that close the other nodes."""
        pod, originals = sort.pod(self.namespace), {policy.id: policy for policy in self.policies}
        bound, nodes = binding(pod, self.policies), self.unreached
        # A policy that binds every pod goes first: it leaves no other case to try.
        for policy in sorted(bound, key=lambda each: (each.selects_pods, bool(originals[each.id].exceptions))):
            if nodes and not policy.alternative and (closed := self._close(barriers(policy, self.pool, nodes))):
                deciders.append(originals[policy.id])
                self.grounds.policies.add(policy.id)
                nodes ^= closed
        for candidate in candidates(bound):
            if not nodes & self.unreached:
                return
            free = nodes & self.unreached
            if candidate.alternative:
                free ^= self._close(barriers(candidate.alternative, self.pool, free))
            yield from self._attempts(sort, candidate, free)
            if free & self.unreached:
                self.grounds.everything = True
                deciders += self.policies
        if nodes & self.unreached and (alternatives := [policy for policy in bound if policy.alternative]):
            self._blame_alternatives(originals[alternatives[0].id], nodes & self.unreached, deciders)

    def _blame_alternatives(self, one: Policy, nodes: NodeSet, deciders: list[Policy]) -> None:
        """Records that the nodes stay closed while `one` binds the pod, and no alternative that might open them."""
        alternatives = [policy for policy in self.policies if policy.alternative]
        deciders += (p for p in alternatives if p is one or p.exceptions or closed_by(p, self.pool, nodes) != nodes)
        self.grounds.alternatives = True
        self.grounds.policies.update(policy.id for policy in alternatives)

    def _attempts(self, sort: Sort, candidate: Candidate, nodes: NodeSet) -> Iterator[Route]:
        for alike, node in self.pool.alike(nodes, self._keys):
            attempt = Attempt(self.namespace, self.policies, self.cluster, sort, candidate, node)
            if admitted := attempt.succeed():
                self.unreached &= ~alike
                yield Route(alike, attempt, admitted)
                continue
            obstacle, why = attempt.obstacle()
            reasons = self.doubts if obstacle is Obstacle.UNKNOWN else self.barriers
            reasons[why] = reasons.get(why, 0) | alike
            if obstacle is Obstacle.DEFAULTS:
                self.grounds.defaults = True
                if not sort.daemon:  # to an update, no pod is a DaemonSet's
                    self._led_away.append((alike, attempt))

    def _updated_pods(self) -> Iterator[Route]:
        """Yields the routes of pods that are created as one sort, and get their tolerations as another.

        An update can add tolerations, but never widen node constraints. So it helps only if some new pod could match
        the node's labels, and so could get there but for the taints.
        """
        for nodes, goal in self._led_away:
            if not nodes & self.unreached or not goal.node.taints:
                continue
            bare = Pool([goal.node._replace(taints=(), resources=frozenset())], self.cluster.platform)
            creator = Tenant(self.namespace, self.policies, self.cluster, bare)
            start = next(creator.new_pods(), None)
            if start and not start.admitted.team_policy and (patch := updates.relabelling(start.admitted, goal)):
                yield Route(nodes & self.unreached, goal, start.admitted, patch)
                self.unreached &= ~nodes
            elif start or creator.doubts:
                why = f"an update might make {goal.sort} of one that got no defaults"
                self.doubts[why] = self.doubts.get(why, 0) | nodes

    def _close(self, found: Iterable[Barrier]) -> NodeSet:
        """Records the barriers, and returns their nodes."""
        closed = 0
        for nodes, why in found:
            self.barriers[why] = self.barriers.get(why, 0) | nodes
            closed |= nodes
        return closed


def _binding_facts(policy: Policy, holds: Callable[[Requirement], bool]) -> Iterator[Requirement]:
    """Yields the facts about a pod that decide whether the policy binds it, and with which exceptions."""
    target = target_of(policy)
    yield from deciding(target, holds)
    if all(map(holds, target)):
        for exception in policy.exceptions:
            yield from deciding(exception.pod_selector.requirements, holds)


def _holds(labels: dict[str, str], fact: Requirement) -> bool:
    """Whether a fact is true of a witness's labels. A key that is a pattern asks about any resource that matches."""
    if fact.key.endswith("*"):
        return any(covers(fact.key, key) for key in labels) == (fact.operator == "Exists")
    return fact.matches(labels)
