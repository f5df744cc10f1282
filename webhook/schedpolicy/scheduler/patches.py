"""Applies the patches that plugins ask for."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus

from schedpolicy.api.names import Json
from schedpolicy.engine.decisions import Patch
from schedpolicy.engine.kinds import Kind
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import API_VERSIONS, path


async def apply_patches(api: Api, patches: Iterable[Patch], kinds: Mapping[str, Kind]) -> str | None:
    """Applies the patches in order, until one fails. Returns why it failed, or None."""
    versions: dict[object, str] = {}  # of the objects patched so far
    for patch in patches:
        key, body = (patch.kind, patch.namespace, patch.name), patch.body
        kind = kinds.get(patch.kind) or Kind(API_VERSIONS.get(patch.kind, ""), patch.kind)
        if not kind.api_version:
            return f"cannot update {patch.kind} {patch.name}: no plugin watches that kind"
        if patch.create:
            try:
                await api.create(path(kind.kind, patch.namespace, api_version=kind.api_version), body)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    return f"cannot create {patch.kind} {patch.name}: {error}"
            continue
        if key in versions and "resourceVersion" in body.get("metadata", ()):
            body = body | {"metadata": body["metadata"] | {"resourceVersion": versions[key]}}
        parts = filter(None, (patch.name, patch.subresource))
        try:
            found = await api.patch(path(kind.kind, patch.namespace, *parts, api_version=kind.api_version), body)
        except ApiError as error:
            return f"cannot update {patch.kind} {patch.name}: {error}"
        if patch.kind == "Pod" and (field := _dropped(body, found)):
            return f"the API server has dropped the pod's status.{field}, as it does where that feature is turned off"
        versions[key] = found["metadata"]["resourceVersion"]
    return None


def _dropped(body: Json, stored: Json) -> str | None:
    """Finds a field of the status that was written and not stored. The engine would wait for it in vain."""
    written = body.get("status") or {}
    return next((field for field, value in written.items() if value and field not in stored.get("status", ())), None)
