"""`tolerationSeconds`: how long a pod may stay on a node that is not ready or unreachable."""

import math
from collections.abc import Iterator

from schedpolicy.api.taints import Toleration
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.cel import Cel, all_of, any_of, atom, negated, one_of, text_field
from schedpolicy.policy.objects.pod import NODE_OUTAGES, OUTAGE_SECONDS, PolicyPod, outage_seconds
from schedpolicy.policy.objects.pod_cel import TOLERATIONS
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.limit import Limit
from schedpolicy.policy.rules.tolerations import TOLERATION_RULES, from_daemon_set


class TolerationSeconds(Limit):
    name = "tolerationSeconds"
    group = TOLERATION_RULES
    judges_defaults_of = ("tolerations",)
    always_allowed = OUTAGE_SECONDS

    def amounts(self, pod: PolicyPod) -> Iterator[tuple[str, float]]:
        for toleration in paced((*pod.tolerations, *pod.long_stays)):
            if seconds := outage_seconds(toleration):
                stay = "for ever" if seconds == math.inf else f"for {seconds} seconds"
                yield f"spec.tolerations has {toleration}, which keeps the pod on a lost node {stay}", seconds

    def at_most(self, limit: int) -> Cel:
        covers_outage = all_of(
            one_of(text_field("t", "key"), ["", *NODE_OUTAGES]), one_of(text_field("t", "effect"), ["", "NoExecute"])
        )
        short = atom(f"t.?tolerationSeconds.orValue({limit + 1}) <= {limit}")
        return TOLERATIONS.every("t", any_of(negated(covers_outage), short, from_daemon_set()))

    @classmethod
    def lowered(cls, draft: Draft, limit: int) -> Iterator[Step]:
        """Yields a time for each NoExecute toleration. No other can have one, and `tolerations` offers to remove it."""
        for _, path, raw in draft.remove_each("spec", "tolerations"):
            if outage_seconds(written := Toleration.parse(raw)) > limit and written.effect:
                yield Step("set", (*path, cls.name), limit)
