"""Compiles all policies and exceptions into the gates. A new object that fires none needs no call.

1. Group the policies by their binding, which is the way in which they reach a namespace.
2. Split each binding into cells, one for each value that its policies' variables have.
3. For each cell and purpose, join the policies' proofs. The gate fires where that is false.
4. Merge the gates of named namespaces that differ in nothing else.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from schedpolicy.api.gates import Purpose
from schedpolicy.api.names import NAMESPACE_NAME_LABEL
from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.gates.bindings import NAMED, Binding, Cell, by_binding, cells
from schedpolicy.policy.gates.proofs import is_silent, why_uncompiled
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.cel import FALSE, TRUE, Cel, all_of, any_of
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.rules.gate import Setting
from schedpolicy.policy.rules.registry import compile_rules
from schedpolicy.policy.variables import Namespace

# The API server takes 100,000 characters, and refuses the pod once an expression has cost 1,000,000.
MAX_CHARACTERS = 30_000
MAX_COST = 900_000


class Gate(NamedTuple):
    """One webhook entry: the namespaces that it watches, and the objects there for which it calls."""

    purpose: Purpose
    binding: str  # the binding's key
    selector: tuple[Requirement, ...]  # of namespaces
    condition: str  # true of the objects that call; empty if all do


class _Member(NamedTuple):
    policy: Policy
    exceptions: tuple[PolicyException, ...]


class _Job(NamedTuple):
    """All that the conditions of one cell depend on."""

    binding: Binding
    values: tuple[tuple[str, str], ...] | None
    members: tuple[_Member, ...]
    imposed_keys: frozenset[str]


class _Proof(NamedTuple):
    settled: Cel
    oversized: frozenset[PolicyId] = frozenset()  # the policies whose rules did not fit into it


class Compiler:
    """Compiles gates. It remembers the last call's conditions, so a change costs only the bindings that it touches."""

    def __init__(self, platform: Platform) -> None:
        self.oversized: set[PolicyId] = set()  # those of the last call whose rules did not fit into a condition
        self._platform = platform
        self._known: dict[_Job, dict[Purpose, _Proof]] = {}

    def compile(
        self, policies: Sequence[Policy], exceptions: Iterable[PolicyException], namespaces: Mapping[str, Namespace]
    ) -> list[Gate]:
        """Returns the gates, which also hold for namespaces that are not given. No exception may have expired."""
        granted = defaultdict(list)
        for exception in sorted(exceptions, key=lambda exception: exception.name):
            granted["", exception.policy].append(exception)
        imposed_keys, known, self._known, self.oversized = _imposed_keys(policies), self._known, {}, set()
        names = defaultdict(list)  # namespaces whose gates would differ in nothing else share one
        for binding, bound in by_binding(policies).items():
            members = tuple(_Member(policy, tuple(granted.get(policy.id, ()))) for policy in bound)
            for cell in cells(binding, bound, namespaces):
                job = _Job(binding, cell.values, members, imposed_keys)
                self._known[job] = known.get(job) or _proofs(job, self._platform)
                for purpose, (proof, oversized) in self._known[job].items():
                    self.oversized |= oversized
                    if proof != TRUE:
                        name, selector = _without_name(binding, cell)
                        gate = Gate(purpose, binding.key, selector, "" if proof == FALSE else f"!({proof.text})")
                        names[gate, bool(name)].append(name)
        return sorted(_for_names(gate, listed) if named else gate for (gate, named), listed in names.items())


def taking_back(namespaces: Iterable[str]) -> Gate:
    """Returns the gate by which each new pod in these namespaces calls, to have its native defaults taken back."""
    return _for_names(Gate(Purpose.DEFAULTS, "outdated", (), ""), namespaces)


def _imposed_keys(policies: Sequence[Policy]) -> frozenset[str]:
    mandatory = [policy for policy in policies if not policy.id.namespace and not policy.alternative]
    rules = (rule for p in mandatory for rule in (*p.rules.values(), *compile_rules(p.templates or {}).values()))
    return frozenset(requirement.key for rule in rules for requirement in rule.imposed)


def _without_name(binding: Binding, cell: Cell) -> tuple[str, tuple[Requirement, ...]]:
    """Returns the name of the cell's only namespace, if it has one, and the rest of its selector."""
    name = binding.name or dict(cell.values or ()).get(NAMESPACE_NAME_LABEL, "")
    if binding.key == NAMED or not name:
        return name, cell.selector
    own = cell.selector[len(binding.selector.requirements) :]
    return name, (*binding.selector.requirements, *(each for each in own if each.key != NAMESPACE_NAME_LABEL))


def _for_names(gate: Gate, names: Iterable[str]) -> Gate:
    return gate._replace(selector=(Requirement(NAMESPACE_NAME_LABEL, "In", tuple(sorted(names))), *gate.selector))


def _proofs(job: _Job, platform: Platform) -> dict[Purpose, _Proof]:
    """Builds, for each purpose, the CEL which proves that none of a cell's policies has anything to say."""
    labels = dict(job.values or ())
    name = job.binding.name or labels.get(NAMESPACE_NAME_LABEL, "")
    members = [
        (policy if job.values is None or policy.id.namespace else policy.resolve(Namespace(name, labels)), exceptions)
        for policy, exceptions in job.members
    ]
    missed = [job.binding.misses(policy, name) for policy, _ in members]
    shared = (policy for (policy, _), miss in zip(members, missed, strict=True) if miss == FALSE and _shares(policy))
    setting = Setting(platform, frozenset(r for policy in shared for r in policy.requirements), job.imposed_keys)

    def proof(purpose: Purpose) -> _Proof:
        def parts(given: Setting | None) -> list[Cel]:
            silent = (is_silent(purpose, policy, exceptions, name, given) for policy, exceptions in members)
            return list(map(any_of, missed, silent))

        full = parts(setting)
        if _fits(whole := all_of(*full)):
            return _Proof(whole)
        # The smallest policies keep their rules. The pods that another binds call, or else its namespaces' pods do.
        short = parts(None) if _fits(all_of(*parts(None))) else list(missed)
        characters, cost = sum(len(part.text) + 4 for part in short), sum(part.cost for part in short)
        oversized = set()
        for index in sorted(range(len(full)), key=lambda index: len(full[index].text)):
            longer = characters + len(full[index].text) - len(short[index].text)
            dearer = cost + full[index].cost - short[index].cost
            if longer <= MAX_CHARACTERS and dearer <= MAX_COST:
                short[index], characters, cost = full[index], longer, dearer
            else:
                oversized.add(members[index][0].id)
        return _Proof(whole if _fits(whole := all_of(*short)) else FALSE, frozenset(oversized))

    return {purpose: proof(purpose) for purpose in Purpose}


def _fits(condition: Cel) -> bool:
    return len(condition.text) <= MAX_CHARACTERS and condition.cost <= MAX_COST


def _shares(policy: Policy) -> bool:
    """Whether a policy's node requirements are hidden from the others on every pod. Under an exception, pods call."""
    return policy.enforcement == "enforce" and not policy.selects_pods and not why_uncompiled(policy)
