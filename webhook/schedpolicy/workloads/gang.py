"""What a pod and its workload say about gangs. No minimum counts a pod that is created only after others run."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.syntax import quote

MAX_MEMBERS = 10_000  # of a gang's minimum, and of a pod's task groups together
MAX_ROLES = 100  # with more, only the total counts
MAX_NAME = 253  # as for an object
EMPTY: Mapping[str, Any] = MappingProxyType({})


class Minimum(NamedTuple):
    """How many pods must start together."""

    total: int
    roles: Mapping[str, int] = EMPTY  # as part of the total
    succeeded: Mapping[str, int] = EMPTY  # by role, as far as the object's status tells


class Followers(NamedTuple):
    """The pods that a Job creates once its first is bound, and that must run in that pod's domain."""

    pods: int  # with the first
    topology_key: str


class Workload(NamedTuple):
    """The gangs that one workload or PodGroup makes."""

    first: Minimum | None  # of the pods that start at once; None if they are no gang
    later: Mapping[str, Minimum | None] = EMPTY  # the roles that start after others, each a gang of its own or none
    hosts: Mapping[str, int] = EMPTY  # the roles whose pods are useful only in replicas, with the size of one
    leaders: Mapping[str, Followers] = EMPTY  # the roles in which each Job creates its first pod before the others

    def minimum(self, role: str) -> Minimum | None:
        return self.later.get(role, self.first)


class Member(NamedTuple):
    """What a pod says about the object that it belongs to."""

    name: str
    role: str = ""
    group: str = ""  # where one object has several gangs
    run: str = ""  # where pods of several controllers belong to one run
    replica: str = ""  # see `Workload.hosts`
    leads: bool = False  # see `Workload.leaders`
    size: int = 0  # of its gang, where that is fixed when the pod is made


class PodFields(NamedTuple):
    """The parts of a pod that tell which workload it belongs to."""

    labels: Labels
    annotations: Labels
    spec: Json
    controller: Json  # its owner reference, or empty
    name: str = ""

    def annotation(self, key: str) -> str:
        """An annotation that names something. A longer value than any name is cut, since the engine keeps it."""
        return self.annotations.get(key, "")[: MAX_NAME + 1]

    def owner(self, group: str, kind: str) -> str:
        """The name of its controller, if that is of this kind."""
        owner = self.controller
        same = owner.get("kind") == kind and owner.get("apiVersion", "").rpartition("/")[0] == group
        return owner["name"][: MAX_NAME + 1] if same else ""


def member_count(what: str, value: object, least: int = 1) -> int:
    """Reads a number of pods that a user wrote. Raises ValueError."""
    text = "" if isinstance(value, dict | list) else str(value).strip()
    if not re.fullmatch(r"\+?[0-9]{1,9}", text) or not least <= int(text) <= MAX_MEMBERS:
        shown = "no number" if isinstance(value, dict | list) else quote(value)
        raise ValueError(f"{what[:400]} is {shown}, but must be a whole number from {least} to {MAX_MEMBERS}")
    return int(text)


def name_of(holder: Json, field: str) -> str:
    """Reads a field with a name. Raises KeyError or ValueError."""
    if not isinstance(name := holder[field], str) or len(name) > MAX_NAME:
        raise ValueError(f"{field} must be a text of up to {MAX_NAME} characters")
    return name


def number(holder: Json, field: str, default: int = 1) -> int:
    """Reads a field with a number of pods, which may be absent or 0. Raises ValueError."""
    return default if holder.get(field) is None else member_count(field, holder[field], least=0)


def minimum_of(roles: Mapping[str, int], total: int = 0, succeeded: Mapping[str, int] = EMPTY) -> Minimum | None:
    """The minimum with these roles and at least this total. One pod alone is no gang."""
    total = member_count("the number of its pods", max(total, sum(roles.values())), least=0)
    roles = {role: count for role, count in roles.items() if count}
    if len(roles) > MAX_ROLES or any(len(role) > 2 * MAX_NAME for role in roles):
        roles = {}
    return Minimum(total, roles, {role: count for role, count in succeeded.items() if count}) if total > 1 else None


def annotations_of(holder: Json) -> Json:
    return (holder.get("metadata") or {}).get("annotations") or {}
