"""Prints who can get onto a node, and who is there."""

from collections.abc import Iterable, Iterator

from schedpolicy.api.names import Json
from schedpolicy.cli.output import counted, first_few, print_table, say
from schedpolicy.policy.objects.patterns import listing


def show_node(facts: Json) -> None:
    taints = f"the taints {listing(facts['taints'])}" if facts["taints"] else "no taints"
    say(f"Node {facts['node']} has {taints}.\n", "bold")
    rows = [
        *[("always", listing(facts["exempt"]), "they are exempt")] * bool(facts["exempt"]),
        *_grouped("yes", (("(new)" if r["new"] else r["namespace"], r["how"]) for r in facts["routes"])),
        *_grouped("never", ((row["namespace"], row["why"]) for row in facts["never"])),
    ]
    print_table(("REACH", "NAMESPACES", "WHY"), rows)
    for doubt in facts["unknown"]:
        say(f"not known: {doubt}", "yellow")
    pods = facts["pods"]
    if not pods:
        say("\nNo pod is there now.", "bold")
        return
    kept_off = sum(bool(pod["keptOffBy"]) for pod in pods)
    there = counted(len(pods), "pod is", "pods are")
    say(f"\n{there} there now. Today's policies would keep {kept_off or 'none'} of them off it.", "bold")
    ordered = sorted(pods, key=lambda pod: not pod["keptOffBy"])
    print_table(
        ("NAMESPACE", "POD", "KEPT OFF BY"),
        ((p["namespace"], p["pod"], "\n".join(p["keptOffBy"]) or "-") for p in ordered),
    )


def _grouped(reach: str, reasons: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Yields a row for each reason, with the namespaces that share it."""
    namespaces: dict[str, list[str]] = {}
    for namespace, why in reasons:
        namespaces.setdefault(why, []).append(namespace)
    return ((reach, first_few(names, 4), why) for why, names in namespaces.items())
