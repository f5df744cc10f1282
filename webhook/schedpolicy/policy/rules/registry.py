"""Every type of rule, by its name in `spec.rules`."""

from collections.abc import Mapping

from schedpolicy.api.names import Json
from schedpolicy.policy.rules.active_deadline_seconds import ActiveDeadlineSeconds
from schedpolicy.policy.rules.admission import Group
from schedpolicy.policy.rules.affinity import NodeAffinities, PodAffinities, PodAntiAffinities, TopologySpread
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.device_classes import DeviceClasses
from schedpolicy.policy.rules.eviction_blockers import EvictionBlockers
from schedpolicy.policy.rules.node_names import NodeNames
from schedpolicy.policy.rules.node_selectors import NodeSelectors
from schedpolicy.policy.rules.nodes import Nodes
from schedpolicy.policy.rules.priority import Priority
from schedpolicy.policy.rules.priority_class_names import PriorityClassNames
from schedpolicy.policy.rules.queues import Queues
from schedpolicy.policy.rules.runtime_class_names import RuntimeClassNames
from schedpolicy.policy.rules.scheduler_names import SchedulerNames
from schedpolicy.policy.rules.termination_grace_period import TerminationGracePeriod
from schedpolicy.policy.rules.toleration_seconds import TolerationSeconds
from schedpolicy.policy.rules.tolerations import Tolerations

# Within a group, the repairs of an earlier rule are preferred.
_TYPES: tuple[type[Rule], ...] = (
    PriorityClassNames,
    Priority,
    SchedulerNames,
    Queues,
    RuntimeClassNames,
    DeviceClasses,
    NodeNames,
    TolerationSeconds,
    Tolerations,
    Nodes,
    NodeSelectors,
    NodeAffinities,
    PodAffinities,
    PodAntiAffinities,
    TopologySpread,
    ActiveDeadlineSeconds,
    TerminationGracePeriod,
    EvictionBlockers,
)
RULE_TYPES = {kind.name: kind for kind in _TYPES}
CLAIM_RULES = frozenset({DeviceClasses.name})  # those that also judge ResourceClaims and their templates
BUDGET_RULES = frozenset({EvictionBlockers.name})  # and PodDisruptionBudgets
POD_GROUP_RULES = frozenset(Priority.group)  # and PodGroups


def compile_rules(raw: Json) -> dict[str, Rule]:
    return {name: RULE_TYPES[name](rule) for name, rule in raw.items()}


def together(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """Returns the rules of one policy, each as it reads beside the others."""
    return {name: rule.beside(rules) for name, rule in rules.items()}


def group_of(name: str) -> Group:
    """Returns the group of a rule. A violation of the whole `spec`, which is no rule, has a group of its own too."""
    return (RULE_TYPES[name].group if name in RULE_TYPES else ()) or (name,)


def types_in(group: Group) -> list[type[Rule]]:
    return [kind for kind in _TYPES if kind.name in group]
