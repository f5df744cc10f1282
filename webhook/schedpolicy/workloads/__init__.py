"""What Kubernetes' controllers and other projects' operators make of a workload: its pods, their order, their gangs.

Each operator is one file with an `Operator`, which `registry` lists. The package does no I/O.
"""
