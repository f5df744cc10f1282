"""The ways in which a cluster's webhook configurations let pods in that no policy has judged."""

from collections.abc import Sequence
from typing import NamedTuple

from schedpolicy.api.gates import LABEL
from schedpolicy.api.names import GROUP, Json
from schedpolicy.inspection.installation import SCOPE_FIELDS, PodWebhook, covers_pods
from schedpolicy.policy.isolation.cures import Gap

_REINSTALL = "run helm upgrade to put it back"


class Webhooks(NamedTuple):
    """What is wrong with the webhooks. Files describe none, so there nothing is."""

    missing: Gap | None = None  # no pod is judged
    fails_open: Gap | None = None  # at times no pod is
    doubts: tuple[str, ...] = ()  # why it cannot be told which pods are judged
    sets_defaults: bool = True  # every new pod that is judged has got its defaults

    @classmethod
    def read(cls, validating: Sequence[Json] | None, mutating: Sequence[Json] | None) -> "Webhooks":
        """Takes a cluster's configurations of each kind, or None for a kind that may not be listed."""
        if validating is None:
            return cls(doubts=("you may not list the webhook configurations",))
        if not (judge := PodWebhook.find(validating)):
            return cls(Gap("the cluster has no webhook of schedpolicy's for pods", _REINSTALL))
        if judge.gates == "on" and not any(LABEL in each["metadata"].get("labels", ()) for each in validating):
            return cls(Gap("the webhook is muted, and no gate takes its place", "start the controller"))
        ours = [entry for each in validating for entry in each.get("webhooks", ()) if entry["name"].endswith(GROUP)]
        updates = [entry for entry in ours if covers_pods(entry, "UPDATE")]
        lenient = [entry["name"] for entry in (judge.entry, *updates) if entry.get("failurePolicy") == "Ignore"]
        fails_open = None
        if lenient:
            what = f"the webhook {lenient[0]} admits every pod while it is down or slow"
            fails_open = Gap(what, "set the chart's webhook.failurePolicy to Fail")
        doubts = [*judge.unknown_conditions(), *["no webhook judges the updates of pods"] * (not updates)]
        defaults = PodWebhook.find(mutating or ())
        fields = (*SCOPE_FIELDS, "failurePolicy")
        alike = defaults is not None and all(defaults.entry.get(name) == judge.entry.get(name) for name in fields)
        return cls(None, fails_open, tuple(doubts), alike)
