"""What claims use of the devices, and what that leaves of each counter and each shared capacity."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from schedpolicy.api.quantity import milli
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.objects.resource_claims import Option, Share, Use
from schedpolicy.engine.objects.resource_slices import Device, DeviceID, Draw, Meter, PoolName, qualified
from schedpolicy.engine.plugins.dynamic_resources.inventory import Inventory


class InUse:
    """The devices that some claims have, whole or in part."""

    def __init__(self) -> None:
        self.whole: Counter[DeviceID] = Counter()  # by how many claims; above 1 only where room is kept for a pod
        self.shares: Counter[DeviceID] = Counter()
        self.consumed: Counter[Meter] = Counter()  # by the shares

    def __contains__(self, device: DeviceID) -> bool:
        return device in self.whole or device in self.shares

    def count(self, use: Use, sign: int) -> None:
        if isinstance(use, Share):
            adjust(self.shares, use.device, sign)
            for meter, amount in use.consumed:
                adjust(self.consumed, meter, sign * amount)
        else:
            adjust(self.whole, use, sign)


class Supply:
    """What is left for new allocations. It keeps its sums, so make a new one after each change to `in_use`."""

    def __init__(self, inventory: Inventory, in_use: InUse) -> None:
        self.in_use, self._inventory = in_use, inventory
        self._left: dict[PoolName, dict[Meter, int]] = {}

    def left(self, meter: Meter) -> int:
        """What is left of a counter or a capacity. It is negative where too much is promised."""
        if (left := self._left.get(meter[:2])) is None:
            pool = self._inventory.pools[meter[:2]]
            left = self._left[meter[:2]] = dict(pool.meters)
            for device in pool.partitions:
                if device.id in self.in_use:
                    for counter, amount in device.counters:
                        left[counter] = left.get(counter, 0) - amount
        return left.get(meter, 0) - self.in_use.consumed.get(meter, 0)

    def covers(self, draw: Draw) -> bool:
        return all(amount <= self.left(meter) for meter, amount in draw)

    def counters_for(self, device: Device) -> Draw:
        """The counters that one more allocation of the device would use: none, if it uses them already."""
        return () if device.id in self.in_use else device.counters

    def overused(self, uses: Iterable[Use]) -> DeviceID | None:
        """Of these uses, which `in_use` includes, finds a device that is given twice or that overdraws a meter."""
        whole, shares = self.in_use.whole, self.in_use.shares
        return min(
            (
                device
                for use in uses
                if whole[device := device_of(use)] + (device in shares) > 1
                or any(self.left(meter) < 0 for meter, amount in self._inventory.drawn_by(use) if amount)
            ),
            default=None,
        )


def device_of(use: Use) -> DeviceID:
    return use.device if isinstance(use, Share) else use


def consumption(option: Option, device: Device) -> Draw | None:
    """What the option would use of the device's capacities, which is nothing unless it is shared.

    Returns None if the device lacks a capacity that the option names, or could never give that much.
    """
    asked = {qualified(device.id.driver, name): amount for name, amount in option.capacity}
    if not asked.keys() <= device.capacity.keys():
        return None
    if not device.shared:
        with suppress(ValueError):
            return () if all(amount <= milli(device.capacity[name].value) for name, amount in asked.items()) else None
        return None
    draw = []
    for capacity in device.consumable:
        amount = capacity.granted(asked.get(capacity.meter.name))
        if amount is None or amount > capacity.total:
            return None
        draw.append((capacity.meter, amount))
    return tuple(draw)
