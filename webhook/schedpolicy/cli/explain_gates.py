"""Prints which of a namespace's new pods need no call to the webhook."""

from schedpolicy.api.names import Json
from schedpolicy.cli.output import print_table, say


def show_gates(gates: Json) -> None:
    if not gates["inUse"]:
        say("\nGates are on but not in use, so every new pod calls the webhook. The controller's log says why.", "bold")
        return
    skip = {"all": "every new pod skips", "settled": "a settled pod skips", "none": "no new pod skips"}[gates["skip"]]
    say(f"\nGates are on: {skip} the webhook.", "bold")
    if (native := gates["nativeDefaults"]) and native["given"]:
        given = ", ".join(native["given"])
        say(f"The API server fills in a plain pod, so it needs no call for these either: {given}.")
    elif native:
        say(f"A pod that lacks a default calls, as the API server cannot give them here ({native['obstacle']}).")
    if gates["calls"]:
        rows = ((call["pods"], call["policy"], call["why"]) for call in gates["calls"])
        print_table(("PODS THAT CALL", "POLICY", "WHY"), rows)
    if gates["skip"] == "settled":
        say("A pod also calls if its lists are too long, or its node affinity too intricate, for a condition.")
