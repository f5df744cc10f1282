"""Whether a policy is fit to be stored: its schema, and the ways in which it can contradict itself."""

from collections.abc import Iterator, Mapping

from schedpolicy.api.names import EXCEPTION, QUEUE, Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.crds.validation import MAX_PROBLEMS, Path, Problem, dotted, problems
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.exceptions import PolicyException, compile_valid
from schedpolicy.policy.objects.node_constraints import possible
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.base import Contradiction, Rule
from schedpolicy.policy.rules.registry import RULE_TYPES, compile_rules
from schedpolicy.policy.variables import rewrite

_RULES = ("spec", "rules")
_MASK = "~"  # starts each text that has a variable; no valid name or value has this character

Rules = Mapping[str, Rule]


def resource_problems(manifest: Json, platform: Platform) -> list[Problem]:
    """Returns why a policy, an exception or a queue must be refused, as far as the object alone tells."""
    return problems(manifest) if manifest["kind"] == QUEUE else policy_problems(manifest, platform)


def policy_problems(manifest: Json, platform: Platform) -> list[Problem]:
    """Returns why the policy or exception must be refused: schema errors, or else structural conflicts."""
    if found := problems(manifest):
        return found
    raw = manifest["spec"].get("rules", {})
    found = [
        Problem((*_RULES, name, *path), message)
        for name, rule in compile_rules(raw).items()
        for path, message in rule.platform_problems(platform)
    ]
    found += (
        Problem(("spec", "lifted", place), f"structural conflict with {dotted((*_RULES, name))}: set and lifted")
        for place, name in enumerate(manifest["spec"].get("lifted", ()))
        if name in raw
    )
    return (found or sorted(set(map(as_problem, contradictions(raw))), key=str))[:MAX_PROBLEMS]


def compile_exception(manifest: Json) -> PolicyException:
    """Compiles any stored exception. One that is invalid, or contradicts itself, has no effect in any process."""
    if found := policy_problems(manifest | {"kind": EXCEPTION}, Platform()):
        return PolicyException(manifest["metadata"]["name"], manifest["metadata"].get("uid", ""), invalid=found[0])
    return compile_valid(manifest)


def as_problem(contradiction: Contradiction) -> Problem:
    one, other, reason = contradiction
    against = "" if one == other else f" with {dotted(_RULES + other)}"
    unmasked = reason.replace(f"{_MASK}{_MASK}", "*").replace(_MASK, "")
    return Problem(_RULES + one, f"structural conflict{against}: {unmasked}")


def contradictions(raw: Json) -> Iterator[Contradiction]:
    """Yields the ways in which the rules contradict each other, whatever their variables stand for.

    A text with a variable is masked, so that it equals the same text and nothing else. When a default is checked, a
    variable in `required` or `allowed` counts as `*` instead, since it might stand for that default.
    """
    rules = compile_rules(rewrite(raw, _masked))
    widened = compile_rules(rewrite(raw, lambda p, text: "*" if p[1] in ("required", "allowed") else _masked(p, text)))
    for name, rule in rules.items():
        for path, entry in rule.dead_entries():
            yield Contradiction((name, *path), (name, "denied"), f"{entry} is both {path[0]} and denied")
    yield from _rejected_defaults(widened)
    for rule in rules.values():
        yield from rule.contradictions(rules)
    yield from _impossible_nodes(rules)


def _masked(_: Path, text: str) -> str:
    return _MASK + text.replace("*", _MASK * 2)


def _is_masked(value: str) -> bool:
    return value.startswith(_MASK)


def _rejected_defaults(rules: Rules) -> Iterator[Contradiction]:
    for name, rule in rules.items():
        for change in rule.every_default():
            checkpoint()
            homes = {"", *change.namespaces()[:1]}
            rejections = [
                set(_rejections(change.apply(PolicyPod(home), Classes()), name, rules)) for home in sorted(homes)
            ]
            if not all(rejections):
                continue
            for path, permitted in rejections[0]:
                yield Contradiction((name, "default"), path, f"the default {change} is not permitted; {permitted}")


def _rejections(pod: PolicyPod, source: str, rules: Rules) -> Iterator[tuple[Path, str]]:
    """Yields the path of each part of the rules that rejects the pod's one default, and what that part permits."""
    for name in {source, *rules[source].default_checked_by} & rules.keys():
        for breach in rules[name].objections_to_default(pod):
            # A default with a variable may turn out to be allowed. It is surely denied if `denied` covers its mask.
            if breach.key == "denied" or not _is_masked(breach.value or ""):
                yield (name, breach.key), breach.permitted


def _impossible_nodes(rules: Rules) -> Iterator[Contradiction]:
    sources = [
        ((name, *path), r) for name in RULE_TYPES if name in rules for path, r in rules[name].node_requirements()
    ]
    for key in sorted({requirement.key for _, requirement in sources}):
        core = [source for source in sources if source[1].key == key]
        if _never([requirement for _, requirement in core]):
            for source in list(core):
                if _never([other[1] for other in core if other is not source]):
                    core.remove(source)
            reason = f"no node has {' and '.join(str(requirement) for _, requirement in core)}"
            yield Contradiction(core[-1][0], core[0][0], reason)


def _never(requirements: list[Requirement]) -> bool:
    """Whether no label meets the requirements, whatever their variables stand for."""
    open_ended = [r for r in requirements if r.operator == "In" and any(map(_is_masked, r.values))]
    negative = [r for r in requirements if r.operator in ("NotIn", "DoesNotExist")]
    certain = [requirement for requirement in requirements if requirement not in open_ended]
    return not possible(certain) or any(not possible([requirement, *negative]) for requirement in open_ended)
