"""Prints a namespace's policies and rules, and what they mean for its pods."""

from typing import Any

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.cli.explain_gates import show_gates
from schedpolicy.cli.output import counted, first_few, print_table, say
from schedpolicy.policy.objects.patterns import listing

_REACHED = ("by default", "on request")


def show_namespace(facts: Json) -> None:
    name, policies = facts["namespace"], facts["policies"]
    if policies:
        say(f"Namespace {name} is bound by {counted(len(policies), 'policy', 'policies')}.\n", "bold")
        fields = ("policy", "bindingMode", "precedence", "enforcement", "pods")
        print_table(("POLICY", "MODE", "PRECEDENCE", "ENFORCEMENT", "PODS"), ([p[f] for f in fields] for p in policies))
    elif facts["unseen"]:
        say(f"Namespace {name} is exempt from policies.", "bold")
        say(f"The webhook never sees its pods: {facts['unseen']}.")
        if facts["idlePolicies"]:
            say(f"Otherwise it would be bound by {listing(facts['idlePolicies'])}.")
    else:
        say(f"Namespace {name} is bound by no policy.", "bold")
    for caveat in facts["caveats"]:
        say(f"\nnote: {caveat}", "yellow")
    if facts["rules"]:
        say()
        print_table(("RULE", "VALUE", "POLICY"), map(_rule_row, facts["rules"]))
    if facts["exceptions"]:
        say()
        print_table(("EXCEPTION", "POLICY", "PODS", "EXPIRES", "RULES"), map(_exception_row, facts["exceptions"]))
    problems = [f"{policy['policy']}: {policy['problem']}" for policy in policies if policy["problem"]]
    for text in (*problems, *facts["conflicts"]):
        say(f"\nwarning: {text}", "red")
    for witness in facts["pods"]:
        _show_witness(witness)
    if facts["gates"]:
        show_gates(facts["gates"])


def _rule_row(row: Json) -> tuple[str, str, str]:
    outranked = f" (outranked by {listing(row['outrankedBy'])})" if row["outrankedBy"] else ""
    return f"{row['rule']} {row['key']}".strip(), _inline(row["value"], outer=True) + outranked, row["policy"]


def _exception_row(row: Json) -> tuple[str, ...]:
    rules = [
        f"{each['rule']} {each['key']}".strip() + f": {_inline(each['value'], outer=True)}" for each in row["rules"]
    ]
    rules += (f"{name}: lifted" for name in row["lifted"])
    return row["exception"], row["policy"], row["pods"], row["expires"] or "never", "\n".join(rules)


def _inline(value: Any, *, outer: bool = False) -> str:
    if not isinstance(value, list | dict):
        return str(value).lower() if isinstance(value, bool) else str(value)
    parts = [f"{k}: {_inline(v)}" for k, v in value.items()] if isinstance(value, dict) else map(_inline, value)
    text = ", ".join(dict.fromkeys(parts))
    return (text or "none") if outer else f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"


def _show_witness(witness: Json) -> None:
    verdict = (
        "is denied:" if not witness["admitted"] else "is admitted with changes:" if witness["gets"] else "is admitted."
    )
    say(f"\nA{witness['pod'][1:]} {verdict}", "bold")
    for line in (*witness["gets"], *witness["denial"]):
        say(f"  {line}")
    for name in witness["exceptions"]:
        say(f"  {EXCEPTION}/{name} applies to it")
    if witness["conflict"]:
        return
    say(f"PriorityClasses that it may name: {listing(witness['priorityClasses'])}")
    if not witness["nodes"]:
        say("You may not list nodes." if witness["nodes"] is None else "The cluster has no nodes.")
        return
    reachable = sum(len(group["nodes"]) for group in witness["nodes"] if group["reach"] in _REACHED)
    say(f"It can reach {reachable:,} of {counted(sum(len(group['nodes']) for group in witness['nodes']), 'node')}:")
    print_table(("REACH", "NODES", "WHY"), ((g["reach"], first_few(g["nodes"], 4), g["why"]) for g in witness["nodes"]))
