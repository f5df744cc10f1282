"""Finds the routes onto a pool of nodes from each namespace, present or future, and puts them into words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from schedpolicy.api.names import NAMESPACE_NAME_LABEL, Json
from schedpolicy.api.selectors import Selector
from schedpolicy.inspection.world import World
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.isolation import cures
from schedpolicy.policy.isolation.cures import Gap
from schedpolicy.policy.isolation.future import FutureNamespaces
from schedpolicy.policy.isolation.pool import Pool
from schedpolicy.policy.isolation.search import Facts, TooManyCases
from schedpolicy.policy.isolation.tenant import Route, Tenant
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.variables import Namespace


@dataclass
class Answer:
    """What is known of one namespace and the pool. With neither a route nor a doubt, the pool is closed to it."""

    routes: list[Json] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    barriers: list[str] = field(default_factory=list)


@dataclass
class Survey:
    """Finds the routes onto one pool of a world's nodes, for a namespace at a time.

    It owns the searches that found the pool closed, so the world must not change while it is in use. `selector` chose
    the pool, and only words the cures.
    """

    world: World
    pool: Pool
    selector: Selector = field(default_factory=Selector)
    # Namespaces with the same policies are closed alike.
    _closed: dict[Sequence[Policy], Tenant] = field(default_factory=dict)

    def present(self, namespace: Namespace) -> Answer:
        """Returns the plainest route of a namespace's pods, and that of its DaemonSets if it needs another cure."""
        return self._answer(namespace)[0]

    def future(self, given: Facts) -> Answer:
        """Returns the routes of the plainest new namespace that has any, among those that meet the facts."""
        doubts, world = list[str](), self.world
        namespaces = FutureNamespaces(given, world.namespaces, world.index, self.pool)
        try:
            for namespace in namespaces:
                answer, tenant = self._answer(namespace)
                if answer.routes:
                    return Answer([_in_new_namespace(route, namespace) for route in answer.routes])
                doubts += answer.doubts
                namespaces.closed_on(namespace, tenant.grounds, world.scope.namespace_selector.requirements)
        except TooManyCases:
            doubts.append("there are too many names and labels to try")
        return Answer(doubts=list(dict.fromkeys(doubts)))

    def tenant(self, namespace: Namespace) -> Tenant:
        return Tenant(namespace.name, self.policies(namespace), self._cluster, self.pool)

    def policies(self, namespace: Namespace) -> Sequence[Policy]:
        """Returns the policies that the webhook holds the namespace's pods to."""
        return () if self._unseen(namespace) else self.world.index.bound(namespace)

    def past_the_webhook(self, namespace: Namespace) -> tuple[Tenant, Gap] | None:
        """Returns a tenant whose pods no policy judges, if there are such pods, and the gap that they go through."""
        gap, given = self._unseen(namespace) or self.world.webhooks.fails_open, Facts()
        if not gap and (wanted := self.world.scope.object_selector.requirements):
            gap = Gap(f"the webhook sees only pods with {wanted[0]}", "remove its objectSelector")
            given = (opposite(wanted[0]),)
        return (Tenant(namespace.name, (), self._cluster, self.pool, given), gap) if gap else None

    def doubts_about(self, tenant: Tenant) -> list[str]:
        """Returns why the nodes that the tenant did not reach may be open all the same."""
        doubts = [why for why, nodes in tenant.doubts.items() if nodes & tenant.unreached]
        if tenant.grounds.defaults and not self.world.webhooks.sets_defaults:
            doubts.append("only defaults keep its pods off, and a pod may miss the mutating webhook")
        return doubts

    def _answer(self, namespace: Namespace) -> tuple[Answer, Tenant]:
        policies, routes = self.policies(namespace), list[Json]()
        tenant = self._closed.get(policies)
        if not tenant and not self._unseen(namespace):
            tenant = self.tenant(namespace)
            routes = self._with_distinct_cures(self._plainest(tenant, namespace), policies, namespace)
            if not routes:
                self._closed[policies] = tenant
        if not routes and (unjudged := self.past_the_webhook(namespace)):
            tenant, gap = unjudged
            routes = [_facts(route, gap, ()) for route in islice(tenant.routes(), 1)]
        assert tenant is not None  # a namespace that is unseen is past the webhook
        return Answer(routes, [] if routes else self.doubts_about(tenant), list(tenant.barriers)), tenant

    def _plainest(self, tenant: Tenant, namespace: Namespace) -> Iterator[Route]:
        if first := next(tenant.routes(), None):
            yield first
            if not first.attempt.sort.daemon:
                yield from islice(self.tenant(namespace).daemon_sets(), 1)

    def _with_distinct_cures(
        self, routes: Iterable[Route], bound: Sequence[Policy], namespace: Namespace
    ) -> list[Json]:
        found: dict[Gap, Json] = {}
        for route in routes:
            unbound = [policy for policy in self._guards if not policy.binds_namespace(namespace)]
            if (gap := cures.gap_of(route, bound, unbound, self.pool, self.selector)) not in found:
                found[gap] = _facts(route, gap, bound)
        return list(found.values())

    def _unseen(self, namespace: Namespace) -> Gap | None:
        if self.world.webhooks.missing or not (why := self.world.scope.excludes_namespace(*namespace)):
            return self.world.webhooks.missing
        value = "exemptNamespaces" if self.world.scope.exempt.covers(namespace.name) else "webhook.namespaceSelector"
        return Gap(f"the webhook does not see it: {why}", f"change the chart's {value}")

    @cached_property
    def _guards(self) -> list[Policy]:
        return cures.guards(self.world.index.policies.values(), self.pool)[:10]

    @cached_property
    def _cluster(self) -> Cluster:
        taints = {node.name: node.taints for node in self.pool.nodes}
        return replace(self.world.cluster(), nodes=taints.get)


def _facts(route: Route, gap: Gap, bound: Sequence[Policy]) -> Json:
    attempt = route.attempt
    way = ", ".join([str(attempt.sort), *route.steps(bound)])
    return {
        "namespace": attempt.namespace,
        "new": False,
        "node": attempt.node.name,
        "how": f"{way}: {gap.what}",
        "cure": gap.cure,
        "before": list(filter(None, [route.admitted.team_policy])),
        "witness": route.witness(),
        "update": route.update,
    }


def _in_new_namespace(route: Json, namespace: Namespace) -> Json:
    labels = {key: value for key, value in namespace.labels.items() if key != NAMESPACE_NAME_LABEL}
    metadata = {"name": namespace.name} | ({"labels": labels} if labels else {})
    labelled = "labelled " + ",".join(f"{key}={value}" for key, value in labels.items()) if labels else "with no labels"
    return route | {
        "new": True,
        "how": f"in a new namespace {labelled}, {route['how']}",
        "before": [{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, *route["before"]],
    }
