"""Finds devices for all of a pod's claims together, among those of one node.

It is a depth-first search, which takes the first allocation in the order of requests, options and devices, as
kube-scheduler does:

1. For the next request, take its next option, and for that the next set of devices.
2. A device joins the set if it is free or shared, meets the claim's constraints, and overdraws no counter or capacity.
3. If the later requests then cannot be met, give the device back and go on.

Unlike kube-scheduler, it tries just one of several devices that no request can tell apart.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from schedpolicy.api.syntax import quote
from schedpolicy.engine.objects.resource_claims import MAX_DEVICES, Option
from schedpolicy.engine.objects.resource_slices import Device, Draw, Meter, Value
from schedpolicy.engine.plugins.dynamic_resources.usage import Supply

MAX_STEPS = 20_000  # devices that one search may try
MAX_REQUESTS = 256  # in all of a pod's claims


class Candidates(NamedTuple):
    """What one option could get on the node. For `All`, what it must get."""

    option: Option
    devices: Sequence[Device]
    errors: Mapping[Device, str]  # those of them on which a selector fails
    draws: Mapping[Device, Draw]  # what it would use of each shared one


class Slot(NamedTuple):
    """A request, with those of its options that may be tried."""

    claim: int
    options: list[Candidates]


class Choice(NamedTuple):
    claim: int
    option: Option
    devices: tuple[Device, ...]


class SelectorFailed(Exception):
    """The search has come to a device on which a selector fails."""

    def __init__(self, claim: int, option: Option, device: Device, error: str) -> None:
        super().__init__(f"a selector for request {quote(option.name)} fails on device {device.id}: {error}")
        self.claim = claim


class PastBound(Exception):
    """The search has used up its steps."""


class Search:
    """One search. Its fields hold what the choices so far have taken, and each step that is given up restores them."""

    def __init__(
        self, slots: Sequence[Slot], supply: Supply, limits: Mapping[str, int], steps: int = MAX_STEPS
    ) -> None:
        """`limits` has the most devices that may be taken of some classes."""
        self.steps = steps  # that are left
        self._slots, self._supply, self._left = slots, supply, dict(limits)
        self._chosen: list[Choice] = []
        self._users: dict[Device, list[int]] = {}  # the claims that have each device
        self._sizes = Counter[int]()  # by claim
        self._values: dict[tuple[int, int], list[Value]] = {}  # by claim and constraint
        self._drawn: dict[Meter, int] = {}
        self._signatures: dict[Device, Hashable] = {}

    def run(self) -> list[Choice] | None:
        """Returns a choice for each request, or None if there is none. Raises `SelectorFailed` or `PastBound`."""
        for slot in self._slots:
            if not any(each.errors or len(each.devices) >= (each.option.number or 1) for each in slot.options):
                return None
        return self._chosen if self._extend() else None

    def _extend(self) -> bool:
        """Chooses for the next request and all after it. Returns False, with nothing changed, if it cannot."""
        if len(self._chosen) == len(self._slots):
            return True
        claim, options = self._slots[len(self._chosen)]
        for candidates in options:
            option = candidates.option
            count = option.number or len(candidates.devices)
            charge = 0 if option.admin or option.device_class not in self._left else count
            too_many = self._sizes[claim] + count > MAX_DEVICES or (charge and charge > self._left[option.device_class])
            if too_many or not count:
                continue
            self._count(claim, option, count, charge)
            for devices in self._sets(claim, candidates, count):
                self._chosen.append(Choice(claim, option, devices))
                if self._extend():
                    return True
                self._chosen.pop()
            self._count(claim, option, -count, -charge)
        return False

    def _count(self, claim: int, option: Option, count: int, charge: int) -> None:
        self._sizes[claim] += count
        if charge:
            self._left[option.device_class] -= charge

    def _sets(self, claim: int, candidates: Candidates, count: int, start: int = 0) -> Iterator[tuple[Device, ...]]:
        """Yields each set of so many devices from `start` on. A set is taken while it is yielded."""
        if not count:
            yield ()
            return
        option, devices, errors, draws = candidates
        tried: set[Hashable] = set()
        for index in range(start, len(devices) if errors else len(devices) - count + 1):
            if (steps := self.steps - 1) < 0:
                raise PastBound
            self.steps, device = steps, devices[index]
            users = self._users.setdefault(device, [])
            if (claim in users if option.admin else users) and not device.shared:
                continue
            if device in errors:
                raise SelectorFailed(claim, option, device, errors[device])
            if (tried and self._state(device) in tried) or (option.constraints and self._breaks(claim, option, device)):
                continue
            draw = draws[device] if device.shared else ()
            if device.counters and not users:
                draw += self._supply.counters_for(device)
            if draw and not self._has_left(draw):
                continue
            self._take(claim, option, device, draw)
            for rest in self._sets(claim, candidates, count - 1, index + 1):
                yield device, *rest
            self._give_back(claim, option, device, draw)
            tried.add(self._state(device))

    def _breaks(self, claim: int, option: Option, device: Device) -> bool:
        """Whether the device breaks a constraint, given the devices that the claim has so far."""
        for place, attribute, distinct in option.constraints:
            value, earlier = device.attributes.get(attribute), self._values.get((claim, place))
            if value is None or (earlier and (value in earlier) == distinct):
                return True
        return False

    def _has_left(self, draw: Draw) -> bool:
        self.steps -= len(draw) // 4
        return all(amount + self._drawn.get(meter, 0) <= self._supply.left(meter) for meter, amount in draw)

    def _take(self, claim: int, option: Option, device: Device, draw: Draw) -> None:
        self._users[device].append(claim)
        for place, attribute, _ in option.constraints:
            self._values.setdefault((claim, place), []).append(device.attributes[attribute])
        for meter, amount in draw:
            self._drawn[meter] = self._drawn.get(meter, 0) + amount

    def _give_back(self, claim: int, option: Option, device: Device, draw: Draw) -> None:
        self._users[device].pop()
        for constraint in option.constraints:
            self._values[claim, constraint.place].pop()
        for meter, amount in draw:
            self._drawn[meter] -= amount

    def _state(self, device: Device) -> Hashable:
        """Gives equal values for devices that can now stand in for each other in every request."""
        if not self._signatures:
            self._sign()
        left = [self._supply.left(each.meter) - self._drawn.get(each.meter, 0) for each in device.consumable]
        return self._signatures[device], *left, *self._users[device]

    def _sign(self) -> None:
        """Numbers the devices, with one number for those that play the same part in every option."""
        roles: dict[Device, list[Hashable]] = {}
        for index, (option, devices, errors, draws) in enumerate(one for slot in self._slots for one in slot.options):
            self.steps -= len(devices) // 4
            for each in devices:
                role = roles.get(each) or roles.setdefault(each, [each.shared, self._supply.counters_for(each)])
                values = [each.attributes.get(constraint.attribute) for constraint in option.constraints]
                role.append((index, each in errors, *values, *[amount for _, amount in draws.get(each, ())]))
        codes: dict[Hashable, int] = {}
        self._signatures = {each: codes.setdefault(tuple(role), len(codes)) for each, role in roles.items()}
