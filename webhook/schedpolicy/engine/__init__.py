"""Scheduling decisions: events go in, decisions come out. Pure: no I/O and no clock.

A pod's path, from `core.Engine`:

1. `intake` reads it (`pods`, `constraints`, `resources`, `grouping`, `volumes`) and puts it in the `backlog`.
2. `order` says when it is next, and `turns` whether it goes alone or with its gang.
3. An `attempt` runs in a `trial`, which can be undone. `seating` runs the `plugins` through the `framework`, and asks
   the `extenders`. If nothing fits, `preemption` searches nodes by their `outlook` for the `fewest` `victims` that the
   `laws` allow.
4. `binding` or `evictions` carries the outcome out. Otherwise the pod `waits` for one of the `signals`.

All that is known is in `cluster`: `nodes`, the `census` of placed pods, `queues`, `gangs`, `budgets`, `storage`, and
the table of `prey`. `simulation` stands in for an API server.
"""
