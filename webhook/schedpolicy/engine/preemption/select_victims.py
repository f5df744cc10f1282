"""Chooses the fewest victims on one node that free enough."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from schedpolicy.engine.cache.pods import Node
from schedpolicy.engine.objects.requests import Amounts
from schedpolicy.engine.preemption.groups import VictimGroup, cost_rank


class _Option(NamedTuple):
    gains: tuple[int, ...]  # of each resource that is short
    group: VictimGroup


def fewest(
    groups: Sequence[VictimGroup],
    node: Node,
    short: Amounts,
    allows: Callable[[Sequence[VictimGroup]], bool],
    generous: bool,
    by_age: bool,
) -> list[VictimGroup] | None:
    """The groups with the fewest victims that free what is short on the node.

    It is a branch and bound whose first path takes the largest pods first, and which gives up improving after a few
    steps. The last victim is the smallest that is enough; or the largest, if `generous`; or the first `by_age`.
    """
    need = tuple(short.values())
    options = _options(groups, node, short)
    columns = list(zip(*(option.gains for option in options), strict=True))
    if not options or any(sum(column) < amount for column, amount in zip(columns, need, strict=True)):
        return None
    largest = [max(column) for column in columns]

    def preference(option: _Option) -> tuple[object, ...]:
        size = sum(gain / amount for gain, amount in zip(option.gains, need, strict=True))
        count, level, *rest = cost_rank(option.group)
        if generous:
            return count, -size, level, *rest
        return (count, level, *rest) if by_age else (count, level, size, *rest)

    best: list[VictimGroup] | None = None
    best_count, steps = math.inf, 2 * len(options) + 64
    stack: list[tuple[int, list[VictimGroup], int, Sequence[int], bool]] = [(0, [], 0, need, True)]
    while stack and (steps := steps - 1):
        start, chosen, count, left, fresh = stack.pop()
        least = max(-(-amount // most) for amount, most in zip(left, largest, strict=True))
        if count + least >= best_count or start == len(options):
            continue
        if fresh and least == 1:
            for _, group in sorted((each for each in options[start:] if _covers(each.gains, left)), key=preference):
                if count + len(group.victims) < best_count and (not group.conditions or allows([*chosen, group])):
                    best, best_count = [*chosen, group], count + len(group.victims)
                    break
        if count + 2 >= best_count:
            continue
        gains, group = options[start]
        stack.append((_next_unlike(options, start), chosen, count, left, False))
        rest = [amount - gain for amount, gain in zip(left, gains, strict=True)]
        helps = any(gain and amount > 0 for gain, amount in zip(gains, left, strict=True))
        if helps and max(rest) > 0 and (not group.conditions or allows([*chosen, group])):
            stack.append((start + 1, [*chosen, group], count + len(group.victims), rest, True))
    return best


def _options(groups: Sequence[VictimGroup], node: Node, short: Amounts) -> list[_Option]:
    """Those that help, the most useful for each victim first."""
    ranked: list[tuple[float, tuple[int, ...], object, int, VictimGroup]] = []
    for group in groups:
        freed = group.freed_on(node)
        gains = tuple([freed.get(name, 0) for name in short])
        if use := sum([min(gain / amount, 1) for gain, amount in zip(gains, short.values(), strict=True)]):
            ranked.append((-use / len(group.victims), gains, cost_rank(group), len(ranked), group))
    return [_Option(gains, group) for _, gains, _, _, group in sorted(ranked)]


def _covers(gains: Sequence[int], left: Sequence[int]) -> bool:
    return all(map(int.__ge__, gains, left))


def _next_unlike(options: Sequence[_Option], start: int) -> int:
    """Having decided against one option, there is no point in trying its twins."""
    gains, conditions, index = options[start].gains, options[start].group.conditions, start + 1
    while index < len(options) and options[index].gains == gains and options[index].group.conditions == conditions:
        index += 1
    return index
