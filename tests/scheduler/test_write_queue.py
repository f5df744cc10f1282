import asyncio

import pytest

from schedpolicy.kube.client import ApiError
from schedpolicy.scheduler import write_queue
from schedpolicy.scheduler.write_queue import WriteLimits, WriteQueue


def drained(pace, items, failures=()):
    """Every write that is tried, when the first ones fail with these statuses."""
    tried, statuses = [], list(failures)

    async def write(item):
        tried.append(item)
        if statuses:
            raise ApiError(statuses.pop(0), "refused")

    async def main():
        writes = WriteQueue("test", pace, write, lambda: False)
        for key, item in items:
            writes.add(key, item)
        running = asyncio.create_task(writes.run())
        while writes:
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(main())
    return tried


def test_a_later_write_replaces_an_earlier_one_and_keeps_its_turn():
    assert drained(WriteLimits(1), [("a", 1), ("b", 2), ("a", 3)]) == [3, 2]


def test_past_the_limit_only_new_things_are_dropped():
    assert drained(WriteLimits(1, limit=2), [("a", 1), ("b", 2), ("c", 3), ("b", 4)]) == [1, 4]


@pytest.mark.parametrize(("status", "tried"), [(0, [1, 2, 1]), (429, [1, 2, 1]), (503, [1, 2, 1]), (403, [1, 2])])
def test_only_a_failure_that_may_pass_is_tried_again(monkeypatch, status, tried):
    monkeypatch.setattr(write_queue, "RETRY_SECONDS", 0)
    assert drained(WriteLimits(1), [("a", 1), ("b", 2)], [status]) == tried


def test_a_write_that_raises_costs_only_itself(caplog):
    written = []

    async def write(item):
        written.append(1 / item)

    async def main():
        writes = WriteQueue("test", WriteLimits(writers=1), write, lambda: False)
        for item in (1, 0, 2):
            writes.add(item, item)
        running = asyncio.create_task(writes.run())
        while len(writes) and not running.done():
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(main())
    assert written == [1, 0.5]
    assert "ZeroDivisionError" in caplog.text
