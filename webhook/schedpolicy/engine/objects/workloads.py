"""Moved to `schedpolicy.workloads`."""

from schedpolicy.engine.objects.pod_groups import JOB, SOURCE_KINDS, SourceKind
from schedpolicy.workloads.gang import PodFields

RULES = SOURCE_KINDS
Rule = SourceKind
__all__ = ["JOB", "RULES", "PodFields", "Rule"]
