"""An object's owner references."""

from schedpolicy.api.names import Json


def controller_of(metadata: Json) -> Json | None:
    """Returns the reference to the object's controller. Whoever creates an object may write any reference into it."""
    owners: list[Json] = metadata.get("ownerReferences") or []
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None
