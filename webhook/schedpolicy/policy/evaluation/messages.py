"""Puts a denial into words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.evaluation.candidate import Violation
from schedpolicy.policy.evaluation.conflicts import Conflict
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.objects.patterns import listing

MAX_LINES = 200


def reasons(verdict: Verdict) -> list[tuple[tuple[PolicyId, ...], str]]:
    """Returns each conflict and violation, as one line, with the policies that it names."""
    return [(conflict.policies, str(conflict)) for conflict in verdict.conflicts] + [
        ((violation.policy,), str(violation)) for violation in paced(verdict.violations)
    ]


def denial(verdict: Verdict, noun: str = "pod") -> str:
    """Words a denial: the conflicts, the violations that every candidate shares, and then each alternative's own.

    The first reason is on the first line, since `kubectl get events` shows no other.
    """
    conflicts = sorted(verdict.conflicts, key=lambda conflict: bool(conflict.team_policies))
    lines = [f"- {conflict}" for conflict in conflicts]
    pieces, failing = verdict.pieces(), Counter[Violation]()
    for key, uses in Counter(id(piece) for failure in verdict.failures for piece in failure.pieces).items():
        failing.update(dict.fromkeys(pieces[key], uses))
    shared = {violation for violation, count in failing.items() if count == len(verdict.failures)}
    lines += (f"- {violation}" for violation in paced(sorted(shared)))
    if len(shared) < len(failing):
        rest = {key: [each for each in piece if each not in shared] for key, piece in pieces.items()}
        for failure in paced(verdict.failures):
            own = sorted(violation for piece in failure.pieces for violation in rest[id(piece)])
            lines.append(f"- with the alternative {failure.alternative}: {own[0] if own else 'nothing more'}")
            lines += (f"    {violation}" for violation in paced(own[1:]))
    lines[0] = f"{_headline(conflicts, noun)}: {lines[0].removeprefix('- ')}"
    notes = [f"{policy} says: {message}" for policy, message in verdict.messages.items()]
    return "\n".join([bounded(lines), *notes[:MAX_LINES]])


def needs_administrator(conflicts: Iterable[Conflict]) -> bool:
    """Whether one of the conflicts would remain if the team deleted its own policies."""
    return any(not conflict.team_policies for conflict in conflicts)


def _headline(conflicts: Sequence[Conflict], noun: str) -> str:
    if not conflicts:
        return f"the {noun} breaks scheduling policy"
    if needs_administrator(conflicts):
        return "an administrator must settle this"
    return f"change your team's own {listing(policy for each in conflicts for policy in each.team_policies)}"


def with_messages(text: str, policies: Iterable[PolicyId], messages: Mapping[PolicyId, str]) -> str:
    """Returns a warning, followed by the `spec.message` of each policy that causes it."""
    return " ".join([text, *dict.fromkeys(f"({messages[policy]})" for policy in policies if messages.get(policy))])


def bounded(lines: Iterable[str]) -> str:
    every = list(lines)
    rest = [f"... and {len(every) - MAX_LINES} more"] if len(every) > MAX_LINES else []
    return "\n".join(every[:MAX_LINES] + rest)
