"""How gates appear in the webhook configurations. The chart, the controller and the commands agree on this."""

from enum import StrEnum

from schedpolicy.api.names import GROUP, Json

LABEL = f"{GROUP}/gates"  # of each configuration that the controller writes
ANNOTATIONS = f"{GROUP}/gate-annotations"  # on the chart's empty configuration: those that the gates' get, as JSON
NATIVE = f"{GROUP}/native-defaults"  # on the chart's mutating configuration, while its values ask for them
NATIVE_IN_USE = f"{NATIVE}-in-use"  # the controller's answer, on the validating configuration that owns the gates
LEASE = "schedpolicy-controller"
# The API server caches a configuration's entries by its name. If a write arrives while it is filling that cache from
# the write before, it keeps the older entries until the next write. It has long finished after this many seconds.
CACHE_FILL_SECONDS = 0.25
DELAY_SECONDS = 1  # from the last write until a change counts as in force: every API server must have seen it
NATIVE_DELAY_SECONDS = DELAY_SECONDS + 1  # for native defaults, as an API server looks for new ones once a second
# The `status.reason` of a pod that has just got native defaults. Mutating webhooks see it, and the API server then
# discards a new pod's status, so it is never stored.
NATIVE_MARK = "SchedpolicyNativeDefaults"

# No object meets both. Unlike a match condition, a selector costs the API server no conversion of the object.
_MUTING = [{"key": f"{GROUP}/muted", "operator": operator} for operator in ("Exists", "DoesNotExist")]


class Purpose(StrEnum):
    """What the API server would call for. The chart has an entry for each."""

    DEFAULTS = "defaults"
    PODS = "pods"
    CLAIMS = "claims"


def templates_of(configuration: Json) -> dict[Purpose, Json]:
    """Returns the chart's entries that call for every object until gates replace them. With gates off it has none."""
    purposes = {f"ungated-{purpose}.{GROUP}": purpose for purpose in Purpose}
    return {purposes[entry["name"]]: entry for entry in configuration.get("webhooks", ()) if entry["name"] in purposes}


def wants_native_defaults(configuration: Json) -> bool:
    return NATIVE in configuration["metadata"].get("annotations", ())


def is_muted(entry: Json) -> bool:
    return all(each in entry.get("objectSelector", {}).get("matchExpressions", ()) for each in _MUTING)


def with_muting(entry: Json, muted: bool) -> Json:
    """Returns the entry, muted or not, with the rest of its `objectSelector` as it was."""
    selector = dict(entry.get("objectSelector", {}))
    kept = [each for each in selector.pop("matchExpressions", ()) if each not in _MUTING] + _MUTING * muted
    return entry | {"objectSelector": selector | ({"matchExpressions": kept} if kept else {})}
