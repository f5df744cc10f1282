"""The verdict on a pod, from the policies that bind its namespace.

1. The policies that bind the pod give the candidates: all the `all` policies, with each `any` policy in turn.
2. A candidate adds its defaults and its `nodes` requirements, and holds if the result breaks none of its rules.
3. The first that holds wins. If it changed the pod, the steps repeat, so that admitting a pod twice changes nothing.
4. If none holds, each one's violations and conflicts are the denial.

Every function here enforces all the policies that it is given: `enforcement.py` chooses which those are.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.evaluation.alternatives import Alternatives
from schedpolicy.policy.evaluation.blame import Blame
from schedpolicy.policy.evaluation.candidate import Candidate, Edit, TriedPod, Violation, Violations, candidates
from schedpolicy.policy.evaluation.conflicts import Conflict, conflicts
from schedpolicy.policy.model import Policy, PolicyId, binding
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes

# Up to this many candidates, trying each one whole costs less than finding what they share.
FEW_CANDIDATES = 4


class Failure(NamedTuple):
    """Why one candidate does not admit a pod."""

    alternative: PolicyId | None
    pieces: tuple[Violations, ...]  # its violations; candidates that fail alike share a piece, which is read only once
    conflicts: tuple[Conflict, ...] = ()

    @classmethod
    def of(cls, candidate: Candidate, pieces: Iterable[Violations], found: Sequence[Conflict] = ()) -> "Failure":
        alternative = candidate.alternative.id if candidate.alternative else None
        return cls(alternative, tuple(filter(None, pieces)), tuple(found))


class Verdict(NamedTuple):
    """The outcome for one pod. It is admitted exactly if there are no failures, and only then has it edits."""

    pod: PolicyPod  # with the edits
    edits: tuple[Edit, ...] = ()
    failures: tuple[Failure, ...] = ()  # one for each candidate, if the pod is denied
    messages: Mapping[PolicyId, str] = MappingProxyType({})  # the `spec.message` of each policy that they name

    @classmethod
    def denying(cls, pod: PolicyPod, failures: Iterable[Failure], policies: Iterable[Policy]) -> "Verdict":
        verdict = cls(pod, failures=tuple(failures))
        if not (messages := {policy.id: policy.message for policy in policies if policy.message}):
            return verdict
        named = {each.policy for each in verdict.violations}.union(*(each.policies for each in verdict.conflicts))
        return verdict._replace(messages={policy: messages[policy] for policy in sorted(named & messages.keys())})

    @property
    def admitted(self) -> bool:
        return not self.failures

    @property
    def conflicts(self) -> list[Conflict]:
        return sorted({conflict for failure in self.failures for conflict in failure.conflicts})

    @property
    def violations(self) -> list[Violation]:
        return sorted(set(chain.from_iterable(self.pieces().values())))

    def pieces(self) -> dict[int, Violations]:
        """Returns the pieces of all the failures, each once, by its `id`."""
        return {id(piece): piece for failure in self.failures for piece in failure.pieces}


def options(pod: PolicyPod, policies: Sequence[Policy]) -> list[Candidate]:
    """Returns the candidates for a pod. No default can change them, since no podSelector may read the queue label."""
    return candidates(binding(pod, policies))


def admit(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> Verdict:
    """Decides on a new pod: it gets its defaults and `nodes` requirements, or is denied unchanged."""
    if denied := _undecided(pod, policies):
        return denied
    choices = options(pod, policies)
    outcome = _repeat(pod, choices, classes)
    return outcome if isinstance(outcome, Verdict) else _denial(pod, choices, outcome, stored=False)


def mutate(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> tuple[Edit, ...]:
    """Returns the edits of `admit`, without the cost of explaining a denial."""
    return edits_if_admitted(pod, policies, classes) or ()


def edits_if_admitted(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> tuple[Edit, ...] | None:
    """Returns the edits of `admit`, or None for a pod that is denied."""
    if _undecided(pod, policies):
        return None
    outcome = _repeat(pod, options(pod, policies), classes)
    return outcome.edits if isinstance(outcome, Verdict) else None


def validate(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> Verdict:
    """Decides on a new pod that can no longer be changed."""
    verdict = admit(pod, policies, classes)
    return satisfies(pod, policies) if verdict.edits else verdict


def satisfies(pod: PolicyPod, policies: Sequence[Policy]) -> Verdict:
    """Whether a pod satisfies some candidate as it stands, with nothing defaulted."""
    choices = options(pod, policies)
    failures = failures_as_it_stands(pod, choices)
    return _denial(pod, choices, failures, stored=True) if failures else Verdict(pod)


def validate_update(old: PolicyPod, new: PolicyPod, policies: Sequence[Policy]) -> Verdict:
    """Decides on an update. A pod that satisfies the policies must go on doing so, and an older one not get worse."""
    if old == new:
        return Verdict(new)
    before = Verdict(old, failures=tuple(failures_as_it_stands(old, options(old, policies))))
    excused = frozenset(violation[:3] for violation in before.violations)  # by policy, rule and finding

    def unexcused(_: Iterable[Policy], violations: Violations) -> Violations:
        return tuple([each for each in violations if each[:3] not in excused])

    choices = options(new, policies)
    failures = failures_as_it_stands(new, choices, unexcused, tuple(sorted(_update_violations(old, new, policies))))
    return _denial(new, choices, failures, stored=True) if failures else Verdict(new)


def _undecided(pod: PolicyPod, policies: Sequence[Policy]) -> Verdict | None:
    """Denies a new pod if it would take a claim that does not exist to tell whether a policy binds it."""
    if not pod.missing_claims:
        return None
    finding = f"{listing(pod.missing_claims)} {'do' if pod.missing_claims[1:] else 'does'} not exist"
    cause = "the policy binds pods by the device classes that they claim, so create claims and templates first"
    if not (asking := [policy for policy in policies if policy.selects_classes and policy.binds_metadata(pod)]):
        return None
    violations = sorted(Violation(policy.id, "resourceSelector", finding, cause) for policy in asking)
    return Verdict.denying(pod, [Failure(None, (tuple(violations),))], asking)


def _update_violations(old: PolicyPod, new: PolicyPod, policies: Sequence[Policy]) -> list[Violation]:
    return [
        Violation(policy.id, name, breach.finding, breach.permitted, policy.excepted_by(name))
        for policy in binding(new, policies)
        for name, rule in policy.rules.items()
        for breach in rule.update_breaches(old, new)
    ]


def _repeat(pod: PolicyPod, choices: Sequence[Candidate], classes: Classes) -> Verdict | Iterator[Failure]:
    """Tries the candidates until the pod stops changing, or until a round fails, whose failures are then returned.

    Each round fills a slot or adds a requirement, so it ends.
    """
    edits: tuple[Edit, ...] = ()
    while isinstance(outcome := _round(pod, choices, classes), TriedPod):
        if not outcome.edits:
            return Verdict(pod, edits)
        pod, edits = outcome.pod, edits + outcome.edits
    return outcome


def _round(pod: PolicyPod, choices: Sequence[Candidate], classes: Classes) -> TriedPod | Iterator[Failure]:
    """Returns the pod under the first candidate that holds, or else each one's failure, worked out when it is read."""
    failed: list[tuple[Candidate, TriedPod]] = []
    shared: Alternatives | None = None
    for candidate in paced(choices):
        if shared and candidate.alternative and not shared.holds(candidate.alternative):
            continue
        trial = candidate.attempt(pod, classes)
        if trial.holds:
            return trial
        failed.append((candidate, trial))
        if len(choices) > FEW_CANDIDATES and not shared:
            shared = Alternatives(candidate.mandatory, pod, classes)
    if shared:
        return (Failure.of(each, *shared.objections(each.alternative)) for each in choices if each.alternative)
    return (Failure.of(each, [trial.violations], conflicts(each, trial, classes)) for each, trial in failed)


def failures_as_it_stands(
    pod: PolicyPod,
    choices: Sequence[Candidate],
    counted: Callable[[Iterable[Policy], Violations], Violations] = lambda _, violations: violations,
    forbidden: Violations = (),
) -> list[Failure]:
    """Returns each candidate's failure on a pod that gets no defaults, or none if one holds.

    `counted` is given some policies and their violations, and returns those that count. `forbidden` ones are added.
    """
    shared, failures = counted(choices[0].mandatory, choices[0].mandatory_violations(pod)), []
    for candidate in paced(choices):
        own = counted(filter(None, [candidate.alternative]), candidate.alternative_violations(pod))
        if not (shared or own or forbidden):
            return []
        failures.append(Failure.of(candidate, (shared, own, forbidden)))
    return failures


def _denial(pod: PolicyPod, choices: Sequence[Candidate], failures: Iterable[Failure], *, stored: bool) -> Verdict:
    policies = [*choices[0].mandatory, *(candidate.alternative for candidate in choices if candidate.alternative)]
    blame = Blame(pod, policies, stored=stored)
    narrowed = (
        Failure.of(candidate, blame.narrow(candidate, failure.pieces, failure.conflicts), failure.conflicts)
        for candidate, failure in zip(choices, failures, strict=True)
    )
    return Verdict.denying(pod, narrowed, policies)
