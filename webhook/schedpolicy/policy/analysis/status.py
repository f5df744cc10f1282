"""Gathers the namespaces' predictions by conflict, as status, warnings and `check` show them."""

from collections import defaultdict
from typing import NamedTuple

from schedpolicy.policy.analysis.prediction import Prediction


class PredictedConflict(NamedTuple):
    """A predicted conflict, and the namespaces that have it."""

    prediction: Prediction
    namespaces: list[str]

    def __str__(self) -> str:
        return self.prediction.describe(self.namespaces)


def by_conflict(predictions: dict[str, tuple[Prediction, ...]]) -> list[PredictedConflict]:
    """Turns each namespace's predictions into each conflict's namespaces. Those that deny pods today come first."""
    # Namespaces with the same policies share one tuple, which then has to be walked only once.
    sharing = defaultdict(list)
    for namespace in sorted(predictions):
        sharing[id(predictions[namespace])].append(namespace)
    found: dict[object, PredictedConflict] = {}
    for namespaces in sharing.values():
        # The reason may differ from one namespace to the next, by its variables.
        distinct = {(p.latent, *p.conflict[:2], p.conflict.exceptions): p for p in reversed(predictions[namespaces[0]])}
        for key, prediction in distinct.items():
            found.setdefault(key, PredictedConflict(prediction, [])).namespaces.extend(namespaces)
    return sorted(found.values(), key=lambda predicted: (predicted.prediction.latent, predicted.prediction.conflict))
