"""The LimitRanges among some manifests."""

from collections.abc import Iterable

from schedpolicy.api.names import Json
from schedpolicy.inspection.world import placed
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import shape_problems


def is_limit_range(manifest: Manifest) -> bool:
    return manifest.kind == "LimitRange" and not manifest.group


class LimitRanges:
    def __init__(self, manifests: Iterable[Manifest], namespace: str) -> None:
        """`namespace` is that of those that name none. Raises UserError."""
        self._by_namespace: dict[str, list[Json]] = {}
        for manifest in filter(is_limit_range, manifests):
            manifest.require(shape_problems(manifest.body))
            body = placed(manifest, namespace)
            self._by_namespace.setdefault(body["metadata"]["namespace"], []).append(body)

    def of(self, namespace: str) -> list[Json]:
        return self._by_namespace.get(namespace, [])
