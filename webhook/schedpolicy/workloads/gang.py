"""What a pod and its workload say about gangs. No minimum counts a pod that is created only after others run."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.syntax import quote

MAX_MEMBERS = 10_000  # of a gang's minimum, and of a pod's task groups together
EMPTY: Mapping[str, Any] = MappingProxyType({})


class Minimum(NamedTuple):
    """How many pods must start together."""

    total: int
    roles: Mapping[str, int] = EMPTY  # as part of the total
    succeeded: Mapping[str, int] = EMPTY  # by role, as far as the object's status tells


class Workload(NamedTuple):
    """The gangs that one workload or PodGroup makes."""

    first: Minimum | None  # of the pods that start at once; None if they are no gang
    later: Mapping[str, Minimum | None] = EMPTY  # the roles that start after others, each a gang of its own or none

    def minimum(self, role: str) -> Minimum | None:
        return self.later.get(role, self.first)


class Member(NamedTuple):
    """What a pod says about the object that it belongs to."""

    name: str
    role: str = ""
    group: str = ""  # where one object has several gangs
    run: str = ""  # where pods of several controllers belong to one run


class PodFields(NamedTuple):
    """The parts of a pod that tell which workload it belongs to."""

    labels: Labels
    annotations: Labels
    spec: Json
    controller: Json  # its owner reference, or empty

    def owner(self, group: str, kind: str) -> str:
        """The name of its controller, if that is of this kind."""
        owner = self.controller
        same = owner.get("kind") == kind and owner.get("apiVersion", "").rpartition("/")[0] == group
        return owner["name"] if same else ""


def member_count(what: str, value: object, least: int = 1) -> int:
    """Reads a number of pods that a user wrote. Raises ValueError."""
    if not re.fullmatch(r"\+?[0-9]{1,9}", str(value).strip()) or not least <= int(str(value)) <= MAX_MEMBERS:
        raise ValueError(f"{what} is {quote(value)}, but must be a whole number from {least} to {MAX_MEMBERS}")
    return int(str(value))


def number(holder: Json, field: str, default: int = 1) -> int:
    """Reads a field with a number of pods, which may be absent or 0. Raises ValueError."""
    return default if holder.get(field) is None else member_count(field, holder[field], least=0)


def minimum_of(roles: Mapping[str, int], total: int = 0, succeeded: Mapping[str, int] = EMPTY) -> Minimum | None:
    """The minimum with these roles and at least this total. One pod alone is no gang."""
    total = member_count("the number of its pods", max(total, sum(roles.values())), least=0)
    return Minimum(total, roles, succeeded) if total > 1 else None


def annotations_of(holder: Json) -> Json:
    return (holder.get("metadata") or {}).get("annotations") or {}
